"""The GPUs of a run, and the seeded order in which they take turns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.concurrent.causality import Horizon, Progress, advanced
from tileexplore.sim.concurrent.delivery import Outbox

if TYPE_CHECKING:
    from tileexplore.ir.core import Op
    from tileexplore.sim.concurrent.flags import Flag, Observation
    from tileexplore.sim.concurrent.grid import Grid

Task = Iterator[Callable[[], object] | None]  # between turns, it gives the condition for its next one

_LATENESS = {"late": 1.0, "early": 0.0, "mixed": 0.5}
_LONGEST_DELAY = 4096  # turns after which a late write lands, even if some loop is still busy


def lateness(option: str, choice: str | None, seed: int) -> float:
    """The chance that something asynchronous is held back."""
    if choice is not None and choice not in tuple(_LATENESS):
        raise ArgumentError(f"{option} must be 'early', 'late' or 'mixed', got {choice!r}")
    return _LATENESS[choice or tuple(_LATENESS)[seed % 3]]


class Gpu:
    def __init__(self, rank: int, label: int | None, traffic: Array, late: Callable[[], bool]) -> None:
        self.rank = rank
        self.label = label  # its rank in reports; None outside a World
        self.traffic = traffic
        self.outbox = Outbox(late)
        self.horizon: Horizon = (Progress(0),) * len(traffic)  # of its next or present launch
        self.ports = 0  # that its present launch has so far
        self.calls = 0
        self.observations: list[Observation] = []
        self.grid: Grid | None = None
        # After a deadlock, blocks run on with no effect, and list here what they would have signalled.
        self.dry_run: list[tuple[Flag, int, Op]] | None = None

    def end_launch(self, learnt: Horizon) -> None:
        self.horizon = advanced(learnt, self.rank, Progress(self.horizon[self.rank].launch + 1))
        self.ports = 0


class Machine:
    def __init__(self, ranks: int | None, seed: int, delivery: str | None = None) -> None:
        self.seed = seed
        self.random = Random(seed)
        self.lateness = lateness("delivery", delivery, seed)
        self.traffic = np.zeros((ranks or 1, ranks or 1), np.int64)
        self.gpus = [
            Gpu(rank, rank if ranks else None, self.traffic, lambda: self.random.random() < self.lateness)
            for rank in range(ranks or 1)
        ]

    def run(self, tasks: Sequence[Task]) -> bool:
        """Runs a task for each GPU, and says whether they all finished."""
        random, turns = self.random, 0
        waits: dict[int, Callable[[], object] | None] = dict.fromkeys(range(len(tasks)))
        speeds = [16 ** random.random() for _ in tasks] if len(tasks) > 1 else []  # so that some run ahead
        while waits:
            if ready := [rank for rank, wait in waits.items() if wait is None or wait()]:
                rank = random.choices(ready, [speeds[r] for r in ready])[0] if len(ready) > 1 else ready[0]
                try:
                    with np.errstate(all="ignore"):
                        waits[rank] = next(tasks[rank])
                except StopIteration:
                    del waits[rank]
                turns += 1
                if turns % (_LONGEST_DELAY if self.lateness == 1 else 4) == 0:
                    self._land_one()
            elif not self._land_one() and not any(gpu.grid.wake_all() for gpu in self.gpus if gpu.grid):
                return False
        return True

    def _land_one(self) -> bool:
        if senders := [gpu.outbox.writes for gpu in self.gpus if gpu.outbox.writes]:
            writes = self.random.choice(senders)
            with np.errstate(all="ignore"):
                writes.pop(self.random.randrange(len(writes))).land()
        return bool(senders)
