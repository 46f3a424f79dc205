"""Results as matplotlib figures. Each series says whether it is measured, predicted or recorded."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator

from tileexplore.bench.compare import Comparison
from tileexplore.bench.points import Point, Problem, setting_text
from tileexplore.bench.results import Results
from tileexplore.views.figures import NotebookFigure

# The light theme of static/mount.css. In a page, each becomes that theme's variable.
COLORS = {
    "bg": "#fefefe",
    "line": "#d3d9e0",
    "fg": "#1b2129",
    "muted": "#5c6775",
    "blue": "#0072b2",
    "orange": "#c25400",
    "green": "#00805e",
    "purple": "#a8508a",
}
_LOOKS: dict[str, dict[str, Any]] = {
    "predicted": {"marker": "o", "color": COLORS["muted"], "markerfacecolor": "none", "markersize": 5},
    "recorded": {"marker": "D", "color": COLORS["green"], "markersize": 4.5},
    "measured": {"marker": "o", "color": COLORS["blue"], "markersize": 5.5},
}
_TIMED = ("ok", "unchecked")
_DASHES = ("-", (0, (6, 2)), (0, (1, 1.5)), "-.")
_HUES = ("blue", "orange", "green", "muted")  # of configurations, where each has a line


class Plot:
    """A figure, and where each point lies in it."""

    def __init__(self, size: tuple[float, float] = (8.7, 3.9)) -> None:
        self.figure = NotebookFigure(figsize=size, layout="constrained", facecolor=COLORS["bg"])
        self.axes = axes = self.figure.subplots()
        self.spots: list[tuple[float, float, Point]] = []
        self.has_cells = False  # each spot is the middle of a cell of side 1
        axes.set_facecolor(COLORS["bg"])
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(COLORS["line"])
        axes.tick_params(which="both", color=COLORS["line"], labelcolor=COLORS["muted"], labelsize=9)
        axes.grid(color=COLORS["line"], linewidth=0.5)
        axes.set_axisbelow(True)

    def series(self, spots: Sequence[tuple[float, float, Point]], label: str | None, **look: Any) -> None:
        if spots:
            xs, ys, _ = zip(*spots, strict=True)
            self.axes.plot(xs, ys, label=label and _literal(label), **{"linestyle": "none", **look})
            self.spots += spots

    def mark_unchecked(self) -> None:
        if spots := [(x, y) for x, y, point in self.spots if point.status == "unchecked"]:
            look: dict[str, Any] = {"color": COLORS["orange"], "markerfacecolor": "none", "markersize": 10}
            self.axes.plot(*zip(*spots, strict=True), "s", label="not checked", markeredgewidth=0.7, **look)

    def finish(self, title: str, x: str, y: str) -> Plot:
        self.axes.set_title(_literal(title), loc="left", fontsize=10, color=COLORS["fg"])
        self.axes.set_xlabel(_literal(x), fontsize=9.5, color=COLORS["muted"])
        self.axes.set_ylabel(_literal(y), fontsize=9.5, color=COLORS["muted"])
        if labels := self.axes.get_legend_handles_labels()[1]:
            columns = max(min(len(labels), 110 // (max(map(len, labels)) + 6)), 1)
            self.figure.legend(
                loc="outside lower center", ncols=columns, frameon=False, fontsize=9, labelcolor=COLORS["fg"]
            )
        return self


class Speed(NamedTuple):
    unit: str
    amount: Callable[[Problem], float]

    @classmethod
    def of(cls, problems: Sequence[Problem]) -> Speed:
        if any(problem.flops for problem in problems):
            return cls("TFLOP/s", lambda problem: problem.flops / 1e12)
        return cls("GB/s", lambda problem: problem.bytes_moved / 1e9)

    def at(self, point: Point, source: str) -> float | None:
        seconds = getattr(point, source) if point.status in _TIMED else None
        return seconds and self.amount(point.problem) / seconds


def _literal(text: str) -> str:
    """matplotlib takes text between dollars for a formula, and hides a label that starts with `_`."""
    text = "".join(letter if letter.isprintable() else " " for letter in text[:120])
    return text.replace("$", r"\$").replace("_", " _", text.startswith("_"))


def _source(results: Results) -> str:
    return "measured" if results.device else "predicted"


def _named(results: Results, source: str) -> str:
    gpu = (results.recorded_on or "").partition(" (")[0]
    return {"measured": f"measured on {results.device}", "recorded": f"recorded on {gpu}"}.get(
        source, "predicted for an H100"
    )


def _baselines(results: Results) -> list[tuple[str, str, list[Point], dict[str, Any]]]:
    """Each one's label, source, points and line."""
    source = "measured" if results.device else "recorded"
    timed = [point for point in results.points if point.baseline and getattr(point, source)]
    return [
        (
            f"{name}, {source}",
            source,
            [point for point in timed if point.baseline == name],
            {"color": COLORS["purple"], "linestyle": dashes, "linewidth": 1.4},
        )
        for name, dashes in zip(dict.fromkeys(point.baseline for point in timed), itertools.cycle(_DASHES))
    ]


