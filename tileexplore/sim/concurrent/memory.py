"""Global memory as one actor sees it, when other actors use it too."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from tileexplore.sim.checked.clocks import TMA, Array
from tileexplore.sim.checked.global_memory import Allocation, GlobalMemory
from tileexplore.sim.checked.memory import UNITS
from tileexplore.sim.checked.shadow import READS, UPDATES, WRITES, Access, Shadow
from tileexplore.sim.concurrent.causality import Actor, Moment
from tileexplore.sim.concurrent.delivery import RemoteWrite
from tileexplore.sim.concurrent.ledger import Clash, Sight, Visit
from tileexplore.sim.concurrent.races import missing_proxy_fence, race


class ActorMemory:
    """Each access is checked against the actor's own Shadow, then against the allocation's Ledger."""

    def __init__(self, memory: GlobalMemory, actor: Actor) -> None:
        self.memory = memory
        self.actor = actor
        self.gpu = actor.gpu
        self.shadows: dict[Allocation, Shadow] = {}

    def read(self, access: Access) -> Array:
        data = np.empty(len(access.addresses), UNITS[access.size])
        for allocation, part, entries in self.memory.parts(access):
            self._approach(allocation, part)
            data[entries] = allocation.read(part)
            self._record(allocation, part, READS)
            self._count(allocation.rank, self.gpu.rank, part)
        return data

    def write(self, access: Access, data: Array) -> None:
        for allocation, part, entries in self.memory.parts(access) if self.gpu.dry_run is None else ():
            self._approach(allocation, part)
            units, places = allocation.units[part.size], (part.addresses - allocation.base) // part.size
            old = units.take(places, mode="clip") if len(units) and self.actor.block is not None else None
            allocation.write(part, data[entries])
            visit = self._record(allocation, part, WRITES)
            self._count(self.gpu.rank, allocation.rank, part)
            if old is not None:
                new = units[places]
                self.actor.changes += old.tobytes() != new.tobytes()
                if allocation.rank != self.gpu.rank:
                    units[places] = old
                    self.deliver(allocation, visit, partial(units.put, places, new))

    def combine(self, access: Access, data: Array, how: str) -> None:
        for allocation, part, entries in self.memory.parts(access) if self.gpu.dry_run is None else ():
            visit = self._atomic(allocation, part, UPDATES)
            self._count(self.gpu.rank, allocation.rank, part)
            self.actor.changes += 1
            self.deliver(allocation, visit, partial(allocation.apply, part.addresses, data[entries], how))

    def fetch(self, access: Access, data: Array, expected: Array, how: str) -> Array:
        """It waits for its answer, so it is never late."""
        old = np.zeros_like(data)
        for allocation, part, entries in self.memory.parts(access) if self.gpu.dry_run is None else ():
            self._atomic(allocation, part, UPDATES)
            self._count(self.gpu.rank, allocation.rank, part)
            self.actor.changes += 1
            old[entries] = allocation.swap(part.addresses, data[entries], expected[entries], how)
        return old

    def locate(self, access: Access, action: str) -> Allocation:
        """Checks the address of an atomic on one element, and makes it relative to its allocation."""
        ((allocation, _, _),) = self.memory.parts(access)
        self._approach(allocation, access)
        allocation.admit(access, action)
        return allocation

    def note(self, allocation: Allocation, access: Access, action: str) -> Visit:
        """Checks a located atomic for races with ordinary accesses."""
        self._use_own_shadow(allocation)
        allocation.record_read(access, action)
        return self._record(allocation, access, action)

    def deliver(self, allocation: Allocation, visit: Visit, land: Callable[[], object]) -> None:
        # A launch that does not synchronise runs in one turn, so nobody could tell if its writes were late.
        if allocation.rank == self.gpu.rank or self.actor.block is None:
            land()
        else:
            assert allocation.ledger is not None
            self.gpu.outbox.send(RemoteWrite(allocation.ledger, visit, land))

    def _atomic(self, allocation: Allocation, access: Access, action: str) -> Visit:
        self._approach(allocation, access)
        allocation.admit(access, action)
        return self.note(allocation, access, action)

    def _use_own_shadow(self, allocation: Allocation) -> None:
        if allocation.has_writable and allocation not in self.shadows:
            self.shadows[allocation] = Shadow(allocation.size)
        allocation.shadow = self.shadows.get(allocation) if self.gpu.dry_run is None else None

    def _approach(self, allocation: Allocation, access: Access) -> None:
        self._use_own_shadow(allocation)
        if allocation.rank != self.gpu.rank and self.gpu.outbox.writes and allocation.ledger:
            low, high = int(access.addresses.min()), int(access.addresses.max()) + access.size
            self.gpu.outbox.land_within(allocation.ledger, low - allocation.base, high - allocation.base)

    def _count(self, source: int, target: int, access: Access) -> None:
        if source != target and self.gpu.dry_run is None:
            self.gpu.traffic[source, target] += len(access.addresses) * access.size

    def _record(self, allocation: Allocation, access: Access, action: str) -> Visit:
        actor, ledger, knowledge = self.actor, allocation.ledger, access.knowledge
        visit = Visit(
            actor, access.time, action, access.addresses, access.size, access.agents, access.low, access.high
        )
        is_constant = not allocation.has_writable and not (ledger and ledger.copies)
        if ledger is None or is_constant or self.gpu.dry_run is not None:
            return visit
        if actor.ports:
            sight = Sight(Moment(actor, knowledge.common(access.lanes)), knowledge, access.lanes)
        else:
            sight = Sight(Moment(actor, None))
        try:
            ledger.check(visit, sight)
        except Clash as clash:
            raise race(ledger, visit, clash, *allocation.element_at(clash.offset)) from None
        if access.role == TMA and actor.block is not None:
            fenced = actor.proxy_fenced(knowledge.release(access.lanes[:1]))
            try:
                ledger.check(visit, Sight(Moment(actor, fenced)), own_too=True)
            except Clash as clash:
                raise missing_proxy_fence(visit, clash, *allocation.element_at(clash.offset)) from None
        ledger.record(visit)
        ledger.names = allocation
        return visit
