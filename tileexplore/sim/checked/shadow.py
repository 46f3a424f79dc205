"""Finds races in one stretch of memory.

Each cell keeps a stamp, (time, agent), of its last write. Reads and atomics can pile up without
order, so they go in logs, which are searched only when a cell in them is next changed.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from tileexplore.sim.checked.clocks import WARP, WGMMA, Array

if TYPE_CHECKING:
    from tileexplore.sim.thread.state import Gang

AGENT_BITS = 32
AGENT_MASK = (1 << AGENT_BITS) - 1
READS, WRITES, UPDATES, POLLS = "reads", "writes", "atomically updates", "atomically reads"


@dataclass(slots=True)
class Access:
    """The entries of one instruction: `size` aligned bytes at each address, on behalf of each lane."""

    gang: Gang
    time: int
    role: int
    addresses: Array
    size: int
    lanes: Array
    agents: Array
    low: int = 0  # bounds on the addresses, set by the memory
    high: int = 0
    proxy: str | None = None  # if TMA or wgmma makes it, the space that a proxy fence must cover

    @property
    def orders(self) -> tuple[str | None, ...]:
        """How it must follow an earlier access: by synchronisation, and then past a proxy fence."""
        return (None, self.proxy) if self.proxy else (None,)

    def only(self, entries: Array) -> Access:
        return replace(
            self, addresses=self.addresses[entries], lanes=self.lanes[entries], agents=self.agents[entries]
        )

    def follows(self, entries: Array, times: Array | int, agents: Array) -> Array:
        """For each of these entries, whether it happens after an earlier access of the same block."""
        whole_warp = self.role in (WARP, WGMMA)
        return self.gang.knowledge.knows(self.lanes[entries], times, agents, whole_warp)


class Conflict(Exception):
    """An access by `agent` that is not ordered after the one that `stamp` records."""

    def __init__(self, address: int, agent: int, stamp: int, action: str, unfenced: bool = False) -> None:
        self.address = int(address)
        self.agent = int(agent)
        self.earlier_time, self.earlier_agent = divmod(int(stamp), 1 << AGENT_BITS)
        self.earlier_action = action
        self.unfenced = unfenced  # it is ordered, but no proxy fence covers it


@dataclass(slots=True)
class Footprint:
    """An access as shadow cells: `each` consecutive ones for every entry."""

    access: Access
    cells: Array
    each: int
    granule: int

    @property
    def stamps(self) -> Array:
        stamps = self.access.agents + (self.access.time << AGENT_BITS)
        return stamps if self.each == 1 else stamps.repeat(self.each)

    def conflict(self, index: int, stamp: int, action: str, unfenced: bool = False) -> Conflict:
        agent = self.access.agents[index // self.each]
        return Conflict(self.cells[index] * self.granule, agent, stamp, action, unfenced)


def cells_of(addresses: Array, size: int, granule: int) -> Array:
    cells = addresses >> (granule.bit_length() - 1)
    return cells if size == granule else (cells[:, None] + np.arange(size // granule)).ravel()


def equal_pairs(left: Array, right: Array, wanted: Array | bool = True) -> tuple[Array, Array]:
    """The indices of every two equal numbers. `wanted` picks among those on the left."""
    order = right.argsort(kind="stable")
    ascending = right[order]
    starts = ascending.searchsorted(left)
    counts = (ascending.searchsorted(left, "right") - starts) * wanted
    indices = np.arange(len(left)).repeat(counts)
    return indices, order[np.arange(len(indices)) + (starts + counts - counts.cumsum())[indices]]


def _footprint(access: Access, granule: int) -> Footprint:
    cells = cells_of(access.addresses, access.size, granule)
    return Footprint(access, cells, access.size // granule, granule)


class Log:
    """Accesses of one sort since each cell's last write. Of earlier blocks, only the first is kept."""

    def __init__(self, action: str) -> None:
        self.action = action
        self.first: Array | None = None
        self.accesses: list[Access] = []

    def add(self, new: Footprint, cell_count: int) -> None:
        if self.first is None:
            self.first = np.zeros(cell_count, np.int64)
        if self.accesses and self.accesses[-1].gang.block is not new.access.gang.block:
            self.accesses.clear()
        self.accesses.append(new.access)
        old = self.first[new.cells]
        self.first[new.cells] = np.where(old, old, new.stamps)

    def clear(self, cells: Array) -> None:
        if self.first is not None:
            self.first[cells] = 0

    def check(self, new: Footprint) -> None:
        if self.first is None or not (first := self.first[new.cells]).any():
            return
        oldest = int(first.min(where=first > 0, initial=np.iinfo(np.int64).max))
        if oldest >> AGENT_BITS < new.access.gang.block.start:
            raise new.conflict(int((first == oldest).argmax()), oldest, self.action)
        access, clocks = new.access, new.access.gang.block.clocks
        common = access.gang.knowledge.common(access.lanes)
        for old in self.near(access, oldest >> AGENT_BITS):
            for proxy in access.orders:
                if old.time > common[clocks.fenced(old.agents, proxy)].min():
                    indices, agents = self.meet(new, old)
                    ordered = access.follows(indices // new.each, old.time, clocks.fenced(agents, proxy))
                    if not ordered.all():
                        stamp = (old.time << AGENT_BITS) + agents[pair := ordered.argmin()]
                        raise new.conflict(indices[pair], stamp, self.action, unfenced=bool(proxy))

    def near(self, new: Access, since: int) -> Iterator[Access]:
        for old in self.accesses[bisect_left(self.accesses, since, key=lambda access: access.time) :]:
            if old.low < new.high and new.low < old.high:
                yield old

    def meet(self, new: Footprint, old: Access) -> tuple[Array, Array]:
        """Every pair that shares a cell, as an index into `new.cells` and an agent of `old`."""
        assert self.first is not None
        earlier = _footprint(old, new.granule)
        since = self.first[new.cells] >> AGENT_BITS
        mine, theirs = equal_pairs(new.cells, earlier.cells, (since > 0) & (since <= old.time))
        return mine, old.agents[theirs // earlier.each]


class Shadow:
    """Cells start at 16 bytes, and split when a narrower access comes."""

    def __init__(self, size: int) -> None:
        self.granule = 16
        self.written = np.zeros(-(-size // 16), np.int64)
        self.reads = Log(READS)
        self.atomics = Log(UPDATES)
        self.polls = Log(POLLS)
        self.replicas = Log(WRITES)  # other threads that wrote the same value, by the same instruction

    def _cover(self, access: Access) -> Footprint:
        if (parts := self.granule // access.size) > 1:
            self.granule = access.size
            self.written = split(self.written, parts)
            for log in (self.reads, self.atomics, self.polls, self.replicas):
                log.first = None if log.first is None else split(log.first, parts)
        return _footprint(access, self.granule)

    def read(self, access: Access, action: str = READS) -> tuple[int, int] | None:
        """Gives the entry and address of a cell that nothing has written, if there is one."""
        new = self._cover(access)
        stamps = self.written[new.cells]
        self._check_last_writes(new, stamps)
        if action == POLLS:
            self.polls.add(new, len(self.written))
        else:
            mine, other = (self.reads, self.atomics) if action == READS else (self.atomics, self.reads)
            other.check(new)
            mine.add(new, len(self.written))
        if stamps.all():
            return None
        return int(stamps.argmin()) // new.each, int(new.cells[stamps.argmin()]) * self.granule

    def write(self, access: Access, units: Array, data: Array) -> None:
        """Stores `data` in `units`, which is the memory cut into pieces of the access's size."""
        new, places = self._cover(access), access.addresses // access.size
        stamps = self.written[new.cells]
        if access.proxy:
            self._check_last_writes(new, stamps)
        elif len(late := self._unordered(new, stamps)):
            repeats = self._repeats(new, late, stamps, _same(units[places], data))
            self.replicas.add(self._cover(access.only(repeats)), len(self.written))
            if repeats.all():
                return
            new, places, data = self._cover(access.only(~repeats)), places[~repeats], data[~repeats]
        for log in (self.reads, self.atomics, self.polls, self.replicas):
            log.check(new)
            log.clear(new.cells)
        units[places] = data
        self.written[new.cells] = stamps = new.stamps
        if (lost := self.written[new.cells] != stamps).any():
            self._check_duplicates(new, lost[:: new.each], _same(units[places], data))

    def _check_last_writes(self, new: Footprint, stamps: Array) -> None:
        late = self._unordered(new, stamps, new.access.proxy)
        if len(late) and len(late := self._without_replica(new, late)):
            unordered = np.intersect1d(late, self._unordered(new, stamps))
            index = (unordered if len(unordered) else late)[0]
            raise new.conflict(index, stamps[index], WRITES, unfenced=not len(unordered))

    def _unordered(self, new: Footprint, stamps: Array, proxy: str | None = None) -> Array:
        """Indices of the cells whose last write does not happen before this access."""
        access, block = new.access, new.access.gang.block
        if not stamps.any():
            return stamps[:0]
        times, agents = stamps >> AGENT_BITS, stamps & AGENT_MASK
        if times.min() < block.start and (foreign := (times > 0) & (times < block.start)).any():
            raise new.conflict(int(foreign.argmax()), stamps[foreign.argmax()], WRITES)
        agents = block.clocks.fenced(agents, proxy)
        (late,) = (times > access.gang.knowledge.common(access.lanes)[agents]).nonzero()
        return late[~access.follows(late // new.each, times[late], agents[late])] if len(late) else late

    def _without_replica(self, new: Footprint, late: Array) -> Array:
        """A reader needs to follow only one of the threads that wrote the same value."""
        access, excused = new.access, np.zeros(len(new.cells), bool)
        for old in self.replicas.near(access, access.gang.block.start):
            indices, agents = self.replicas.meet(new, old)
            agents = access.gang.block.clocks.fenced(agents, access.proxy)
            excused[indices[access.follows(indices // new.each, old.time, agents)]] = True
        return late[~excused[late]]

    def _repeats(self, new: Footprint, late: Array, stamps: Array, unchanged: Array) -> Array:
        """Entries that repeat what another thread of the block wrote. Any other late cell is a race."""
        access, block, entries = new.access, new.access.gang.block, late // new.each
        times, agents, ops = stamps[late] >> AGENT_BITS, stamps[late] & AGENT_MASK, block.history.ops
        same_op = [time for time in np.unique(times) if ops[time] is ops[access.time]]
        benign = unchanged[entries] & np.isin(times, same_op) & _replicated(access, entries, agents)
        if not benign.all():
            raise new.conflict(late[benign.argmin()], stamps[late[benign.argmin()]], WRITES)
        return np.bincount(entries, minlength=len(unchanged)) > 0

    def _check_duplicates(self, new: Footprint, lost: Array, kept: Array) -> None:
        """Several threads have written one cell at once, and all but one have lost."""
        (entries,) = lost.nonzero()
        winners = self.written[new.cells[entries * new.each]]
        benign = kept[entries] & _replicated(new.access, entries, winners & AGENT_MASK)
        if not benign.all():
            raise new.conflict(entries[benign.argmin()] * new.each, winners[benign.argmin()], WRITES)
        self.replicas.add(self._cover(new.access.only(entries)), len(self.written))


def _replicated(access: Access, entries: Array, agents: Array) -> Array:
    """Whether each agent is the same role of another thread in the entry's own block."""
    threads, mine = access.gang.block.history.threads, access.agents[entries]
    return (access.role < WGMMA) & (agents != mine) & (agents // threads == mine // threads)


def _same(left: Array, right: Array) -> Array:
    return (left.view(np.uint8) == right.view(np.uint8)).reshape(len(left), -1).all(axis=1)


def split(cells: Array, parts: int) -> Array:
    # Fresh zeros cost nothing until they are touched, which matters when one block of a huge run is replayed.
    return cells.repeat(parts) if cells.any() else np.zeros(len(cells) * parts, cells.dtype)
