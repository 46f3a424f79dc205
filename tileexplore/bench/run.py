"""One problem of a sweep: drop what cannot run, rank the rest, then compile, check and time in that order."""

from __future__ import annotations

import concurrent.futures
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tileexplore.analysis.time.useful_flops import useful_flops
from tileexplore.bench import recorded
from tileexplore.bench.baselines import LibraryBaseline
from tileexplore.bench.cases import Case
from tileexplore.bench.checking.judge import Judge, Verdict, failure, unchecked
from tileexplore.bench.compiling import Assessment, Build, Compilers, assess, build, refusal
from tileexplore.bench.points import NOT_CHECKED, Point
from tileexplore.bench.worker.rig import Rig
from tileexplore.bench.worker.session import Session
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.process.worker import Stopped, Worker, WorkerError
from tileexplore.runtime.process.worker_child import explained

if TYPE_CHECKING:
    from tileexplore.bench.sweep import Sweep

# A first look takes these rounds and seconds at most. The final has the user's rounds.
_FIRST_LOOK, _FINAL_SECONDS = (10, 0.03), 1.0
_FINALISTS, _FINAL_MARGIN = 8, 1.1
_CPU_CHECK_SECONDS = 10.0  # as estimated, past which checks on the CPU end once a candidate is right


class Run:
    """Candidates go by their positions in the case."""

    def __init__(self, sweep: Sweep, case: Case) -> None:
        self.sweep, self.case, self.method = sweep, case, sweep.method
        self.problem = case.problem
        self.judge: Judge | None = None
        self.found: dict[int, Point] = {}
        self.baselines: dict[str, Point] = {}
        self.assessments: dict[int, Assessment] = {}
        self._pending: set[int] = set()  # whose predictions are on show while they wait for their checks
        self._builds: dict[CompiledKernel, concurrent.futures.Future[Build | str]] = {}

    @property
    def reference(self) -> str:
        """What its outputs were checked against, in words."""
        return self.judge.reference if self.judge else ""

    @property
    def settled(self) -> int:
        return len(self.found) - len(self._pending)

    def points(self) -> list[Point]:
        return [
            replace(p, problem=self.problem)
            for p in (*list(self.baselines.values()), *list(self.found.values()))
        ]

    def compiled(self, index: int) -> CompiledKernel:
        compiled = self.case.candidates[index].compiled
        assert compiled
        return compiled

    def run(self, compilers: Compilers, worker: Worker, deadline: float, is_timed: bool) -> None:
        self._compilers, self._is_timed = compilers, is_timed
        self.session = Session(worker, self.case, self.method, self.sweep.stopping)
        try:
            if ranked := self._rank((time.monotonic() + deadline) / 2):
                slowest = max(self.assessments[index].interpreter_seconds for index in ranked)
                runnable = [self.compiled(index) for index in ranked]
                self.judge = Judge(self.session, runnable, slowest, lambda c: self._wait(self._build(c)))
                (self._measure if self.case.device else self._predict)(self.judge, ranked, deadline)
        finally:
            for future in self._builds.values():
                future.cancel()
            self._builds.clear()
        self.leave_rest("the time budget ran out")

    def leave_rest(self, why: str) -> None:
        for index in range(len(self.case.candidates)):
            if index in self._pending:
                self.found[index] = replace(self.found[index], note=NOT_CHECKED + why)
            elif index not in self.found:
                self.found[index] = self._point(index, status="skipped", note=why)
        self._pending.clear()

    def _point(self, index: int, **fields: Any) -> Point:
        settings = self.case.candidates[index].settings
        point = Point(
            self.problem, settings | {k: v for k, v in self.case.fixed.items() if k not in settings}
        )
        if known := self.assessments.get(index):
            point = replace(
                point, predicted=known.seconds or None, shared_bytes=known.shared_bytes, note=known.warning
            )
        return replace(point, **fields)

    def _report(self, index: int, is_pending: bool = False, **fields: Any) -> None:
        self.found[index] = self._point(index, **fields)
        (self._pending.add if is_pending else self._pending.discard)(index)
        self.sweep.on_change()

    def _wait(self, future: concurrent.futures.Future[Any], deadline: float = math.inf) -> Any:
        """The job's result; the words for its failure; or None, past the deadline."""
        while not self.sweep.stopping.is_set():
            if concurrent.futures.wait([future], 0.05).done:
                error = future.exception()
                return explained(error) if error else future.result()
            if time.monotonic() > deadline:
                return None
        raise Stopped

    def _rank(self, deadline: float) -> list[int]:
        jobs = {}
        for index, candidate in enumerate(self.case.candidates):
            if candidate.compiled:
                jobs[index] = self._compilers.submit(assess, candidate.compiled, self.case.arguments)
            else:
                self._report(index, status="dropped", note=candidate.problem)
        for count, (index, job) in enumerate(jobs.items(), 1):
            self.sweep.enter(f"ranking {count} of {len(jobs)}")
            known = self._wait(job, deadline if self.assessments else math.inf)
            if known is None:
                for other in jobs.values():
                    other.cancel()
                break
            if isinstance(known, str):
                self._report(index, status="failed", note=known)
            elif known.problem:
                self._report(index, status="dropped", note=known.problem)
            else:
                self.assessments[index] = known
                moved = known.total("first_bytes")
                self.problem = replace(
                    self.problem, bytes_moved=min(self.problem.bytes_moved or moved, moved)
                )
                if len(self.assessments) == 1 and self._is_timed:
                    self._count_flops(self.compiled(index))
                if not self.case.device:
                    self._report_prediction(index, unchecked("it waits for its turn"), is_pending=True)
        return sorted(self.assessments, key=lambda index: self.assessments[index].seconds)

    def _count_flops(self, first: CompiledKernel) -> None:
        """Those of the defaults, since a wrong candidate may leave work out."""
        standard, arguments = self.case.standard, self.case.arguments
        compiled = standard if standard and not refusal(standard.graph.module, arguments) else first
        flops = useful_flops(compiled.graph.module, arguments)
        self.problem = replace(self.problem, flops=flops.products, other_flops=flops.others)

    def _report_prediction(self, index: int, verdict: Verdict, is_pending: bool = False) -> None:
        record = recorded.find(self.compiled(index), self.case.arguments, self.assessments[index])
        record = record if self.method.cache == "cold" else None
        for name, seconds in record.baselines.items() if record else ():
            self.baselines[name] = Point(self.problem, baseline=name, recorded=seconds)
        self._report(index, is_pending, recorded=record and record.seconds, **verdict)

    def _build(self, compiled: CompiledKernel) -> concurrent.futures.Future[Build | str]:
        if compiled not in self._builds:
            self._builds[compiled] = self._compilers.submit(build, compiled)
        return self._builds[compiled]

    def _predict(self, judge: Judge, ranked: Sequence[int], deadline: float) -> None:
        """With no GPU, each different Graph IR is checked on the CPU, down the ranking."""
        quickest = min(self.assessments[index].interpreter_seconds for index in ranked)
        if judge.needs_runs and quickest > self.method.time_limit and not self.sweep.for_tuning:
            why = f"one run on the CPU would take about {quickest:.0f} s, which is over time_limit"
            for index in ranked:
                self._report_prediction(index, unchecked(why))
            return
        self.sweep.enter("running the reference")
        judge.set_reference()
        self.sweep.enter("checking")
        checks_all = self.method.reference and not self.sweep.for_tuning
        for _ in judge.passes():
            verdicts: dict[int, Verdict] = {}
            cost = 0.0
            for index in ranked:
                if self.sweep.stopping.is_set():
                    raise Stopped
                if (graph := id(self.compiled(index).graph)) not in verdicts:
                    cost += self.assessments[index].interpreter_seconds * judge.runs_of(self.compiled(index))
                    is_late = time.monotonic() > deadline or (cost > _CPU_CHECK_SECONDS and not checks_all)
                    if is_late and judge.has_passed_one and judge.runs_of(self.compiled(index)):
                        verdicts[graph] = unchecked("one that is predicted faster is right")
                    else:
                        verdicts[graph] = judge.verdict(self.compiled(index))
                self._report_prediction(index, verdicts[graph])

    def _measure(self, judge: Judge, ranked: Sequence[int], deadline: float) -> None:
        for compiled in (*judge.first_builds(), *map(self.compiled, ranked)):
            self._build(compiled)
        self.sweep.enter("copying the arguments")
        self.session.prepare()
        self.sweep.enter("running the reference")
        judge.set_reference()
        self._add_baselines()
        self.sweep.enter("timing" if self._is_timed else "checking")
        builds: dict[int, Build] = {}
        for _ in judge.passes():
            for index in ranked:
                limit = deadline if builds else math.inf  # one right answer is worth more than the budget
                made = (
                    None if time.monotonic() > limit else self._wait(self._build(self.compiled(index)), limit)
                )
                if made is None:
                    break
                if isinstance(made, str):
                    self._report(index, status="dropped", note=made)
                elif self._try(judge, index, made):
                    builds[index] = made
        for future in self._builds.values():
            future.cancel()
        if builds and self._is_timed:
            self._final(builds)

    def _add_baselines(self) -> None:
        for name, baseline in self.method.baselines.items():
            self.sweep.enter(f"checking {name}")
            if not self.session.has_torch() and isinstance(baseline, LibraryBaseline):
                continue
            try:
                status, note = "ok", self.session.add_baseline(name, baseline)
            except WorkerError as error:
                status, note = "failed", failure(error)["note"]
            self.baselines[name] = Point(self.problem, baseline=name, status=status, note=note)

    def _try(self, judge: Judge, index: int, made: Build) -> bool:
        reports = made.binary.reports.values()
        facts: dict[str, Any] = {
            "registers": max((report.registers for report in reports), default=0),
            "spill_bytes": max((report.spill_bytes for report in reports), default=0),
        }
        if (verdict := judge.verdict(self.compiled(index), made)) or not self._is_timed:
            self._report(index, **verdict, **facts)
            return not verdict
        rounds, seconds = _FIRST_LOOK
        self.session.prepare()
        try:
            answer = self.session.ask(
                Rig.time, [made], min(rounds, self.method.rounds), self.method.cache, seconds
            )
        except WorkerError as error:
            self._report(index, **failure(error), **facts)
            return False
        for name, timing in zip(self.session.baselines, answer[1:], strict=True):
            self.baselines[name] = replace(
                self.baselines[name], samples=self.baselines[name].samples + timing.samples
            )
        self._report(index, samples=answer[0].samples, **facts)
        return True

    def _final(self, builds: dict[int, Build]) -> None:
        """The GPU's clock moves between first looks, so the fastest are timed again, side by side."""
        self.sweep.enter("timing the fastest again")
        times = {index: self.found[index].measured or 0 for index in builds}
        close = [index for index in times if times[index] <= _FINAL_MARGIN * min(times.values())]
        finalists = sorted(close, key=times.__getitem__)[:_FINALISTS]
        method = (self.method.rounds, self.method.cache, _FINAL_SECONDS)
        limit = self.method.time_limit * len(finalists) + _FINAL_SECONDS
        with suppress(WorkerError):  # the first looks stand
            timings = iter(self.session.ask(Rig.time, [builds[i] for i in finalists], *method, limit=limit))
            for index in finalists:
                self.found[index] = replace(self.found[index], samples=next(timings).samples, final=True)
            for name in self.session.baselines:
                self.baselines[name] = replace(
                    self.baselines[name], samples=next(timings).samples, final=True
                )
        self.sweep.on_change()