def configurations(results: Results, problem: Problem) -> Plot:
    plot, speed = Plot(), Speed.of([problem])
    own = [p for p in results.points if p.problem == problem and not p.baseline]
    tried = sorted(
        (p for p in own if p.status in (*_TIMED, "wrong", "failed")), key=lambda p: p.predicted or 0
    )
    for source, look in _LOOKS.items():
        spots = [(x, y, p) for x, p in enumerate(tried, 1) if (y := speed.at(p, source))]
        plot.series(spots, _named(results, source), **look)
    plot.mark_unchecked()
    faults = [(x, 0.0, point) for x, point in enumerate(tried, 1) if point.status not in _TIMED]
    plot.series(
        faults, "wrong or failed", marker="X", color=COLORS["orange"], markersize=7, clip_on=False, zorder=4
    )
    for label, source, points, line in _baselines(results):
        for point in (point for point in points if point.problem == problem):
            plot.axes.axhline(speed.at(point, source) or 0, label=_literal(label), **line)
    if ranked := results.ranked(problem):
        place = next(x for x, point in enumerate(tried, 1) if point is ranked[0])
        ring: dict[str, Any] = {
            "markersize": 12,
            "markerfacecolor": "none",
            "color": COLORS["fg"],
            "label": "best",
        }
        plot.axes.plot([place], [speed.at(ranked[0], _source(results)) or 0], "o", **ring)
    plot.axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    plot.axes.set(xlim=(0.3, max(len(tried), 5) + 0.7), ylim=(0, plot.axes.get_ylim()[1] * 1.06))
    return plot.finish(str(problem), "configurations, in the time model's order", speed.unit)


def _fastest(results: Results, problem: Problem) -> list[Point]:
    return (results.ranked(problem) or results.ranked(problem, unchecked=True))[:1]


def sizes(results: Results) -> Plot:
    plot, problems, source = Plot(), results.problems, _source(results)
    speed, numbers = Speed.of(problems), [problem.size for problem in problems]
    is_numeric = all(numbers) and len(set(numbers)) == len(numbers)
    place = {problem: (problem.size or 0) if is_numeric else k for k, problem in enumerate(problems)}

    def spots(points: Sequence[Point], source: str) -> list[tuple[float, float, Point]]:
        found = [(place[p.problem], y, p) for p in points if (y := speed.at(p, source))]
        return sorted(found, key=lambda spot: spot[0])

    own = [point for point in results.points if not point.baseline and point.status in _TIMED]
    lines = {label: [p for p in own if p.label == label] for label in sorted({p.label for p in own})}
    if len(lines) > len(_HUES):
        plot.series(spots(own, source), f"others, {source}", **_LOOKS[source] | {"alpha": 0.35})
        lines = {"best at each size": [p for problem in problems for p in _fastest(results, problem)]}
    for (label, points), hue in zip(lines.items(), _HUES, strict=False):
        look = _LOOKS[source] | {"color": COLORS[hue], "linestyle": "-" if results.device else "--"}
        plot.series(spots(points, source), f"{label}, {source}", **look)
    for count, (points, hue) in enumerate(zip(lines.values(), _HUES, strict=False)):
        legend = None if count else _named(results, "recorded")
        plot.series(spots(points, "recorded"), legend, **_LOOKS["recorded"] | {"color": COLORS[hue]})
    plot.mark_unchecked()
    for label, origin, points, line in _baselines(results):
        plot.series(spots(points, origin), label, marker="s", markersize=4, **line)
    if is_numeric:
        plot.axes.set_xscale("log", base=2)
        plot.axes.minorticks_off()
    ticks = [f"{p.size:.15g}" for p in problems] if is_numeric else _size_labels(problems)
    plot.axes.set_xticks(list(place.values()), ticks)
    plot.axes.set_ylim(bottom=0)
    return plot.finish(f"{problems[0].kernel}, {_named(results, source)}", "size", speed.unit)


