"""Gives the accesses of tiles that meet element by element the one vector width that they all allow.

%x = tile.load %X ...            {width=4}      16 bytes of float32
%y = arith.cast %x         ->    {width=4}
tile.store %Y, ..., %y           {width=4}      4 bytes of float8
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import prod

from tileexplore.ir.core import Op, Value
from tileexplore.ir.query.memory import VECTOR_BYTES, WINDOW_OPS, window_of
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.groups import Groups
from tileexplore.passes.shared.access_plans import aligned_vector, unaligned_vector

# Unaligned loads take twice their size in registers, as narrow ones do anyway. Loads of whole words do not.
REGISTER_BYTES, MOST_UNALIGNED_BYTES = 4, 64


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
    # These cannot be shifted into place, and a wide layout would spread their lanes out.
    narrow = {
        groups.leader(op.operand("tile"))
        for op in function.walk()
        if op.name in ("tile.atomic", "tile.scatter")
    }
    narrow |= {groups.leader(op.result) for op in function.walk() if op.name == "tile.gather"}
    for grid in (op for op in function.walk() if op.name == "sched.tile"):
        threads = grid.attrs["warps"] * context.target.lanes
        for op in grid.walk():
            if (
                op.name in WINDOW_OPS
                and op.operand("tensor").is_global
                and op.attrs["axes"]
                and "copy" not in op.attrs
            ):
                window = window_of(op)
                leader = groups.leader(window.tile)
                limit = aligned_vector(op, ranges, context.options.vector, context.target)
                if leader not in narrow:
                    limit = _widened(op, limit, threads, ranges, context)
                accesses.setdefault((leader, window.contiguous_axis), {})[op] = limit
            elif op.name == "arith.cast" and op.result.is_tile and op.result not in groups.cheap:
                wider = max(op.operand("a").dtype.itemsize, op.result.dtype.itemsize)
                casts.setdefault(groups.leader(op.result), {})[op] = VECTOR_BYTES // wider
    for (leader, _), limits in accesses.items():
        yield limits | casts.get(leader, {})


def _widened(op: Op, aligned: int, threads: int, ranges: Ranges, context: Context) -> int:
    """The width of an access that may be unaligned."""
    tile = window_of(op).tile
    share, size = max(prod(tile.shape) // threads, 1), tile.dtype.itemsize
    if aligned * size >= REGISTER_BYTES and share * size > MOST_UNALIGNED_BYTES:
        return aligned
    return unaligned_vector(op, ranges, context.options.vector, 2 ** (share.bit_length() - 1)) or aligned


class WidthAnnotator(Rewriter):
    def __init__(self, widths: Mapping[Op, int]) -> None:
        super().__init__()
        self.widths = widths

    def visit(self, op: Op) -> None:
        if op.name == "sched.tile":  # unaligned accesses may be wider than the schedule knew
            accesses = (inner for inner in op.walk() if inner.name in WINDOW_OPS and inner in self.widths)
            op = op.with_attrs(vector=max([op.attrs["vector"], *(self.widths[each] for each in accesses)]))
        self.keep(op.with_attrs(width=self.widths[op]) if op in self.widths else op)
