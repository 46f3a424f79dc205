"""Operators and elementwise functions."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.dtypes import DType, as_dtype
from tileexplore.errors import CompileError
from tileexplore.ir.builder import fold
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.types import ScalarType, TensorType
from tileexplore.lang.context import builder, language
from tileexplore.lang.promotion import (
    Kind,
    broadcast_shape,
    clamped,
    convert,
    expanded,
    find_kind,
    fits,
    kind_of,
    promote,
)
from tileexplore.lang.values import RunTime, Tile, describe, is_int, wrap

__all__ = [
    "abs",
    "cdiv",
    "ceil",
    "clip",
    "cos",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "fma",
    "isfinite",
    "isinf",
    "isnan",
    "log",
    "log1p",
    "log2",
    "maximum",
    "minimum",
    "rint",
    "rsqrt",
    "sigmoid",
    "sin",
    "sqrt",
    "tanh",
    "trunc",
    "where",
]

_SYMBOLS = {"and": "&", "or": "|", "xor": "^", "not": "~", "shl": "<<", "shr": ">>", "sub": "-", "neg": "-"}
_ON_BOOLS = {"add": "or", "max": "or", "mul": "and", "min": "and"}
_ROUNDING = {"floor", "ceil", "trunc"}
_SMALL_POWERS = {-2, -1, -0.5, 0.5, *range(1, 9)}  # whose products stay within 4 units in the last place
_UFUNCS = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "floor_divide": "floordiv",
    "remainder": "mod",
    "power": "pow",
    "negative": "neg",
    "absolute": "abs",
    "minimum": "min",
    "maximum": "max",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "invert": "not",
    "left_shift": "shl",
    "right_shift": "shr",
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}
_FULL_NAMES = {name.partition(".")[2]: name for name in ELEMENTWISE}


def _emit(name: str, *values: Value) -> Value:
    shapes = {value.shape for value in values} - {()}
    if len(shapes) > 1:
        shape = broadcast_shape(*(value.shape for value in values))
        values = tuple(value if value.is_scalar else expanded(value, shape) for value in values)
    return builder().arith(_FULL_NAMES[name], *values)


@functools.lru_cache(maxsize=1024)
def _plain_type(name: str, *kinds: Kind) -> ScalarType | TensorType | None:
    """The result's type, if the op needs no broadcast and no special rule. Most are such, so it is kept."""
    info, dtype, shapes = (
        ELEMENTWISE[_FULL_NAMES[name]],
        promote(*kinds),
        {kind.shape for kind in kinds} - {()},
    )
    if info.gives_bool or name == "pow" or len(shapes) > 1 or dtype.kind not in info.kinds.split():
        return None
    return TensorType(shapes.pop(), dtype) if shapes else ScalarType(dtype)


def apply(name: str, *operands: Any) -> Any:
    """An elementwise op, such as "add", with NumPy's promotion and broadcasting."""
    if name in ("eq", "ne") and any(x is None or isinstance(x, str) for x in operands):
        return name == "ne"
    kinds = list(map(kind_of, operands))
    if type := _plain_type(name, *kinds):
        values = [convert(operand, type.dtype) for operand in operands]
        result = fold(_FULL_NAMES[name], values, type)
        if result is None:
            build, result = builder(), Value(type)
            build.append(Op(_FULL_NAMES[name], tuple(values), (result,), {}, (), build.loc))
        return wrap(result, all(kind.weak for kind in kinds))
    info, dtype = ELEMENTWISE[_FULL_NAMES[name]], promote(*kinds)
    weak = all(kind.weak for kind in kinds)
    if info.gives_bool and dtype.kind != "bool" and not any(kind.dtype.is_float for kind in kinds):
        return wrap(_compare_integers(name, operands, kinds), weak)
    if name == "pow" and is_int(operands[1]) and operands[1] < 0 and not dtype.is_float:
        if not weak:
            raise CompileError(
                f"an integer to the power {operands[1]} is no integer; cast it to a float first"
            )
        dtype = dtypes.float64
    if name == "pow" and dtype.is_integer and isinstance(power := operands[1], Tile) and power.weak:
        natural = builder().cast(power.value, dtypes.uint64)
        builder().narrowed[natural] = "is a negative power of an integer; cast the base to a float first"
    if dtype.kind not in info.kinds.split():
        if name in _ROUNDING or (name == "abs" and not weak):
            return operands[0]
        name, dtype = _adapt(name, dtype, weak)
    values = [convert(operand, dtype) for operand in operands]
    if name == "pow" and dtype.is_float and not weak:
        base, exponent = values
        if isinstance(exponent, Constant) and exponent.value in _SMALL_POWERS:
            wide = builder().cast(base, dtypes.float32 if dtype.is_narrow_float else dtype)
            return wrap(builder().cast(_small_power(wide, exponent.value), dtype))
    return wrap(_emit(name, *values), weak)


