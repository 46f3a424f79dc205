"""Masks a dot's result only in the iterations of a loop where the mask hides something.

    %s2 = arith.select (%column <= %row), %s, -inf
      ->  %s2 = scf.if (the last column <= the first row) { yield %s } { yield the select }

The mask must compare sums of indices and scalars, so that each side's extremes are scalars too.
"""

from __future__ import annotations

from tileexplore.ir.core import Op, Region, Value, definitions
from tileexplore.ir.query.masks import Mask, NotAffine
from tileexplore.ir.query.prune import prune
from tileexplore.ir.rewriter import Rewriter, clone
from tileexplore.passes.context import Context


def skip_masks(function: Op, context: Context) -> Op:
    if not any(op.name == "tile.dot" for op in function.walk()):
        return function
    (function,) = prune([_Guard(function).run(function)])
    return function


class _Guard(Rewriter):
    def __init__(self, function: Op) -> None:
        super().__init__()
        self.defined_by = definitions([function])
        self.products: set[Value] = set()  # of dots in the loop being visited
        self.in_loop = False

    def visit(self, op: Op) -> None:
        if op.name in ("scf.for", "scf.while"):
            outer, self.in_loop = self.in_loop, True
            self.keep(op)
            self.in_loop = outer
            return
        if self.in_loop and (op.name == "tile.dot" or not self.products.isdisjoint(op.args)):
            self.products.update(op.results)
        if op.name == "arith.select" and op.operand("condition").is_tile and op.result in self.products:
            try:
                self.guard(op)
                return
            except NotAffine:
                pass
        self.keep(op)

    def guard(self, op: Op) -> None:
        keeps_first = op.operand("a") in self.products
        kept = op.args[1 if keeps_first else 2]
        if kept.type != op.result.type:
            raise NotAffine
        unmasked = Mask(self, self.defined_by, self.new).everywhere(op.operand("condition"), keeps_first)
        masking, copies = clone([*self.tile_code(op.operand("condition")), op], self.replaced)
        yields = (Op("scf.yield", (value,), loc=op.loc) for value in (self.new(kept), copies[op.result]))
        regions = (Region((), (next(yields),)), Region((), (*masking, next(yields))))
        self.append(Op("scf.if", (unmasked,), op.results, {}, regions, op.loc))

    def tile_code(self, tile: Value) -> dict[Op, None]:
        """The ops that make a mask from scalars, in order."""
        if tile.is_scalar:
            return {}
        op = self.defined_by[tile]
        return {inner: None for arg in op.args for inner in self.tile_code(arg)} | {op: None}
