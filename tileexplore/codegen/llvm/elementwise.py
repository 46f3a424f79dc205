"""Each elementwise op, with the meaning that `ir/elementwise.py` gives it.

LLVM leaves a division by zero and a long shift undefined, so those operands never reach the instruction.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from tileexplore import dtypes
from tileexplore.codegen.llvm import functions
from tileexplore.codegen.llvm.builder import UNSIGNED, Builder, Reg, type_of
from tileexplore.codegen.llvm.narrow_floats import widened
from tileexplore.codegen.llvm.writer import Writer
from tileexplore.dtypes import DType

_OPERATORS: dict[str, Callable[..., Reg]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "xor", "lt", "le", "gt", "ge")},
    **{"and": operator.and_, "or": operator.or_, "not": operator.invert, "eq": Reg.eq, "ne": Reg.ne},
}
_LOGICAL = {"add": "or", "max": "or", "min": "and", "mul": "and"}  # how a reduction combines bools
_FLOAT_INTRINSICS = {
    **{name: name for name in ("fma", "sqrt", "floor", "ceil", "trunc", "rint")},
    **{"abs": "fabs", "min": "minimum", "max": "maximum"},
}


def computed(w: Writer, name: str, operands: Sequence[Sequence[Reg]], dtype: DType) -> Sequence[Reg]:
    """On arrays of one length. `dtype` is the result's."""
    name, rows = name.rpartition(".")[2], list(zip(*operands, strict=True))
    source = rows[0][-1].dtype
    if name == "select":
        return [w.select(*row) for row in rows]
    if name == "bitcast" or (name == "cast" and source is dtype):
        return [x.bitcast(dtype) for (x,) in rows]
    if source.is_narrow_float:
        rows = [tuple(widened(w, x) for x in row) for row in rows]
    wide = dtypes.float32 if dtype.is_narrow_float else dtype
    found = [_cast(w, row[0], wide) if name == "cast" else _one(w, name, *row) for row in rows]
    return w.family.rounded(w, found, dtype) if dtype.is_narrow_float else found


def combined(w: Writer, name: str, a: Reg, b: Reg) -> Reg:
    return computed(w, name, [[a], [b]], a.dtype)[0]


def _cast(b: Builder, x: Reg, dtype: DType) -> Reg:
    if x.dtype.is_float and dtype.is_integer:
        return b.call(
            f"llvm.fpto{'s' if dtype.kind == 'int' else 'u'}i.sat.{type_of(dtype)}.{x.suffix}", dtype, x
        )
    return x.to(dtype)


def _one(w: Writer, name: str, *operands: Reg) -> Reg:
    dtype = operands[0].dtype
    name = _LOGICAL.get(name, name) if dtype is dtypes.bool else name
    if own := w.family.elementwise(w, name, *operands):
        return own
    if name in _OPERATORS:
        return _OPERATORS[name](*operands)
    if not dtype.is_float:
        return _integer(w, name, *operands)
    if name in _FLOAT_INTRINSICS:
        return w.intrinsic(_FLOAT_INTRINSICS[name], *operands)
    return functions.applied(w, w.family, name, *operands)


def _integer(b: Builder, name: str, x: Reg, *rest: Reg) -> Reg:
    y, signed, width = (x, *rest)[-1], x.dtype.kind == "int", 8 * x.dtype.itemsize
    match name:
        case "fma":
            return x * rest[0] + y
        case "abs":
            return b.select(x < 0, -x, x)
        case "min" | "max":
            return b.intrinsic(f"{'s' if signed else 'u'}{name}", x, y)
        case "shl":
            return b.select(y.bits < width, x << y, 0)
        case "shr":
            return b.select(y.bits < width, x >> y, x >> width - 1 if signed else 0)
        case "mulhi":
            return _high_half(b, x, y)
        case "pow":
            return _power(b, x, y)
        case "quot" | "rem":
            divisor = b.intrinsic("umax", y.bits, 1) if y.text.startswith("%") or y.text == "0" else y.bits
            return (x.bits / divisor if name == "quot" else x.bits % divisor).to(x.dtype)
    quotient, remainder = _divided(b, x, y)
    return {"floordiv": quotient, "mod": remainder, "cdiv": quotient + remainder.ne(0).to(x.dtype)}[name]


def _high_half(b: Builder, x: Reg, y: Reg) -> Reg:
    width, extend = 8 * x.dtype.itemsize, "sext" if x.dtype.kind == "int" else "zext"
    wide = f"i{2 * width}"
    left, right = (b.value(x.dtype, f"{extend} {each} to {wide}", wide) for each in (x, y))
    product = b.value(x.dtype, f"mul {left}, {right.text}", wide)
    high = b.value(x.dtype, f"lshr {product}, {width}", wide)
    return b.value(x.dtype, f"trunc {high} to {x.type}")


def _divided(b: Builder, x: Reg, y: Reg) -> tuple[Reg, Reg]:
    """Python's divmod, but (0, 0) for a divisor of 0."""
    if y.text.isdigit() and int(y.text).bit_count() == 1:
        return x >> int(y.text).bit_length() - 1, x & int(y.text) - 1
    if x.dtype is UNSIGNED[x.dtype.itemsize]:
        divisor = b.select(y.eq(0), 1, y)
        return b.select(y.eq(0), 0, x / divisor), x % divisor
    is_special = y.eq(0) | y.eq(-1)
    divisor = b.select(is_special, 1, y)
    rest = x % divisor
    is_off = rest.ne(0) & ((rest ^ y) < 0)
    return b.select(is_special, x * y, x / divisor - is_off.to(x.dtype)), b.select(is_off, rest + y, rest)


def _power(b: Builder, base: Reg, exponent: Reg) -> Reg:
    def step(result: Reg, square: Reg, left: Reg) -> list[Reg]:
        return [b.select((left & 1).ne(0), result * square, result), square * square, left >> 1]

    first = b.select((exponent < 0) & base.ne(1) & base.ne(-1), 0, base.like(1))
    count = b.select(exponent < 0, exponent & 1, exponent)
    return b.loop([first, base, count], lambda result, square, left: left.ne(0), step)[0]
