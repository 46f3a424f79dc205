"""Where the GPU flushes subnormals, every backend does; and nowhere else."""

import ml_dtypes
import numpy as np
import pytest

import tileexplore as te

BACKENDS = pytest.mark.parametrize(
    "backend", ["reference", "sim", pytest.param("cuda", marks=pytest.mark.gpu)]
)
LEAST = 2.0**-126


@te.kernel
def apply(X, Y, *, function):
    te.store(Y, 0, function(te.load(X, 0, 4)))


@BACKENDS
@pytest.mark.parametrize(
    ("function", "dtype", "given", "wanted"),
    [
        (te.exp2, np.float32, [-126, -127, -140, 3], [LEAST, 0, 0, 8]),
        (te.exp2, ml_dtypes.bfloat16, [-126, -127, -130, 3], [LEAST, 0, 0, 8]),
        (te.exp2, np.float16, [-14, -20, -24, 3], [2**-14, 2**-20, 2**-24, 8]),
        (te.exp2, np.float64, [-126, -127, -1030, 3], [LEAST, LEAST / 2, 2.0**-1030, 8]),
        (te.exp, np.float32, [-90, -92, -94, 0], np.exp([-90, -92, -94, 0])),
        (te.sqrt, np.float32, [2.0**-140, 2.0**-128, 0, 4], [2.0**-70, 2.0**-64, 0, 2]),
        (te.rsqrt, np.float32, [2.0**-140, 2.0**-128, 1, 4], [2.0**70, 2.0**64, 1, 0.5]),
        (te.log2, np.float32, [2.0**-140, 2.0**-128, 1, 4], [-140, -128, 0, 2]),
        (te.cumsum, np.float32, [LEAST / 8] * 4, np.arange(1, 5) * LEAST / 8),
        (lambda x: x / 3, np.float32, [LEAST * 3 / 4, LEAST * 3 / 8, 3, 0], [LEAST / 4, LEAST / 8, 1, 0]),
    ],
)
def test_elementwise(backend, function, dtype, given, wanted):
    y = np.ones(4, dtype)
    apply(np.array(given, dtype), y, function=function, backend=backend)
    np.testing.assert_allclose(y.astype(np.float64), wanted, rtol=1e-4)


@te.kernel
def accumulate(X, Y, *, how):
    x = te.load(X, 0, 4)
    if how == "window":
        te.atomic_add(Y, 0, x)
    elif how == "scatter":
        te.scatter(Y, (te.arange(4),), x, combine="add")
    else:
        S = te.shared((4,), X.dtype)
        te.store(S, 0, te.load(Y, 0, 4))
        te.atomic_add(S, 0, x)
        te.store(Y, 0, te.load(S, 0, 4))


@BACKENDS
@pytest.mark.parametrize("how", ["window", "scatter", "shared"])
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_atomic_adds_flush_only_float32_in_global_memory(backend, how, dtype):
    old, new = np.array([[0, 0.5, 1.5, 2], [0.25, 1, -1, 1]]) * LEAST
    y = old.astype(dtype)
    accumulate(new.astype(dtype), y, how=how, backend=backend)
    flushes = dtype is np.float32 and how != "shared"
    assert y.astype(np.float64).tolist() == ([0, LEAST, 0, 3 * LEAST] if flushes else (old + new).tolist())


@BACKENDS
@pytest.mark.parametrize("rows", [16, 64])
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_dots_keep_them(backend, rows, dtype):
    @te.kernel
    def scaled(A, B, C):
        te.store(C, (0, 0), te.load(A, (0, 0), (rows, 16)) @ te.load(B, (0, 0), (16, 16)))

    c = np.zeros((rows, 16), np.float32)
    scaled(np.full((rows, 16), LEAST / 64, dtype), np.ones((16, 16), dtype), c, backend=backend)
    assert (c == LEAST / 4).all()
