"""A sweep over problems and configurations, which others can watch and stop."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple

from tileexplore.bench import recorded
from tileexplore.bench.baselines import LibraryBaseline
from tileexplore.bench.cases import Case, Method
from tileexplore.bench.compiling import Compilers
from tileexplore.bench.points import Problem
from tileexplore.bench.results import Results, versions
from tileexplore.bench.run import Run
from tileexplore.bench.worker.rig import measure_ceilings
from tileexplore.bench.worker.session import is_taken, shared_worker
from tileexplore.runtime.process.worker import START_LIMIT, Stopped, WorkerError


class Progress(NamedTuple):
    phase: str
    done: int
    total: int


class Sweep:
    """`run` blocks. Other threads may read `results` and `progress`, and call `stop`."""

    def __init__(self, cases: Sequence[Case], method: Method, for_tuning: bool = False) -> None:
        self.cases, self.method, self.for_tuning = cases, method, for_tuning
        self.ceilings: dict[str, float] = {}
        self.runs = [Run(self, case) for case in cases]
        device = cases[0].device
        self._start(Results((), device.name if device else None, method.cache, versions=versions()))

    def _start(self, blank: Results) -> None:
        self.on_change: Callable[[], object] = lambda: None
        self.stopping = threading.Event()
        self.phase, self._blank = "starting", blank

    @property
    def problems(self) -> list[Problem]:
        return [run.problem for run in self.runs]

    @property
    def results(self) -> Results:
        points = [point for run in self.runs for point in run.points()]
        ceilings, recorded_on = self.ceilings, None
        if not self._blank.device:
            ceilings, recorded_on = recorded.document()["ceilings"], recorded.origin()
        return replace(
            self._blank,
            points=points,
            reference=self._reference(),
            ceilings=ceilings,
            recorded_on=recorded_on,
        )

    def _reference(self) -> str:
        """It can differ from problem to problem, and with no GPU the largest go unchecked."""
        used = " or ".join(dict.fromkeys(run.reference for run in self.runs if run.reference))
        unchecked = [
            run.problem.label
            for run in self.runs
            if not run.reference and any(point.status == "unchecked" for point in run.points())
        ]
        return f"{used}, but not on {'; '.join(unchecked)}" if used and unchecked else used

    @property
    def progress(self) -> Progress:
        total = sum(len(case.candidates) for case in self.cases)
        return Progress(self.phase, sum(run.settled for run in self.runs), total)

    def stop(self) -> None:
        self.stopping.set()

    def enter(self, phase: str) -> None:
        self.phase = phase
        self.on_change()

    def run(self) -> Results:
        return self._go(is_timed=True)

    def check(self) -> Results:
        """As `run`, but it times nothing."""
        return self._go(is_timed=False)

    def _go(self, is_timed: bool) -> Results:
        method, device, began = self.method, self.cases[0].device, time.monotonic()
        keep = not method.reference and all(isinstance(b, LibraryBaseline) for b in method.baselines.values())
        ending = "stopped"
        if is_taken():
            self.enter("waiting for an earlier sweep")
        try:
            with (
                closing(Compilers(self.progress.total)) as compilers,
                shared_worker(self.stopping, keep) as worker,
            ):
                if device:
                    worker.start()
                for count, run in enumerate(self.runs, 1):
                    share = math.inf if method.budget is None else method.budget * count / len(self.runs)
                    run.run(compilers, worker, began + share, is_timed)
                if device and not self.for_tuning:
                    self.enter("measuring the ceilings")
                    with suppress(WorkerError):
                        self.ceilings = worker.call(
                            measure_ceilings, device.ordinal, limit=START_LIMIT, stop=self.stopping
                        )
            ending = "done"
        except Stopped:
            pass
        finally:
            for run in self.runs:
                run.leave_rest("the sweep was stopped")
            self.enter(ending)
        return self.results
