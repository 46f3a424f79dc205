"""Keeps the tensor cores busy: an iteration's wgmma starts before the previous one's is waited for.

    for k:                                 for k:
      mma; mma_wait {pending=0}              mma; mma_wait {pending=1}
      ring.release                 ->        if k is not the first: ring.release
                                           mma_wait {pending=0}; if the loop ran: ring.release

It applies when the loop does nothing else with its accumulators, and wgmma reads only rings with mbarriers.
"""

from __future__ import annotations

from tileexplore.ir.core import Op, Value, definitions, users
from tileexplore.ir.query.loops import constant_step
from tileexplore.ir.query.memory import has_mbarriers, ring_of
from tileexplore.passes.context import Context
from tileexplore.passes.pipelining.expand import expand_loops
from tileexplore.passes.pipelining.plan import LoopPlan, Step


def async_mma(function: Op, context: Context) -> Op:
    return function if context.options.overlap is False else expand_loops(function, _Planner(function).plan)


def _releases(op: Op, rings: set[Value]) -> bool:
    return op.name == "ring.release" and op.operand("ring") in rings


class _Planner:
    def __init__(self, function: Op) -> None:
        self.used_by = users([function])
        self.defined_by = definitions([function])

    def plan(self, loop: Op) -> LoopPlan | None:
        body = loop.region
        waits = [op for op in loop.walk() if op.name == "tile.mma_wait"]
        if not waits or not constant_step(loop):
            return None
        released = {op.operand("ring") for op in body.ops if op.name == "ring.release"}
        positions, rings = set(), set()
        for wait in waits:
            mma = self.defined_by[wait.operand("acc")]
            if wait not in body.ops or (position := self.carried_position(loop, mma)) is None:
                return None
            positions.add(position)
            for ring in (ring_of(operand, self.defined_by) for operand in mma.operands("a", "b")):
                if not (ring and has_mbarriers(ring)) or (
                    ring.result in released and ring.attrs["stages"] < 2
                ):
                    return None
                rings.add(ring.result)
        steps = [
            Step([op.with_attrs(pending=len(waits))] if op in waits else [op], lag=int(_releases(op, rings)))
            for op in body.body
        ]
        return LoopPlan(loop, steps, in_flight=sorted(positions))

    def only_user(self, value: Value) -> Op | None:
        found = self.used_by.get(value, [])
        return found[0] if len(found) == 1 else None

    def carried_position(self, loop: Op, mma: Op) -> int | None:
        """Where the loop carries this accumulator, if only wgmma touches it on its way round."""
        for position, value in enumerate(loop.region.params[1:]):
            passes_through = False
            while (user := self.only_user(value)) and user.name in ("tile.mma", "tile.mma_wait"):
                passes_through |= user is mma and mma.operand("acc") is value
                value = user.result
            if passes_through and user and loop.region.yielded[position] is value:
                return position
        return None
