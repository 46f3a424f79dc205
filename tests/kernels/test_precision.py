"""The library on every dtype, and on values near the ends of their ranges."""

import ml_dtypes
import numpy as np
import pytest

import tileexplore as te
from tests.kernels.exact import PROBLEMS, check, example
from tests.passes.running import thorough
from tileexplore import dtypes
from tileexplore.kernels.registry import LIBRARY

USUAL = (te.uint8, te.float8_e4m3fn, te.float64)
ATTENTION = ("attention", "attention_backward", "attention_packed", "paged_decode")
FLOAT_ONLY = ("gemm_int4", *ATTENTION)
DOTS = ("gemm", "gemm_batched", "gemm_grouped", "gemm_split_k", "conv2d")


def is_refused(name, dtype):
    if name == "topk":
        return dtype.itemsize == 8 or dtype is te.uint32
    if name in ("gemm_split_k", *ATTENTION) and dtype is te.float64:  # the first since P is float32
        return True
    if name in (*FLOAT_ONLY, "gemm_split_k"):
        return not dtype.is_float
    return name in DOTS and not dtype.is_float and dtype not in (te.int8, te.uint8)


@pytest.mark.parametrize("dtype", [d if d in USUAL else thorough(d) for d in dtypes.ALL], ids=str)
@pytest.mark.parametrize("name", PROBLEMS)
def test_each_dtype_is_right_or_refused(name, dtype):
    arguments = example(name, dtype, te.float64)
    if is_refused(name, dtype):
        with pytest.raises(te.CompileError):
            check(name, arguments)
    else:
        check(name, arguments, slack=4e-3 if LIBRARY[name].operand_rounding and dtype.itemsize < 4 else 1e-5)


@pytest.mark.parametrize("name", sorted(set(PROBLEMS) - {"cast_fp8"}))
def test_an_output_that_would_truncate_or_wrap_is_refused(name):
    for dtype, output in [(te.float16, te.int32), (te.uint8, te.int8)]:
        with pytest.raises(te.CompileError, match="assertion failed"):
            check(name, example(name, dtype, output))


@pytest.mark.parametrize("name", ["gemm", "gemv", "cumsum", "layernorm"])
def test_float64_keeps_its_digits(backend, name):
    check(name, example(name, te.float64), backend, slack=1e-13)


@pytest.mark.parametrize("output", [np.int32, np.int64, np.float64])
def test_an_integer_gemv_is_exact(backend, output):
    a, x = np.random.default_rng(0).integers(200, 256, (2, 3, 3001), np.uint8)
    check("gemv", [a, x[0], np.zeros(3, output)], backend, slack=0, BK=2048)


@pytest.mark.parametrize("name", ["gemm", "gemm_batched", "gemv"])
def test_a_sum_that_int32_might_not_hold_is_refused(name):
    shape = (1,) * (len(LIBRARY[name].extents) - 1) + (33026,)
    assert 33025 * 255**2 < 2**31 <= 33026 * 255**2
    with pytest.raises(te.ArgumentError, match="only 33025 such products, got 33026"):
        check(name, example(name, te.uint8, te.int32, shape))


def test_topk_takes_any_indices_that_hold_the_columns():
    def top(length, dtype):
        values, columns = np.zeros((1, 1), np.float32), np.zeros((1, 1), dtype)
        te.kernels.topk(np.arange(length, dtype=np.float32)[None], values, columns, backend="reference")
        return columns.item()

    assert top(256, np.uint8) == 255
    with pytest.raises(te.ArgumentError, match="columns up to 255, but N = 257"):
        top(257, np.uint8)
    with pytest.raises(te.CompileError, match="I must have an integer dtype"):
        top(5000, np.float16)


@pytest.mark.parametrize(("dtype", "lowest"), [(np.int8, -128), (ml_dtypes.float8_e4m3fn, -448)])
def test_padding_has_no_weight_in_a_dtype_with_no_infinity(dtype, lowest):
    check("softmax", [np.full((2, 5), lowest, dtype), np.zeros((2, 5), np.float32)])


@pytest.mark.parametrize("length", [12, 40])
@pytest.mark.parametrize("name", ["rmsnorm", "layernorm"])
def test_norms_of_rows_whose_squares_overflow(backend, name, length):
    arguments = example(name, te.float32, shape=(3, length))
    arguments[0] *= np.float32([[1e36], [1], [1e20]])
    check(name, arguments, backend)


def test_rmsnorm_of_a_row_whose_squares_underflow():
    y = np.zeros((1, 2))
    for dtype, tiny in [(np.float32, 1e-30), (np.float64, 1e-250)]:
        te.kernels.rmsnorm(np.array([[tiny, -tiny]], dtype), np.ones(2, dtype), y, 0.0, backend="reference")
        np.testing.assert_allclose(y, [[1, -1]], rtol=1e-6)


def test_layernorm_of_a_constant_row_is_its_bias():
    x, w, b, y = example("layernorm", te.float32, shape=(50, 37))
    x[:] = x[:, :1] * 1e9
    check("layernorm", [x, w, b, y])


@pytest.mark.parametrize("name", PROBLEMS)
def test_empty_tensors(name):
    shape = PROBLEMS[name].shape
    for axis, extent in enumerate(LIBRARY[name].extents):
        if extent not in "RSG" and (name != "topk" or extent == "M"):
            check(name, example(name, te.float32, shape=(*shape[:axis], 0, *shape[axis + 1 :])))
