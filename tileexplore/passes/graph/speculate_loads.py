"""Moves a dot's loads out of a branch that depends on tiles, so that they can run ahead of it.

    for n:                                    for n:
      if te.max(scores) > least:                v = load(V, n)
        acc = dot(p, load(V, n), acc)    ->     if te.max(scores) > least:
                                                  acc = dot(p, v, acc)

A producer warp cannot know such a condition. A load that is not needed costs only its bytes, and one outside
its tensor is harmless. The rest of a loop that has been left early is not loaded.
"""

from __future__ import annotations

from dataclasses import replace

from tileexplore.ir.core import Op, Region, Value, free_values, users
from tileexplore.ir.query.memory import changing_storage
from tileexplore.ir.query.uses import is_global_read, may_run_early, operand_uses
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context


def speculate_loads(function: Op, context: Context) -> Op:
    if not context.target.has("cp.async") or not any(op.name == "tile.dot" for op in function.walk()):
        return function
    return _Speculator(function, context).run(function)


class _Speculator(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.speculated = context.speculated
        self.used_by = users([function])
        self.changing: set[Value | int] = set()
        self.from_dots: set[Value] = set()  # of the present iteration, or of an earlier one
        self.flags: set[Value] = set()  # carried bools, and what follows from them alone
        self.in_loop = False

    def visit(self, op: Op) -> None:
        if op.name == "tile.grid":
            self.changing = changing_storage(op)
        if op.name == "scf.for":
            carried = op.region.params[1:]
            self.flags.update(param for param in carried if param.is_scalar and param.dtype.kind == "bool")
            self.from_dots.update(param for param in carried if param.is_tile)
        outer, self.in_loop = self.in_loop, self.in_loop or op.name == "scf.for"
        self.keep(op)
        self.in_loop = outer
        operands = free_values([op])
        if op.name in ("tile.dot", "tile.item") or not self.from_dots.isdisjoint(operands):
            self.from_dots.update(op.results)
        if op.name.startswith("arith.") and not self.flags.isdisjoint(operands):
            self.flags.update(op.results)
        if op.name == "scf.if" and self.in_loop and op.operand("condition") in self.from_dots - self.flags:
            branch = self.ops.pop()
            self.append(replace(branch, regions=tuple(map(self.without_loads, branch.regions))))

    def without_loads(self, region: Region) -> Region:
        """Emits them, with the arithmetic that they need."""
        stuck, needed = set[Value](), list[Op]()
        for op in region.body:
            if not may_run_early(op, self.changing) or not stuck.isdisjoint(free_values([op])):
                stuck.update(op.results)
        wanted = {
            op.result
            for op in region.body
            if is_global_read(op) and op.result not in stuck and any(operand_uses(op.result, self.used_by))
        }
        for op in reversed(region.body):
            if not wanted.isdisjoint(op.results):
                needed.insert(0, op)
                wanted.update(free_values([op]))
        self.ops += needed
        self.speculated.update(op.loc for op in needed if is_global_read(op))
        return Region(region.params, tuple(op for op in region.ops if op not in needed))