def _size_labels(problems: Sequence[Problem]) -> list[str]:
    """Each one's extents, shapes and dtypes, a line for each, but for those that all of them share."""
    words = [re.findall(r"[^\s,\[]*\[[^\]]*\]|[^\s,]+", problem.label) for problem in problems]
    shared = set.intersection(*map(set, words))
    return [
        "\n".join(map(_literal, [word for word in each if word not in shared] or each))
        + (f"\nsize {p.size:g}" if p.size and words.count(each) > 1 else "")
        for p, each in zip(problems, words, strict=True)
    ]


def varying(results: Results) -> dict[str, list[str]]:
    """The settings that take more than one value, with their values."""
    found: dict[str, dict[str, Any]] = {}
    for point in results.points:
        for name, value in point.settings.items():
            found.setdefault(name, {})[setting_text(value)] = value if type(value) in (int, float) else 0
    return {
        name: sorted(seen, key=lambda text: (seen[text], text))
        for name, seen in found.items()
        if len(seen) > 1
    }


def heat_map(results: Results, problem: Problem, x: str, y: str) -> Plot:
    plot, speed, source, values = Plot(), Speed.of([problem]), _source(results), varying(results)
    cells: dict[tuple[int, int], Point] = {}
    faults = [p for p in results.points if p.problem == problem and p.status not in (*_TIMED, "skipped")]
    for point in (*results.ranked(problem, unchecked=True), *faults):
        if x in point.settings and y in point.settings:
            column, row = (values[name].index(setting_text(point.settings[name])) for name in (x, y))
            cells.setdefault((row, column), point)
    grid = np.full((len(values[y]), len(values[x])), np.nan)
    for cell, point in cells.items():
        grid[cell] = speed.at(point, source) or np.nan
    top = np.nanmax(grid, initial=1e-9)
    low = min(np.nanmin(grid, initial=top), 0.9 * top)
    edges = (np.arange(extent + 1) - 0.5 for extent in grid.shape[::-1])
    look: dict[str, Any] = {
        "cmap": colormaps["cividis"].resampled(16),
        "edgecolors": COLORS["bg"],
        "linewidth": 1.5,
    }
    mesh = plot.axes.pcolormesh(*edges, grid, vmin=low, vmax=top, **look)
    for (row, column), point in cells.items():
        value, earlier = grid[row, column], speed.at(point, "recorded")
        text = point.status if np.isnan(value) else figures_of(value)
        text += ", unchecked" * (point.status == "unchecked")
        text += f"\nrecorded {figures_of(earlier)}" if earlier else ""
        ink = COLORS["orange"] if np.isnan(value) else "#000001" if value > (low + top) / 2 else "#fffffe"
        if grid.size <= 100:
            plot.axes.text(column, row, text, ha="center", va="center", color=ink, fontsize=9)
        plot.spots.append((column, row, point))
    plot.has_cells = True
    bar = plot.figure.colorbar(mesh, pad=0.015)
    bar.set_label(f"{speed.unit}, {source}", color=COLORS["muted"], fontsize=9.5)
    bar.ax.tick_params(color=COLORS["line"], labelcolor=COLORS["muted"], labelsize=9)
    bar.outline.set_visible(False)
    plot.axes.grid(False)
    plot.axes.set_xticks(range(grid.shape[1]), map(_literal, values[x]))
    plot.axes.set_yticks(range(grid.shape[0]), map(_literal, values[y]))
    others = ", ".join(name for name in values if name not in (x, y))
    return plot.finish(
        f"{problem}: {_named(results, source)}{f', best over {others}' if others else ''}", x, y
    )


def figures_of(number: float) -> str:
    return f"{number:.0f}" if number >= 100 else f"{number:.3g}"


def has_roofline(problem: Problem) -> bool:
    return bool(problem.bytes_moved and problem.flops + problem.other_flops)


