"""Masks a dot's result only in the iterations of a loop where the mask hides something.

    %s2 = arith.select (%column <= %row), %s, -inf
      ->  %s2 = scf.if (the last column <= the first row) { yield %s } { yield the select }

The mask must compare sums of indices and scalars, so that each side's extremes are scalars too.
"""

from __future__ import annotations

from tileexplore.dtypes import int64
from tileexplore.ir.builder import index
from tileexplore.ir.core import Constant, Op, Region, Value, definitions
from tileexplore.ir.query.prune import prune
from tileexplore.ir.rewriter import Rewriter, clone
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.groups import SHAPE_OPS

MOST_TERMS = 200  # of a mask, written out in full. A longer one is simply always applied
_OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "and": "or", "or": "and"}


class _NotAffine(Exception):
    pass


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
        self.terms = 0  # met so far in the present mask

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
            except _NotAffine:
                pass
        self.keep(op)

    def guard(self, op: Op) -> None:
        keeps_first = op.operand("a") in self.products
        kept = op.args[1 if keeps_first else 2]
        if kept.type != op.result.type:
            raise _NotAffine
        self.terms = 0
        unmasked = self.everywhere(op.operand("condition"), keeps_first)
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

    def source(self, tile: Value) -> tuple[str, tuple[Value, ...]]:
        self.terms += 1
        if (op := self.defined_by.get(tile)) is None or self.terms > MOST_TERMS:
            raise _NotAffine
        return "move" if op.name in (*SHAPE_OPS, "tile.splat") else op.name.partition(".")[2], op.args

    def everywhere(self, mask: Value, wanted: bool) -> Value:
        """A scalar that is true only if every element of the mask is `wanted`."""
        if mask.is_scalar:
            return self.new(mask) if wanted else self.arith("not", self.new(mask))
        name, args = self.source(mask)
        if name in ("move", "not"):
            return self.everywhere(args[0], wanted == (name == "move"))
        if name not in _OPPOSITE:
            raise _NotAffine
        name = name if wanted else _OPPOSITE[name]
        if name in ("and", "or"):
            return self.arith(name, *(self.everywhere(arg, wanted) for arg in args))
        left_is_less = name in ("lt", "le")
        return self.arith(name, self.extreme(args[0], left_is_less), self.extreme(args[1], not left_is_less))

    def extreme(self, tile: Value, highest: bool) -> Value:
        if tile.dtype is not int64:  # narrower integers may have wrapped
            raise _NotAffine
        if tile.is_scalar:
            return self.new(tile)
        name, args = self.source(tile)
        if name == "arange":
            return index(tile.shape[0] - 1 if highest else 0)
        if name == "move":
            return self.extreme(args[0], highest)
        if name == "neg":
            return self.arith(name, self.extreme(args[0], not highest))
        if name in ("add", "sub", "min", "max"):
            return self.arith(
                name, self.extreme(args[0], highest), self.extreme(args[1], highest != (name == "sub"))
            )
        if name == "mul":
            for factor, other in (args, args[::-1]):
                if isinstance(factor, Constant):
                    return self.arith(name, self.extreme(other, highest == (factor.value > 0)), factor)
        raise _NotAffine
