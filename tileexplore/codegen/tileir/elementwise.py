"""Elementwise ops, with the meanings of ir/elementwise.py where Tile IR's own differ or are missing."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from tileexplore import dtypes
from tileexplore.codegen.llvm.functions import erf_parts
from tileexplore.codegen.tileir.builder import Var, signedness
from tileexplore.codegen.tileir.dialect import Tile
from tileexplore.dtypes import DType
from tileexplore.ir.elementwise import COMPARISONS

_DIRECT = {"add", "sub", "mul", "div", "min", "max", "and", "or", "xor", "rem"}
_UNARY = {"log", "log2", "sqrt", "rsqrt", "sin", "cos", "floor", "ceil"}
# The conversion saturates. From these magnitudes NumPy's gives these bits, of NaN and of infinity.
_OVERFLOWS = {
    dtypes.float8_e4m3fn: (float(np.nextafter(np.float32(464), np.float32(465))), 0x7F),
    dtypes.float8_e5m2: (61440.0, 0x7C),
}


def compute(name: str, operands: Sequence[Var], dtype: DType) -> Var:
    """`name` is that of our op, and `dtype` its result's."""
    out, short = operands[0].out, name.partition(".")[2]
    match short:
        case "cast":
            return cast(operands[0], dtype)
        case "bitcast":
            return out.bitcast(operands[0], dtype)
        case "select":
            return out.select(*operands)
    wide = out.alike(*map(widened, operands))
    if name in COMPARISONS:
        return out.compare(short, *wide)
    if short in _DIRECT:
        return cast(out.binary(short, *wide), dtype)
    if short in _UNARY:
        return cast(out.unary(short, *wide), dtype)
    return cast((_OF_FLOATS if dtype.is_float else _OF_INTEGERS)[short](*wide), dtype)


def widened(tile: Var) -> Var:
    return cast(tile, dtypes.float32) if tile.dtype.is_narrow_float else tile


def unsigned(dtype: DType) -> DType:
    return dtypes.as_dtype(f"uint{8 * dtype.itemsize}")


def cast(tile: Var, dtype: DType) -> Var:
    out, old, type = tile.out, tile.dtype, Tile(dtype, tile.shape)
    if old is dtype:
        return tile
    if (old.is_narrow_float or dtype.is_narrow_float) and dtypes.float32 not in (old, dtype):
        return cast(cast(tile, dtypes.float32), dtype)
    if dtype is dtypes.bool:
        return tile.ne(0)
    if not old.is_float:
        if not dtype.is_float:
            return out.resized(tile, dtype)
        whole = out.resized(tile, dtypes.int32) if old.itemsize < 4 else tile
        return out.value("itof", type, whole, signedness=signedness(whole.dtype))
    if not dtype.is_float:
        sign = signedness(dtype)
        return out.value("ftoi", type, tile, saturating=True, signedness=sign, rounding="nearest_int_to_zero")
    rounded = out.value("ftof", type, tile)
    if dtype in _OVERFLOWS:
        least, pattern = _OVERFLOWS[dtype]
        bits = out.bitcast(rounded, dtypes.uint8)
        return out.bitcast(out.select(_abs(tile) >= least, bits & 0x80 | pattern, bits), dtype)
    return rounded


def _abs(a: Var) -> Var:
    if a.dtype.is_float:
        return a.out.unary("absf", a)
    return a.out.unary("absi", a) if a.dtype.kind == "int" else a


def _truncated_division(a: Var, b: Var) -> tuple[Var, Var]:
    """Both are 0 for a divisor of 0. The least integer over -1 wraps."""
    if b.number not in (None, 0, -1):
        return a / b, a % b
    out, is_signed = a.out, a.dtype.kind == "int"
    is_special = b.eq(0) | b.eq(-1) if is_signed else b.eq(0)
    safe = out.select(is_special, 1, b)
    return out.select(is_special, a * b, a / safe), a % safe


def _divmod(a: Var, b: Var) -> tuple[Var, Var]:
    out, (quotient, rest) = a.out, _truncated_division(a, b)
    if a.dtype.kind == "uint":
        return quotient, rest
    is_short = rest < 0 if (b.number or 0) > 0 else rest.ne(0) & ((rest ^ b) < 0)
    return quotient - out.resized(is_short, a.dtype), out.select(is_short, rest + b, rest)


def _ceiling_divide(a: Var, b: Var) -> Var:
    quotient, rest = _divmod(a, b)
    return quotient + a.out.resized(rest.ne(0), a.dtype)


def _shift(a: Var, b: Var, is_left: bool) -> Var:
    out, last = a.out, 8 * a.dtype.itemsize - 1
    if b.number is not None and 0 <= b.number <= last:
        return a << b if is_left else a >> b
    fits = out.bitcast(b, unsigned(b.dtype)) <= last
    b = out.select(fits, b, last)
    if is_left or a.dtype.kind == "uint":
        return out.select(fits, a << b if is_left else a >> b, 0)
    return a >> b


