"""Divides 64-bit integers by a multiplication, where one divisor serves many divisions.

    for k:                                %inverse = arith.quot (2**64 - 1), %steps
      %r = arith.floordiv %k, %steps  ->  for k:
                                            %r = arith.mulhi %k, %inverse, or 1 more

A GPU has no divider, and its routine for 64 bits branches, so a producer that computes indices would fall
behind. With n at most 2**63, the high word of n * inverse is the quotient or one less.
"""

from __future__ import annotations

from tileexplore.dtypes import int32, int64, uint64
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context

_DIVISIONS = ("arith.floordiv", "arith.mod")


def divide_by_invariants(function: Op, context: Context) -> Op:
    if not any(op.name in _DIVISIONS and not isinstance(op.operand("b"), Constant) for op in function.walk()):
        return function
    return _Divider(function).run(function)


class _Divider(Rewriter):
    def __init__(self, function: Op) -> None:
        super().__init__()
        self.ranges = Ranges([function])
        self.varying: set[Value] | None = None  # what the innermost loop defines

    def visit(self, op: Op) -> None:
        if op.name in _DIVISIONS and self.pays(op):
            self.replaced[op.result] = self.divide(op)
            return
        outer = self.varying
        if op.name == "scf.for" and "persistent" not in op.attrs:
            regions: list[Region] = [region for inner in op.walk() for region in inner.regions]
            self.varying = {
                v for r in regions for v in (*r.params, *(v for each in r.ops for v in each.results))
            }
        self.keep(op)
        self.varying = outer

    def pays(self, op: Op) -> bool:
        """ptxas does as well in 32 bits, and for a constant."""
        a, b = op.args
        if op.result.dtype is not int64 or isinstance(b, Constant) or not b.is_scalar:
            return False
        is_repeated = a.is_tile or (self.varying is not None and b not in self.varying)
        return is_repeated and not (self.ranges[a].fits(int32) and self.ranges[b].fits(int32))

    def divide(self, op: Op) -> Value:
        (a, b), (top, bottom), arith = self.args(op), (self.ranges[arg] for arg in op.args), self.arith
        n = self.cast(a if top.low >= 0 else arith("abs", a), uint64)
        d = self.cast(b, uint64) if bottom.low > 0 else arith("max", self.cast(arith("abs", b), uint64), 1)
        quotient = arith("mulhi", n, arith("quot", Constant(2**64 - 1, uint64), d, called="inverse"))
        rest = arith("sub", n, arith("mul", quotient, d))
        is_short = arith("ge", rest, d)
        quotient = self.cast(arith("add", quotient, self.cast(is_short, uint64)), int64)
        rest = self.cast(arith("select", is_short, arith("sub", rest, d), rest), int64)
        if top.low < 0 or bottom.low <= 0:
            below = arith("sub", arith("neg", quotient), self.cast(arith("ne", rest, 0), int64))
            quotient = arith("select", arith("lt", arith("xor", a, b), 0), below, quotient)
            rest = arith("sub", a, arith("mul", quotient, b))
        result = quotient if op.name == "arith.floordiv" else rest
        result = result if bottom.low > 0 else arith("select", arith("ne", b, 0), result, 0)
        low, high, _ = self.ranges[op.result]
        # The later passes find ranges afresh, and can see them in this form.
        return arith("min", arith("max", result, low), high) if high - low < 2**31 else result
