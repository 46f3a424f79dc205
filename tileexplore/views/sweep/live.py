"""`te.sweep`, and the view that follows a sweep while it runs."""

from __future__ import annotations

import importlib
import itertools
import json
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from types import FunctionType
from typing import Any

from tileexplore.bench import cases
from tileexplore.bench.baselines import LibraryBaseline
from tileexplore.bench.cases import Method
from tileexplore.bench.foreign import sweep as foreign
from tileexplore.bench.points import Point
from tileexplore.bench.progress import progress_bar
from tileexplore.bench.results import Results
from tileexplore.bench.sweep import Sweep
from tileexplore.bench.tuning.autotune import TunedKernel
from tileexplore.errors import ArgumentError
from tileexplore.foreign.compiled import CompiledForeign
from tileexplore.foreign.kernel import ForeignKernel
from tileexplore.foreign.triton.kernel import from_triton, is_triton
from tileexplore.runtime.arguments.binding import plain
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.kernel import Kernel
from tileexplore.runtime.process.shipping import ship
from tileexplore.runtime.process.worker_child import explained
from tileexplore.views.explorer import explore
from tileexplore.views.explorer.explorer import Explorer
from tileexplore.views.notebook import cells
from tileexplore.views.sweep.plots import ResultsView, load_matplotlib, points_by_id
from tileexplore.views.view import Data, View

_REST = 0.3  # seconds between frames, so that drawing leaves the sweep most of the interpreter
_SHORT_WAIT = 0.5  # seconds, which need no sign of progress
_MODULE = Path(__file__).parent / "static" / "live.js"


def sweep(
    kernel: Any,
    /,
    *args: Any,
    sizes: Iterable[Any] | None = None,
    space: Any = None,
    baselines: Mapping[str, Callable[..., Any]] | None = None,
    reference: Callable[..., Any] | None = None,
    check: bool | Sequence[str] = True,
    tolerance: float | None = None,
    budget: float | None = None,
    time_limit: float = 30,
    rounds: int = 50,
    cache: str = "cold",
    wait: bool | None = None,
    **options: Any,
) -> SweepView:
    """Checks and times a kernel in every listed configuration, and plots the points as they finish.

        te.sweep(gemm, a, b, c, BN=[128, 256], stages=range(2, 6), baselines={"cuBLAS": torch.matmul})
        te.sweep(gemm, sizes=[1024, 2048, 4096], BN=[128, 256])

    It takes what `explore` takes, and writes no tensor. `sizes` gives lengths to the named extents of specs,
    or goes to a function that is passed in place of the arguments. In a notebook it returns at once,
    and stops if its cell is run again or deleted; elsewhere it waits. With no GPU the times are the cost
    model's. docs/benchmarking.md has the rest.
    """
    with pointing_at_caller():
        kernel = from_triton(kernel) if is_triton(kernel) else kernel
        if isinstance(kernel, ForeignKernel | CompiledForeign):
            how = check, tolerance, budget, time_limit, rounds, cache
            return _shown(*_foreign(kernel, args, sizes, space, baselines, reference, how, options), wait)
        kernel = Kernel(kernel, {}) if isinstance(kernel, FunctionType | str) else kernel
        if not isinstance(kernel, Kernel):
            raise ArgumentError(f"sweep takes a kernel, got {type(kernel).__name__}")
        axes = {name: value for name, value in options.items() if cases.is_axis(value)}
        fixed = {name: value for name, value in options.items() if name not in axes}
        if space is None and not axes:
            space = getattr(kernel, "space", None)  # an autotuned kernel's
        parts = cases.configurations(kernel, {} if space is None else space)
        parts = [{name: value for name, value in part.items() if name not in fixed} | axes for part in parts]
        settings = cases.configurations(kernel, parts)
        shipped = None if reference is None else ship(reference, "the reference")
        method = Method(
            shipped, _baselines(kernel, baselines), check, tolerance, budget, time_limit, rounds, cache
        )
        problems = _problems(kernel, args, sizes)
        made = [
            cases.make_case(
                kernel, cases.caller(kernel, given, fixed, settings), settings, check, size, keywords=fixed
            )
            for size, given in problems
        ]
        return _shown(Sweep(made, method), kernel, [given for _, given in problems], fixed, wait)


def _shown(
    sweep: Sweep, kernel: Any, arguments: list[Sequence[Any]], fixed: Data, wait: bool | None
) -> SweepView:
    is_watched = cells.frontend() is not cells.Frontend.NONE
    if is_watched:
        load_matplotlib()
        importlib.import_module("tileexplore.views.notebook.wire")  # likewise slow beside a busy thread
    view = SweepView(sweep, kernel, arguments, fixed)
    return view.wait() if wait or (wait is None and not is_watched) else view