def roofline(results: Results) -> Plot:
    plot, points = Plot(), [point for point in results.points if has_roofline(point.problem)]
    speed = Speed("TFLOP/s", lambda problem: (problem.flops + problem.other_flops) / 1e12)

    def spots(chosen: Sequence[Point], source: str) -> list[tuple[float, float, Point]]:
        found = ((speed.at(point, source), point) for point in chosen if has_roofline(point.problem))
        return [(speed.amount(p.problem) * 1e12 / p.problem.bytes_moved, y, p) for y, p in found if y]

    for source in (_source(results), "recorded"):
        plot.series(
            spots([p for p in points if not p.baseline], source), _named(results, source), **_LOOKS[source]
        )
    plot.mark_unchecked()
    for label, source, own, _ in _baselines(results):
        plot.series(
            spots(own, source), label, marker="_", color=COLORS["purple"], markersize=16, markeredgewidth=2
        )
    memory, compute = (results.ceilings.get(f"{kind}_per_second", 0) / 1e12 for kind in ("bytes", "flops"))
    ridge = compute / memory if compute and memory else None
    reach = [*(x for x, _, _ in plot.spots), *([ridge] if ridge else [])] or [1]
    left, right, origin = min(reach) / 4, max(reach) * 4, "measured" if results.device else "recorded"
    if memory:
        label, end = f"device copy, {memory * 1e3:.0f} GB/s, {origin}", ridge or right
        plot.axes.plot(
            [left, end], [left * memory, end * memory], color=COLORS["fg"], linewidth=1.2, label=label
        )
    if ridge:
        label = f"cuBLAS in bfloat16, {compute:.0f} TFLOP/s, {origin}"
        plot.axes.plot([ridge, right], [compute] * 2, "--", color=COLORS["fg"], linewidth=1.2, label=label)
    plot.axes.set(xscale="log", yscale="log", xlim=(left, right))
    for axis in (plot.axes.xaxis, plot.axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value:g}")
        axis.set_minor_formatter(lambda value, _: f"{value:g}" if f"{value:e}"[0] in "25" else "")
    title = results.problems[0].kernel + ("" if memory else ": the ceilings are measured when the sweep ends")
    return plot.finish(title, "flops for each byte of input and output", speed.unit)


def comparison(found: Comparison) -> Plot:
    """A row for each kernel: both latencies on the left, and the speed-up with its noise on the right."""
    rows = [row for row in found.rows if row.old and (row.new or row.fault) and not row.is_baseline]
    plot, places = Plot((11, 1.7 + 0.42 * len(rows))), np.arange(len(rows))
    left = plot.axes
    grid = plot.figure.add_gridspec(1, 2, width_ratios=(3, 2))
    left.set_subplotspec(grid[0])
    right = plot.figure.add_subplot(grid[1], sharey=left)
    for shift, name, hue in ((-0.19, "original", "muted"), (0.19, "current", "blue")):
        times = [(row.old if shift < 0 else row.new) or 0 for row in rows]
        bars = left.barh(
            places + shift, np.array(times) * 1e6, 0.36, color=COLORS[hue], label=f"{name}, measured"
        )
        texts = [f"{seconds * 1e6:.1f}" if seconds else "" for seconds in times]
        left.bar_label(bars, texts, padding=2, fontsize=8)
    left.set_yticks(
        places,
        [_literal(f"{row.problem}\n{row.label}").replace(f" {row.label}", f"\n{row.label}") for row in rows],
        fontsize=8,
    )
    left.margins(x=0.12)
    left.invert_yaxis()
    hues = {"faster": "green", "REGRESSION": "orange", "noise": "muted"}
    for place, row in zip(places, rows, strict=True):
        if not row.new:
            right.plot(1, place, "X", color=COLORS["orange"], markersize=8)
            text = f"now {row.fault.partition(':')[0]}: regression"
            right.annotate(
                text, (1, place), (8, -3), textcoords="offset points", fontsize=8, color=COLORS["orange"]
            )
            continue
        right.barh(place, 2 * row.noise, 0.7, 1 - row.noise, color=COLORS["line"])
        right.plot(row.speed_up, place, "o", color=COLORS[hues[row.verdict]])
        text = f"{row.speed_up:.2f}× {row.verdict.lower()}"
        right.annotate(text, (row.speed_up, place), (7, -3), textcoords="offset points", fontsize=8)
    right.axvline(1, color=COLORS["muted"], linewidth=0.8)
    right.spines[["top", "right", "left"]].set_visible(False)
    right.tick_params(left=False, labelleft=False, labelsize=9)
    right.use_sticky_edges = False
    right.margins(x=0.4)
    right.set_xlabel("speed-up; the grey band is noise", fontsize=9.5, color=COLORS["muted"])
    return plot.finish(found.title, "latency, µs", "")
