"""Software pipelining: each turn of a loop starts the copies for a later one.

    for k in range(n):              for k in range(stages - 1):
      fill(k)                         if k < n: fill(k)
      wait; use; release     ->     for k in range(n):
                                      wait
                                      if k + stages - 1 < n: fill(k + stages - 1)
                                      use; release

A cp.async group is committed even when it is empty, so that the count to wait for never changes.
TMA fills come last in the turn, since they wait for the release of the slot that they reuse.
"""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore.ir.core import Constant, Op, Value, definitions, free_values
from tileexplore.ir.rewriter import Rewriter, clone
from tileexplore.passes.context import Context
from tileexplore.passes.prune import prune
from tileexplore.passes.staging import index_slice


def prefetch(function: Op, context: Context) -> Op:
    (function,) = prune([_Prefetcher(function).run(function)])
    return function


class _Prefetcher(Rewriter):
    def __init__(self, function: Op) -> None:
        super().__init__()
        self.defined_by = definitions([function])

    def visit(self, op: Op) -> None:
        self.keep(op)
        if op.name == "scf.for" and (fills := self.fills(self.ops[-1])):
            self.pipeline(self.ops.pop(), fills)

    def fills(self, loop: Op) -> dict[Op, Sequence[Op]]:
        """For each ring that should run ahead: its ops from acquire to commit."""
        ops = loop.region.ops
        found: dict[Op, Sequence[Op]] = {}
        for start, op in enumerate(ops):
            if op.name == "ring.acquire":
                ring = self.defined_by[op.args[0]]
                if ring.attrs["stages"] > 1 and not ring.attrs["producer"]:
                    end = next(i for i in range(start, len(ops)) if ops[i].name == "ring.commit")
                    found[ring] = ops[start : end + 1]
        return found

    def pipeline(self, loop: Op, fills: dict[Op, Sequence[Op]]) -> None:
        start, _, step = loop.args[:3]
        assert isinstance(step, Constant)
        lead = next(iter(fills)).attrs["stages"] - 1

        def prologue(turn: Value) -> None:
            index = self.arith("add", start, self.arith("mul", turn, step))
            for fill in fills.values():
                self.fill(loop, fill, index)

        self.loop((0, lead, 1), (), prologue, called="early")
        moved = {op for fill in fills.values() for op in fill}
        grouped = {ring.result: fill for ring, fill in fills.items() if ring.attrs["copy"] == "cp.async"}
        with self.nested() as body:
            ahead = self.arith("add", loop.region.params[0], lead * step.value, called="ahead")
            for op in loop.region.body:
                if op.name == "ring.wait" and op.args[0] in grouped:
                    self.append(op.with_attrs(pending=len(grouped) * lead - 1))
                    self.fill(loop, grouped[op.args[0]], ahead)
                elif op not in moved:
                    self.append(op)
            for ring, fill in fills.items():
                if ring.result not in grouped:
                    self.fill(loop, fill, ahead)
        self.append(loop.with_body([*body, *loop.region.ops[len(loop.region.body) :]]))

    def fill(self, loop: Op, ops: Sequence[Op], index: Value) -> None:
        _, stop, step = loop.args[:3]
        assert isinstance(step, Constant)
        *copies, commit = ops
        origins = index_slice(loop, free_values(copies))
        assert origins is not None
        with self.when(self.arith("lt" if step.value > 0 else "gt", index, stop)):
            self.ops.extend(clone([*origins, *copies], {loop.region.params[0]: index})[0])
        self.append(commit)