def _foreign(
    kernel: Any,
    args: Sequence[Any],
    sizes: Any,
    space: Any,
    baselines: Any,
    reference: Any,
    how: tuple[Any, ...],
    options: Data,
) -> tuple[Sweep, Any, list[Sequence[Any]], Data]:
    """Its sizes are scalars too, so only a function can make a problem of another size."""
    if sizes is not None and not (len(args) == 1 and callable(args[0])):
        raise ArgumentError("sizes needs a function from a size to the arguments, in their place")
    axes = {name: value for name, value in options.items() if cases.is_axis(value)}
    fixed = {name: value for name, value in options.items() if name not in axes}
    shipped = None if reference is None else ship(reference, "the reference")
    method, runs = Method(shipped, _baselines(kernel, baselines or {}), *how), []
    problems = [(None, args)] if sizes is None else _problems(kernel, args, sizes)
    for size, given in problems:
        start = {
            **foreign.configurations({} if space is None else space)[0],
            **foreign.configurations(axes)[0],
        }
        first = kernel.explorable(*given, **start | fixed).compiled()
        parts = foreign.configurations(
            first.kernel.space(first.call) if space is None and not axes else space or {}
        )
        varied = [{name: value for name, value in part.items() if name not in fixed} | axes for part in parts]
        runs.append(foreign.Run(first, foreign.configurations(varied), method, size))
    return foreign.ForeignSweep(runs, method), kernel, [given for _, given in problems], fixed


def _baselines(kernel: Kernel, given: Any) -> dict[str, Any]:
    if given is None:
        entry = cases.library_entry(kernel)
        return {entry.baseline_name: LibraryBaseline(kernel.source.name)} if entry else {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name for name in given):
        raise ArgumentError(
            f'baselines must map names to functions, as in {{"cuBLAS": torch.matmul}}, got {given!r:.60}'
        )
    return {name: ship(function, f"the baseline {name!r}") for name, function in given.items()}


def _problems(kernel: Kernel, args: Sequence[Any], sizes: Any) -> list[tuple[float | None, Sequence[Any]]]:
    if sizes is None:
        usual = {} if args else cases.usual_extents(kernel)
        args = args or kernel.example_arguments()
        return [(None, cases.with_extents(args, usual) if usual else args)]
    listed = (
        list(map(plain, sizes))
        if isinstance(sizes, Iterable) and not isinstance(sizes, str | Mapping)
        else []
    )
    if not listed:
        raise ArgumentError(f"sizes must list at least one size, got {sizes!r:.60}")
    found = []
    for size in {repr(size): size for size in listed}.values():
        if len(args) == 1 and callable(args[0]):
            if not isinstance(given := args[0](size), tuple | list):
                raise ArgumentError(
                    f"the function of a size must return the arguments, got {type(given).__name__}"
                )
        else:
            given = cases.with_extents(args or kernel.example_arguments(), size)
        found.append((float(size) if isinstance(size, Real) and float(size) > 0 else None, given))
    return found


