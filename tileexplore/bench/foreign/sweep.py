"""Compiles each configuration of a foreign kernel, checks it, and times it or predicts its time."""

from __future__ import annotations

import itertools
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tileexplore.bench.cases import MOST_CANDIDATES, Method, Settings, is_axis
from tileexplore.bench.checking.checks import Expected
from tileexplore.bench.foreign.rig import Rig
from tileexplore.bench.points import NOT_CHECKED, Point, Problem
from tileexplore.bench.results import Results, versions
from tileexplore.bench.sweep import Progress, Sweep
from tileexplore.bench.worker.rig import to_numpy, to_torch
from tileexplore.bench.worker.session import shared_worker
from tileexplore.errors import ArgumentError, TileError
from tileexplore.foreign.analysis import bound
from tileexplore.foreign.compiled import CompiledForeign
from tileexplore.foreign.memory import elements
from tileexplore.foreign.simulating import simulate
from tileexplore.hardware.targets import gpu_of
from tileexplore.runtime.arguments.binding import plain
from tileexplore.runtime.backends import gpu_for
from tileexplore.runtime.process.worker import START_LIMIT, Stopped, Worker, WorkerError
from tileexplore.runtime.reports.tolerances import usual_tolerance

_FIRST_LOOK, _FINAL_SECONDS = (10, 0.03), 1.0  # rounds and seconds; the final has the user's rounds
_FINALISTS, _FINAL_MARGIN = 8, 1.1
_BOUND = "predicted from the work of its busiest unit, with no latency"


class ForeignResults(Results):
    @property
    def method(self) -> str:
        return super().method.replace("by the time model", "from each one's busiest unit, with no latency")


def configurations(space: Any) -> list[Settings]:
    """`space` maps names to the values that they take, or is a list of such mappings."""
    parts = [space] if isinstance(space, Mapping) else space
    if not isinstance(parts, list | tuple) or not parts or not all(isinstance(p, Mapping) for p in parts):
        raise ArgumentError(f"space must be a dict of lists, as in dict(BM=[64, 128]), got {space!r:.60}")
    found: dict[str, Settings] = {}
    for part in parts:
        axes = {name: given if is_axis(given) else [given] for name, given in part.items()}
        if not 0 < (count := math.prod(map(len, axes.values()))) <= MOST_CANDIDATES:
            raise ArgumentError(f"a space must have 1 to {MOST_CANDIDATES} configurations, got {count}")
        for chosen in itertools.product(*axes.values()):
            settings = dict(zip(axes, map(plain, chosen), strict=True))
            found.setdefault(repr(sorted(settings.items())), settings)
    return list(found.values())


class Outputs:
    """What the tensors should hold after a launch: what the reference leaves, or else the first that runs."""

    def __init__(self, compiled: CompiledForeign, method: Method) -> None:
        self.call, self.method, self.before = compiled.call, method, compiled.call.memory.read()
        pointers = self.call.memory.pointers
        usual = usual_tolerance(each.dtype for each in pointers.values())
        self.tolerance = usual if method.tolerance is None else method.tolerance
        self.names = list(pointers) if method.check is True else list(method.check or ())
        if unknown := [name for name in self.names if name not in pointers]:
            raise ArgumentError(f"check can name the tensors {', '.join(pointers)}, got {unknown[0]!r}")
        self.expected: dict[str, Expected] | None = None
        self.reference = ""

    def mismatch(self, after: Sequence[Any], label: str) -> str | None:
        found = {name: elements(self.call.memory.pointers[name], after) for name in self.names}
        if self.expected is None and self.names:
            wanted = self._from_reference(found) if self.method.reference else found
            self.expected = {name: Expected(name, np.array(wanted[name]), self.tolerance) for name in found}
            self.reference = "your reference" if self.method.reference else f"the first that ran, {label}"
        return next(
            filter(None, (each.mismatch(found[name]) for name, each in (self.expected or {}).items())), None
        )

    def _from_reference(self, found: Mapping[str, Any]) -> dict[str, Any]:
        """It writes in place, or else returns the last of the tensors that the kernel has changed."""
        assert self.method.reference
        pointers, copies = self.call.memory.pointers, self.call.memory.read()
        arrays = {name: elements(pointer, copies) for name, pointer in pointers.items()}
        given = [
            value
            if name not in arrays
            else to_torch(arrays[name])
            if hasattr(value, "data_ptr")
            else arrays[name]
            for name, value in self.call.arguments.items()
        ]
        returned = self.method.reference.unpack()(*given)
        if returned is not None and all(map(np.array_equal, copies, self.before)):
            changed = [n for n in found if found[n].tobytes() != elements(pointers[n], self.before).tobytes()]
            results = returned if isinstance(returned, tuple | list) else [returned]
            for name, result in zip(reversed(changed or self.names), reversed(results), strict=False):
                if (shape := to_numpy(result).shape) != arrays[name].shape:
                    raise ArgumentError(
                        f"the reference must return shape {arrays[name].shape} for {name}, got {shape}"
                    )
                arrays[name] = to_numpy(result)
        return arrays


