"""Writes on their way to another rank."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tileexplore.sim.concurrent.causality import Moment
from tileexplore.sim.concurrent.ledger import Ledger, Visit


class RemoteWrite(NamedTuple):
    ledger: Ledger
    visit: Visit
    land: Callable[[], object]


class Outbox:
    """One rank's writes. No two overlap, so they may land in any order."""

    def __init__(self, late: Callable[[], bool]) -> None:
        self.late = late
        self.writes: list[RemoteWrite] = []

    def send(self, write: RemoteWrite) -> None:
        if self.late():
            self.writes.append(write)
        else:
            write.land()

    def land(self, due: Callable[[RemoteWrite], object]) -> None:
        writes, self.writes = self.writes, []
        for write in writes:
            if due(write):
                write.land()
            else:
                self.writes.append(write)

    def land_within(self, ledger: Ledger, low: int, high: int) -> None:
        """A rank's accesses to one place keep their order."""
        self.land(lambda each: each.ledger is ledger and each.visit.low < high and low < each.visit.high)

    def land_before(self, moment: Moment) -> None:
        """For a fence or a release of system scope."""
        alone = moment.horizon is moment.actor.start

        def is_covered(write: RemoteWrite) -> object:
            actor, time, agents = write.visit.actor, write.visit.time, write.visit.agents
            return (actor is moment.actor or not alone) and moment.follows(actor, time, agents).any()

        self.land(is_covered)
