"""Gives the accesses of tiles that meet element by element the one vector width that they all allow.

%x = tile.load %X ...            {width=4}      16 bytes of float32
%y = arith.cast %x         ->    {width=4}
tile.store %Y, ..., %y           {width=4}      4 bytes of float8
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tileexplore.ir.core import Op, Value, walk
from tileexplore.ir.query.memory import VECTOR_BYTES, WINDOW_OPS, global_vector, window_of
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.groups import Groups


def vector_widths(function: Op, context: Context) -> Op:
    widths: dict[Op, int] = {}
    for limits in width_limits(function, context):
        widths |= dict.fromkeys(limits, min(limits.values()))
    return WidthAnnotator(widths).run(function)


def width_limits(function: Op, context: Context) -> Iterator[dict[Op, int]]:
    """For each group and contiguous axis: its global accesses and casts, with the width that each allows."""
    groups, ranges = Groups([function]), Ranges([function])
    accesses: dict[tuple[Value, int | None], dict[Op, int]] = {}
    casts: dict[Value, dict[Op, int]] = {}
    for op in walk([function]):
        if (
            op.name in WINDOW_OPS
            and op.operand("tensor").is_global
            and op.attrs["axes"]
            and "copy" not in op.attrs
        ):
            window = window_of(op)
            limit = 1 if op.name == "tile.atomic" else global_vector(window, ranges, context.options.vector)
            accesses.setdefault((groups.leader(window.tile), window.contiguous_axis), {})[op] = limit
        elif op.name == "arith.cast" and op.result.is_tile and op.result not in groups.cheap:
            wider = max(op.operand("a").dtype.itemsize, op.result.dtype.itemsize)
            casts.setdefault(groups.leader(op.result), {})[op] = VECTOR_BYTES // wider
    for (leader, _), limits in accesses.items():
        yield limits | casts.get(leader, {})


class WidthAnnotator(Rewriter):
    def __init__(self, widths: Mapping[Op, int]) -> None:
        super().__init__()
        self.widths = widths

    def visit(self, op: Op) -> None:
        self.keep(op.with_attrs(width=self.widths[op]) if op in self.widths else op)
