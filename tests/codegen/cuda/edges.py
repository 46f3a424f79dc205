"""Awkward values of each dtype, and how close a result on them must be."""

import ml_dtypes
import numpy as np

from tileexplore import dtypes as dt
from tileexplore.ir.elementwise import ELEMENTWISE, evaluate

COUNT = 32
# Not correctly rounded on a GPU, nor in most C libraries.
APPROXIMATE = {"div", "pow", "fma", "exp", "exp2", "expm1", "log", "log2", "log1p", "rsqrt", "sin", "cos"}
APPROXIMATE |= {"tanh", "erf"}
ULPS = 6


def edge_values(dtype):
    if dtype is dt.bool:
        return np.resize([False, True, True], COUNT)
    if dtype.is_integer:
        limits, bits = np.iinfo(dtype.dtype), 8 * dtype.itemsize
        values = [0, 1, -1, 2, -2, 3, 5, -7, -36, 100, bits - 1, bits, bits + 1, 2**24 + 1, 2**31, 2**32, 257]
        values += [limits.min, limits.min + 1, limits.max, limits.max - 1, limits.max // 2 + 1, 465, 65520]
        return np.resize(np.array([value % 2**64 for value in values], np.uint64).astype(dtype.dtype), COUNT)
    limits = ml_dtypes.finfo(dtype.dtype)
    values = [0.0, -0.0, 1, -1, 0.1, 0.5, -0.5, 1.5, 2.5, -2.5, 2, 3, -7, 80, 128, -129, 256, 464, 500, 57344]
    values += [61440, 1e5, 2.0**31, -(2.0**63), 2.0**64, np.inf, -np.inf, np.nan]
    values += [float(x) for x in (limits.max, limits.min, limits.smallest_normal, limits.smallest_subnormal)]
    with np.errstate(all="ignore"):
        return np.array(values, np.float64).astype(dtype.dtype)


def operands(dtype):
    """Three arrays, of which the first two hold every pair of edge values."""
    values = edge_values(dtype)
    a, b = np.repeat(values, COUNT), np.tile(values, COUNT)
    return a, b, np.random.default_rng(0).permutation(a)


def cases(dtype):
    """(op, result dtype) for all that can be done to this dtype."""
    for name, info in ELEMENTWISE.items():
        if dtype.kind not in info.kinds.split():
            continue
        if name == "arith.cast":
            yield from ((name, other) for other in dt.ALL if other is not dtype)
        elif name == "arith.bitcast":
            others = (other for other in dt.ALL if other not in (dtype, dt.bool))
            yield from ((name, other) for other in others if other.itemsize == dtype.itemsize)
        else:
            yield name, dt.bool if info.gives_bool else dtype


def mismatches(name, actual, expected):
    """Where two results differ by more than this op may."""
    name = name.rpartition(".")[2]
    if not dt.as_dtype(expected.dtype).is_float:
        return actual != expected
    limits = ml_dtypes.finfo(expected.dtype)
    with np.errstate(all="ignore"):
        got, wanted = actual.astype(np.float64), expected.astype(np.float64)
        same = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
        if name in APPROXIMATE:
            ulp = np.maximum(np.abs(wanted) * float(limits.eps), float(limits.smallest_subnormal))
            slack = ulp * (ULPS if expected.itemsize >= 4 else 1)
            same |= np.isfinite(wanted) & (np.abs(got - wanted) <= slack)
        elif name not in ("min", "max"):  # NumPy leaves open which zero these give
            same &= np.isnan(wanted) | (np.signbit(got) == np.signbit(wanted))
    return ~same


def problem(name, inputs, actual):
    """The first case in which this op's results on `operands` are wrong, if any. A select is on a < b."""
    a, b, c = inputs
    args = [evaluate("arith.lt", [a, b], dt.bool), b, c] if name == "arith.select" else inputs
    args = args[: ELEMENTWISE[name].arity]
    expected = evaluate(name, args, dt.as_dtype(actual.dtype))
    wrong = mismatches(name, actual, expected)
    if name in ("arith.quot", "arith.rem"):
        wrong &= (a >= 0) & (b > 0)
    if name == "arith.fma" and a.dtype == np.float64:  # NumPy has no fma, and its product overflows
        wrong &= np.isfinite(evaluate("arith.mul", [a, b], dt.float64))
    for at in np.flatnonzero(wrong)[:1]:
        given = ", ".join(str(array[at]) for array in args)
        return f"{name}({given}) of {a.dtype} gave {actual[at]}, not {expected[at]} ({expected.dtype})"
    return None


def rounding_cases():
    """Every bfloat16 and its two neighbours in float32: all of fp8's ties, and each side of them."""
    bits = (np.arange(2**16, dtype=np.int64) << 16)[:, None] + [-1, 0, 1]
    return bits.astype(np.uint32).view(np.float32).ravel()