class SweepView(ResultsView):
    """It displays itself in a notebook. `results` are those so far; `wait` and `stop` end the waiting."""

    def __init__(self, sweep: Sweep, kernel: Any, arguments: list[Sequence[Any]], fixed: Data) -> None:
        self._sweep, self._kernel, self._arguments, self._fixed = sweep, kernel, arguments, fixed
        self._error: Exception | None = None
        self._serials = itertools.count()
        self._watchers: list[Callable[[Data], object]] = []
        self._changed, self._ended = threading.Event(), threading.Event()
        self._opened: tuple[int, Explorer] | None = None  # below the plot, and how many were before it
        title = f"Sweep of {sweep.problems[0].kernel} over {sweep.progress.total} points"
        super().__init__(sweep.results, title, _MODULE)
        self.data["opens"] = True
        cells.running_cell().on_leaving.append(sweep.stop)  # or else it would hold up its successor, unseen
        self._drawn = self._frame() if cells.frontend() is not cells.Frontend.NONE else None
        sweep.on_change = self._changed.set
        threading.Thread(target=self._run, name="tileexplore-sweep", daemon=True).start()

    @property
    def results(self) -> Results:
        return self._sweep.results

    def __str__(self) -> str:
        return str(self.results)

    def wait(self) -> SweepView:
        """Returns when the sweep has ended. An interrupt stops it, and keeps what is done."""
        is_unattended = hasattr(cells.shell(), "kernel") and cells.frontend() is cells.Frontend.NONE
        try:
            if self._can_live(cells.Frontend.LAB):
                self._wait_on_show()
            with progress_bar(self._sweep, shown=not is_unattended) as update:
                while not self._ended.wait(0.1):
                    update()
        except KeyboardInterrupt:
            self.stop()
        if self._error:
            raise self._error
        return self

    def _wait_on_show(self) -> None:
        """The plot and its Stop button stand in the waiting cell, for as long as it waits."""
        if not self._ended.wait(_SHORT_WAIT):
            erase = self._display(repr(self))
            try:
                self._ended.wait()
            finally:
                erase()

    def stop(self) -> None:
        """Ends the candidate that is running too, and keeps what is done."""
        self._sweep.stop()
        self._ended.wait()

    def explore(self, point: Point | None = None) -> Any:
        """The explorer, at a point's configuration and size: by default, at the best so far."""
        if not isinstance(point, Point | None):
            raise ArgumentError(f"explore takes one of results.points, got {type(point).__name__}")
        results = self.results
        point = point or results.best or next(iter(results.ranked(unchecked=True)), None)
        if not point or point.baseline:
            raise ArgumentError("there is no configuration to explore: give a point that is not a baseline")
        for problem, arguments in zip(self._sweep.problems, self._arguments, strict=True):
            if (problem.label, problem.size) == (point.problem.label, point.problem.size):
                settings = {**self._untuned(arguments, dict(point.settings)), **self._fixed, **point.settings}
                return explore(self._kernel, *arguments, **settings)
        raise ArgumentError(f"this sweep has no problem {point.problem}")

    def _untuned(self, arguments: Sequence[Any], settings: Data) -> Data:
        """The defaults that a point was swept with, where an autotuned kernel would choose for itself."""
        if not isinstance(self._kernel, TunedKernel):
            return {}
        call = cases.caller(self._kernel, arguments, self._fixed, [settings])(settings)
        swept = {**vars(call.options), **call.constants}
        return {name: swept[name] for each in self._kernel.space for name in each}

    def _watch(self, callback: Callable[[Data], object]) -> None:
        """Has another thread call `callback` with a new frame whenever there is more to see."""
        self._watchers.append(callback)
        if len(self._watchers) == 1:
            threading.Thread(target=self._paint, name="tileexplore-plot", daemon=True).start()

    def _run(self) -> None:
        try:
            self._sweep.run()
        except Exception as error:  # `wait` raises it, and the page shows it
            self._error = error
        finally:
            self._ended.set()
            self._changed.set()

    def _paint(self) -> None:
        is_last = False
        while not is_last:
            self._changed.clear()
            is_last, frame = self._ended.is_set(), self._frame()
            self._drawn = frame
            for callback in self._watchers:
                callback(frame)
            time.sleep(_REST)
            if not is_last:
                self._changed.wait()

    def _state(self) -> Data:
        phase, done, total = self._sweep.progress
        return {
            "serial": next(self._serials),
            "progress": {"phase": phase, "done": done, "total": total, "running": not self._ended.is_set()},
            "error": self._error and explained(self._error),
        }

    def _static_data(self, saving: bool) -> Data:
        """Drawing is slow beside a running sweep, so a notebook then gets the last frame that was drawn."""
        if saving or self._ended.is_set() or not self._drawn:
            return super()._static_data(saving)
        return self._holding([self._drawn], self._drawn["choice"]["plot"])

    def _latest_data(self, kept: Data) -> Data | None:
        data = self._static_data(saving=False)
        if not (opened := self._opened):
            return data
        copy = opened[1]._latest_data(kept)
        return copy and {**data, "opened": {"number": opened[0], "data": copy}}

    def _answer(self, message: Data) -> Any:
        number, explorer = self._opened or (-1, None)
        if "explorer" in message:
            if not explorer or message["explorer"] != number:
                raise ArgumentError("another point has been opened since")
            return explorer._answer(message["body"])
        if "opened" in message:  # the latest that the page has
            is_new = explorer and message["opened"] < number
            return {"number": number, "data": explorer._live_data()} if explorer and is_new else None
        if "open" in message:
            self._open(number + 1, self.explore(points_by_id(self.results)[message["open"]]))
            return {}
        if "stop" in message:
            self.stop()
        return super()._answer(message)

    def _signal(self, message: Data) -> None:
        if "stop" in message:
            self._sweep.stop()

    def _candidates(self) -> list[cases.Candidate]:
        return self._sweep.cases[0].candidates if isinstance(self._kernel, Kernel) else []

    def _open(self, number: int, explorer: Explorer) -> None:
        if any(each.compiled and not each.compiled.graph.is_current() for each in self._candidates()):
            explorer._edit = {"kind": "unswept"}
        explorer._listeners.append(lambda text: self._send({"explorer": number, "body": json.loads(text)}))
        self._opened = number, explorer
        self._send({"opened": {"number": number, "data": explorer._live_data()}})

    def _on_live(self, replaced: list[View]) -> None:
        if self._send not in self._watchers:
            self._watch(self._send)

    def _after_cell(self) -> None:
        if self._opened:
            self._opened[1]._after_cell()
