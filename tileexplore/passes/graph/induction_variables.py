"""Computes an offset that a loop keeps adding to from the loop's index, so that any iteration's is known.

    for k in range(0, n, 64):             for k in range(0, n, 64):
      load(A, at); at += 64        ->       load(A, first + k // 64 * 64)

A load can then run ahead of its iteration, and a gather's columns are seen to be neighbours.
"""

from __future__ import annotations

from tileexplore.ir.core import Constant, Op, Region, Value, definitions
from tileexplore.ir.query.prune import prune
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context


def induction_variables(function: Op, context: Context) -> Op:
    if not any(op.name in ("tile.dot", "tile.gather", "tile.scatter") for op in function.walk()):
        return function
    closer = _Closer()
    closed = closer.run(function)
    return prune([closed])[0] if closer.replaced else function


def _increment(loop: Op, param: Value, yielded: Value, inside: dict[Value, Op]) -> Value | None:
    """What each iteration adds to a carried integer, if that is always the same."""
    op = inside.get(yielded)
    if not op or op.name != "arith.add" or not param.dtype.is_integer or op.args.count(param) != 1:
        return None
    (other,) = (arg for arg in op.args if arg is not param)
    return None if other in inside or other in loop.region.params else other


class _Closer(Rewriter):
    def visit(self, op: Op) -> None:
        step = op.operand("step") if op.name == "scf.for" else None
        if not isinstance(step, Constant) or not step.value:
            self.keep(op)
            return
        (index, *params), inside = op.region.params, definitions(op.region.ops)
        with self.nested() as body:
            for param, first, last in zip(params, op.operands("initial"), op.region.yielded, strict=True):
                if (increment := _increment(op, param, last, inside)) is not None:
                    done = self.arith(
                        "floordiv", self.arith("sub", index, self.new(op.operand("start"))), step
                    )
                    added = self.arith("mul", self.new(increment), self.cast(done, param.dtype))
                    self.replaced[param] = self.arith("add", self.new(first), added, called=param.name)
            self.visit_all(op.region.ops)
        self.append(
            Op(op.name, self.args(op), op.results, op.attrs, (Region(op.region.params, tuple(body)),), op.loc)
        )
