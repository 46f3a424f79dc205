"""Small kernels for the explorer's tests."""

import tileexplore as te

SQUARE = te.spec((256, 256), te.float32)


def doubled(x):
    return x * 2


@te.kernel
def scale(X: SQUARE, Y: SQUARE, *, BM=32, BN=64):
    for i, j in te.grid(te.cdiv(X.shape[0], BM), te.cdiv(X.shape[1], BN)):
        x = te.load(X, (i * BM, j * BN), (BM, BN))  # </script><img src=x onerror=alert(1)>
        te.store(Y, (i * BM, j * BN), doubled(x))


@te.kernel(warps=4)
def columns(X: SQUARE, Y: SQUARE):
    for i in te.grid(8):
        S = te.shared((32, 32), te.float32, swizzle="none")
        te.store(S, (0, 0), te.load(X, (i * 32, 0), (32, 32)))
        te.store(Y, (i * 32, 0), te.load(S, (0, 0), (32, 1)))


@te.kernel
def to_float8(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], 2048)):
        x = te.load(X, (i * 2048,), (2048,))
        te.store(Y, (i * 2048,), x * 2)


def small_gemm(**options):
    """Its tiles are small, so that NVRTC is quick."""
    settings = {"BM": 64, "BN": 64, "BK": 64, "warps": 4, "stages": 2}
    return te.explore(te.kernels.gemm, *[te.spec((256, 256), te.bfloat16)] * 3, **settings | options)


@te.kernel
def three_steps(X, T, U, Y):
    for i in te.grid(te.cdiv(X.shape[0], 128)):
        te.store(T, (i * 128,), te.load(X, (i * 128,), (128,)) * 2)
    for i in te.grid(te.cdiv(U.shape[0], 128)):
        te.store(U, (i * 128,), te.load(T, (i * 128,), (128,)) + 1)
    for n in te.grid(te.cdiv(X.shape[0], 128)):
        te.store(Y, (n * 128,), te.load(U, (n * 128 + 1,), (128,)))
