"""Finds races in one stretch of memory.

Memory is cut into granules, each of which keeps a stamp, (time, agent), of its last write. Reads and atomics
can pile up without order, so they go in logs, which are searched only when a granule in them next changes.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tileexplore.sim.checked.clocks import THREAD, WARP, WGMMA, Array, Clocks, Knowledge
from tileexplore.sim.checked.faults import Party, Site

AGENT_BITS = 32
AGENT_MASK = (1 << AGENT_BITS) - 1
READS, WRITES, UPDATES, POLLS = "reads", "writes", "atomically updates", "atomically reads"


@dataclass(slots=True)
class Access:
    """The entries of one instruction: `size` aligned bytes at each address, on behalf of each lane."""

    knowledge: Knowledge  # of the lanes
    time: int
    role: int
    addresses: Array
    size: int
    lanes: Array
    agents: Array
    low: int = 0  # bounds on the addresses, set by the memory
    high: int = 0
    proxy: str | None = None  # if TMA or wgmma makes it, the space that a proxy fence must cover

    @staticmethod
    def issue(
        site: Site, knowledge: Knowledge, lanes: Array, addresses: Array, size: int, role: int = THREAD
    ) -> Access:
        """The launch's next instruction. `lanes` has the lane behind each address."""
        clocks = knowledge.clocks
        agents = lanes + (role * clocks.threads + knowledge.first)
        time = clocks.history.tick(site)
        return Access(knowledge, time, role, addresses.astype(np.int64, copy=False), size, lanes, agents)

    @property
    def clocks(self) -> Clocks:
        return self.knowledge.clocks

    def party(self, entry: int, action: str) -> Party:
        return self.clocks.history.party(self.time, int(self.agents[entry]), action)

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
        return self.knowledge.knows(self.lanes[entries], times, agents, whole_warp)

    def may_overwrite(self, entries: Array, old: Access, agents: Array, places: Array) -> Array:
        """As `follows`, for the parts of a logged access that these agents made at these addresses."""
        return self.follows(entries, old.time, agents)

    def may_repeat(self, entries: Array, times: Array, agents: Array, is_same: Array) -> Array:
        """Whether each entry may write, with no order, where an agent wrote at a time.

        It may if the value is the same, and that is another thread of its block running the same instruction.
        """
        history, mine = self.clocks.history, self.agents[entries]
        same_site = [time for time in np.unique(times) if history.sites[time] is history.sites[self.time]]
        same_block = agents // history.threads == mine // history.threads
        return is_same & (self.role < WGMMA) & np.isin(times, same_site) & (agents != mine) & same_block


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
    """An access as granules: `each` consecutive ones for every entry."""

    access: Access
    granules: Array
    each: int
    granule_size: int  # in bytes

    @property
    def stamps(self) -> Array:
        stamps = self.access.agents + (self.access.time << AGENT_BITS)
        return stamps if self.each == 1 else stamps.repeat(self.each)

    def conflict(self, index: int, stamp: int, action: str, unfenced: bool = False) -> Conflict:
        agent = self.access.agents[index // self.each]
        return Conflict(self.granules[index] * self.granule_size, agent, stamp, action, unfenced)


def granules_of(addresses: Array, size: int, granule_size: int) -> Array:
    granules = addresses >> (granule_size.bit_length() - 1)
    return granules if size == granule_size else (granules[:, None] + np.arange(size // granule_size)).ravel()


def equal_pairs(left: Array, right: Array, wanted: Array | bool = True) -> tuple[Array, Array]:
    """The indices of every two equal numbers. `wanted` picks among those on the left."""
    order = right.argsort(kind="stable")
    ascending = right[order]
    starts = ascending.searchsorted(left)
    counts = (ascending.searchsorted(left, "right") - starts) * wanted
    indices = np.arange(len(left)).repeat(counts)
    return indices, order[np.arange(len(indices)) + (starts + counts - counts.cumsum())[indices]]


def _footprint(access: Access, granule_size: int) -> Footprint:
    granules = granules_of(access.addresses, access.size, granule_size)
    return Footprint(access, granules, access.size // granule_size, granule_size)


class Log:
    """Accesses of one sort since each granule's last write. Of earlier blocks, only the first is kept."""

    def __init__(self, action: str) -> None:
        self.action = action
        self.first: Array | None = None
        self.accesses: list[Access] = []

    def add(self, new: Footprint, granule_count: int) -> None:
        if self.first is None:
            self.first = np.zeros(granule_count, np.int64)
        if self.accesses and self.accesses[-1].clocks is not new.access.clocks:
            self.accesses.clear()
        self.accesses.append(new.access)
        old = self.first[new.granules]
        self.first[new.granules] = np.where(old, old, new.stamps)

    def clear(self, granules: Array) -> None:
        if self.first is not None:
            self.first[granules] = 0

    def check(self, new: Footprint) -> None:
        if self.first is None or not (first := self.first[new.granules]).any():
            return
        oldest = int(first.min(where=first > 0, initial=np.iinfo(np.int64).max))
        if oldest >> AGENT_BITS < new.access.clocks.start:
            raise new.conflict(int((first == oldest).argmax()), oldest, self.action)
        access, clocks = new.access, new.access.clocks
        common = access.knowledge.common(access.lanes)
        for old in self.near(access, oldest >> AGENT_BITS):
            for proxy in access.orders:
                if old.time > common[clocks.fenced(old.agents, proxy)].min():
                    indices, agents = self.meet(new, old)
                    places, fenced = new.granules[indices] * new.granule_size, clocks.fenced(agents, proxy)
                    ordered = access.may_overwrite(indices // new.each, old, fenced, places)
                    if not ordered.all():
                        stamp = (old.time << AGENT_BITS) + agents[pair := ordered.argmin()]
                        raise new.conflict(indices[pair], stamp, self.action, unfenced=bool(proxy))

    def near(self, new: Access, since: int) -> Iterator[Access]:
        for old in self.accesses[bisect_left(self.accesses, since, key=lambda access: access.time) :]:
            if old.low < new.high and new.low < old.high:
                yield old

    def meet(self, new: Footprint, old: Access) -> tuple[Array, Array]:
        """Every pair that shares a granule, as an index into `new.granules` and an agent of `old`."""
        assert self.first is not None
        earlier = _footprint(old, new.granule_size)
        since = self.first[new.granules] >> AGENT_BITS
        mine, theirs = equal_pairs(new.granules, earlier.granules, (since > 0) & (since <= old.time))
        return mine, old.agents[theirs // earlier.each]


class Shadow:
    """Granules start at 16 bytes, and split when a narrower access comes."""

    def __init__(self, size: int) -> None:
        self.granule_size = 16
        self.written = np.zeros(-(-size // 16), np.int64)
        self.reads = Log(READS)
        self.atomics = Log(UPDATES)
        self.polls = Log(POLLS)
        self.replicas = Log(WRITES)  # other threads that wrote the same value, by the same instruction

    def _cover(self, access: Access) -> Footprint:
        if (parts := self.granule_size // access.size) > 1:
            self.granule_size = access.size
            self.written = split(self.written, parts)
            for log in (self.reads, self.atomics, self.polls, self.replicas):
                log.first = None if log.first is None else split(log.first, parts)
        return _footprint(access, self.granule_size)

    def read(self, access: Access, action: str = READS) -> tuple[int, int] | None:
        """Gives the entry and address of a granule that nothing has written, if there is one."""
        new = self._cover(access)
        stamps = self.written[new.granules]
        self._check_last_writes(new, stamps)
        if action == POLLS:
            self.polls.add(new, len(self.written))
        else:
            mine, other = (self.reads, self.atomics) if action == READS else (self.atomics, self.reads)
            other.check(new)
            mine.add(new, len(self.written))
        if stamps.all():
            return None
        return int(stamps.argmin()) // new.each, int(new.granules[stamps.argmin()]) * self.granule_size

    def write(self, access: Access, units: Array, data: Array) -> None:
        """Stores `data` in `units`, which is the memory cut into pieces of the access's size."""
        new, places = self._cover(access), access.addresses // access.size
        stamps = self.written[new.granules]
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
            log.clear(new.granules)
        units[places] = data
        self.written[new.granules] = stamps = new.stamps
        if (lost := self.written[new.granules] != stamps).any():
            self._check_duplicates(new, lost[:: new.each], _same(units[places], data))

    def _check_last_writes(self, new: Footprint, stamps: Array) -> None:
        late = self._unordered(new, stamps, new.access.proxy)
        if len(late) and len(late := self._without_replica(new, late)):
            unordered = np.intersect1d(late, self._unordered(new, stamps))
            index = (unordered if len(unordered) else late)[0]
            raise new.conflict(index, stamps[index], WRITES, unfenced=not len(unordered))

    def _unordered(self, new: Footprint, stamps: Array, proxy: str | None = None) -> Array:
        """Indices of the granules whose last write does not happen before this access."""
        access, clocks = new.access, new.access.clocks
        if not stamps.any():
            return stamps[:0]
        times, agents = stamps >> AGENT_BITS, stamps & AGENT_MASK
        if times.min() < clocks.start and (foreign := (times > 0) & (times < clocks.start)).any():
            raise new.conflict(int(foreign.argmax()), stamps[foreign.argmax()], WRITES)
        agents = clocks.fenced(agents, proxy)
        (late,) = (times > access.knowledge.common(access.lanes)[agents]).nonzero()
        return late[~access.follows(late // new.each, times[late], agents[late])] if len(late) else late

    def _without_replica(self, new: Footprint, late: Array) -> Array:
        """A reader needs to follow only one of the threads that wrote the same value."""
        access, excused = new.access, np.zeros(len(new.granules), bool)
        for old in self.replicas.near(access, access.clocks.start):
            indices, agents = self.replicas.meet(new, old)
            agents = access.clocks.fenced(agents, access.proxy)
            excused[indices[access.follows(indices // new.each, old.time, agents)]] = True
        return late[~excused[late]]

    def _repeats(self, new: Footprint, late: Array, stamps: Array, unchanged: Array) -> Array:
        """Entries that repeat what another thread of the block wrote. Any other late granule is a race."""
        entries, times, agents = late // new.each, stamps[late] >> AGENT_BITS, stamps[late] & AGENT_MASK
        benign = new.access.may_repeat(entries, times, agents, unchanged[entries])
        if not benign.all():
            raise new.conflict(late[benign.argmin()], stamps[late[benign.argmin()]], WRITES)
        return np.bincount(entries, minlength=len(unchanged)) > 0

    def _check_duplicates(self, new: Footprint, lost: Array, kept: Array) -> None:
        """Several threads have written one granule at once, and all but one have lost."""
        (entries,) = lost.nonzero()
        winners = self.written[new.granules[entries * new.each]]
        benign = new.access.may_repeat(entries, winners >> AGENT_BITS, winners & AGENT_MASK, kept[entries])
        if not benign.all():
            raise new.conflict(entries[benign.argmin()] * new.each, winners[benign.argmin()], WRITES)
        self.replicas.add(self._cover(new.access.only(entries)), len(self.written))


def _same(left: Array, right: Array) -> Array:
    return (left.view(np.uint8) == right.view(np.uint8)).reshape(len(left), -1).all(axis=1)


def split(granules: Array, parts: int) -> Array:
    # Fresh zeros cost nothing until they are touched, which matters when one block of a huge run is replayed.
    return granules.repeat(parts) if granules.any() else np.zeros(len(granules) * parts, granules.dtype)