class Run:
    """One problem. `found` has a point for each candidate that is settled, by its position."""

    def __init__(
        self, first: CompiledForeign, space: Sequence[Settings], method: Method, size: float | None
    ) -> None:
        self.first, self.space, self.method = first, space, method
        self.candidates = [first.variant(**settings) for settings in space]
        self.outputs = Outputs(first, method)
        memory = first.call.memory
        shapes = " ".join(
            f"{name}[{', '.join(map(str, each.shape))}]" for name, each in memory.pointers.items()
        )
        label = ", ".join([shapes, *dict.fromkeys(each.dtype.name for each in memory.pointers.values())])
        self.problem = Problem(first.name, label, size, bytes_moved=sum(each.size for each in memory.regions))
        self.found: dict[int, Point] = {}
        self.baselines: dict[str, Point] = {}

    def points(self) -> list[Point]:
        return [
            replace(p, problem=self.problem)
            for p in (*list(self.baselines.values()), *list(self.found.values()))
        ]

    def report(self, index: int, **fields: Any) -> None:
        self.found[index] = replace(self.found.get(index) or Point(self.problem, self.space[index]), **fields)

    def verdict(self, index: int, after: Sequence[Any]) -> dict[str, str]:
        problem = self.outputs.mismatch(after, Point(self.problem, self.space[index]).label)
        return {"status": "wrong", "note": problem} if problem else {"status": "ok"}

    def predict(self, compiled: CompiledForeign, index: int) -> dict[str, Any]:
        analysis, memory = compiled.analysis, compiled.call.memory
        for found in (each for each in compiled.findings if each.severity == "error" or analysis.refusal):
            return {"status": "wrong" if found.code == "barrier" else "failed", "note": found.message}
        flops, moved = bound.tensor_flops(analysis), bound.bytes_moved(analysis, memory)
        self.problem = replace(self.problem, flops=min(self.problem.flops or flops, flops), bytes_moved=moved)
        gpu = gpu_of(compiled.target)
        fields = {"predicted": bound.seconds(bound.work(analysis, memory, gpu), gpu), "note": _BOUND}
        if self.method.check and analysis.result.sampled:
            why = 'only some of its blocks were simulated. sample="all" runs them all'
            return fields | {"status": "unchecked", "note": NOT_CHECKED + why}
        if self.method.check:
            simulate(
                compiled.program, compiled.dispatch, memory, after := memory.read(), write=lambda text: None
            )
            return fields | self.verdict(index, after)
        return fields


