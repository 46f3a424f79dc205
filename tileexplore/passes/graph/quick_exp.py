"""Takes three instructions for an exp, and not eight, where its argument came from 16 or 8 bits.

    %x = arith.cast %logits_bf16           %half = math.exp2 (%y * log2(e) / 2)
    %y = arith.sub %x, %top          ->    %p = arith.mul %half, %half
    %p = math.exp %y

The other five make up for the rounding of that product, which costs about |y| units in float32's last place.
One unit of the narrow input moves the result thousands of times as far. Squaring keeps subnormal results.
"""

from __future__ import annotations

import math

from tileexplore import dtypes
from tileexplore.ir.core import Op, Value
from tileexplore.ir.query.prune import carried_groups
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context


def quick_exp(function: Op, context: Context) -> Op:
    if not any(op.name == "math.exp" for op in function.walk()):
        return function
    return _Quickener().run(function)


class _Quickener(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.coarse: set[Value] = set()  # float32 tiles that a narrow float has gone into

    def is_coarse(self, value: Value) -> bool:
        return value.is_tile and (value in self.coarse or value.dtype.is_narrow_float)

    def visit(self, op: Op) -> None:
        if op.name == "math.exp" and op.result.dtype is dtypes.float32 and self.is_coarse(op.operand("a")):
            half = self.arith("math.exp2", self.arith("mul", op.operand("a"), math.log2(math.e) / 2))
            self.append(Op("arith.mul", (half, half), op.results, loc=op.loc))
        else:
            self.keep(op)
        if op.regions:
            self.coarse.update(group[0] for group in carried_groups(op) if any(map(self.is_coarse, group)))
        elif any(map(self.is_coarse, op.args)):
            self.coarse.update(
                result for result in op.results if result.is_tile and result.dtype is dtypes.float32
            )
