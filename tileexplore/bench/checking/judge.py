"""Decides whether a candidate is right: it has no race, and gives the reference's outputs in each trial."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from tileexplore.bench.checking.footprints import find_race
from tileexplore.bench.checking.trials import Trial
from tileexplore.bench.compiling import Build, refusal
from tileexplore.bench.points import NOT_CHECKED, Point
from tileexplore.bench.worker.rig import Rig
from tileexplore.bench.worker.session import Session, Standard
from tileexplore.errors import ArgumentError, CompileError
from tileexplore.ir.core import Op
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.process.worker import WorkerError

Verdict = dict[str, Any]  # a point's status and note; empty for one that is right
DEFAULTS = "the kernel's defaults"
_QUICK_INTERPRETATION = 0.3
_MOST_STANDARDS, _MOST_TWINS = 8, 3
_BYTES_PER_SECOND = 1e8  # at which, at the least, a trial's data is made and compared


def unchecked(why: str) -> Verdict:
    return {"status": "unchecked", "note": NOT_CHECKED + why}


def failure(error: WorkerError) -> Verdict:
    """The driver's error says to restart the process, which has been done."""
    return {"status": "failed", "note": error.message.partition(". A kernel has faulted")[0]}


class Judge:
    """`seconds` is what the interpreter would take for one of the `runnable`, and `built` gives its Build."""

    def __init__(
        self,
        session: Session,
        runnable: Sequence[CompiledKernel],
        seconds: float,
        built: Callable[[CompiledKernel], Any],
    ) -> None:
        self.session, self.case, self.method = session, session.case, session.method
        self._runnable, self._seconds, self._built = runnable, seconds, built
        self.reference = ""  # in words
        self.has_passed_one = False
        self._trials = list(self.case.trials.all)
        self._first = self._trials[0]  # in which a race counts even if no reference can be had
        self._standard: Op | None = None  # the Graph IR that is the reference
        self._races: dict[tuple[Op, Trial], str | None] = {}
        self._by_graph: dict[Op, Verdict] = {}  # of those that have been through the trials on other data

    @property
    def needs_runs(self) -> bool:
        """On the CPU options change nothing, so a space of them alone has only races to look for."""
        graphs = {each.compiled.graph.module for each in self.case.others if each.compiled}
        is_alike = self.case.standard and graphs == {self.case.standard.graph.module}
        is_plain = is_alike and not any(map(synchronises, graphs))
        return bool(self.case.outputs.checked and (self.case.device or self.method.reference or not is_plain))

    def runs_of(self, compiled: CompiledKernel) -> int:
        """That its verdict takes on the CPU. A slow reference is not run again to be compared with itself."""
        graph = compiled.graph.module
        is_known = not self.needs_runs or (graph is self._standard and not self._is_quick)
        return 0 if is_known else len(self._trials)

    def first_builds(self) -> list[CompiledKernel]:
        """What the reference will wait for."""
        is_needed = self.needs_runs and not self.method.reference and self._seconds >= _QUICK_INTERPRETATION
        return self._twins(self.case.standard)[:1] if is_needed and self.case.standard else []

    def set_reference(self) -> None:
        if not self.case.outputs.checked:
            return
        given, *others = self._trials
        if self.case.standard and self._race(graph := self.case.standard.graph.module, given):
            # A warm-up's indices may all be 0. What the kernel does with those says nothing of later calls.
            valid = [trial for trial in others if trial.has_own_indices and not self._race(graph, trial)]
            if valid and self.case.trials.is_for_later:
                self._trials, self._first = valid, valid[0]
        if not self.needs_runs:
            self.reference = f"{DEFAULTS}, whose Graph IR they share"
            self._trials = self._trials[:1]
            return
        # A standard is chosen on data that tells standards apart.
        order = self._trials if self.case.trials.is_varied else [*self._trials[1:], self._trials[0]]
        kept = [trial for trial in order if self._expect(trial, is_given=trial is given)]
        self._trials = [trial for trial in self._trials if trial in kept]
        if not self.case.trials.is_varied and others and self._trials == [given]:
            self._trials = []

    def _expect(self, trial: Trial, is_given: bool) -> bool:
        if self.method.reference:
            if trial.has_own_indices and all(self._race(each.graph.module, trial) for each in self._runnable):
                return False
            try:
                missing = self.session.expect_from_function(self.method.reference, trial)
            except WorkerError as error:
                if is_given:
                    raise ArgumentError(f"the reference failed: {error.message}") from None
            else:
                lacking = f" (which gives no {' or '.join(missing)})" if missing else ""
                self.reference = f"your reference{lacking}"
                return True
        standards = (each for each in self._standards() if not self._race(each.graph, trial))
        if not (found := self.session.expect_from_kernel(standards, trial)):
            return False
        if not self.method.reference:
            self._standard, self.reference = found[0].graph, f"{found[0].label} {found[1]}"
        return True

    def _standards(self) -> Iterator[Standard]:
        """The kernel's defaults, then each other Graph IR in the order of the space; or the one chosen."""
        labelled = [(DEFAULTS, self.case.standard)]
        labelled += [(Point(self.case.problem, c.settings).label, c.compiled) for c in self.case.others]
        seen: set[Op] = set()
        for label, compiled in labelled:
            if not compiled or (graph := compiled.graph.module) in seen or len(seen) == _MOST_STANDARDS:
                continue
            if self._standard not in (None, graph) or refusal(graph, self.case.arguments):
                continue
            seen.add(graph)
            twins, ways = self._twins(compiled), list[Callable[[], Any]]()
            if self._is_quick or not self.case.device:
                ways.append(functools.partial(_for_cpu, twins[0]))
            if self.case.device:
                ways += [functools.partial(self._built, twin) for twin in twins]
            yield Standard(label, graph, ways, self._limit(1))

    def _twins(self, compiled: CompiledKernel) -> list[CompiledKernel]:
        """The defaults may not fit, where the same constants with other options do."""
        every = dict.fromkeys([*self._runnable, compiled, *(each.compiled for each in self.case.others)])
        return [each for each in every if each and each.graph is compiled.graph][:_MOST_TWINS]

    @property
    def _is_quick(self) -> bool:
        return self._seconds < _QUICK_INTERPRETATION

    def _limit(self, runs: int) -> float:
        on_cpu = 20 * self._seconds if self._is_quick or not self.case.device else 0
        return self.method.time_limit + runs * (on_cpu + self.case.snapshot.size / _BYTES_PER_SECOND)

    def passes(self) -> Iterator[None]:
        """Once; and again on the caller's data alone, if that is varied and the reference passes nothing.

        The kernel may then assume something of its inputs, such as an order, that random data lacks.
        """
        yield
        may_assume = self.method.reference and self.case.trials.is_varied and any(self._by_graph.values())
        if may_assume and not self.has_passed_one and len(self.case.candidates) == len(self.case.others):
            self._trials, self._by_graph = self._trials[:1], {}
            yield

    def verdict(self, compiled: CompiledKernel, made: Build | None = None) -> Verdict:
        """`made` runs it on the GPU."""
        verdict = self._verdict(compiled, made) if self.case.outputs.checked else {}
        self.has_passed_one |= not verdict
        return verdict

    def _verdict(self, compiled: CompiledKernel, made: Build | None) -> Verdict:
        graph = compiled.graph.module
        if known := self._by_graph.get(graph):
            return known
        for trial in (self._first, *self._trials):
            if race := self._race(graph, trial):
                return {"status": "wrong", "note": trial.explain(race)}
        if not self._trials:
            failed = self.session.failed_standard
            why = f". With {failed[0]}: {failure(failed[1])['note']}" if failed else ""
            return unchecked(f"no configuration could serve as the reference: pass one{why}")
        if not made and not self.runs_of(compiled):
            return {}
        # Other options of a Graph IR that has passed need only one trial that could show them wrong.
        is_new = graph not in self._by_graph
        trials = self._trials if is_new else self._trials[: 1 if self.case.trials.is_varied else 2]
        runs = [made or _for_cpu(compiled)]
        if made and is_new and self._is_quick and synchronises(graph):
            runs.append(_for_cpu(compiled))
        for run in runs:
            self.session.prepare()
            try:
                fault = self.session.ask(Rig.check, run, graph, trials, limit=self._limit(len(trials)))
            except WorkerError as error:
                return failure(error)
            if fault:
                verdict = {"status": "wrong", "note": fault[0].explain(fault[1])}
                if is_new and fault[0] != trials[0] and self.case.trials.is_varied:
                    self._by_graph[graph] = verdict
                return verdict
        self._by_graph[graph] = {}
        return {}

    def _race(self, graph: Op, trial: Trial) -> str | None:
        """Tiles that synchronise may share memory, and only the simulator can judge how they do."""
        trial = trial if trial.has_own_indices else self.case.trials.all[0]
        if (graph, trial) not in self._races:
            snapshot, poisoned = self.case.snapshot, self.case.outputs.poisoned

            def arrays() -> list[Any]:
                return trial.with_scalars(snapshot.arrays(trial.fill(snapshot, poisoned)))

            self._races[graph, trial] = (
                None if synchronises(graph) else find_race(graph, snapshot.values, arrays)
            )
        return self._races[graph, trial]


def _for_cpu(compiled: CompiledKernel) -> Op | None:
    """None for a standard that needs the simulator and does not lower."""
    with suppress(CompileError):
        return compiled.module("thread") if synchronises(compiled.graph.module) else compiled.graph.module
    return None
