"""What a `for` can loop over at run time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tileexplore.errors import CompileError
from tileexplore.ir.core import Constant, Value
from tileexplore.lang.context import builder, language
from tileexplore.lang.promotion import as_index
from tileexplore.lang.values import RunTime, as_tuple

__all__ = ["grid"]


@dataclass(frozen=True, eq=False, repr=False)
class Grid(RunTime):
    extents: tuple[Value, ...]

    def __repr__(self) -> str:
        return "te.grid(...)"

    def __iter__(self) -> Any:
        raise CompileError("te.grid must stand directly in a for statement: for i, j in te.grid(m, n)")


@dataclass(frozen=True, eq=False, repr=False)
class Range(RunTime):
    bounds: tuple[Value, ...]  # start, stop and step

    @staticmethod
    def of(*bounds: Any) -> Range:
        if not 1 <= len(bounds) <= 3:
            raise CompileError(f"range takes 1 to 3 arguments, got {len(bounds)}")
        full = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        values = tuple(as_index(bound, "each argument of range") for bound in full)
        if isinstance(values[2], Constant) and values[2].value == 0:
            raise CompileError("the step of a range cannot be 0")
        return Range(values)

    def backwards(self) -> Range:
        arith, (start, stop, step) = builder().arith, self.bounds
        count = arith("max", arith("cdiv", arith("sub", stop, start), step), 0)
        last = arith("add", start, arith("mul", arith("sub", count, 1), step))
        return Range((last, arith("sub", start, step), arith("neg", step)))

    def __repr__(self) -> str:
        return "a run-time range"

    def __iter__(self) -> Any:
        raise CompileError("a range with run-time bounds must stand directly in a for statement")


@language
def grid(*extents: Any) -> Any:
    """Independent tiles, on 1 to 3 axes, which the compiler maps to blocks: `for i, j in te.grid(m, n)`.

    The extents may use shapes, scalar arguments and arithmetic. Several grid loops run in order.
    """
    extents = as_tuple(extents[0]) if len(extents) == 1 else extents
    if not 1 <= len(extents) <= 3:
        raise CompileError(f"te.grid takes 1 to 3 extents, got {len(extents)}")
    return Grid(tuple(as_index(extent, "each extent of a grid") for extent in extents))
