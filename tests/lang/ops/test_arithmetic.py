"""Operators, promotion, shapes and reductions, against NumPy."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest

import tileexplore as te
from tests.lang.running import run, text
from tileexplore import dtypes


def apply(function, *operands):
    """What `function` gives inside a kernel, on tiles of these arrays and on run-time scalars."""
    names = ", ".join(f"X{place}" for place in range(len(operands)))
    kernel = f"""
        def kernel({names}, Y, *, function, shapes, note):
            operands = zip(({names},), shapes)
            y = function(*[te.load(X, (0,) * len(shape), shape) if shape else X for X, shape in operands])
            note(y)
            te.store(Y, (0,) * Y.ndim, y.reshape(-1) if y.ndim else y)
    """
    seen, constants = [], {"function": function, "shapes": [np.shape(operand) for operand in operands]}
    flat = run(kernel, *operands, np.zeros(256), note=seen.append, **constants)
    return flat[: seen[0].size].reshape(seen[0].shape).astype(seen[0].dtype.dtype)


def assert_same(got, expected, rtol=0):
    expected = np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(got.astype(float), expected.astype(float), rtol=rtol)


@pytest.mark.parametrize("left", dtypes.ALL)
def test_promotion_is_numpys(left):
    x, ys = np.array([1, 2, 3]).astype(left.dtype), [np.array([2, 1, 4]).astype(d.dtype) for d in dtypes.ALL]
    numbers = (True, 2, 0.5, np.float32(2), np.int16(2))
    # From 0.6 on, ml_dtypes widens its floats where they meet a Python float. NumPy's own stay, as ours do.
    sums = [(n + x).astype(x.dtype) if type(n) is float and left.is_float else n + x for n in numbers]
    expected = [*(x * y for y in ys), *sums, *sums]
    tiles, scalars = (
        ", ".join(f"{name}{k}" for k in range(len(of))) for name, of in (("Y", ys), ("n", numbers))
    )
    kernel = f"""
        def kernel(X, {tiles}, {scalars}, Z, *, numbers, note):
            x = te.load(X, 0, 3)
            products = [x * te.load(Y, 0, 3) for Y in ({tiles})]
            for row, z in enumerate(products + [n + x for n in ({scalars}, *numbers)]):
                note(z.dtype.dtype)
                te.store(Z[row], 0, z)
    """
    seen = []
    got = run(kernel, x, *ys, *numbers, np.zeros((len(expected), 3)), numbers=numbers, note=seen.append)
    assert seen == [each.dtype for each in expected]
    assert got.tolist() == [each.astype(float).tolist() for each in expected]


OPERATORS = [
    lambda x, y: x - y,
    lambda x, y: x / y,
    lambda x, y: x // y,
    lambda x, y: x % y,
    lambda x, y: -(abs(x) ** 2) + (+y),
    lambda x, y: (x < y) | (x >= 5) ^ ~(x != y),
    lambda x, y: np.maximum(x, y),
    lambda x, y: x.T[..., None] * y[None, :],
    lambda x, y: x.astype(np.int16) << 2 >> 1 & 14,
    lambda x, y: x.clip(-1, 3).reshape(1, -1),
    lambda x, y: (x * y).transpose(1, 0).reshape((2, 3)),
]


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float16, np.float32])
@pytest.mark.parametrize("function", OPERATORS)
def test_operators_broadcast_as_numpys(function, dtype):
    x, y = np.array([[-7], [5]], dtype), np.array([2, -2, 5], dtype)
    assert_same(apply(function, x, y), function(x, y))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.float32, ml_dtypes.bfloat16])
def test_functions_are_numpys(dtype):
    x = np.array([1, 2.5, 3.75]).astype(dtype)
    for name in "abs ceil cos exp exp2 expm1 floor log log1p log2 rint sin sqrt tanh trunc".split():  # noqa: SIM905
        assert_same(apply(getattr(te, name), x), getattr(np, name)(x), rtol=1e-2)


def test_composed_functions():
    x = np.array([-200, 0, 2, np.inf, np.nan], np.float32)
    for name in ("isnan", "isinf", "isfinite"):
        assert_same(apply(getattr(te, name), x), getattr(np, name)(x))
    assert_same(apply(te.sigmoid, x), np.float32([0, 0.5, 1 / (1 + math.exp(-2)), 1, np.nan]), rtol=1e-6)
    assert_same(apply(lambda x: te.where(x > 0, x, -1), x), np.where(x > 0, x, -1))
    assert_same(apply(lambda x: x.view("int32"), x), x.view(np.int32))
    assert_same(apply(lambda x: te.broadcast_to(x, (2, 5)), x), np.broadcast_to(x, (2, 5)))
    assert apply(lambda x: math.sqrt(x) + math.floor(x / 2) + math.log(x, 3), 9) == pytest.approx(9)


def test_integers_compare_by_value():
    small, huge = np.array([0, 200, 255], np.uint8), np.array([0, 2**63 + 1, 2**62 + 1], np.uint64)
    comparisons = [lambda x, y: x < y, lambda x, y: y <= x, lambda x, y: x == y, lambda x, y: x != y]
    for compare, (x, y) in itertools.product(
        comparisons, [(small, 456), (small, -1), (huge, -1), (huge, np.array([-1, 5, 2**62]))]
    ):
        assert_same(apply(compare, x, y), compare(x, y))
    assert_same(apply(lambda x: x < 300, small), small < 300)


def test_signed_division_rounds_as_python_and_folding_agrees():
    def kernel(a, b, c, d, Y):
        Y[0], Y[1], Y[2] = a // b, a % b, te.cdiv(c, d)
        Y[3], Y[4], Y[5] = -7 // 2, -7 % 2, te.cdiv(-36, 5)

    assert run(kernel, -7, 2, -36, 5, np.zeros(6, int)).tolist() == [-4, 1, -7] * 2
    assert (te.cdiv(-36, 5), te.cdiv(10, 5), te.cdiv(np.uint8(255), 2)) == (-7, 2, 128)


def test_fp8_casts_saturate_only_when_asked():
    x = np.float32([np.inf, 1e5, 57344, 500])
    e5m2, e4m3 = ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn
    assert_same(apply(lambda x: x.astype(e5m2), x), np.array([np.inf, np.inf, 57344, 512], e5m2))
    assert np.isnan(apply(lambda x: x.astype(e4m3), x)).all()
    assert_same(apply(lambda x: x.astype(e4m3, saturate=True), x), np.full(4, 448, e4m3))
    assert apply(lambda x: x.astype("int8", saturate=True), np.array([300, -300])).tolist() == [127, -128]


@pytest.mark.parametrize(
    "dtype", [np.bool_, np.uint8, np.float32, pytest.param(np.int8, marks=pytest.mark.thorough)]
)
@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "mean", "any", "all", "argmax", "argmin"])
def test_reductions_are_numpys(name, dtype):
    x = np.random.default_rng(0).integers(0, 3, (2, 3, 4)).astype(dtype)
    for axis, keepdims in [(None, False), (None, True), (1, False), (-1, True), ((0, 2), False)]:
        if not (name.startswith("arg") and isinstance(axis, tuple)):
            got = apply(lambda x, a=axis, k=keepdims: getattr(te, name)(x, a, k), x)
            assert_same(got, getattr(np, name)(x, axis, keepdims=keepdims), rtol=1e-6)


def test_signed_totals_widen_to_int64():
    x = np.int8([-100, -100, 3])
    for name in ("sum", "prod"):
        assert_same(apply(getattr(te, name), x), getattr(np, name)(x))


def test_cumsum_and_nan_in_argmax():
    x = np.arange(6, dtype=np.int8).reshape(2, 3) * 20
    for axis in (None, 0, -1):
        assert_same(apply(lambda x, axis=axis: x.cumsum(axis), x), x.cumsum(axis))
    assert apply(te.argmax, np.float32([1, np.nan, 5])) == 1


def test_narrow_floats_accumulate_in_float32():
    x = np.array([256] + [1] * 101, ml_dtypes.bfloat16)
    assert_same(apply(te.sum, x), np.float32(357))
    assert_same(apply(te.max, x), x.max())


@pytest.mark.parametrize(
    ("dtype", "total"),
    [
        (ml_dtypes.bfloat16, np.float32),
        (np.float32, np.float32),
        (np.int8, np.int32),
        (np.float64, np.float64),
    ],
)
def test_dot_accumulates_wide(dtype, total):
    ones = np.ones((16, 16), dtype)
    assert_same(apply(lambda a, b: a @ b, ones, ones * 100), np.full((16, 16), 1600, total))


@pytest.mark.parametrize("bounds", [(0, 8), (0, 8, 2), (-3, 4), (7, -1, -3), (0, 1, 5), (-100, 127, 100)])
def test_arange_is_numpys(bounds):
    assert_same(apply(lambda _: te.arange(*bounds), 0), np.arange(*bounds))
    for dtype in ("int8", "float16"):
        assert_same(
            apply(lambda _, d=dtype: te.arange(*bounds, dtype=d), 0), np.arange(*bounds).astype(dtype)
        )


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_stack_is_numpys(axis):
    x, y = np.arange(6, dtype=np.int8).reshape(2, 3), np.float32([[9, 8, 7], [6, 5, 4]])
    assert_same(apply(lambda x, y: te.stack([x, y, x], axis), x, y), np.stack([x, y, x], axis))
    assert_same(apply(lambda x: te.stack([x], axis), x), np.stack([x], axis))


def test_constructors():
    assert_same(apply(lambda _: te.arange(3), 0), np.arange(3))
    assert_same(apply(lambda _: te.arange(3, "float16") + te.ones(3, "float16"), 0), np.float16([1, 2, 3]))
    assert_same(apply(lambda x: te.full((2, 1), x), 1.5), np.full((2, 1), 1.5, np.float32))
    assert_same(apply(lambda x: te.float32(x), 3), np.float32(3))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("exponent", [-2, -1, -0.5, 0.5, 1, 2, 2.0, 3, 5, 8])
def test_a_small_constant_power_is_no_call_of_pow(dtype, exponent):
    edges = [0, -0.0, np.inf, np.nan, *[-np.inf] * (exponent != 0.5)]  # NumPy's versions differ on that root
    x = np.array([*np.random.default_rng(0).uniform(-3, 3, 200), *edges], dtype)
    with np.errstate(all="ignore"):
        expected = np.array([pow(each, exponent) for each in x.astype(np.longdouble)]).astype(dtype)
        ulps = 0.5 if dtype is np.float16 else 4
        assert_same(apply(lambda x: x**exponent, x), expected, rtol=2 * ulps * np.finfo(dtype).eps)
    kernel = f"def kernel(X): te.store(X, 0, te.load(X, 0, 8) ** {exponent})"
    assert "pow" not in text(kernel, x)
