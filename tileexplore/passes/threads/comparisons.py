"""Compares a row of indices with a scalar in one instruction an element, and not two.

start + arange < limit    ->    [0, 1, 2, ...] < limit - (start + this thread's first)
"""

from __future__ import annotations

from tileexplore import dtypes
from tileexplore.ir.core import Op, Value
from tileexplore.ir.elementwise import COMPARISONS
from tileexplore.ir.query.ranges import Range, is_small
from tileexplore.linear.digits import REG
from tileexplore.passes.threads.emitter import Emitter, lowers, thread_type
from tileexplore.passes.threads.registers import constants, register, register_elements


def _slope(out: Emitter, tile: Value) -> int | None:
    """How much each element exceeds the one before, if that is known."""
    if tile.is_scalar:
        return 0
    op = out.defined_by.get(tile)
    if op is None or not is_small(out.ranges[tile]):  # else it may have wrapped round
        return None
    if op.name in ("arith.add", "arith.sub"):
        a, b = (_slope(out, arg) for arg in op.args)
        return None if a is None or b is None else a + b if op.name == "arith.add" else a - b
    return {"tile.arange": 1, "tile.splat": 0}.get(op.name)


@lowers(*COMPARISONS)
def compare(out: Emitter, op: Op) -> Value:
    (a, b), args = op.args, out.args(op)
    tile = op.result
    if tile.is_tile and a.dtype is dtypes.int32 and len(tile.shape) == 1 and tile.layout.size(REG) > 1:
        left, right, first, second = out.ranges[a], out.ranges[b], _slope(out, a), _slope(out, b)
        gap = Range(right.low - left.high, right.high - left.low)
        if first is not None and second is not None and first != second and is_small(gap):
            steps = constants(out, (first - second) * register_elements(tile.layout, 0))
            args = (
                steps,
                out.arith(
                    "sub", *(arg if arg.is_scalar else register(out, arg, 0) for arg in reversed(args))
                ),
            )
    return out.value(op.name, thread_type(op.result), *args)
