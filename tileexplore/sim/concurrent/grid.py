"""A launch whose blocks synchronise, and so take turns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from tileexplore.sim.checked.clocks import History
from tileexplore.sim.checked.global_memory import GlobalMemory
from tileexplore.sim.concurrent.causality import Actor, join
from tileexplore.sim.concurrent.machine import Gpu, Task
from tileexplore.sim.concurrent.memory import ActorMemory
from tileexplore.sim.thread.scheduler import Starter, run_block
from tileexplore.sim.thread.state import Run, Wait, WarpBatch

_AWAKE = 4  # blocks, beyond which no more are started: enough to interleave, and little to hold


class Resident:
    """A block that has started and not ended."""

    def __init__(self, grid: Grid, ids: Sequence[int]) -> None:
        history = History(grid.run.history.threads, grid.run.target.lanes, grid.gpu.label)
        self.actor = Actor(grid.gpu, history, grid.context, ids[0])
        run = replace(grid.run, history=history, memory=ActorMemory(grid.memory, self.actor))
        self.block, tasks = grid.starter.start(run, ids)
        self.turns = run_block(self.block, tasks, grid.random)
        self.waits: Mapping[WarpBatch, Wait] = {}  # while it sleeps


class Grid:
    def __init__(
        self,
        gpu: Gpu,
        run: Run,
        memory: GlobalMemory,
        starter: Starter,
        groups: Sequence[Sequence[int]],
        capacity: int,
        random: Random,
        context: str,
    ) -> None:
        self.gpu, self.run, self.memory, self.starter = gpu, run, memory, starter
        self.capacity = capacity  # in groups: blocks, or clusters
        self.random = random
        self.context = context
        self.left_out = run.block_count - sum(map(len, groups))
        self.unstarted = random.sample(groups, len(groups))
        self.awake: list[Resident] = []
        self.asleep: dict[Resident, None] = {}
        self.learnt = gpu.horizon

    def steps(self, advance: Callable[[int], object]) -> Task:
        self.gpu.grid = self
        while self.unstarted or self.awake or self.asleep:
            yield lambda: self.awake or self._has_room()
            advance(self._turn())
        yield lambda: not self.gpu.outbox.writes
        self.gpu.grid = None
        self.gpu.end_launch(self.learnt)

    def _has_room(self) -> bool:
        return bool(self.unstarted) and len(self.awake) + len(self.asleep) < self.capacity

    def _turn(self) -> int:
        """Gives the number of blocks that it ended."""
        if self._has_room() and self.random.random() >= len(self.awake) / _AWAKE:
            self.awake.append(Resident(self, self.unstarted.pop()))
        place = self.random.randrange(len(self.awake))
        resident = self.awake[place]
        try:
            if waits := next(resident.turns):
                del self.awake[place]
                self._sleep(resident, waits)
        except StopIteration:
            del self.awake[place]
            for port in resident.actor.ports.values():
                self.learnt = join(self.learnt, port.horizons[-1] if port.horizons else None)
            resident.block.release()
            return len(resident.block.ids)
        return 0

    def _sleep(self, resident: Resident, waits: Mapping[WarpBatch, Wait]) -> None:
        resident.waits, self.asleep[resident] = waits, None
        for wait in waits.values():
            for poll in wait.polls:
                poll.flag.sleepers.setdefault(poll.condition, {})[resident] = partial(self._wake, resident)

    def _wake(self, resident: Resident) -> bool:
        if resident not in self.asleep or not any(wait.ready() for wait in resident.waits.values()):
            return False
        for wait in resident.waits.values():
            for poll in wait.polls:
                poll.flag.sleepers.get(poll.condition, {}).pop(resident, None)
        del self.asleep[resident]
        self.awake.append(resident)
        return True

    def wake_all(self) -> int:
        """Looks for flags that have changed other than by a signal. Gives how many blocks they woke."""
        return sum(map(self._wake, list(self.asleep)))
