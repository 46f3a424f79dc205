"""Software pipelining: each iteration of a loop starts the copies for a later one.

    for k in range(n):              for k in range(stages - 1):
      fill(k)                         if k < n: fill(k)
      wait; use; release     ->     for k in range(n):
                                      wait
                                      if k + stages - 1 < n: fill(k + stages - 1)
                                      use; release

TMA fills come last in the iteration, since they wait for the release of the stage that they reuse.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from tileexplore.ir.core import Op, Value, definitions, free_values
from tileexplore.ir.query.memory import changing_storage
from tileexplore.ir.query.prune import prune
from tileexplore.ir.query.uses import index_slice
from tileexplore.passes.context import Context
from tileexplore.passes.pipelining.expand import expand_loops
from tileexplore.passes.pipelining.plan import Fill, LoopPlan, Step


def prefetch(function: Op, context: Context) -> Op:
    (function,) = prune(
        [expand_loops(function, partial(_plan, definitions([function]), changing_storage(function)))]
    )
    return function


def _plan(defined_by: Mapping[Value, Op], changing: set[Value | int], loop: Op) -> LoopPlan | None:
    if not (fills := _fills(defined_by, changing, loop)):
        return None
    moved = {op for fill in fills.values() for op in (*fill.copies, fill.commit)}
    grouped = {ring: fill for ring, fill in fills.items() if defined_by[ring].attrs["copy"] == "cp.async"}
    steps: list[Step | Fill] = []
    for op in loop.region.body:
        if op.name == "ring.wait" and (fill := grouped.get(op.operand("ring"))):
            steps += [Step([op.with_attrs(pending=len(grouped) * fill.lead - 1)]), fill]
        elif op not in moved:
            steps.append(Step([op]))
    steps += [fill for ring, fill in fills.items() if ring not in grouped]
    return LoopPlan(loop, steps, list(fills.values()))


def _fills(defined_by: Mapping[Value, Op], changing: set[Value | int], loop: Op) -> dict[Value, Fill]:
    """For each ring that should run ahead: its ops from acquire to commit."""
    ops, found = loop.region.ops, {}
    for start, op in enumerate(ops):
        if op.name == "ring.acquire":
            ring = defined_by[op.operand("ring")]
            if ring.attrs["stages"] > 1 and not ring.attrs["producer"]:
                end = next(k for k in range(start, len(ops)) if ops[k].name == "ring.commit")
                index_ops = index_slice(loop, free_values(ops[start:end]), changing)
                assert index_ops is not None
                found[ring.result] = Fill(index_ops, ops[start:end], ops[end], ring.attrs["stages"] - 1)
    return found
