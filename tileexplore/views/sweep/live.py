"""`te.sweep`, and the view that follows a sweep while it runs."""

from __future__ import annotations

import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from types import FunctionType
from typing import Any

from tileexplore.bench import cases
from tileexplore.bench.baselines import LibraryBaseline
from tileexplore.bench.cases import Method
from tileexplore.bench.points import Point
from tileexplore.bench.progress import progress_bar
from tileexplore.bench.results import Results
from tileexplore.bench.sweep import Sweep
from tileexplore.errors import ArgumentError
from tileexplore.runtime.arguments.binding import plain
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.kernel import Kernel
from tileexplore.runtime.process.shipping import ship
from tileexplore.runtime.process.worker_child import explained
from tileexplore.views.explorer import explore
from tileexplore.views.sweep.plots import ResultsView, load_matplotlib, points_by_id
from tileexplore.views.view import Data

_REST = 0.3  # seconds between frames, so that drawing leaves the sweep most of the interpreter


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
    or goes to a function that is passed in place of the arguments. In a notebook it returns at once;
    elsewhere it waits. With no GPU the times are the cost model's. docs/benchmarking.md has the rest.
    """
    with pointing_at_caller():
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
        if _is_in_notebook():
            load_matplotlib()
        view = SweepView(Sweep(made, method), kernel, [given for _, given in problems], fixed)
        return view.wait() if wait or (wait is None and not _is_in_notebook()) else view


def _is_in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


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
        return [(None, args or kernel.example_arguments())]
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

    def __init__(self, sweep: Sweep, kernel: Kernel, arguments: list[Sequence[Any]], fixed: Data) -> None:
        self._sweep, self._kernel, self._arguments, self._fixed = sweep, kernel, arguments, fixed
        self._error: Exception | None = None
        self._serials = itertools.count()
        self._watchers: list[Callable[[Data], object]] = []
        self._changed, self._ended = threading.Event(), threading.Event()
        self._box: Any = None
        super().__init__(sweep.results, f"Sweep of {kernel.source.name} over {sweep.progress.total} points")
        sweep.on_change = self._changed.set
        threading.Thread(target=self._run, name="tileexplore-sweep", daemon=True).start()

    @property
    def results(self) -> Results:
        return self._sweep.results

    def __str__(self) -> str:
        return str(self.results)

    def wait(self) -> SweepView:
        """Returns when the sweep has ended. An interrupt stops it, and keeps what is done."""
        try:
            with progress_bar(self._sweep, shown=not self._watchers and not _is_in_notebook()) as update:
                while not self._ended.wait(0.1):
                    update()
        except KeyboardInterrupt:
            self.stop()
        if self._error:
            raise self._error
        return self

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
        for run, arguments in zip(self._sweep.runs, self._arguments, strict=True):
            if (run.problem.label, run.problem.size) == (point.problem.label, point.problem.size):
                return explore(self._kernel, *arguments, **{**self._fixed, **point.settings})
        raise ArgumentError(f"this sweep has no problem {point.problem}")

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
            "opens": True,
        }

    def _static_data(self, saving: bool) -> Data:
        data = super()._static_data(saving)
        return {**data, "frames": [{**frame, "serial": 0, "opens": False} for frame in data["frames"]]}

    def _answer(self, message: Data) -> Data:
        if "stop" in message:
            self.stop()
        elif "open" in message:
            explorer = self.explore(points_by_id(self.results)[message["open"]])
            self._box.children = [self._box.children[0], explorer.widget()]
            return {}
        return super()._answer(message)

    def widget(self) -> Any:
        """The plot, with room below it for the explorer."""
        if self._box is None:
            import ipywidgets

            self._box = ipywidgets.VBox([super().widget()])
            self._watch(self._send)
        return self._box
