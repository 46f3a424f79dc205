"""Merges repeated arithmetic, and moves scalars that a loop does not change out of it.

scf.for (%k) {                         %row = arith.mul %i, 128
  %row = arith.mul %i, 128     ->      scf.for (%k) {
  %at = arith.add %row, %k               %at = arith.add %row, %k
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from tileexplore.ir.core import Op, Region, Value
from tileexplore.ir.ops import OPS
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context


@dataclass
class _Scope:
    ops: list[Op]
    is_loop: bool
    available: dict[Any, Value] = field(default_factory=dict)


def hoist_invariants(function: Op, context: Context) -> Op:
    return _Hoister().run(function)


class _Hoister(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.scopes: list[_Scope] = []
        self.depths: dict[Value, int] = {}

    def visit(self, op: Op) -> None:
        if op.regions or len(op.results) != 1 or not OPS[op.name].is_pure:
            regions = tuple(self.scoped(region, op.name in ("scf.for", "scf.while")) for region in op.regions)
            self.append(Op(op.name, self.args(op), op.results, op.attrs, regions, op.loc))
            self.depths.update(dict.fromkeys(op.results, len(self.scopes) - 1))
            return
        args, depth = self.args(op), len(self.scopes) - 1
        key = (op.name, args, tuple(op.attrs.items()), op.result.type)
        # Arrays are merged only within a region: one kept across a loop would hold its registers.
        for scope in self.scopes if op.result.is_scalar else self.scopes[-1:]:
            if key in scope.available:
                self.replaced[op.result] = scope.available[key]
                return
        if op.result.is_scalar:
            deepest = max((self.depths.get(arg, 0) for arg in args), default=0)
            depth = next((d for d in range(deepest, depth) if self.scopes[d + 1].is_loop), depth)
        self.scopes[depth].ops.append(Op(op.name, args, op.results, op.attrs, (), op.loc))
        self.scopes[depth].available[key] = op.result
        self.depths[op.result] = depth

    def scoped(self, region: Region, is_loop: bool) -> Region:
        self.depths.update(dict.fromkeys(region.params, len(self.scopes)))
        with self.nested() as ops:
            self.scopes.append(_Scope(ops, is_loop))
            self.visit_all(region.ops)
            self.scopes.pop()
        return Region(region.params, tuple(ops))
