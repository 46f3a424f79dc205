"""Keeps the tensor cores busy: a turn's wgmma starts before the last turn's is waited for.

    for k:                                 for k:
      mma; mma_wait {pending=0}              mma; mma_wait {pending=1}
      ring.release                 ->        if k is not the first: ring.release
                                           mma_wait {pending=0}; if the loop ran: ring.release

It applies when the loop does nothing else with its accumulators, and wgmma reads only TMA rings.
"""

from __future__ import annotations

from dataclasses import replace

from tileexplore.ir.core import Constant, Op, Value, definitions, users
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context


def overlap_mma(function: Op, context: Context) -> Op:
    return function if context.options.overlap is False else _Overlapper(function).run(function)


class _Overlapper(Rewriter):
    def __init__(self, function: Op) -> None:
        super().__init__()
        self.used_by = users([function])
        self.defined_by = definitions([function])

    def visit(self, op: Op) -> None:
        self.keep(op)
        if op.name == "scf.for" and (found := self.analyse(op)):
            self.delay(self.ops.pop(), *found)

    def ring_of(self, operand: Value) -> Op | None:
        slot = self.defined_by.get(operand)
        wait = self.defined_by.get(slot.args[1]) if slot and slot.name == "tile.slot" else None
        ring = self.defined_by[wait.args[0]] if wait and wait.name == "ring.wait" else None
        return ring if ring and ring.attrs["copy"] == "tma" else None

    def analyse(self, loop: Op) -> tuple[list[int], set[Value]] | None:
        """Which carried values are accumulators, and which rings the loop's wgmma reads and releases."""
        body, step = loop.region, loop.args[2]
        waits = [op for op in loop.walk() if op.name == "tile.mma_wait"]
        if not waits or not isinstance(step, Constant) or step.value == 0:
            return None
        released = {op.args[0] for op in body.ops if op.name == "ring.release"}
        positions, rings = set(), set()
        for wait in waits:
            mma = self.defined_by[wait.args[0]]
            if wait not in body.ops or (position := self.carried_position(loop, mma)) is None:
                return None
            positions.add(position)
            for ring in map(self.ring_of, mma.args[:2]):
                if ring is None or (ring.result in released and ring.attrs["stages"] < 2):
                    return None
                rings.add(ring.result)
        return sorted(positions), rings & released

    def only_user(self, value: Value) -> Op | None:
        found = self.used_by.get(value, [])
        return found[0] if len(found) == 1 else None

    def carried_position(self, loop: Op, mma: Op) -> int | None:
        """Where the loop carries this accumulator, if only wgmma touches it on its way round."""
        for position, value in enumerate(loop.region.params[1:]):
            passes_through = False
            while (user := self.only_user(value)) and user.name in ("tile.mma", "tile.mma_wait"):
                passes_through |= user is mma and mma.args[2] is value
                value = user.result
            if passes_through and user and loop.region.yielded[position] is value:
                return position
        return None

    def delay(self, loop: Op, positions: list[int], rings: set[Value]) -> None:
        start, stop, step = loop.args[:3]
        assert isinstance(step, Constant)
        count = sum(op.name == "tile.mma_wait" for op in loop.region.ops)
        releases = [op for op in loop.region.ops if op.name == "ring.release" and op.args[0] in rings]
        with self.nested() as body:
            for op in loop.region.ops:
                if op in releases:
                    with self.when(self.arith("ne", loop.region.params[0], start)):
                        self.append(op)
                else:
                    self.append(op.with_attrs(pending=count) if op.name == "tile.mma_wait" else op)
        running = [Value(r.type, r.name) if i in positions else r for i, r in enumerate(loop.results)]
        self.append(replace(loop.with_body(body), results=tuple(running)))
        for i in positions:
            self.append(Op("tile.mma_wait", (running[i],), (loop.results[i],), {"pending": 0}, (), loop.loc))
        with self.when(self.arith("lt" if step.value > 0 else "gt", start, stop)):
            self.ops.extend(releases)
