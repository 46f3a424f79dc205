"""Works out how well each slice of a contiguous axis is aligned, from what is known of its bounds.

    %part = tile.subtensor %X, 0, (8 * %n) {along=[1]} : <f16, align=2, multiple=2>
      ->  ... : <f16, align=16, multiple=16>

The front end assumes the worst, since it cannot yet see the loops around the slice.
"""

from __future__ import annotations

from dataclasses import replace

from tileexplore.ir.core import Op, Value
from tileexplore.ir.ops.views import slice_bounds
from tileexplore.ir.query.memory import VECTOR_BYTES, Window, facts_of
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context

TMA_TARGET_ALIGNMENT = 128  # bytes, in shared memory


def align_slices(function: Op, context: Context) -> Op:
    has_slices = any(op.name == "tile.subtensor" for op in function.walk())
    return _Aligner(function).run(function) if has_slices else function


class _Aligner(Rewriter):
    def __init__(self, function: Op) -> None:
        super().__init__()
        self.ranges = Ranges([function])

    def visit(self, op: Op) -> None:
        for axis, *bounds in slice_bounds(op, op.operands("bounds")) if op.name == "tile.subtensor" else ():
            if axis == (whole := facts_of(op.operand("tensor"))).contiguous:
                start, length = (self.ranges[bound].multiple * op.result.dtype.itemsize for bound in bounds)
                align, multiple = min(whole.align, start), min(VECTOR_BYTES, length)
                facts = replace(facts_of(op.result), align=align, multiple=multiple)
                aligned = self.replaced[op.result] = Value(
                    replace(op.result.tensor, facts=facts), op.result.name
                )
                op = replace(op, results=(aligned,))
        self.keep(op)


def starts_early(window: Window, ranges: Ranges) -> list[int]:
    """The tile's axes along which it may start before its slice does."""
    early = (axis for axis in facts_of(window.tensor).sliced if ranges[window.origin[axis]].low < 0)
    return [window.axes.index(axis) for axis in early if axis in window.axes]


def why_no_clipping(window: Window, ranges: Ranges) -> str | None:
    """TMA stops at a slice's end. A load that starts before the slice goes row by row, if it can."""
    inner = window.contiguous_axis or 0
    has_whole_rows = window.tile.shape[inner] * window.tile.dtype.itemsize % TMA_TARGET_ALIGNMENT == 0
    for place in starts_early(window, ranges):
        if place == inner or not has_whole_rows:
            name, axis = window.tensor.name, window.axes[place]
            return f"the origin may lie before the slice of {name}, along axis {axis}; write max(origin, 0)"
    return None
