"""Lets each access of a mixed-precision loop take its own widest vector.

    %x = tile.load %X ... {width=4}             {width=4}      16 bytes of float32
    %y = arith.cast %x {width=4}          ->    {width=4}
    tile.store %Y, ..., %y {width=4}            {width=16}     16 bytes of float8

A thread then holds as many neighbouring elements as the widest needs. Each access already has registers of
its own, and stays in its place in the program, so nothing can move past a store or out of its guard.

It holds no more than it can write at once, though. L1 keeps the rest of a sector for the next load, but each
half-written sector is a trip to L2. So bfloat16 that is widened and stored is loaded 4 at a time, and not 8.
"""

from __future__ import annotations

from collections.abc import Iterator

from tileexplore.ir.core import Op
from tileexplore.ir.ops import written_to
from tileexplore.ir.query.memory import VECTOR_BYTES
from tileexplore.passes.context import Context
from tileexplore.passes.schedule.vector_widths import WidthAnnotator, width_limits


def decouple_casts(function: Op, context: Context) -> Op:
    if context.options.decouple is False:
        return function
    depths, widths = dict(_depths(function, 0)), dict[Op, int]()
    for limits in width_limits(function, context):
        # A write after a loop is too rare to narrow the loads in it.
        innermost = max(depths[op] for op in limits)
        written = [limit for op, limit in limits.items() if depths[op] == innermost and _fills(op, limit)]
        widths |= {op: min([limit, *written]) for op, limit in limits.items()}
    return WidthAnnotator(widths).run(function)


def _fills(op: Op, width: int) -> bool:
    """Whether it writes whole vectors."""
    tensor = written_to(op)
    return tensor is not None and width * tensor.dtype.itemsize == VECTOR_BYTES


def _depths(op: Op, loops: int) -> Iterator[tuple[Op, int]]:
    yield op, loops
    for inner in (each for region in op.regions for each in region.ops):
        yield from _depths(inner, loops + (op.name in ("scf.for", "scf.while")))