class _Gpu(NamedTuple):
    """A problem in the worker, which is set up again after each failure."""

    worker: Worker
    run: Run
    ordinal: int
    stop: Any

    def ask(self, method: Callable[..., Any], *args: Any, limit: float) -> Any:
        if self.worker.holding is not self.run:
            call = self.run.first.call
            arguments = [call.memory.pointers.get(name, value) for name, value in call.arguments.items()]
            given = arguments if self.run.method.baselines else ()
            contents = call.memory.regions, self.run.outputs.before
            self.worker.hold(self.run, Rig, self.ordinal, *contents, given, stop=self.stop)
        return self.worker.ask(method, *args, limit=limit, stop=self.stop)

    def measure(self, compiled: CompiledForeign, index: int) -> dict[str, Any]:
        run, method = self.run, self.run.method
        try:
            changed = self.ask(Rig.run, compiled.dispatch, limit=method.time_limit)
            fields = run.verdict(index, [changed.get(k, each) for k, each in enumerate(run.outputs.before)])
            if fields["status"] != "ok":
                return fields
            rounds, seconds = _FIRST_LOOK
            how = min(rounds, method.rounds), method.cache, seconds
            (timing,) = self.ask(Rig.time, [compiled.dispatch], (), *how, limit=method.time_limit)
        except WorkerError as error:
            return {"status": "failed", "note": str(error)}
        return {"samples": timing.samples}

    def final(self) -> None:
        """The GPU's clock moves between first looks, so the fastest are timed again, beside the baselines."""
        run, method = self.run, self.run.method
        times = {index: point.measured for index, point in run.found.items() if point.measured}
        close = [index for index in times if times[index] <= _FINAL_MARGIN * min(times.values())]
        finalists, baselines = sorted(close, key=times.__getitem__)[:_FINALISTS], {}
        for name, baseline in method.baselines.items():
            try:
                self.ask(Rig.time, (), [baseline], 2, method.cache, 0, limit=START_LIMIT + method.time_limit)
                baselines[name] = baseline
            except WorkerError as error:
                run.baselines[name] = Point(run.problem, baseline=name, status="failed", note=str(error))
        dispatches = [run.candidates[index].dispatch for index in finalists]
        how, limit = (
            (method.rounds, method.cache, _FINAL_SECONDS),
            START_LIMIT + method.time_limit * len(finalists),
        )
        with suppress(WorkerError):  # the first looks stand
            timings = iter(self.ask(Rig.time, dispatches, list(baselines.values()), *how, limit=limit))
            for index in finalists:
                run.report(index, samples=next(timings).samples, final=True)
            for name in baselines:
                samples, note = next(timings).samples, "its result is not checked"
                run.baselines[name] = Point(
                    run.problem, baseline=name, note=note, samples=samples, final=True
                )


class ForeignSweep(Sweep):
    def __init__(self, runs: Sequence[Run], method: Method) -> None:
        first = runs[0].first
        self.method, self._runs = method, runs
        self._device = gpu_for(first.call.memory.device, first.target, first.call.backend)
        self._start(
            ForeignResults((), self._device.name if self._device else None, method.cache, versions=versions())
        )

    @property
    def problems(self) -> list[Problem]:
        return [run.problem for run in self._runs]

    @property
    def results(self) -> Results:
        points = [point for run in self._runs for point in run.points()]
        reference = " or ".join(dict.fromkeys(filter(None, (run.outputs.reference for run in self._runs))))
        return replace(self._blank, points=points, reference=reference)

    @property
    def progress(self) -> Progress:
        return Progress(
            self.phase, *(sum(len(getattr(run, n)) for run in self._runs) for n in ("found", "space"))
        )

    def run(self) -> Results:
        ending, began, budget = "stopped", time.monotonic(), self.method.budget
        try:
            with ExitStack() as stack:
                worker = self._device and stack.enter_context(
                    shared_worker(self.stopping, not self.method.baselines)
                )
                for count, run in enumerate(self._runs, 1):
                    share = math.inf if budget is None else budget * count / len(self._runs)
                    rig = (
                        _Gpu(worker, run, self._device.ordinal, self.stopping)
                        if worker and self._device
                        else None
                    )
                    self._run(run, rig, began + share)
            ending = "done"
        except Stopped:
            pass
        finally:
            why = "the time budget ran out" if ending == "done" else "the sweep was stopped"
            for run in self._runs:
                for index in set(range(len(run.space))) - run.found.keys():
                    run.report(index, status="skipped", note=why)
            self.enter(ending)
        return self.results

    def _run(self, run: Run, rig: _Gpu | None, deadline: float) -> None:
        self.enter("timing" if rig else "simulating")
        for index, (compiled, problem) in enumerate(_built(run.candidates)):
            if self.stopping.is_set():
                raise Stopped
            if time.monotonic() > deadline and any(point.status == "ok" for point in run.found.values()):
                break
            if problem:
                run.report(index, status="dropped", note=problem)
            else:
                resources = compiled.resources
                facts = {
                    name: getattr(resources, name) for name in ("registers", "spill_bytes", "shared_bytes")
                }
                run.report(index, **(rig.measure if rig else run.predict)(compiled, index), **facts)
            self.on_change()
        if rig and any(point.measured for point in run.found.values()):
            self.enter("timing the fastest again")
            rig.final()


def _built(candidates: Sequence[CompiledForeign]) -> Iterator[tuple[CompiledForeign, str]]:
    """Each, with why it cannot run. The compilers let go of the interpreter, so threads are enough."""

    def build(compiled: CompiledForeign) -> tuple[CompiledForeign, str]:
        try:
            compiled.check_launchable()
        except TileError as error:
            return compiled, error.message
        return compiled, ""

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "tileexplore-compile")
    try:
        yield from pool.map(build, candidates)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
