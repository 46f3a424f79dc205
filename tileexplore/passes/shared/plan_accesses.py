"""Writes each access's plan into the IR, where lowering and the diagnostics both read it.

    tile.load %a_stage, 0, 16 {axes=[0, 1]}
      ->  ... {axes=[0, 1], instruction="ldmatrix.x4", vector=8, addressing=#reg2}

`access_plans.py` makes the plans, which `swizzle` also tries on each layout that it considers.
"""

from __future__ import annotations

from tileexplore.ir.core import Op, Value
from tileexplore.ir.query.memory import WINDOW_OPS, window_of
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.query.runs import INDEXED_OPS
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import with_dtype
from tileexplore.passes.context import Context
from tileexplore.passes.shared.access_plans import (
    AccessPlan,
    plan_copy,
    plan_global,
    plan_shared,
    vector_plan,
)

_VERBS = {"tile.gather": "ld", "tile.scatter": "st", "tile.cp_gather": "cp.async"}


def plan_accesses(function: Op, context: Context) -> Op:
    return _Planner(function, context).run(function)


def _plan_rows(op: Op) -> AccessPlan:
    verb = "red" if "combine" in op.attrs else _VERBS[op.name]
    mask = op.operand("mask")
    elements = Value(with_dtype(mask.type, op.operand("tensor").dtype))
    return vector_plan(verb, elements, mask.layout, op.attrs.get("axis"), op.attrs.get("width", 1))


class _Planner(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.ranges = Ranges([function])
        self.context, self.warps = context, function.attrs["warps"]

    def visit(self, op: Op) -> None:
        if op.name in INDEXED_OPS:
            self.append(op.with_attrs(**_plan_rows(op)._asdict()))
            return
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