def _integer_power(base: Var, exponent: Var) -> Var:
    out, is_signed = base.out, base.dtype.kind == "int"

    def square(_: Var, power: Var, base: Var, left: Var) -> list[Var]:
        return [out.select((left & 1).ne(0), power * base, power), base * base, left >> 1]

    bits = 8 * base.dtype.itemsize if exponent.number is None else max(exponent.number, 1).bit_length()
    bounds = [out.constant(each, dtypes.int32) for each in (0, bits, 1)]
    left = out.select(exponent < 0, exponent & 1, exponent) if is_signed else exponent
    power, _, _ = out.count(bounds, [out.constant(1, base.dtype, base.shape), base, left], square)
    return out.select((exponent < 0) & _abs(base).ne(1), 0, power) if is_signed else power


def _with_sign(magnitude: Var, sign: Var) -> Var:
    out, bits = sign.out, unsigned(sign.dtype)
    top = out.bitcast(sign, bits) & 1 << 8 * bits.itemsize - 1
    return out.bitcast(out.bitcast(_abs(magnitude), bits) | top, sign.dtype)


def _float_divmod(a: Var, b: Var) -> tuple[Var, Var]:
    """By way of the exact remainder, as Python's is."""
    out, rest = a.out, a % b
    is_short = rest.ne(0) & ((rest < 0) ^ (b < 0))
    quotient = (a - rest) / b
    quotient = out.select(is_short, quotient - 1, quotient)
    whole = out.unary("floor", quotient)
    whole = out.select(quotient - whole > 0.5, whole + 1, whole)
    whole = out.select(quotient.eq(0), _with_sign(quotient, a / b), whole)
    rest = out.select(is_short, rest + b, out.select(rest.eq(0), _with_sign(rest, b), rest))
    return out.select(b.eq(0), a / b, whole), rest


def _exp(a: Var) -> Var:
    return a.out.unary("exp", a, rounding="full")


def _log1p(a: Var) -> Var:
    """The quotient undoes the rounding of 1 + a."""
    out, near = a.out, a + 1
    return out.select(near.eq(1) | a.eq(math.inf), a, out.unary("log", near) * (a / (near - 1)))


def _expm1(a: Var) -> Var:
    out, power = a.out, _exp(a)
    mended = out.select(power.eq(1), a, (power - 1) * (a / out.unary("log", power)))
    return out.select(_abs(a) < 1, mended, power - 1)


def _polynomial(a: Var, coefficients: Sequence[float]) -> Var:
    total = a.out.constant(coefficients[-1], a.dtype, a.shape)
    for coefficient in reversed(coefficients[:-1]):
        total = a.out.value("fma", a.type, *a.out.alike(total, a, coefficient))
    return total


def _erf(a: Var) -> Var:
    series, tail, end = erf_parts(a.dtype is dtypes.float32)
    size = a.out.binary("min", _abs(a), end)
    far = 1 - _exp(_polynomial((size - 1) * (2 / (end - 1)) - 1, tail) - size * size)
    return a.out.select(size >= 1, _with_sign(far, a), a * _polynomial(a * a, series))


def _rint(a: Var) -> Var:
    """From `large` on, a float has no bits for a fraction."""
    large = 2.0 ** np.finfo(a.dtype.dtype).nmant
    return a.out.select(_abs(a) < large, _with_sign(_abs(a) + large - large, a), a)


_OF_INTEGERS: dict[str, Callable[..., Var]] = {
    "floordiv": lambda a, b: _divmod(a, b)[0],
    "mod": lambda a, b: _divmod(a, b)[1],
    "cdiv": _ceiling_divide,
    "quot": lambda a, b: a / b,
    "pow": _integer_power,
    "fma": lambda a, b, c: a * b + c,
    "neg": lambda a: 0 - a,
    "abs": _abs,
    "not": lambda a: ~a,
    "shl": lambda a, b: _shift(a, b, is_left=True),
    "shr": lambda a, b: _shift(a, b, is_left=False),
}
_OF_FLOATS: dict[str, Callable[..., Var]] = {
    "floordiv": lambda a, b: _float_divmod(a, b)[0],
    "mod": lambda a, b: _float_divmod(a, b)[1],
    "pow": lambda a, b: a.out.value("pow", a.type, a, b),
    "fma": lambda a, b, c: a.out.value("fma", a.type, a, b, c),
    "neg": lambda a: a.out.unary("negf", a),
    "abs": _abs,
    "exp": _exp,
    "exp2": lambda a: a.out.unary("exp2", a, flush=a.dtype is dtypes.float32),
    "erf": _erf,
    "expm1": _expm1,
    "log1p": _log1p,
    "tanh": lambda a: a.out.unary("tanh", a, rounding="full"),
    "trunc": lambda a: a.out.select(a < 0, a.out.unary("ceil", a), a.out.unary("floor", a)),
    "rint": _rint,
}
