"""What each elementwise op computes. Folding, the host, the reference and the simulator all ask here.

Operands share one dtype, except the condition of a select and the operand of a cast. Results are
NumPy's, with these points pinned where NumPy leaves them to the platform:
- 16-bit and 8-bit floats compute in float32, and round after each op;
- a float becomes an integer by truncation, saturating, with NaN as 0;
- a float32 `exp2`, and a float32 atomic add to global memory, flush subnormals to zero, as the GPU's do;
- integers wrap; `//` and `%` by zero give 0; a negative integer exponent gives 0 (1 and -1 aside).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tileexplore.dtypes import DType

ANY, NUMBER, FLOAT, INTEGER, BITS = (
    "bool int uint float",
    "int uint float",
    "float",
    "int uint",
    "bool int uint",
)
_LEAST_NORMAL = np.finfo(np.float32).smallest_normal


class Elementwise(NamedTuple):
    arity: int
    kinds: str  # of dtype that it takes
    function: Callable[..., Any]
    help: str
    gives_bool: bool = False


def _ceiling_divide(a: Any, b: Any) -> Any:
    return np.floor_divide(a, b) + (np.mod(a, b) != 0)


def _multiply_high(a: Any, b: Any) -> Any:
    bits = 8 * a.dtype.itemsize
    return np.asarray((a.astype(object) * b.astype(object)) >> bits, object).astype(a.dtype)


def _power(base: Any, exponent: Any) -> Any:
    if base.dtype.kind != "i":
        return np.power(base, exponent)
    magnitude = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, magnitude)


def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    # float64 holds a product of float32 exactly, so this rounds once, as the hardware does.
    return a.astype(np.float64) * b + c if a.dtype == np.float32 else a * b + c


def _flushed(a: Any) -> Any:
    return np.where(np.abs(a) < _LEAST_NORMAL, np.copysign(np.float32(0), a), a)


def _exp2(a: Any) -> Any:
    return _flushed(np.exp2(a)) if a.dtype == np.float32 else np.exp2(a)


COMPARISONS = ("arith.eq", "arith.ne", "arith.lt", "arith.le", "arith.gt", "arith.ge")
ELEMENTWISE: dict[str, Elementwise] = {
    "arith.add": Elementwise(2, NUMBER, np.add, "a + b"),
    "arith.sub": Elementwise(2, NUMBER, np.subtract, "a - b"),
    "arith.mul": Elementwise(2, NUMBER, np.multiply, "a * b"),
    "arith.div": Elementwise(2, FLOAT, np.divide, "a / b"),
    "arith.floordiv": Elementwise(2, NUMBER, np.floor_divide, "a // b, rounding down as Python does"),
    "arith.mod": Elementwise(2, NUMBER, np.mod, "a % b, with the sign of b as in Python"),
    "arith.cdiv": Elementwise(2, INTEGER, _ceiling_divide, "a / b, rounding up"),
    "arith.mulhi": Elementwise(2, INTEGER, _multiply_high, "the high half of a * b"),
    "arith.quot": Elementwise(2, INTEGER, np.floor_divide, "a // b, where a >= 0 and b > 0 are known"),
    "arith.rem": Elementwise(2, INTEGER, np.mod, "a % b, where a >= 0 and b > 0 are known"),
    "arith.pow": Elementwise(2, NUMBER, _power, "a ** b"),
    "arith.fma": Elementwise(3, NUMBER, _multiply_add, "a * b + c, rounded once"),
    "arith.neg": Elementwise(1, NUMBER, np.negative, "-a"),
    "arith.abs": Elementwise(1, NUMBER, np.abs, "the magnitude of a"),
    "arith.min": Elementwise(2, NUMBER, np.minimum, "the smaller; NaN if either is"),
    "arith.max": Elementwise(2, NUMBER, np.maximum, "the larger; NaN if either is"),
    "arith.and": Elementwise(2, BITS, np.bitwise_and, "a & b"),
    "arith.or": Elementwise(2, BITS, np.bitwise_or, "a | b"),
    "arith.xor": Elementwise(2, BITS, np.bitwise_xor, "a ^ b"),
    "arith.not": Elementwise(1, BITS, np.invert, "~a"),
    "arith.shl": Elementwise(2, INTEGER, np.left_shift, "a << b; 0 if b is out of range"),
    "arith.shr": Elementwise(2, INTEGER, np.right_shift, "a >> b; the sign fill if b is out of range"),
    "arith.eq": Elementwise(2, ANY, np.equal, "a == b", gives_bool=True),
    "arith.ne": Elementwise(2, ANY, np.not_equal, "a != b", gives_bool=True),
    "arith.lt": Elementwise(2, ANY, np.less, "a < b", gives_bool=True),
    "arith.le": Elementwise(2, ANY, np.less_equal, "a <= b", gives_bool=True),
    "arith.gt": Elementwise(2, ANY, np.greater, "a > b", gives_bool=True),
    "arith.ge": Elementwise(2, ANY, np.greater_equal, "a >= b", gives_bool=True),
    "arith.select": Elementwise(3, ANY, np.where, "a where the condition holds, else b"),
    "arith.cast": Elementwise(1, ANY, np.asarray, "a in the result's dtype"),
    "arith.bitcast": Elementwise(1, NUMBER, np.asarray, "the bits of a, read as a dtype of equal size"),
    "math.exp": Elementwise(1, FLOAT, np.exp, "e ** a"),
    "math.exp2": Elementwise(1, FLOAT, _exp2, "2 ** a; 0 where float32 holds that only as a subnormal"),
    "math.expm1": Elementwise(1, FLOAT, np.expm1, "e ** a - 1"),
    "math.log": Elementwise(1, FLOAT, np.log, "the natural logarithm"),
    "math.log2": Elementwise(1, FLOAT, np.log2, "the logarithm to base 2"),
    "math.log1p": Elementwise(1, FLOAT, np.log1p, "log(1 + a)"),
    "math.sqrt": Elementwise(1, FLOAT, np.sqrt, "the square root"),
    "math.rsqrt": Elementwise(1, FLOAT, lambda a: 1 / np.sqrt(a), "1 / sqrt(a)"),
    "math.sin": Elementwise(1, FLOAT, np.sin, "the sine"),
    "math.cos": Elementwise(1, FLOAT, np.cos, "the cosine"),
    "math.tanh": Elementwise(1, FLOAT, np.tanh, "the hyperbolic tangent"),
    "math.erf": Elementwise(1, FLOAT, np.vectorize(math.erf, otypes="d"), "the error function"),
    "math.floor": Elementwise(1, FLOAT, np.floor, "a rounded down"),
    "math.ceil": Elementwise(1, FLOAT, np.ceil, "a rounded up"),
    "math.trunc": Elementwise(1, FLOAT, np.trunc, "a rounded towards zero"),
    "math.rint": Elementwise(1, FLOAT, np.rint, "a rounded to the nearest whole number, ties to even"),
}

_WIDE_KINDS = {np.dtype(code) for code in "?bBhHiIlLqQfd"}


def _widened(values: Any) -> Any:
    values = np.asarray(values)
    return values if values.dtype in _WIDE_KINDS else values.astype(np.float32)


def cast(values: Any, dtype: DType) -> Any:
    values = _widened(values)
    with np.errstate(all="ignore"):
        if dtype.is_integer and values.dtype.kind == "f":
            limits = np.iinfo(dtype.dtype)
            real = np.nan_to_num(values.astype(np.float64), nan=0.0)
            too_large = real >= float(limits.max)
            whole = np.where(too_large, 0, np.maximum(real, limits.min)).astype(dtype.dtype)
            return np.where(too_large, dtype.dtype.type(limits.max), whole)
        if dtype.is_narrow_float:
            values = values.astype(np.float32, copy=False)
        return values.astype(dtype.dtype, copy=False)


def combine_at(how: str, array: Any, places: Any, values: Any, is_global: bool) -> None:
    """Atomic updates, one after another. `places` are a tuple of index arrays, and may repeat."""
    function: Any = ELEMENTWISE[f"arith.{how}"].function
    with np.errstate(all="ignore"):
        if how == "add" and is_global and array.dtype == np.float32:
            # Sums of numbers above this are whole multiples of the least normal one.
            sizes = np.abs(np.append(array[places], values))
            if ((sizes > 0) & (sizes < _LEAST_NORMAL * 2**24)).any():
                for *place, value in zip(*places, values, strict=True):
                    array[tuple(place)] = _flushed(_flushed(array[tuple(place)]) + _flushed(value))
                return
        function.at(array, places, values)


def fetch_at(how: str, array: Any, places: Any, values: Any, expected: Any) -> Any:
    """As `combine_at` on global memory, but it gives what each update found. It also takes set and cas."""
    old, pending = np.empty_like(values), np.arange(len(values))
    numbers = np.ravel_multi_index(places, array.shape)
    while len(pending):
        _, firsts = np.unique(numbers[pending], return_index=True)
        now, pending = pending[firsts], np.delete(pending, firsts)
        at = tuple(index[now] for index in places)
        old[now] = array[at]
        if how == "cas":
            bits = f"u{array.itemsize}"
            array[at] = np.where(old[now].view(bits) == expected[now].view(bits), values[now], old[now])
        elif how == "set":
            array[at] = values[now]
        else:
            combine_at(how, array, at, values[now], is_global=True)
    return old


def evaluate(name: str, operands: Sequence[Any], dtype: DType) -> Any:
    """Apply an op to NumPy arrays or scalars, which broadcast. `dtype` is the result's."""
    if name == "arith.cast":
        return cast(operands[0], dtype)
    if name == "arith.bitcast":
        return np.asarray(operands[0]).view(dtype.dtype)
    if name == "arith.select":
        return np.where(*operands)
    with np.errstate(all="ignore"):
        return np.asarray(ELEMENTWISE[name].function(*map(_widened, operands))).astype(
            dtype.dtype, copy=False
        )
