"""Runs a second pass over a row backwards, so that it starts with what L2 most likely still holds.

    for n in range(0, size, 4096): total += ...          for n in range(0, size, 4096): total += ...
    for n in range(0, size, 4096):                 ->    for n in range(last, -1, -4096):
      store(Y, n, load(X, n) / total)                      store(Y, n, load(X, n) / total)

It takes only loops whose iterations are independent, so no result changes by a bit.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from tileexplore.ir.builder import index
from tileexplore.ir.core import Op
from tileexplore.ir.ops import is_pure
from tileexplore.ir.query.loops import constant_step, is_modest, moves_clear
from tileexplore.ir.query.memory import Window, storage, window_of
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.query.uses import advance
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context

_ACCESSES = ("tile.load", "tile.store")


def reverse_rereads(function: Op, context: Context) -> Op:
    has_two = sum(op.name == "scf.for" for op in function.walk()) > 1
    return _Reverser(function).run(function) if has_two else function


def _streams(loop: Op) -> dict[object, bool]:
    """What it reads a tile at a time, and whether upwards."""
    windows = (window_of(op) for op in loop.region.body if op.name == "tile.load" and op.result.is_tile)
    moves = ((each.tensor, advance(loop, start)) for each in windows for start in each.origin)
    return {storage(tensor): move > 0 for tensor, move in moves if move and tensor.is_global}


def _place(window: Window) -> tuple[object, ...]:
    return window.tensor, window.origin, window.axes, window.tile.shape


class _Reverser(Rewriter):
    def __init__(self, function: Op) -> None:
        super().__init__()
        self.ranges = Ranges([function])
        self.in_grid = False

    def visit(self, op: Op) -> None:
        outer, self.in_grid = self.in_grid, self.in_grid or op.name == "tile.grid"
        self.keep(op)
        self.in_grid = outer

    def visit_all(self, ops: Iterable[Op]) -> None:
        last_read: dict[object, bool] = {}
        for op in ops:
            super().visit_all([op])
            if self.in_grid and constant_step(op):
                streams = _streams(op)
                if streams.items() & last_read.items() and self.may_reverse(op):
                    self.reverse(self.ops.pop())
                    streams = {tensor: not upwards for tensor, upwards in streams.items()}
                last_read |= streams

    def may_reverse(self, loop: Op) -> bool:
        """Each iteration must keep to a window of its own, in all that the loop writes."""
        accesses = [op for op in loop.region.body if not is_pure(op)]
        if (
            loop.results
            or not is_modest(loop)
            or not self.ranges[loop.operand("start")].within(-(2**62), 2**62)
        ):
            return False
        if any(op.name not in _ACCESSES or not op.operand("tensor").is_global for op in accesses):
            return False
        stored = [window_of(op) for op in accesses if op.name == "tile.store"]
        return not any(op.name == "tile.dot" for op in loop.walk()) and all(
            moves_clear(loop, window, self.ranges)
            and all(
                _place(other) == _place(window)
                for other in map(window_of, accesses)
                if storage(other.tensor) == storage(window.tensor)
            )
            for window in stored
        )

    def reverse(self, loop: Op) -> None:
        (start, stop), step = loop.operands("start", "stop"), constant_step(loop)
        sign, self.loc = 1 if step > 0 else -1, loop.loc
        stop = self.arith("max" if step > 0 else "min", stop, start)
        steps = self.arith("floordiv", self.arith("sub", self.arith("sub", stop, sign), start), step)
        last = self.arith("add", start, self.arith("mul", steps, step), called="last")
        self.append(replace(loop, args=(last, self.arith("sub", start, sign), index(-step))))
