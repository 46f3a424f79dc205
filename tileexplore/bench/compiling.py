"""Judges and compiles many candidates at once. The passes are Python, so each core gets a process."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.walker import Walker
from tileexplore.codegen.cuda.nvrtc import Binary
from tileexplore.codegen.generators import Generated, analysed, codegen_for, is_scheduled_elsewhere
from tileexplore.errors import ArgumentError, CompileError
from tileexplore.hardware.nvidia import chips
from tileexplore.ir.core import Op
from tileexplore.ir.text import check_assertion
from tileexplore.passes.manager import Lowering
from tileexplore.runtime.cache import cached_binary
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.process.worker import START_LIMIT, Worker

_BLOCK_FACTS = ("threads", "shared_bytes", "stages", "cluster")
_MOST_PROCESSES = 16
_JOBS_PER_PROCESS = 4  # fewer do not pay for its start


class Assessment(NamedTuple):
    """What is known of a candidate before it is compiled to the end."""

    problem: str = ""  # why it cannot run
    seconds: float = 0  # predicted
    totals: Mapping[str, float] = {}  # of its Counts over all launches, and the "steps" that run
    blocks: Sequence[tuple[int, ...]] = ()  # the _BLOCK_FACTS of each function
    shared_bytes: int = 0
    warning: str = ""  # the first

    def total(self, field: str) -> float:
        return self.totals.get(field, 0)

    @property
    def interpreter_seconds(self) -> float:
        """Roughly what a run in the reference interpreter would take."""
        moved = self.total("loaded_bytes") + self.total("stored_bytes")
        return self.total("steps") * 5e-6 + self.total("product_flops") / 1e10 + moved / 2e8


class Build(NamedTuple):
    """All that a worker needs to run a candidate on the GPU."""

    module: Op
    source: Generated
    binary: Binary
    target_version: int


def assess(lowering: Lowering, arguments: Sequence[Any]) -> Assessment:
    """`arguments` are Placements and scalars."""
    try:
        if is_scheduled_elsewhere(lowering):
            codegen_for(lowering.target, lowering.options.codegen).generate(lowering)  # it may refuse
        return assess_analysis(Analysis(analysed(lowering), arguments))
    except CompileError as error:
        return Assessment(error.message)


def assess_analysis(analysis: Analysis) -> Assessment:
    """Of a schedule that is not ours, only the amount of work is known."""
    is_ours = not is_scheduled_elsewhere(analysis.lowering)
    diagnostics = analysis.diagnostics if is_ours else analysis.under_any_schedule
    for found in diagnostics:
        if found.severity == "error":
            return Assessment(found.message)
    totals: Any = Counter()
    for own in analysis.ledger.launched.values():
        steps = sum(own.executions(region) * len(region.ops) for region in own.runs)
        totals.update(
            {name: own.launches * n for name, n in {**own.total(own.places), "steps": steps}.items()}
        )
    if not is_ours:
        return Assessment(totals=totals)
    warnings = (found.message for found in diagnostics if found.severity == "warning")
    blocks = [
        tuple(function.attrs.get(name) or 1 for name in _BLOCK_FACTS) for function in analysis.functions
    ]
    shared_bytes = max((function.attrs["shared_bytes"] for function in analysis.functions), default=0)
    return Assessment("", analysis.ledger.seconds, totals, blocks, shared_bytes, next(warnings, ""))


class _Host(Walker):
    def execute(self, op: Op) -> Sequence[Any] | None:
        numbers = [self[arg] for arg in op.args]
        if op.name == "tile.assert" and self.certain and None not in numbers:
            check_assertion(op, *numbers)
        return None if op.name == "tile.grid" else super().execute(op)


def check_asserts(graph: Op, arguments: Sequence[Any]) -> None:
    """Raises what a call on these Placements and scalars would. It needs no lowering."""
    _Host(graph, 1, 256).start(arguments)


def refusal(graph: Op, arguments: Sequence[Any]) -> str | None:
    try:
        check_asserts(graph, arguments)
    except ArgumentError as error:
        return error.message
    return None


def build(lowering: Lowering) -> Build | str:
    """Or why the tools refuse it."""
    try:
        codegen = codegen_for(lowering.target, lowering.options.codegen)
        source = codegen.generate(lowering)
        module = codegen.launcher(lowering, source)
        return Build(module, source, cached_binary(source, lowering.target), chips.version(lowering.target))
    except CompileError as error:
        return error.message


def _lowered(function: Callable[..., Any], parts: tuple[Any, ...], *args: Any) -> Any:
    return function(Lowering(*parts), *args)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Compilers:
    """Only Graph IR goes to the processes, so they need nothing of the notebook that it came from."""

    def __init__(self, jobs: int, processes: int | None = None) -> None:
        if processes is None:  # two cores are left for this process and for the worker that times
            processes = min(_cores() - 2, jobs // _JOBS_PER_PROCESS, _MOST_PROCESSES)
        self._uses_processes = processes > 1
        self._threads = ThreadPoolExecutor(processes if processes > 1 else 2, "tileexplore-compile")
        self._own = threading.local()
        self._workers: list[Worker] = []
        self._closed = threading.Event()

    def submit(self, function: Callable[..., Any], compiled: CompiledKernel, *args: Any) -> Future[Any]:
        """`function` is `assess` or `build`. Jobs start in the order given."""
        return self._threads.submit(self._run, function, compiled, args)

    def _run(self, function: Callable[..., Any], compiled: CompiledKernel, args: Sequence[Any]) -> Any:
        if not self._uses_processes:
            return function(compiled.lowering, *args)
        if not hasattr(self._own, "worker"):
            self._own.worker = Worker()
            self._workers.append(self._own.worker)
        parts = (compiled.graph.module, compiled.options, compiled.target)
        return self._own.worker.call(_lowered, function, parts, *args, limit=START_LIMIT, stop=self._closed)

    def close(self) -> None:
        self._closed.set()
        self._threads.shutdown(wait=self._uses_processes, cancel_futures=True)
        for worker in self._workers:
            worker.close()
