"""Kernels that each miss one fast path, unless a constant or an argument says otherwise."""

import tileexplore as te
from tests.analysis.workloads import half, ints, longs, single


@te.kernel
def gemm(A, B, C, *, BM=128, BN=128, BK=64, FILL=0):
    for i, j in te.grid(te.cdiv(C.shape[0], BM), te.cdiv(C.shape[1], BN)):
        acc = te.zeros((BM, BN), te.float32)
        for k in range(0, A.shape[1], BK):
            a = te.load(A, (i * BM, k), (BM, BK), fill=FILL)
            acc = te.dot(a, te.load(B, (k, j * BN), (BK, BN)), acc)
        te.store(C, (i * BM, j * BN), acc)


@te.kernel
def gathered(A, Rows, B, C, *, SHIFT=0, RAGGED=False):
    for i, j in te.grid(te.cdiv(C.shape[0], 128), te.cdiv(C.shape[1], 128)):
        rows = te.load(Rows, (i * 128,), (128,))[:, None]
        acc = te.zeros((128, 128), te.float32)
        for k in range(0, A.shape[1], 64):
            columns = k + SHIFT + te.arange(64)[None, :]
            a = te.gather(A, (rows, columns), mask=columns < Rows[0] if RAGGED else rows >= 0)
            acc = te.dot(a, te.load(B, (k, j * 128), (64, 128)), acc)
        te.store(C, (i * 128, j * 128), acc)


@te.kernel
def copy_rows(X, Rows, Y, *, SHIFT=0, COMBINE=None):
    for i in te.grid(te.cdiv(X.shape[0], 16)):
        rows = te.load(Rows, (i * 16,), (16,))[:, None]
        x = te.load(X, (i * 16, 0), (16, 256))
        te.scatter(Y, (rows, SHIFT + te.arange(256)[None, :]), x, combine=COMBINE)


@te.kernel
def lookup(X, Index, Y):
    for i in te.grid(te.cdiv(Y.shape[0], 1024)):
        te.store(Y, (i * 1024,), te.gather(X, (te.load(Index, (i * 1024,), (1024,)),)))


@te.kernel
def add_products(A, B, C):
    for i in te.grid(te.cdiv(C.shape[0], 128)):
        a = te.load(A, (i * 128, 0), (128, 64))
        for n in range(0, C.shape[1], 128):
            product = te.dot(a, te.load(B, (0, n), (64, 128)))
            te.store(C, (i * 128, n), te.load(C, (i * 128, n), (128, 128)) + product)


@te.kernel
def sum_products(A, B, C, *, BM=128, BN=128, BK=64):
    for k, i, j in te.grid(te.cdiv(A.shape[1], BK), te.cdiv(C.shape[0], BM), te.cdiv(C.shape[1], BN)):
        product = te.dot(te.load(A, (i * BM, k * BK), (BM, BK)), te.load(B, (k * BK, j * BN), (BK, BN)))
        te.atomic_add(C, (i * BM, j * BN), product)


@te.kernel
def scaled(A, B, C):
    for i, j in te.grid(te.cdiv(C.shape[0], 128), te.cdiv(C.shape[1], 128)):
        acc = te.zeros((128, 128), te.float32)
        for k in range(0, A.shape[1], 64):
            b = te.load(B, (k, j * 128), (64, 128)) * 2
            acc = te.dot(te.load(A, (i * 128, k), (128, 64)), b, acc)
        te.store(C, (i * 128, j * 128), acc)


@te.kernel
def remainders(X, Moduli, Y):
    for i in te.grid(te.cdiv(X.shape[0], 1024)):
        x = te.load(X, (i * 1024,), (1024,))
        moduli = te.load(Moduli, (i * 1024,), (1024,))
        for k in range(64):
            x = (x * x + k) % moduli
        te.store(Y, (i * 1024,), x)


_SQUARE, _WIDE, _ROWS = half(4096, 4096), single(4096, 4096), ints(4096)
_PRODUCT, _GATHERED = (_SQUARE,) * 3, (_SQUARE, _ROWS, _SQUARE, _SQUARE)
_MANY = (half(2**18, 256), ints(2**18), half(2**18, 264))


@te.kernel
def normed(A, B, Gain, C):
    for i, j in te.grid(te.cdiv(len(C), 128), te.cdiv(C.shape[1], 128)):
        acc, squares = te.zeros((128, 128), te.float32), te.zeros(128, te.float32)
        for k in range(0, len(B), 64):
            a = te.load(A, (i * 128, k), (128, 64))
            squares += te.sum(a.astype(te.float32) ** 2, axis=1)
            acc = te.dot(a * te.load(Gain, k, 64)[None, :], te.load(B, (k, j * 128), (64, 128)), acc)
        te.store(C, (i * 128, j * 128), acc * te.rsqrt(squares / len(B))[:, None])


@te.kernel
def quantize(X, Y, *, BLOCK=4096):
    for i in te.grid(te.cdiv(len(X), BLOCK)):
        x = te.load(X, i * BLOCK, BLOCK).astype(te.float32)
        te.store(Y, i * BLOCK, x * te.sigmoid(x))


@te.kernel
def gamma(X, Y, *, STEP=1e-3, CAST=False, BLOCK=2048):
    for i in te.grid(te.cdiv(len(X), BLOCK)):
        places = te.arange(BLOCK).astype(te.float32) if CAST else te.arange(BLOCK)
        te.store(Y, i * BLOCK, (te.load(X, i * BLOCK, BLOCK) + places * STEP) ** 2.2)


