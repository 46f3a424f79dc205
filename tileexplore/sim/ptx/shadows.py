"""The race check of `sim.checked`, with the rules that other compilers' code relies on.

- Writing the value that is already there races with no other write.
- A warp's loads are over once it has run a shuffle, a vote or a matrix instruction as one.
- If threads hold copies of a value, as Triton's do, an element's owner may overwrite what they all loaded.
  And copies that one instruction writes to shared memory may differ: each thread sums in its own order.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tileexplore.sim.checked.clocks import WARP, Array
from tileexplore.sim.checked.shadow import (
    AGENT_BITS,
    AGENT_MASK,
    POLLS,
    READS,
    UPDATES,
    WRITES,
    Access,
    Conflict,
    Footprint,
    Log,
    Shadow,
)
from tileexplore.sim.ptx.ordering import Ordering

KEPT_ENTRIES = 2**23  # of one log. Past that, as in a runaway loop, only each granule's first is remembered
MAX_RACES = 8  # reported for one memory, in a run that keeps going
INITIALIZED = 1  # a stamp that every access follows


@dataclass(slots=True)
class LaneAccess(Access):
    is_replicated: bool = False
    is_global: bool = False

    def may_repeat(self, entries: Array, times: Array, agents: Array, is_same: Array) -> Array:
        return is_same | (times == self.time) if self.is_replicated and not self.is_global else is_same

    def may_overwrite(self, entries: Array, old: Access, agents: Array, places: Array) -> Array:
        ordered = self.follows(entries, old.time, agents)
        ordering: Any = self.clocks
        if ordered.all() or old.role > WARP:
            return ordered
        lanes, others = self.lanes[entries], agents % ordering.threads
        ordered |= (lanes >> 5 == others >> 5) & (old.time <= ordering.converged[lanes >> 5])
        if self.is_replicated and self.is_global:
            starts = (places // old.size * old.size) * ordering.threads + lanes
            has_read = np.isin(starts, old.addresses * ordering.threads + old.lanes)
            ordered |= has_read & (ordering.cluster_of[lanes] == ordering.cluster_of[others])
        return ordered


class BoundedLog(Log):
    entries = 0

    def add(self, new: Footprint, granule_count: int) -> None:
        super().add(new, granule_count)
        self.entries += len(new.access.lanes) + 64
        if self.entries > KEPT_ENTRIES:
            if sum(len(each.lanes) + 64 for each in self.accesses) > KEPT_ENTRIES // 2:
                del self.accesses[: len(self.accesses) // 2]
            self.entries = sum(len(each.lanes) + 64 for each in self.accesses)


class GlobalLog(BoundedLog):
    """Most elements are read by one thread alone. Those need no search, only their latest stamp."""

    latest: Array | None = None  # -1 where several agents have been

    def add(self, new: Footprint, granule_count: int) -> None:
        latest, stamps = self._latest(granule_count), new.stamps
        before = latest[new.granules]
        if self.first is not None:
            is_other = (self.first[new.granules] != 0) & ((before ^ stamps) & AGENT_MASK != 0)
            stamps = np.where(is_other, -1, stamps)
        latest[new.granules] = stamps
        latest[new.granules[latest[new.granules] != stamps]] = -1
        super().add(new, granule_count)

    def _latest(self, count: int) -> Array:
        if self.latest is None:
            self.latest = np.zeros(count, np.int64)
        elif len(self.latest) < count:
            self.latest = self.latest.repeat(count // len(self.latest))
        return self.latest

    def check(self, new: Footprint) -> None:
        if self.first is None or not len(seen := self.first[new.granules].nonzero()[0]):
            return
        access, first = new.access, self.first[new.granules[seen]]
        is_current = self.accesses and self.accesses[0].clocks is access.clocks
        forgotten = first >> AGENT_BITS < (self.accesses[0].time if is_current else access.time)
        if forgotten.any() and not (known := _follows(new, seen[forgotten], first[forgotten])).all():
            raise new.conflict(seen[forgotten][known.argmin()], first[forgotten][known.argmin()], self.action)
        latest = self._latest(len(self.first))[new.granules[seen]]
        if is_current and (latest.min() < 0 or not _follows(new, seen, latest).all()):
            super().check(new)


def _follows(new: Footprint, indices: Array, stamps: Array) -> Array:
    return new.access.follows(indices // new.each, stamps >> AGENT_BITS, stamps & AGENT_MASK)


class Watch(Shadow):
    """After `found` has been told of a race, and has not raised, the watch starts afresh."""

    def __init__(self, size: int, is_global: bool, found: Callable[[Access, str, Conflict], None]) -> None:
        self.size, self.is_global, self.found = size, is_global, found
        self.races = 0
        # Most arguments are only read. Their reads wait here, in case a write ever comes.
        self.pending: list[tuple[Access, str]] | None = [] if is_global else None
        self.pending_entries = 0
        self._start()

    def _start(self) -> None:
        Shadow.__init__(self, self.size)
        log = GlobalLog if self.is_global else BoundedLog
        self.reads, self.atomics, self.polls, self.replicas = map(log, (READS, UPDATES, POLLS, WRITES))

    def _wake(self) -> None:
        pending, self.pending = self.pending or [], None
        for access, action in pending:
            super().read(access, action)

    def _recover(self, access: Access, action: str, conflict: Conflict) -> None:
        self.found(access, action, conflict)
        self.races += 1
        self._start()
        self.written[:] = INITIALIZED

    def read(self, access: Access, action: str = READS) -> tuple[int, int] | None:
        if self.pending is not None and action != UPDATES and self.pending_entries < KEPT_ENTRIES:
            self.pending.append((access, action))
            self.pending_entries += len(access.lanes) + 64
        elif self.races < MAX_RACES:
            self._wake()
            try:
                return super().read(access, action)
            except Conflict as conflict:
                self._recover(access, action, conflict)
        return None

    def write(self, access: Access, units: Array, data: Array) -> None:
        if self.races < MAX_RACES:
            self._wake()
            try:
                return super().write(access, units, data)
            except Conflict as conflict:
                self._recover(access, WRITES, conflict)
        units[access.addresses // access.size] = data

    def initialize(self, access: Access) -> None:
        """Notes that an atomic store has given these bytes a value."""
        granules = self._cover(access).granules
        self.written[granules] |= self.written[granules] == 0

    def forget_known(self, ordering: Ordering, lanes: Array) -> None:
        """After a barrier of every thread, only asynchronous reads can still race."""
        self.reads.accesses = [
            each
            for each in self.reads.accesses
            if each.role > WARP and each.time > ordering.common(lanes)[each.agents].min()
        ]
        self.atomics.accesses, self.polls.accesses = [], []
