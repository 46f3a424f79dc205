"""Spells each elementwise op in C++, with the meaning that `ir/elementwise.py` gives it.

Signed overflow is undefined in C++, so sums and products are taken in the unsigned twin: `i * 128u + row`.
"""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore import dtypes
from tileexplore.codegen.cuda.code import (
    CHOICE,
    COMPARISON,
    Code,
    binary,
    call,
    converted,
    literal,
    number,
    type_name,
    unary,
)
from tileexplore.dtypes import DType

_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_RING = {"add": "+", "sub": "-", "mul": "*"}
_BITWISE = {"and": "&", "or": "|", "xor": "^"}
# The last three are how a reduction combines bools.
_LOGICAL = {"and": "&&", "or": "||", "xor": "!=", "add": "||", "max": "||", "min": "&&"}
_OUR_FUNCTIONS = {"floordiv", "mod", "cdiv", "pow", "abs", "min", "max", "shl", "shr"}


def expression(name: str, operands: Sequence[Code], source: DType, result: DType, wraps: bool = True) -> Code:
    """`source` is the dtype of the last operand. Without `wraps`, signed arithmetic must not overflow."""
    name = name.rpartition(".")[2]
    if name == "cast":
        return _cast(true_value(operands[0], source), source, result)
    if name == "bitcast":
        return call(f"te::bitcast<{type_name(result)}>", result, converted(operands[0], source))
    if name == "select":
        return _select(*operands, dtype=result)
    if source.is_narrow_float:
        widened = [converted(operand, dtypes.float32) for operand in operands]
        return converted(expression(name, widened, dtypes.float32, dtypes.float32), result)
    if name in _COMPARISONS:
        left, right = (true_value(operand, source) for operand in operands)
        return binary(left, _COMPARISONS[name], right, dtypes.bool)
    if source is dtypes.bool:
        if name == "not":
            return unary("!", operands[0])
        return binary(operands[0], _LOGICAL[name], operands[1], source)
    if source.is_float:
        return _float(name, operands, source)
    code = _integer(name, operands, source, wraps)
    return converted(code, source) if source.itemsize < 4 else code


def true_value(code: Code, dtype: DType) -> Code:
    """Code whose C++ value is the IR's, and not merely equal to it in the low bits."""
    return converted(code, dtype) if code.dtype.kind == "uint" and dtype.kind == "int" else code


def _cast(value: Code, source: DType, result: DType) -> Code:
    if source is result:
        return value
    if source.is_narrow_float or result.is_narrow_float:
        value = converted(value, dtypes.float32)
    if source.is_float and result.is_integer:
        return call(f"te::to_integer<{type_name(result)}>", result, value)
    return converted(value, result)


def _select(condition: Code, *choices: Code, dtype: DType) -> Code:
    if any(choice.dtype is not dtypes.int32 for choice in choices):
        choices = tuple(converted(choice, dtype) for choice in choices)
    yes, no = (choice.within(COMPARISON) for choice in choices)
    return Code(f"{condition.within(CHOICE - 1)} ? {yes} : {no}", choices[0].dtype, CHOICE)


def _float(name: str, operands: Sequence[Code], dtype: DType) -> Code:
    single = dtype is dtypes.float32
    if name in _OUR_FUNCTIONS or (single and name in ("div", "exp2")):
        return call(f"te::{name}", dtype, *operands)
    if name in _RING or name == "div":
        return binary(operands[0], _RING.get(name, "/"), operands[1], dtype)
    if name == "neg":
        return unary("-", operands[0])
    return call(f"::{name}{'f' if single else ''}", dtype, *operands)  # a variable may have the same name


def _integer(name: str, operands: Sequence[Code], dtype: DType, wraps: bool) -> Code:
    unsigned = dtypes.uint64 if dtype.itemsize == 8 else dtypes.uint32
    left, right = operands[0], operands[-1]
    loose = dtype.itemsize < 4 or unsigned in (left.dtype, right.dtype)
    if name == "fma":
        return _integer("add", [_integer("mul", operands[:2], dtype, wraps), right], dtype, wraps)
    if name == "add" and 0 in (left.constant, right.constant):
        return left if right.constant == 0 else right
    if name in _RING:
        if name != "mul" and right.constant is not None and -(2**31) < right.constant < 0:
            name, right = "sub" if name == "add" else "add", number(-int(right.constant))
        return _in_type(left, _RING[name], right, unsigned if wraps or loose else dtype)
    if name in _BITWISE:
        return _in_type(left, _BITWISE[name], right, unsigned if loose else dtype)
    if name in ("quot", "rem"):
        return _in_type(left, "/" if name == "quot" else "%", right, unsigned)
    if name in ("neg", "not"):
        return unary("-" if name == "neg" else "~", converted(left, unsigned))
    if right.constant is not None and (
        code := _by_constant(name, left, int(right.constant), dtype, unsigned)
    ):
        return code
    return call(f"te::{name}", dtype, *(converted(operand, dtype) for operand in operands))


def _by_constant(name: str, left: Code, right: int, dtype: DType, unsigned: DType) -> Code | None:
    if name in ("floordiv", "mod") and right > 0 and right.bit_count() == 1:
        if name == "mod":
            return _integer("and", [left, literal(right - 1, dtype)], dtype, wraps=True)
        name, right = "shr", right.bit_length() - 1
    if name in ("shl", "shr") and 0 <= right < 8 * dtype.itemsize:
        left = converted(left, unsigned if name == "shl" else dtype)
        promoted = left.dtype if left.dtype.itemsize >= 4 else dtypes.int32
        return binary(left, "<<" if name == "shl" else ">>", number(right), promoted)
    return None


def _in_type(left: Code, symbol: str, right: Code, dtype: DType) -> Code:
    """One operand of this type is enough: C++ converts the other."""
    if dtype not in (left.dtype, right.dtype):
        if right.constant is not None and right.constant >= 0:
            right = converted(right, dtype)
        else:
            left = converted(left, dtype)
    return binary(left, symbol, right, dtype)
