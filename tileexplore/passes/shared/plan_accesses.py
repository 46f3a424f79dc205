"""Writes each access's plan into the IR, where lowering and the diagnostics both read it.

    tile.load %a_stage, 0, 16 {axes=[0, 1]}
      ->  ... {axes=[0, 1], instruction="ldmatrix.x4", vector=8, addressing=#reg2}

`access_plans.py` makes the plans, which `swizzle` also tries on each layout that it considers.
"""

from __future__ import annotations

from tileexplore.ir.core import Op
from tileexplore.ir.query.memory import WINDOW_OPS, window_of
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context
from tileexplore.passes.shared.access_plans import plan_copy, plan_global, plan_shared


def plan_accesses(function: Op, context: Context) -> Op:
    return _Planner(function, context).run(function)


class _Planner(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.ranges = Ranges([function])
        self.context, self.warps = context, function.attrs["warps"]

    def visit(self, op: Op) -> None:
        if op.name not in (*WINDOW_OPS, "tile.cp_async") or not op.attrs["axes"]:
            self.keep(op)
            return
        window = window_of(op)
        if op.name == "tile.cp_async":
            plan = plan_copy(window, window.tile.layout, self.ranges, self.context, self.warps)
        elif window.tensor.is_global:
            plan = plan_global(op, window, self.ranges, self.context)
        else:
            plan = plan_shared(op, window, window.tensor.layout, self.ranges, self.context.target)
        self.append(
            op.with_attrs(**{key: value for key, value in plan._asdict().items() if value is not None})
        )
