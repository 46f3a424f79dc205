"""Text with run-time numbers in it, as printing and assertions have: `parts` lie around the operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tileexplore.dtypes import DType
from tileexplore.errors import ArgumentError
from tileexplore.ir.core import Op


def conversion(dtype: DType) -> str:
    """What follows the % for this dtype, in C's printf and in Python."""
    return "d" if not dtype.is_float else ".15g" if dtype.itemsize == 8 else ".7g"


def filled(op: Op, numbers: Sequence[Any]) -> str:
    """`numbers` are the values of the op's last operands."""
    first, *rest = op.attrs["parts"]
    args = op.args[len(op.args) - len(rest) :]
    return first + "".join(
        format(float(number) if arg.dtype.is_float else int(number), conversion(arg.dtype)) + part
        for arg, number, part in zip(args, numbers, rest, strict=True)
    )


def check_assertion(op: Op, holds: Any, *numbers: Any) -> None:
    if not holds:
        raise ArgumentError(f"assertion failed: {filled(op, numbers)}", op.loc)
