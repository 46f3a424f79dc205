"""Lets each access of a mixed-precision loop take its own widest vector.

    %x = tile.load %X ... {width=4}             {width=4}      16 bytes of float32
    %y = arith.cast %x {width=4}          ->    {width=4}
    tile.store %Y, ..., %y {width=4}            {width=16}     16 bytes of float8

A thread then holds as many neighbouring elements as the widest needs. Each access already has registers of
its own, and stays in its place in the program, so nothing can move past a store or out of its guard.
"""

from __future__ import annotations

from tileexplore.ir.core import Op
from tileexplore.passes.context import Context
from tileexplore.passes.schedule.vector_widths import WidthAnnotator, width_limits


def decouple_casts(function: Op, context: Context) -> Op:
    if context.options.decouple is False:
        return function
    widths = {op: limit for limits in width_limits(function, context) for op, limit in limits.items()}
    return WidthAnnotator(widths).run(function)
