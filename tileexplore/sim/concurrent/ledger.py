"""Finds races between actors in one allocation. Within an actor, that is its Shadow's job."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tileexplore.sim.checked.clocks import Array, Knowledge
from tileexplore.sim.checked.global_memory import Allocation
from tileexplore.sim.checked.shadow import (
    AGENT_BITS,
    AGENT_MASK,
    POLLS,
    READS,
    UPDATES,
    WRITES,
    equal_pairs,
    granules_of,
    split,
)
from tileexplore.sim.concurrent.causality import Actor, Moment
from tileexplore.sim.concurrent.flags import Flag

# Every access also conflicts with the granule's last write.
_CONFLICTS = {READS: (UPDATES,), UPDATES: (READS,), POLLS: (), WRITES: (READS, UPDATES, POLLS)}


class Visit(NamedTuple):
    """An access, with nothing that would keep its block alive."""

    actor: Actor
    time: int
    action: str
    addresses: Array
    size: int
    agents: Array
    low: int
    high: int


class Clash(Exception):
    """An entry of a new visit does not follow what an agent did in an earlier one."""

    def __init__(self, entry: int, offset: int, earlier: Visit, agent: int, moment: Moment) -> None:
        self.entry, self.offset, self.earlier, self.agent = int(entry), int(offset), earlier, int(agent)
        self.moment = moment  # of the entry


class Sight:
    """What a visit's entries follow. Each is asked only if what they all follow is not enough."""

    def __init__(self, common: Moment, knowledge: Knowledge | None = None, lanes: Array | None = None):
        self.common, self.knowledge, self.lanes = common, knowledge, lanes

    def check(self, earlier: Visit, agents: Array, entries: Array, offsets: Array) -> None:
        """The three arrays list pairs of accesses to one granule."""
        known = self.common.follows(earlier.actor, earlier.time, agents)
        if known.all() or not len(agents):
            return
        (doubtful,) = np.broadcast_to(~known, agents.shape).nonzero()
        if self.knowledge is None or self.lanes is None:
            raise Clash(entries[doubtful[0]], offsets[doubtful[0]], earlier, agents[doubtful[0]], self.common)
        lanes = self.lanes[entries[doubtful]]
        for lane in dict.fromkeys(lanes.tolist()):
            moment, pairs = Moment.of(self.common.actor, self.knowledge, lane), doubtful[lanes == lane]
            if not (known := moment.follows(earlier.actor, earlier.time, agents[pairs])).all():
                pair = pairs[known.argmin()]
                raise Clash(entries[pair], offsets[pair], earlier, agents[pair], moment)


class Ledger:
    """Granules start at 16 bytes, and split when a narrower access comes. Visits count from 1."""

    def __init__(self, size: int, rank: int) -> None:
        self.size = size
        self.rank = rank  # whose memory it is
        self.copies: Sequence[Ledger] = ()  # of symmetric memory, every rank's
        self.flags: dict[int, Flag] = {}
        self.names: Allocation | None = None  # the arguments of the last kernel that used it
        self.clear()

    def clear(self) -> None:
        """For when all that has happened is before all that will."""
        self.granule_size = 16
        self.visits: list[Visit] = []
        self.written = np.zeros(-(-self.size // 16), np.int64)  # the visit and agent of each last write
        self.first: dict[str, Array] = {}  # each granule's first visit of a sort since then
        for flag in self.flags.values():
            flag.forget()

    def flag(self, offset: int, element: Array) -> Flag:
        if (flag := self.flags.get(offset)) is None or flag.element.dtype != element.dtype:
            flag = self.flags[offset] = Flag(self, offset, element)
        return flag

    def _granules(self, visit: Visit) -> Array:
        if (parts := self.granule_size // visit.size) > 1:
            self.granule_size = visit.size
            self.written = split(self.written, parts)
            self.first = {action: split(first, parts) for action, first in self.first.items()}
        return granules_of(visit.addresses, visit.size, self.granule_size)

    def check(self, new: Visit, sight: Sight, own_too: bool = False) -> None:
        granules = self._granules(new)
        each, skipped = new.size // self.granule_size, None if own_too else new.actor
        if (stamps := self.written[granules]).any():
            numbers = stamps >> AGENT_BITS
            for number in (numbers[0],) if (numbers == numbers[0]).all() else np.unique(numbers):
                if number and (old := self.visits[number - 1]).actor is not skipped:
                    (mine,) = (numbers == number).nonzero()
                    sight.check(
                        old, stamps[mine] & AGENT_MASK, mine // each, granules[mine] * self.granule_size
                    )
        for old in self._logged(new, granules):
            if old.actor is not skipped and not sight.common.follows(old.actor, old.time, old.agents).all():
                flag = self.flags.get(old.low) if old.action == UPDATES else None
                if flag and flag.was_seen(old.actor, old.time, sight.common):
                    continue
                mine, theirs = equal_pairs(granules, granules_of(old.addresses, old.size, self.granule_size))
                agents = old.agents[theirs // (old.size // self.granule_size)]
                sight.check(old, agents, mine // each, granules[mine] * self.granule_size)

    def _logged(self, new: Visit, granules: Array) -> Iterator[Visit]:
        for action in _CONFLICTS[new.action]:
            if action in self.first and (first := self.first[action][granules]).any():
                for old in self.visits[first[first > 0].min() - 1 :]:
                    if old.action == action and old.low < new.high and new.low < old.high:
                        yield old

    def record(self, new: Visit) -> None:
        granules = self._granules(new)
        self.visits.append(new)
        if new.action != WRITES:
            if new.action not in self.first:
                self.first[new.action] = np.zeros(len(self.written), np.int32)
            old = self.first[new.action][granules]
            self.first[new.action][granules] = np.where(old, old, len(self.visits))
            return
        stamps = new.agents + (len(self.visits) << AGENT_BITS)
        self.written[granules] = stamps.repeat(new.size // self.granule_size)
        for first in self.first.values():
            first[granules] = 0
        for offset, flag in self.flags.items():
            if new.low <= offset < new.high and offset // self.granule_size in granules:
                flag.forget()

    def touching(self, offset: int) -> Iterator[tuple[Visit, int]]:
        """Each visit to a byte, with one of the agents that made it."""
        for visit in self.visits:
            if visit.low <= offset < visit.high:
                for entry in np.flatnonzero(visit.addresses == offset - offset % visit.size)[:1]:
                    yield visit, int(visit.agents[entry])
