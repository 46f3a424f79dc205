"""Gives each put and get the widest vector that both its windows allow, and marks grids that run all at once.

sched.tile %n {                 sched.tile %n {together=true} {
  mesh.copy %Y, %X, ...    ->     mesh.copy %Y, %X, ... {vector=4}
  sync.wait %flags, ...           sync.wait %flags, ...
"""

from __future__ import annotations

from tileexplore.ir.core import Constant, Op, walk
from tileexplore.ir.query.memory import (
    copy_windows,
    global_vector,
    storage,
    written_storage,
)
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context


def plan_transfers(function: Op, context: Context) -> Op:
    if not any(op.name.startswith(("sync.", "mesh.")) for op in function.walk()):
        return function
    return _Planner(function, context).run(function)


class _Planner(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.ranges, self.asked = Ranges([function]), context.options.vector

    def visit(self, op: Op) -> None:
        if op.name == "mesh.copy":
            windows = copy_windows(op)
            agree = windows[0].contiguous_axis == windows[1].contiguous_axis
            vector = min(global_vector(window, self.ranges, self.asked) for window in windows)
            op = op.with_attrs(vector=vector if agree else 1)
        elif op.name == "sched.tile" and not is_one_tile(op) and _tiles_wait_for_each_other(op):
            op = op.with_attrs(together=True)
        self.keep(op)


def is_one_tile(grid: Op) -> bool:
    return all(extent == Constant(1, extent.dtype) for extent in grid.args)


def _tiles_wait_for_each_other(grid: Op) -> bool:
    """On this rank or across ranks. A block that waits keeps its place, so the other must have one too."""
    ops = list(grid.walk())
    loops = [op for op in ops if op.name == "scf.while"]
    waits = [op for op in ops if op.name == "sync.wait"]
    waits += [
        op for op in walk(loops) if op.name in ("sync.read", "sync.atomic") and "claims" not in op.attrs
    ]
    awaited = {storage(wait.operand("flags")) for wait in waits}
    return any(op.name == "sync.barrier" for op in ops) or not awaited.isdisjoint(written_storage([grid]))
