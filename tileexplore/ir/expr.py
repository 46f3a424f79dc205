"""Python's integer operators on IR values, so that a layout's formula can write itself into the IR."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tileexplore.dtypes import DType
from tileexplore.ir.builder import Builder
from tileexplore.ir.core import Constant, Value


def _operator(name: str, swapped: bool = False) -> Callable[[Expr, Expr | int], Expr]:
    def apply(self: Expr, other: Expr | int) -> Expr:
        operands = [self.value, other.value if isinstance(other, Expr) else other]
        op = _NON_NEGATIVE.get(name, name) if self.natural else name
        return Expr(
            self.builder, self.builder.arith(op, *(operands[::-1] if swapped else operands)), self.natural
        )

    return apply


_NON_NEGATIVE = {"floordiv": "quot", "mod": "rem"}


@dataclass(frozen=True, eq=False)
class Expr:
    builder: Builder
    value: Value
    natural: bool = False  # the formula never divides a negative number, so plain division will do

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul")
    __and__, __rand__ = _operator("and"), _operator("and")
    __or__, __ror__ = _operator("or"), _operator("or")
    __xor__, __rxor__ = _operator("xor"), _operator("xor")
    __floordiv__, __mod__ = _operator("floordiv"), _operator("mod")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")

    def __bool__(self) -> bool:
        raise TypeError("a run-time value has no truth value at compile time")


def unwrap(result: Expr | int, dtype: DType) -> Value:
    """A formula's result as a value: it is a plain int if no input mattered."""
    return result.value if isinstance(result, Expr) else Constant(result, dtype)
