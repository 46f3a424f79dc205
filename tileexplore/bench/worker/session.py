"""The parent's side of the worker that runs candidates: it sets the worker up again after each failure."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from tileexplore.bench.baselines import LibraryBaseline
from tileexplore.bench.cases import Case, Method
from tileexplore.bench.checking.trials import Trial
from tileexplore.bench.compiling import Build
from tileexplore.bench.worker.rig import Rig, load_torch
from tileexplore.ir.core import Op
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.runtime.process.shipping import Shipped
from tileexplore.runtime.process.worker import START_LIMIT, Stopped, Worker, WorkerError

_IDLE_SECONDS = 60  # after which the worker ends, and gives its part of the GPU's memory back


class _Shared:
    """One worker serves all sweeps in turn, since two at once would spoil each other's times."""

    worker = Worker()
    lock = threading.Lock()
    timer: threading.Timer | None = None


def is_taken() -> bool:
    return _Shared.lock.locked()


@contextmanager
def shared_worker(stop: threading.Event, keep: bool) -> Iterator[Worker]:
    """Unless `keep`, it ends afterwards: it would go on with old versions of the user's modules."""
    while not _Shared.lock.acquire(timeout=0.05):
        if stop.is_set():
            raise Stopped
    try:
        if _Shared.timer:
            _Shared.timer.cancel()
        yield _Shared.worker
        if keep and _Shared.worker.holding:
            with suppress(WorkerError):
                _Shared.worker.hold(None, type(None))
    except BaseException:
        keep = False
        raise
    finally:
        if keep:
            _Shared.timer = threading.Timer(_IDLE_SECONDS, close_idle_worker)
            _Shared.timer.daemon = True
            _Shared.timer.start()
        else:
            _Shared.worker.close()
        _Shared.lock.release()


def close_idle_worker() -> None:
    if _Shared.lock.acquire(blocking=False):
        try:
            _Shared.worker.close()
        finally:
            _Shared.lock.release()


class Standard(NamedTuple):
    """A configuration whose outputs can stand for the right ones."""

    label: str
    graph: Op
    ways: Sequence[Callable[[], Any]]  # to get something that runs it
    limit: float


class Session:
    """One problem in the worker."""

    def __init__(self, worker: Worker, case: Case, method: Method, stop: threading.Event) -> None:
        self.worker, self.case, self.method, self.stop = worker, case, method, stop
        self.baselines: list[str] = []  # those that run
        self.failed_standard: tuple[str, WorkerError] | None = None  # the first, by its label
        self._steps: list[tuple[Any, ...]] = []  # that set the rig up, to repeat after a restart

    def ask(self, method: Callable[..., Any], *args: Any, limit: float | None = None) -> Any:
        """It raises WorkerError if the worker fails, and the next call starts another."""
        self.prepare()
        return self.worker.ask(method, *args, limit=limit or self.method.time_limit, stop=self.stop)

    def prepare(self) -> None:
        if self.worker.holding is self:
            return
        case, method, stop = self.case, self.method, self.stop
        tolerance = case.tolerance if method.tolerance is None else method.tolerance
        ordinal = case.device.ordinal if case.device else None
        self.worker.hold(
            self, Rig, case.snapshot, case.outputs, tolerance, ordinal, case.trials.all[0], stop=stop
        )
        for step in self._steps:
            self.worker.ask(*step, limit=START_LIMIT + method.time_limit, stop=stop)

    def _set_up(self, *step: Any, limit: float | None = None) -> Any:
        answer = self.ask(*step, limit=limit)
        self._steps.append(step)
        return answer

    def expect_from_function(self, reference: Shipped, trial: Trial) -> list[str]:
        """Gives the checked outputs that it does not give."""
        self.prepare()
        return self._set_up(
            Rig.expect_from_function, reference, trial, limit=START_LIMIT + self.method.time_limit
        )

    def expect_from_kernel(self, standards: Iterable[Standard], trial: Trial) -> tuple[Standard, str] | None:
        """The first standard that runs is the reference, unless it leaves elements that a later one writes.

        Gives it, and where it ran.
        """
        chosen, count = None, len(self._steps)
        for standard in standards:
            for way in standard.ways:
                if not isinstance(made := way(), Op | Build):
                    continue
                self.prepare()
                step = (Rig.expect_from, made, standard.graph, trial)
                try:
                    is_whole = self.ask(*step, limit=standard.limit)
                except WorkerError as error:
                    self.failed_standard = self.failed_standard or (standard.label, error)
                    continue
                if is_whole or not chosen:
                    self._steps[count:] = [step]
                    on_cpu = (
                        "in the simulator" if synchronises(standard.graph) else "in the reference interpreter"
                    )
                    chosen = standard, on_cpu if isinstance(made, Op) else "on the GPU"
                if is_whole:
                    return chosen
                break
        return chosen

    def has_torch(self) -> bool:
        self.prepare()
        return self.worker.call(load_torch, limit=START_LIMIT, stop=self.stop)

    def add_baseline(self, name: str, baseline: Shipped | LibraryBaseline) -> str:
        """Gives a note on its result."""
        note = self._set_up(Rig.add_baseline, name, baseline)
        self.baselines.append(name)
        return note
