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

from tileexplore.sim.checked.clocks import COPY, WARP, Array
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
_MOST_SEARCHED = 64  # accesses, for one that overlaps a new one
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

    def check(self, new: Footprint) -> None:
        if self.accesses:
            super().check(new)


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
    """Most reads can race with no write so far. They wait in `pending`, in case one comes.

    After `found` has been told of a race, and has not raised, the watch starts afresh.
    """

    log = BoundedLog

    def __init__(self, size: int, found: Callable[[Access, str, Conflict], None]) -> None:
        self.size, self.found = size, found
        self.races = 0
        self._start()

    def _start(self) -> None:
        Shadow.__init__(self, self.size)
        self.reads, self.atomics, self.polls, self.replicas = map(self.log, (READS, UPDATES, POLLS, WRITES))
        self.pending: list[Access] = []
        self.pending_entries = 0

    def defer(self, access: Access) -> None:
        self.pending.append(access)
        self.pending_entries += len(access.lanes) + 64
        if self.pending_entries > KEPT_ENTRIES:
            self.catch_up()

    def catch_up(self) -> None:
        for access in self.pending:
            self.reads.add(self._cover(access), len(self.written))
        self.pending, self.pending_entries = [], 0

    def _recover(self, access: Access, action: str, conflict: Conflict) -> None:
        self.found(access, action, conflict)
        self.races += 1
        self._start()
        self.written[:] = INITIALIZED

    def read(self, access: Access, action: str = READS) -> tuple[int, int] | None:
        if self.races < MAX_RACES:
            self.catch_up()
            try:
                return super().read(access, action)
            except Conflict as conflict:
                self._recover(access, action, conflict)
        return None

    def write(self, access: Access, units: Array, data: Array) -> None:
        if self.races < MAX_RACES:
            try:
                return super().write(access, units, data)
            except Conflict as conflict:
                self._recover(access, WRITES, conflict)
        units[access.addresses // access.size] = data


class Forgotten(Exception):
    """Memory is written whose reads were not all kept. The launch must start again, and keep them."""


class GlobalWatch(Watch):
    """Most arguments are never written, so it may bet on that once their reads pile up."""

    log = GlobalLog

    def __init__(self, size: int, found: Callable[[Access, str, Conflict], None], may_forget: bool) -> None:
        super().__init__(size, found)
        self.may_forget = may_forget
        self.has_changed = self.has_forgotten = False

    def change(self) -> None:
        if self.has_forgotten:
            raise Forgotten
        self.has_changed = True
        self.catch_up()

    def read(self, access: Access, action: str = READS) -> tuple[int, int] | None:
        if action != READS:
            self.change()
        if self.has_changed:
            return super().read(access, action)
        if self.may_forget and self.pending_entries > KEPT_ENTRIES // 2:
            self.pending, self.has_forgotten = [], True
        else:
            self.defer(access)
        return None

    def write(self, access: Access, units: Array, data: Array) -> None:
        self.change()
        super().write(access, units, data)


class SharedWatch(Watch):
    """Most reads are far from every write since the last barrier, and are over by the next."""

    def _start(self) -> None:
        super()._start()
        self.low, self.high = self.size, 0  # bounds on what threads have written since that barrier
        self.copies: list[Access] | None = []  # asynchronous writes that some thread may not know of

    def read(self, access: Access, action: str = READS) -> tuple[int, int] | None:
        if action == READS and self._is_safe(access):
            self.defer(access)
            return None
        return super().read(access, action)

    def _is_safe(self, access: Access) -> bool:
        if self.copies is None or self.atomics.accesses or _overlaps(access, self):
            return False
        if any(_overlaps(access, each) for each in self.copies):
            return False
        size = max(access.size, self.granule_size)
        stamps = self.written.reshape(-1, size // self.granule_size).take(access.addresses // size, axis=0)
        if access.proxy:  # what threads wrote also needs a fence
            return bool((stamps & AGENT_MASK).min() >= COPY * access.clocks.threads)
        return np.count_nonzero(stamps) == stamps.size

    def write(self, access: Access, units: Array, data: Array) -> None:
        if any(_overlaps(access, each) for each in self.pending) or len(self.pending) > _MOST_SEARCHED:
            self.catch_up()
        super().write(access, units, data)
        if access.role <= WARP:
            self.low, self.high = min(self.low, access.low), max(self.high, access.high)
        elif self.copies is not None:
            self.copies = [*self.copies, access] if len(self.copies) < _MOST_SEARCHED else None

    def initialize(self, access: Access) -> None:
        """Notes that an atomic store has given these bytes a value."""
        granules = self._cover(access).granules
        self.written[granules] |= self.written[granules] == 0

    def forget_known(self, ordering: Ordering, lanes: Array) -> None:
        """After a barrier of every thread, only asynchronous work can still race."""

        def unknown(accesses: list[Access]) -> list[Access]:
            found = (each for each in accesses if each.role > WARP)
            return [each for each in found if each.time > ordering.common(lanes).take(each.agents).min()]

        self.reads.accesses, self.pending = unknown(self.reads.accesses), unknown(self.pending)
        self.atomics.accesses, self.polls.accesses, self.pending_entries = [], [], 0
        self.low, self.high, self.copies = self.size, 0, self.copies and unknown(self.copies)


def _overlaps(access: Access, other: Access | SharedWatch) -> bool:
    return access.low < other.high and other.low < access.high