@te.kernel
def recur(X, H, *, BLOCK=256):
    for b, c in te.grid(len(X), te.cdiv(X.shape[2], BLOCK)):
        state = te.zeros(BLOCK, te.float32)
        for t in range(X.shape[1]):
            state = state * 0.9 + te.load(X[b, t], c * BLOCK, BLOCK)
            te.store(H[b, t], c * BLOCK, state)


@te.kernel
def centre(X, Y, *, BLOCK=2048):
    for row in te.grid(len(X)):
        total = te.zeros(BLOCK, te.float32)
        for j in range(0, X.shape[1], BLOCK):
            total += te.load(X[row], j, BLOCK)
        mean = te.sum(total) / X.shape[1]
        for j in range(0, X.shape[1], BLOCK):
            te.store(Y[row], j, te.load(X[row], j, BLOCK) - mean)


@te.kernel
def hadamard(X, Y, *, ROWS=8, BITS=9):
    for i in te.grid(te.cdiv(len(X), ROWS)):
        x = te.load(X, (i * ROWS, 0), (ROWS, 2**BITS)).astype(te.float32)
        for bit in tuple(range(BITS)):
            pairs = x.reshape(ROWS, -1, 2, 2**bit)
            a, b = pairs[:, :, 0], pairs[:, :, 1]
            x = te.stack([a + b, a - b], 2).reshape(x.shape)
        te.store(Y, (i * ROWS, 0), x)


@te.kernel
def two_products(A, B, C):
    for i, j in te.grid(len(C) // 128, C.shape[1] // 128):
        acc = te.zeros((128, 128), te.float32)
        for X, Y in ((A, B), (B, A)):
            for k in range(0, len(Y), 64):
                acc += te.load(X, (i * 128, k), (128, 64)) @ te.load(Y, (k, j * 128), (64, 128))
        te.store(C, (i * 128, j * 128), acc)


@te.kernel
def product_while(A, B, C):
    for i, j in te.grid(len(C) // 128, C.shape[1] // 128):
        acc, k = te.zeros((128, 128), te.float32), 0
        while k < len(B):
            acc += te.load(A, (i * 128, k), (128, 64)) @ te.load(B, (k, j * 128), (64, 128))
            k += 64
        te.store(C, (i * 128, j * 128), acc)


CASES = {  # a kernel, its arguments and its settings
    "gemm": (gemm, _PRODUCT, {}),
    "unaligned": (gemm, (half(4096, 4100), half(4100, 4096), _SQUARE), {}),
    "odd": (gemm, (half(4096, 4099), half(4099, 4096), _SQUARE), {}),
    "odd result": (gemm, (_SQUARE, _SQUARE, half(4096, 4095)), {}),
    "fill": (gemm, _PRODUCT, {"FILL": 1}),
    "float32": (gemm, (_WIDE,) * 3, {"BK": 32}),
    "short": (gemm, _PRODUCT, {"BM": 32}),
    "two warps": (gemm, _PRODUCT, {"BM": 64, "BN": 64, "warps": 2}),
    "one stage": (gemm, _PRODUCT, {"stages": 1}),
    "deep": (gemm, _PRODUCT, {"BN": 256, "BK": 192}),
    "no overlap": (gemm, _PRODUCT, {"overlap": False}),
    "narrow": (gemm, _PRODUCT, {"vector": 2}),
    "few tiles": (gemm, (half(512, 16384), half(16384, 512), half(512, 512)), {}),
    "gathered": (gathered, _GATHERED, {}),
    "shifted gather": (gathered, _GATHERED, {"SHIFT": 1}),
    "masked gather": (gathered, _GATHERED, {"RAGGED": True}),
    "scatter": (copy_rows, _MANY, {}),
    "shifted scatter": (copy_rows, _MANY, {"SHIFT": 1}),
    "shifted atomics": (copy_rows, _MANY, {"SHIFT": 1, "COMBINE": "add"}),
    "maxima": (copy_rows, (ints(2**18, 256), ints(2**18), ints(2**18, 256)), {"COMBINE": "max"}),
    "lookup": (lookup, (single(2**24), ints(2**24), single(2**24)), {}),
    "in place": (add_products, (half(16896, 64), half(64, 4096), half(16896, 4096)), {}),
    "atomic sums": (sum_products, (_SQUARE, _SQUARE, _WIDE), {}),
    "computed operand": (scaled, _PRODUCT, {}),
    "power": (gamma, (half(2**26),) * 2, {"CAST": True}),
    "float8": (quantize, (te.spec(2**27, te.float8_e4m3fn),) * 2, {}),
    "work between dots": (normed, (_SQUARE, _SQUARE, half(4096), _SQUARE), {}),
    "float64": (gamma, (half(2**26),) * 2, {}),
    "recurrence": (recur, (half(16, 2048, 4096),) * 2, {}),
    "two passes": (centre, (half(4096, 2**17),) * 2, {}),
    "butterflies": (hadamard, (half(2**17, 512),) * 2, {}),
    "two loops": (two_products, _PRODUCT, {}),
    "while": (product_while, _PRODUCT, {}),
    "division": (remainders, (longs(2**22),) * 3, {}),
}


def compiled(name, target="sm_90"):
    kernel, arguments, settings = CASES[name]
    return kernel.compile(*arguments, target=target, **settings)
