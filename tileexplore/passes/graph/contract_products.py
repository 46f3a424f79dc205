"""Scales a dot's result and adds to it in one multiply-add.

    %scaled = arith.mul %product, %scale    ->    %acc2 = arith.fma %product, %scale, %acc
    %acc2 = arith.add %acc, %scaled

Elsewhere `a * b + c` rounds twice, so that backends agree to the bit. A dot's sums already do not.
"""

from __future__ import annotations

from itertools import permutations

from tileexplore import dtypes
from tileexplore.ir.core import Op, Value, definitions, users
from tileexplore.ir.query.prune import prune
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context


def contract_products(function: Op, context: Context) -> Op:
    if not any(op.name == "tile.dot" for op in function.walk()):
        return function
    return prune([_Contractor(function).run(function)])[0]


class _Contractor(Rewriter):
    def __init__(self, function: Op) -> None:
        super().__init__()
        self.defined_by, self.used_by = definitions([function]), users([function])
        self.siblings = {op: region for top in function.walk() for region in top.regions for op in region.ops}

    def scaled_product(self, value: Value, user: Op) -> Op | None:
        op = self.defined_by.get(value)
        if not op or op.name != "arith.mul" or len(self.used_by[value]) > 1:
            return None
        factors = (self.defined_by.get(factor) for factor in op.args)
        is_of_dot = any(each and each.name == "tile.dot" for each in factors)
        return op if is_of_dot and self.siblings[op] is self.siblings[user] else None

    def visit(self, op: Op) -> None:
        if op.name in ("arith.add", "arith.sub") and op.result.dtype is dtypes.float32:
            for value, term in permutations(op.args) if op.name == "arith.add" else [op.args]:
                if product := self.scaled_product(value, op):
                    term = self.arith("neg", term) if op.name == "arith.sub" else term
                    self.append(Op("arith.fma", (*product.args, term), op.results, loc=op.loc))
                    return
        self.keep(op)
