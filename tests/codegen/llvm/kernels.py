"""Small calls that between them reach each kind of op, and a check of one against the reference."""

import ml_dtypes
import numpy as np

import tileexplore as te


def whole(*shape, dtype=np.float16):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


@te.kernel
def atomics(X, Index, Sums, Least, Bytes, Old):
    for i in te.grid(te.cdiv(X.shape[0], 256)):
        x, at = te.load(X, (i * 256,), (256,)), te.load(Index, (i * 256,), (256,))
        te.atomic_add(Sums, (0,), x.astype(Sums.dtype))
        te.atomic_min(Least, (0,), x)
        te.atomic_max(Bytes, (1,), at.astype(te.int8))
        te.store(Old, (i * 256,), te.cumsum(x, 0) + te.max(x, 0))


@te.kernel
def stepping(Y, start, stop, step, flag, scale):
    for _ in te.grid(1):
        total = te.zeros((64,), te.float16)
        for k in range(start, stop, step):
            total = total + (te.arange(64) % 3 + k).astype(te.float16)
        left = stop
        while left > 0 and flag:
            left, total = left - 3, total * scale
        te.store(Y, (0,), total)


def gemm(dtype, out=np.float32, **keywords):
    arguments = whole(72, 80, dtype=dtype), whole(80, 96, dtype=dtype), whole(72, 96, dtype=out)
    return te.kernels.gemm, arguments, {"BM": 64, "BN": 64, "BK": 32} | keywords


def attention():
    q, k, v = (whole(1, 1, rows, 64) / 4 for rows in (40, 72, 73))
    return te.kernels.attention, (q, k, v[:, :, :72], np.zeros_like(q)), {}


CALLS = {
    "gemm": lambda: gemm(np.float16),
    "attention": attention,
    "softmax": lambda: (te.kernels.softmax, (whole(5, 200), whole(5, 200)), {}),
    "rmsnorm": lambda: (te.kernels.rmsnorm, (whole(5, 200), whole(200), whole(5, 200)), {}),
    "transpose": lambda: (te.kernels.transpose, (whole(72, 136), whole(136, 72)), {}),
    "unaligned": lambda: (te.kernels.transpose, (whole(70, 131), whole(131, 70)), {}),
    "atomics": lambda: (
        atomics,
        (
            *(whole(500, dtype=dtype) for dtype in (np.float32, np.int32)),
            *(whole(256, dtype=dtype) for dtype in (np.float16, np.float32, np.int8)),
            whole(500, dtype=np.float32),
        ),
        {},
    ),
    "stepping": lambda: (stepping, (whole(64), 9, 2, -3, True, np.float16(2)), {}),
    "bfloat16 gemm": lambda: gemm(ml_dtypes.bfloat16, BM=32, BN=48),
    "float32 gemm": lambda: gemm(np.float32),
    "int8 gemm": lambda: gemm(np.int8, np.int32),
    "float8 gemm": lambda: gemm(ml_dtypes.float8_e4m3fn),
}


def check(name, run, **options):
    kernel, arguments, keywords = CALLS[name]()
    expected = CALLS[name]()[1]
    kernel(*expected, **keywords, backend="reference")
    compiled = kernel.compile(*arguments, **keywords, **options)
    run(compiled, arguments)
    tolerance = 2e-3 if name in ("attention", "softmax", "rmsnorm") else 0
    for position in compiled.written:
        np.testing.assert_allclose(arguments[position], expected[position], tolerance, tolerance)
    return compiled
