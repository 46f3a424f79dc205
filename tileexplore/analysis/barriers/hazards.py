"""Replays a block's trace, and finds the pairs of accesses that nothing orders.

An access is *in flight* from its start until the wait that covers it; a plain one never is. It is then
*private*: its own thread may build on it, and others only after a barrier. TMA and wgmma see a thread's
write only after a proxy fence, and then a barrier; and TMA can overtake a thread's read until that fence.
What a producer's threads gather, each reader fences for itself, after its wait for the stage.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tileexplore.analysis.barriers.accesses import Access, Overlap, overlap
from tileexplore.analysis.barriers.traces import NEXT_TILE, SKIP, Event, Trace
from tileexplore.ir.core import Op, Value
from tileexplore.ir.query.memory import has_mbarriers, storage

Kind = Literal["wait", "barrier", "fence", "ring", "accumulator", "turn"]
_QUEUES = {  # of groups, that each asynchronous op joins
    **{name: name for name in ("tile.cp_async", "tma.store", "tile.mma")},
    "tile.cp_gather": "tile.cp_async",
}
_RING_RESULTS = ("ring.acquire", "ring.wait", "tile.slot", "tile.shared.alloc")
_WAITS = {"tile.mma_wait": "tile.mma", "tma.store_wait": "tma.store"}


class Hazard(NamedTuple):
    kind: Kind  # what is missing
    earlier: Op
    later: Op
    buffers: tuple[Value, ...] = ()  # the root that each of the two touches
    overlap: Overlap = "others"
    barrier: Op | None = None  # the last that came between them, to no avail


@dataclass
class _Ring:
    op: Op
    buffers: set[Value]
    acquired: int = 0
    waited: int = 0
    released: int = 0
    fenced: int = 0  # of the stages waited for

    @property
    def by_tma(self) -> bool:
        return self.op.attrs["copy"] == "tma"


def _commute(a: Op, b: Op) -> bool:
    return "combine" in a.attrs and a.attrs["combine"] == b.attrs.get("combine")


class Replay:
    """Gives every kind of overlap. `cache` may be shared; barriers in `without` are passed over."""

    def __init__(
        self, trace: Trace, cache: dict[tuple[Access, Access], Overlap], without: Collection[Op] = ()
    ) -> None:
        self.hazards: dict[Hazard, None] = {}
        self._cache = cache
        self._flying: dict[Access, int] = {}  # with the number of its group
        self._passed: dict[Access, Op] = {}  # the last barrier that each of those was still in flight at
        self._private: dict[Access, None] = {}
        self._unfenced: dict[Access, bool] = {}  # what TMA or wgmma can overtake; True once it is fenced
        self._committed: Counter[str] = Counter()
        self._finished: Counter[str] = Counter()
        self._products: list[Op] = []
        self._rings: dict[Value, _Ring] = {}
        self._ops = list(trace.function.walk())
        self._turn: Op | None = None  # the take_turn of a turn that has not been passed on
        self._stored = {
            storage(op.operand("tensor")) for op in trace.function.walk() if op.name == "tma.store"
        }
        self._made_by = {op.result: op for op in trace.function.walk() if op.name in _RING_RESULTS}
        for event in trace.events:
            if event.op not in without:
                self._step(event)
        if trace.is_whole:
            self._finish()

    def _report(self, kind: Kind, earlier: Op, later: Op, *buffers: Value) -> None:
        self.hazards[Hazard(kind, earlier, later, buffers)] = None

    def _step(self, event: Event) -> None:
        op = event.op
        if event.product:
            self._report("accumulator", self._products[event.product - 1], op)
        for access in event.accesses:
            self._touch(access)
        if op is SKIP:
            self._forget(lambda access: True)
        elif op is NEXT_TILE:  # tiles of a grid do not depend on each other
            self._forget(lambda access: access.pointer.root.is_global)
        elif op.name == "tile.barrier":
            self._private.clear()
            self._passed = dict.fromkeys(self._flying, op)
            self._unfenced = {access: False for access, fenced in self._unfenced.items() if not fenced}
        elif op.name == "tile.proxy_fence":
            covered = (a for a in self._unfenced if a.pointer.root.is_global == ("space" in op.attrs))
            self._unfenced.update(dict.fromkeys(covered, True))
            for ring in self._rings.values() if "space" not in op.attrs else ():
                ring.fenced = ring.waited
        elif op.name in ("tile.take_turn", "tile.pass_turn"):
            if (self._turn is None) != (op.name == "tile.take_turn"):
                self._report("turn", self._turn or op, op)
            self._turn = op if op.name == "tile.take_turn" else None
        elif op.name == "tile.wait":
            self._committed["tile.cp_async"] += 1
            self._wait("tile.cp_async", 0)
        elif op.name in _WAITS:
            self._wait(_WAITS[op.name], op.attrs["pending"])
        elif op.name in _WAITS.values():
            self._committed[op.name] += 1
            self._products += [op] * (op.name == "tile.mma")
        elif op.name.startswith("ring."):
            self._ring_step(op)

    def _forget(self, chosen: Callable[[Access], bool]) -> None:
        for records in (self._flying, self._passed, self._private, self._unfenced):
            for access in list(filter(chosen, records)):
                del records[access]

    def _wait(self, queue: str, pending: int) -> None:
        self._finished[queue] = max(self._finished[queue], self._committed[queue] - pending)
        for access, group in list(self._flying.items()):
            if _QUEUES[access.op.name] == queue and group < self._finished[queue]:
                del self._flying[access]
                self._passed.pop(access, None)
                self._land(access)

    def _land(self, access: Access) -> None:
        root, ring = access.pointer.root, self._ring_of(access)
        if not ring:
            self._private[access] = None
        is_tma_target = storage(root) in self._stored if root.is_global else ring and ring.by_tma
        if access.op.name not in _WAITS.values() and (
            is_tma_target or (access.writes and not root.is_global)
        ):
            self._unfenced[access] = False

    def _touch(self, access: Access) -> None:
        if ring := self._ring_of(access):
            if access.writes:
                return
            stages = ring.op.attrs["stages"]
            full = {iteration % stages: iteration for iteration in range(ring.released, ring.waited)}
            root = access.pointer.root
            if (iteration := full.get(self._stage_at(root, access.pointer.start))) is None:
                self._report("wait", ring.op, access.op, root, root)
            elif access.op.name == "tile.mma" and not ring.by_tma and iteration >= ring.fenced:
                self._report("fence", ring.op, access.op, root, root)
        else:
            self._compare("wait", self._flying, access)
            self._compare("barrier", self._private, access)
            if access.op.name in _WAITS.values():
                self._compare("fence", self._unfenced.keys() - self._private.keys(), access)
        if access.op.name in _QUEUES:
            self._flying[access] = self._committed[_QUEUES[access.op.name]]
        else:
            self._land(access)

    def _compare(self, kind: Kind, records: Collection[Access], later: Access) -> None:
        for earlier in records:
            if not (earlier.writes or later.writes) or _commute(earlier.op, later.op):
                continue
            if (found := self._cache.get((earlier, later))) is None:
                found = self._cache[earlier, later] = overlap(earlier, later)
            if found != "none":
                roots = (earlier.pointer.root, later.pointer.root)
                barrier = self._passed.get(earlier) if kind == "wait" else None
                self.hazards[Hazard(kind, earlier.op, later.op, roots, found, barrier)] = None

    def _ring_of(self, access: Access) -> _Ring | None:
        """The ring that it is in, if mbarriers guard that. Barriers then play no part."""
        return next((ring for ring in self._rings.values() if access.pointer.root in ring.buffers), None)

    def _stage_at(self, buffer: Value, address: int) -> int:
        attrs = self._made_by[buffer].attrs
        return (address - attrs["offset"]) * buffer.shape[0] // attrs["bytes"]

    def _ring_step(self, op: Op) -> None:
        if op.name == "ring.new":
            if has_mbarriers(op):
                self._new_ring(op)
        elif (ring := self._rings.get(op.operand("ring"))) is None:
            if op.name == "ring.commit":
                self._committed["tile.cp_async"] += 1
            elif op.name == "ring.wait":
                self._wait("tile.cp_async", op.attrs.get("pending", 0))
        else:
            self._guarded_step(op, ring)

    def _new_ring(self, op: Op) -> None:
        """A producer is not traced, so its fills are checked by their shape."""
        ring = self._rings[op.result] = _Ring(op, set())
        steps = [step for step in self._ops if op.result in step.args]
        indices = {index for step in steps for index in step.results}
        slots = (slot for slot in self._ops if slot.name == "tile.slot" and slot.operand("index") in indices)
        ring.buffers.update(slot.operand("buffer") for slot in slots)
        for fill in (each for each in self._ops if each.name in ("tma.load", "tile.cp_gather")):
            slot = self._made_by[fill.operand("buffer")]
            if slot.operand("buffer") in ring.buffers and slot.operand("index") not in indices:
                self._report("ring", op, fill)  # its stage was never acquired
        counts = Counter(step.name for step in steps)
        if not ring.by_tma and counts["ring.commit"] < counts["ring.acquire"]:  # it would never be full
            self._report("ring", op, op)

    def _guarded_step(self, op: Op, ring: _Ring) -> None:
        stages = ring.op.attrs["stages"]
        if op.name == "ring.acquire":
            ring.acquired += 1
        elif op.name == "ring.wait":
            ring.waited += 1
        elif op.name == "ring.release":
            unfenced = [access for access, fenced in self._unfenced.items() if not fenced]
            for access in (*self._flying, *unfenced):
                root, start = access.pointer.root, access.pointer.start
                if root in ring.buffers and self._stage_at(root, start) == ring.released % stages:
                    self._report("wait" if access in self._flying else "fence", access.op, op, root, root)
            ring.released += 1
        # A producer warp fills each stage as soon as it is free.
        filled = ring.released + stages if ring.op.attrs["producer"] else ring.acquired
        if not ring.released <= ring.waited <= filled <= ring.released + stages:
            self._report("ring", ring.op, op)

    def _finish(self) -> None:
        if self._finished["tile.mma"] < len(self._products):
            self._report("accumulator", self._products[-1], self._products[-1])
        if self._turn:
            self._report("turn", self._turn, self._turn)
        for ring in self._rings.values():
            if not ring.acquired <= ring.waited == ring.released:
                self._report("ring", ring.op, ring.op)
