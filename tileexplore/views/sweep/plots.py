"""The view of results: four plots to choose from, whose points can be pointed at and picked."""

from __future__ import annotations

import functools
import os
import threading
from html import escape
from pathlib import Path
from typing import Any

from tileexplore.bench import storage
from tileexplore.bench.compare import Comparison
from tileexplore.bench.points import STATUSES, Point
from tileexplore.bench.results import Results
from tileexplore.errors import ArgumentError
from tileexplore.files import output_kind
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.views.checks import checked_choice, checked_integer
from tileexplore.views.explorer.controls import as_code
from tileexplore.views.view import Data, View, preformatted, save_figure

_MODULE = Path(__file__).parent / "static" / "sweep.js"
_DRAWING = threading.Lock()  # matplotlib's caches of fonts are not safe to share between threads
_FAULTS_SHOWN = _LINES_SHOWN = 50


class ResultsView(View):
    def __init__(self, results: Results, title: str, module: Path = _MODULE) -> None:
        self._results = results
        self._choice: Data = {}
        super().__init__(module, {"title": title}, title)

    @property
    def results(self) -> Results:
        return self._results

    def figure(
        self, plot: str | None = None, x: str | None = None, y: str | None = None, problem: int = -1
    ) -> Any:
        """The "configurations", "size", "heat map" or "roofline" plot, as a matplotlib figure.

        `x` and `y` are the heat map's settings. `problem` counts the sizes, for the plots that show one.
        """
        results = self.results
        menus, wanted = _menus(results), {"plot": plot, "x": x, "y": y}
        for name, value in wanted.items():
            if value is not None:
                if not menus[name]:
                    raise ArgumentError(f"no setting varies in these results, so {name} cannot be {value!r}")
                checked_choice(name, value, menus[name])
        if x is not None and x == y:
            raise ArgumentError(f"x and y must be two settings, but both are {x!r}")
        if not (count := len(results.problems)):
            raise ArgumentError("there are no points to plot")
        problem = checked_integer("problem", problem, -count, count - 1) % count
        with _DRAWING:
            return _draw(results, _settled(results, {**wanted, "problem": problem})).figure

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a page (.html), the `figure` (.png, .svg, .pdf, .jpg) or the `results` (.json, .csv)."""
        with pointing_at_caller():
            if output_kind(path, (*self._kinds, *storage.KINDS)) in storage.KINDS:
                self.results.save(path)
            else:
                super().save(path)

    def _static_data(self, saving: bool) -> Data:
        frames = [self._frame({**self._choice, "plot": plot}) for plot in _menus(self.results)["plot"]]
        return self._holding(frames, _settled(self.results, self._choice)["plot"])

    def _holding(self, frames: list[Data], plot: str) -> Data:
        return {**self.data, "frames": [{**frame, "serial": 0} for frame in frames], "plot": plot}

    def _still(self) -> str:
        *lines, method = str(self.results).split("\n")
        table = "\n".join(lines[:_LINES_SHOWN] + ["…"] * (len(lines) > _LINES_SHOWN))
        return f"{preformatted(table)}<p>{escape(method)}</p>"

    def _answer(self, message: Data) -> Data:
        self._choice = {**self._choice, **message.get("choose", {})}
        return self._frame()

    def _frame(self, choice: Data | None = None) -> Data:
        """All that the page shows at one moment."""
        from tileexplore.views.sweep.drawing import cell_size, to_svg

        with _DRAWING:
            state, results = self._state(), self.results
            choice = _settled(results, self._choice if choice is None else choice)
            plot = _draw(results, choice) if results.points else None
            svg, spots = to_svg(plot) if plot else (None, [])
        ids = {id(point): key for key, point in points_by_id(results).items()}
        shown = {ids[id(point)]: point for _, _, point in spots}
        own = [point for point in results.points if not point.baseline]
        faults = [
            p
            for p in results.points
            if p.status not in ("ok", "unchecked", "skipped") or (p.baseline and p.note)
        ]
        faults.sort(key=lambda point: point.status == "dropped")
        best = results.ranked(results.problems[choice["problem"]])[:1] if results.points else []
        return {
            **state,
            "choice": choice,
            "menus": _menus(results),
            "svg": svg,
            "spots": [[x, y, ids[id(point)]] for x, y, point in spots],
            "cell": plot and cell_size(plot),
            "points": {key: _described(point) for key, point in shown.items()},
            "best": _described(best[0]) if best else None,
            "counts": [[s, n] for s in STATUSES if (n := sum(point.status == s for point in own))],
            "faults": [{"id": ids[id(p)], **_described(p)} for p in faults[:_FAULTS_SHOWN]],
            "method": results.method,
        }

    def _state(self) -> Data:
        return {"serial": 0, "progress": None, "error": None}


@functools.cache
def load_matplotlib() -> None:
    """Draws a blank plot. Beside a busy thread, each of the files that this reads would wait its turn."""
    from tileexplore.views.sweep.drawing import to_svg
    from tileexplore.views.sweep.figures import Plot

    with _DRAWING:
        to_svg(Plot().finish("title", "x", "y"))


def results_view(results: Results) -> View:
    kernels = ", ".join(dict.fromkeys(problem.kernel for problem in results.problems))
    return ResultsView(results, f"Results of {kernels or 'nothing'}")


def save_plot(comparison: Comparison, path: str) -> None:
    from tileexplore.views.sweep import figures

    save_figure(figures.comparison(comparison).figure, path)


def points_by_id(results: Results) -> dict[str, Point]:
    """A point keeps its id while a sweep goes on."""
    found: dict[str, Point] = {}
    for number, problem in enumerate(results.problems):
        own = [point for point in results.points if point.problem == problem]
        found |= {f"{number}:{k}": p for k, p in enumerate(p for p in own if not p.baseline)}
        found |= {f"{number}:b{k}": p for k, p in enumerate(p for p in own if p.baseline)}
    return found


def _menus(results: Results) -> dict[str, list[str]]:
    from tileexplore.views.sweep import figures

    names, problems = list(figures.varying(results)), results.problems
    plots = {
        "configurations": True,
        "size": len(problems) > 1,
        "heat map": len(names) > 1,
        "roofline": any(map(figures.has_roofline, problems)),
    }
    labels = [str(problem) for problem in problems]
    return {
        "plot": [name for name, applies in plots.items() if applies],
        "x": names,
        "y": names,
        "problem": labels,
    }


def _settled(results: Results, choice: Data) -> Data:
    """What is left open, or does not apply yet, gets the usual choice."""
    menus = _menus(results)

    def pick(name: str, options: list[Any]) -> Any:
        return choice.get(name) if choice.get(name) in options else next(iter(options), None)

    x = pick("x", sorted(menus["x"], key=lambda name: name == choice.get("y")))
    return {
        "plot": pick("plot", sorted(menus["plot"], key=lambda plot: plot != "size")),
        "x": x,
        "y": pick("y", [name for name in menus["y"] if name != x]),
        "problem": pick("problem", list(range(len(menus["problem"])))[::-1]),
    }


def _draw(results: Results, choice: Data) -> Any:
    from tileexplore.views.sweep import figures

    problem = results.problems[choice["problem"]]
    match choice["plot"]:
        case "size":
            return figures.sizes(results)
        case "heat map":
            return figures.heat_map(results, problem, choice["x"], choice["y"])
        case "roofline":
            return figures.roofline(results)
    return figures.configurations(results, problem)


def _described(point: Point) -> Data:
    from tileexplore.views.sweep.figures import Speed, figures_of

    speed, facts = Speed.of([point.problem]), []
    for source in ("measured", "recorded", "predicted"):
        if (rate := speed.at(point, source)) is not None:
            facts.append([source, f"{getattr(point, source) * 1e6:.1f} µs, {figures_of(rate)} {speed.unit}"])
    if point.timing:
        facts.insert(1, ["spread", f"{point.timing.spread:.1%} in {len(point.samples)} runs"])
    if point.registers:
        facts.append(["ptxas", f"{point.registers} registers, {point.spill_bytes} B spilled"])
    keywords = ", ".join(f"{name}={as_code(value)}" for name, value in point.settings.items())
    return {
        "label": point.label,
        "problem": point.problem.label,
        "status": point.status,
        "note": point.note,
        "facts": facts,
        "call": None if point.baseline else f"{point.problem.kernel}(...{keywords and ', '}{keywords})",
    }
