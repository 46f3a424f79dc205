"""C++ expressions that know their type and precedence, so that they print with few casts and brackets."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.ir.core import Number

ATOM, UNARY, PRODUCT, SUM, SHIFT, COMPARISON, BITWISE, LOGICAL, CHOICE = range(9)
_PRECEDENCE = {
    symbol: level
    for level, symbols in {
        PRODUCT: "* / %",
        SUM: "+ -",
        SHIFT: "<< >>",
        COMPARISON: "== != < <= > >=",
        BITWISE: "& | ^",
        LOGICAL: "&& ||",
    }.items()
    for symbol in symbols.split()
}
_TYPE_NAMES = {dtypes.int32: "int", dtypes.float32: "float", dtypes.float64: "double"}
_SUFFIXES = {dtypes.int32: "", dtypes.uint32: "u", dtypes.int64: "ll", dtypes.uint64: "ull"}


class Code(NamedTuple):
    """`dtype` is the C++ type. It can differ from an integer IR value's in two ways: `int` for a small
    constant, and the unsigned twin for arithmetic that must wrap. Assignment converts either."""

    text: str
    dtype: DType
    precedence: int = ATOM
    constant: Number | None = None

    def __str__(self) -> str:
        return self.text

    def within(self, precedence: int) -> str:
        return self.text if self.precedence <= precedence else f"({self.text})"


def type_name(dtype: DType) -> str:
    return _TYPE_NAMES.get(dtype, dtype.short)


def call(function: str, dtype: DType, *arguments: Code | str) -> Code:
    return Code(f"{function}({', '.join(map(str, arguments))})", dtype)


def unary(symbol: str, operand: Code) -> Code:
    return Code(symbol + operand.within(ATOM), operand.dtype, UNARY)


def binary(left: Code, symbol: str, right: Code, dtype: DType) -> Code:
    level = _PRECEDENCE[symbol]
    # Few readers know how C ranks shifts and bitwise operators, so these get brackets regardless.
    limits = {SHIFT: (UNARY, UNARY), COMPARISON: (SUM, SUM), BITWISE: (UNARY, UNARY)}
    left_limit, right_limit = limits.get(level, (level - (symbol in ("&&", "||")), level - 1))
    if symbol == "&&" and left.precedence == LOGICAL and "||" not in left.text:
        left_limit = LOGICAL
    return Code(f"{left.within(left_limit)} {symbol} {right.within(right_limit)}", dtype, level)


def converted(code: Code, dtype: DType) -> Code:
    """C++'s own conversion, unless the code has this type already."""
    if code.dtype is dtype:
        return code
    if code.constant is not None and code.dtype.is_integer and dtype in _SUFFIXES:
        return _integer(int(np.asarray(code.constant, code.dtype.dtype).astype(dtype.dtype)), dtype)
    if code.constant is not None and code.dtype.is_narrow_float and dtype is dtypes.float32:
        return literal(code.constant, dtype)
    return call(type_name(dtype), dtype, code)


def literal(value: Number, dtype: DType) -> Code:
    if dtype is dtypes.bool:
        return Code("true" if value else "false", dtype, constant=bool(value))
    if dtype.is_integer:
        return _integer(int(value), dtypes.int32 if abs(value) < 2**31 else dtype)
    with np.errstate(all="ignore"):
        rounded = np.asarray(value, dtype.dtype)
    value = float(rounded)
    if dtype.is_narrow_float:
        name, bits = type_name(dtype), int(rounded.view(f"u{dtype.itemsize}"))
        text = f"te::bitcast<{name}>(u{8 * dtype.itemsize}({bits:#x}))" if bits else f"{name}{{}}"
        return Code(text, dtype, constant=value)
    if math.isfinite(value):
        text = f"{rounded[()]!s}f" if dtype is dtypes.float32 else repr(value)
        return Code(text, dtype, UNARY if text.startswith("-") else ATOM, value)
    special = Code("te::nan()" if math.isnan(value) else "te::infinity()", dtypes.float32)
    return converted(unary("-", special) if value < 0 else special, dtype)


def _integer(value: int, dtype: DType) -> Code:
    suffix = _SUFFIXES[dtype]
    if value == -(2 ** (8 * dtype.itemsize - 1)):  # its magnitude is no literal of this type
        return Code(f"{value + 1}{suffix} - 1", dtype, SUM, value)
    digits = f"{value:#x}" if value >= 2**24 else str(value)
    return Code(digits + suffix, dtype, UNARY if value < 0 else ATOM, value)


def number(value: int) -> Code:
    return literal(value, dtypes.int64)


def plus(index: Code, amount: int) -> Code:
    if index.constant is not None:
        return number(int(index.constant) + amount)
    return binary(index, "+" if amount > 0 else "-", number(abs(amount)), index.dtype) if amount else index


def times(index: Code, factor: int) -> Code:
    if index.constant is not None:
        return number(int(index.constant) * factor)
    return index if factor == 1 else binary(index, "*", number(factor), index.dtype)


def element(row: Code, width: int, column: Code) -> Code:
    start = times(row, width)
    if column.constant is not None:
        return plus(start, int(column.constant))
    return column if start.constant == 0 else binary(start, "+", column, column.dtype)


def strided(index: Code, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Code:
    """offset + sum(digit * stride), over the row-major digits of an index into `shape`."""
    digits = merged(shape, strides)
    if index.constant is not None:
        places = np.unravel_index(int(index.constant), [extent for extent, _ in digits] or [1])
        return number(offset + sum(int(p) * stride for p, (_, stride) in zip(places, digits, strict=False)))
    reach = abs(offset) + sum((extent - 1) * abs(stride) for extent, stride in digits)
    dtype = dtypes.int32 if reach < 2**31 else dtypes.int64
    terms, inner = [], math.prod(shape)
    for position, (extent, stride) in enumerate(digits):
        inner //= extent
        term = binary(index, "/", number(inner), dtypes.int32) if inner > 1 else index
        term = binary(term, "%", number(extent), dtypes.int32) if position else term
        if stride:
            factor = converted(number(stride), dtype)
            terms.append(binary(term, "*", factor, dtype) if stride != 1 else converted(term, dtype))
    total, *rest = [*terms, number(offset)] if offset or not terms else terms
    for term in rest:
        total = binary(total, "+", term, dtype)
    return total


def strided_element(
    row: Code, width: int, column: Code, shape: Sequence[int], strides: Sequence[int], offset: int
) -> Code:
    """`strided` of a `cell`, with the row's digits and the column's kept apart where they can be."""
    for cut in range(len(shape) + 1):
        if math.prod(shape[cut:]) == width:
            start = strided(row, shape[:cut], strides[:cut], offset)
            return element(start, 1, strided(column, shape[cut:], strides[cut:]))
    return strided(element(row, width, column), shape, strides, offset)


def merged(shape: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    """(extent, stride) pairs, with neighbours that count as one joined."""
    digits: list[tuple[int, int]] = []
    for extent, stride in zip(shape, strides, strict=True):
        if digits and digits[-1][1] == extent * stride:
            digits[-1] = (digits[-1][0] * extent, stride)
        elif extent > 1:
            digits.append((extent, stride))
    return digits