def _small_power(x: Value, exponent: float) -> Value:
    """In a few instructions, where a general power takes about 70."""
    arith = builder().arith
    if exponent == 1:
        return x
    if exponent == 0.5:
        return arith("math.sqrt", x)
    if exponent == -0.5:  # a power drops the signs of -0 and -inf, and rsqrt does not
        return arith("math.rsqrt", arith("select", arith("eq", x, -math.inf), math.inf, arith("add", x, 0)))
    if exponent < 0:
        return _small_power(arith("div", 1, x), -exponent)
    half = _small_power(x, exponent // 2)
    square = arith("mul", half, half)
    return arith("mul", square, x) if exponent % 2 else square


def _adapt(name: str, dtype: DType, weak: bool) -> tuple[str, DType]:
    """The op and dtype that NumPy uses, or for weak operands Python, where this op lacks this dtype."""
    if ELEMENTWISE[_FULL_NAMES[name]].kinds == "float":
        by_size = {1: dtypes.float16, 2: dtypes.float32}
        return name, dtypes.float64 if weak or name == "div" else by_size.get(dtype.itemsize, dtypes.float64)
    if dtype.is_float:
        raise CompileError(f"{_SYMBOLS.get(name, name)} needs integers, got {dtype}")
    if name in _ON_BOOLS and (not weak or name in ("min", "max")):
        return _ON_BOOLS[name], dtype
    if name in ("sub", "neg") and not weak:
        raise CompileError("- needs numbers, got bool; use ^ or ~, or cast with astype")
    return name, dtypes.int64 if weak else dtypes.int8


def _compare_integers(name: str, operands: tuple[Any, ...], kinds: list[Kind]) -> Value:
    """Integers compare by value, whatever their dtypes."""
    dtype = promote(*kinds)
    pairs = list(zip(operands, kinds, strict=True))
    if dtype.is_integer and all(
        not kind.weak or (dtype is dtypes.int64 if isinstance(x, Tile) else fits(x, dtype))
        for x, kind in pairs
    ):
        return _emit(name, *(convert(x, dtype) for x in operands))
    unsigned = [k.dtype is dtypes.uint64 or (isinstance(x, int) and x >= 2**63) for x, k in pairs]
    a, b = (convert(x, dtypes.uint64 if u else dtypes.int64) for x, u in zip(operands, unsigned, strict=True))
    if a.dtype is b.dtype:
        return _emit(name, a, b)
    negative = builder().arith("lt", b if unsigned[0] else a, 0)
    as_unsigned = _emit(name, builder().cast(a, dtypes.uint64), builder().cast(b, dtypes.uint64))
    if ELEMENTWISE[f"arith.{name}"].function(*unsigned):  # the answer when the signed side is negative
        return _emit("or", negative, as_unsigned)
    return _emit("and", builder().arith("not", negative), as_unsigned)


def apply_ufunc(_: Any, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
    """Makes `np.float32(2) * x` and `np.exp(x)` work."""
    name = _UFUNCS.get(ufunc.__name__, ufunc.__name__)
    if name not in _FULL_NAMES or method != "__call__" or options:
        raise CompileError(f"this use of np.{ufunc.__name__} needs compile-time values; use the te functions")
    return apply(name, *operands)


def astype(x: Any, dtype: Any, saturate: bool = False) -> Any:
    """`x` in another dtype. With `saturate`, what is out of range becomes the nearest finite value."""
    dtype, old = as_dtype(dtype), kind_of(x).dtype
    if saturate and dtypes.bool not in (old, dtype) and (dtype.is_float or old.is_integer):
        wide = dtypes.float32 if old.is_narrow_float else dtypes.float64 if dtype is dtypes.float64 else old
        return wrap(clamped(convert(x, wide), dtype))
    return wrap(convert(Tile(x.value) if isinstance(x, Tile) else x, dtype))


def view(x: Tile, dtype: Any) -> Any:
    """The bits of `x`, read as another dtype of the same size."""
    dtype = as_dtype(dtype)
    if dtype.itemsize != x.dtype.itemsize or dtypes.bool in (dtype, x.dtype):
        raise CompileError(f"view needs two number dtypes of one size, got {x.dtype} and {dtype}")
    return wrap(builder().arith("bitcast", x.value, dtype=dtype))


def cdiv(a: Any, b: Any) -> Any:
    """`a / b` rounded up, for integers. It works outside kernels too."""
    kinds = [find_kind(a), find_kind(b)]
    if not all(kind and kind.dtype.is_integer for kind in kinds):
        raise CompileError(f"te.cdiv needs two integers, got {describe(a)} and {describe(b)}")
    if isinstance(a, RunTime) or isinstance(b, RunTime):
        return apply("cdiv", a, b)
    if b == 0:
        raise CompileError(f"te.cdiv cannot divide {a} by zero")
    return a // b + builtins.bool(a % b)


@language
def where(condition: Any, x: Any, y: Any) -> Any:
    """`x` where `condition` holds and `y` elsewhere, with broadcasting."""
    kinds = kind_of(x), kind_of(y)
    dtype, weak = promote(*kinds), kinds[0].weak and kinds[1].weak
    return wrap(_emit("select", convert(condition, dtypes.bool), convert(x, dtype), convert(y, dtype)), weak)


@language
def maximum(x: Any, y: Any) -> Any:
    """The larger of `x` and `y`, elementwise; NaN if either is."""
    return apply("max", x, y)


@language
def minimum(x: Any, y: Any) -> Any:
    """The smaller of `x` and `y`, elementwise; NaN if either is."""
    return apply("min", x, y)


@language
def clip(x: Any, low: Any = None, high: Any = None) -> Any:
    """`x` held between `low` and `high`. None leaves that side open."""
    x = x if low is None else apply("max", x, low)
    return x if high is None else apply("min", x, high)


@language
def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""
    return apply("fma", a, b, c)


@language
def sigmoid(x: Any) -> Any:
    """`1 / (1 + exp(-x))`, elementwise. 16-bit and 8-bit floats are rounded once, at the end."""
    kind = kind_of(x)
    dtype = kind.dtype if kind.dtype.is_float else _adapt("exp", kind.dtype, kind.weak)[1]
    wide = wrap(convert(x, dtypes.float32 if dtype.is_narrow_float else dtype), kind.weak)
    result = apply("div", 1, apply("add", 1, apply("exp", apply("neg", wide))))
    return wrap(convert(result, dtype), kind.weak)


@language
def isnan(x: Any) -> Any:
    """Whether each element is NaN."""
    return apply("ne", x, x)


def _magnitude(x: Any) -> Any:
    kind = kind_of(x)
    return apply("abs", x if kind.dtype.is_float and not kind.dtype.is_narrow_float else astype(x, "float32"))


@language
def isinf(x: Any) -> Any:
    """Whether each element is an infinity."""
    return apply("eq", _magnitude(x), math.inf)


@language
def isfinite(x: Any) -> Any:
    """Whether each element is neither an infinity nor NaN."""
    return apply("lt", _magnitude(x), math.inf)


def _unary(name: str) -> Callable[[Any], Any]:
    def function(a: Any) -> Any:
        return apply(name, a)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Elementwise, of a tile or a scalar: {ELEMENTWISE[_FULL_NAMES[name]].help}."
    return language(function)


abs = _unary("abs")
ceil = _unary("ceil")
cos = _unary("cos")
erf = _unary("erf")
exp = _unary("exp")
exp2 = _unary("exp2")
expm1 = _unary("expm1")
floor = _unary("floor")
log = _unary("log")
log1p = _unary("log1p")
log2 = _unary("log2")
rint = _unary("rint")
rsqrt = _unary("rsqrt")
sin = _unary("sin")
sqrt = _unary("sqrt")
tanh = _unary("tanh")
trunc = _unary("trunc")
