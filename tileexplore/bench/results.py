"""What a sweep found, as plain data."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import tileexplore
from tileexplore.analysis.time.rates import FITTED_GPUS
from tileexplore.bench import storage
from tileexplore.bench.points import STATUSES, Point, Problem
from tileexplore.bench.spreadsheet import as_csv
from tileexplore.errors import ArgumentError, DeviceError
from tileexplore.files import check_output, write_whole
from tileexplore.hardware.targets import DEFAULT_TARGET, TARGETS, gpu_of
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.cuda import driver

_ROWS_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Results:
    """Print it for a table. `device` is None if nothing was measured."""

    points: Sequence[Point]
    device: str | None
    cache: str = "cold"
    reference: str = ""  # what outputs were checked against
    ceilings: Mapping[str, float] = field(default_factory=dict)  # measured, or else recorded
    recorded_on: str | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))

    @property
    def problems(self) -> list[Problem]:
        return list(dict.fromkeys(point.problem for point in self.points))

    def ranked(self, problem: Problem | None = None, unchecked: bool = False) -> list[Point]:
        """The configurations that passed their check, fastest first, of one problem: by default the last.

        With `unchecked`, those that were only predicted are among them.
        """
        if not isinstance(problem, Problem | None):
            raise ArgumentError(f"ranked takes one of results.problems, got {problem!r:.60}")
        problem = problem or (self.points[-1].problem if self.points else None)
        statuses = ("ok", "unchecked") if unchecked else ("ok",)
        right = [p for p in self.points if p.problem == problem and p.status in statuses and not p.baseline]
        return sorted(right, key=lambda p: (not p.final, p.measured or p.predicted or 0))

    @property
    def best(self) -> Point | None:
        """The first of `ranked()`, or None. Its `settings` are keywords for a call."""
        return next(iter(self.ranked()), None)

    @property
    def method(self) -> str:
        checked = f"Checked against {self.reference}." if self.reference else "Outputs were not checked."
        if self.device:
            cache = "L2 flushed before each" if self.cache == "cold" else "L2 warm"
            return f"Measured on {self.device}: medians of interleaved runs, {cache}. {checked}"
        has_records = any(point.recorded for point in self.points)
        recorded = f" Recorded times are from {self.recorded_on}." if has_records else ""
        named = {str(point.settings.get("target") or DEFAULT_TARGET.name) for point in self.points}
        gpus = sorted({gpu_of(TARGETS[name]).name if name in TARGETS else name for name in named})
        others = ", ".join(name for name in gpus if name.upper() not in FITTED_GPUS)
        unfitted = f" The model is unfitted to the {others}." if others else ""
        where = f"Predicted for the {', '.join(gpus or [DEFAULT_TARGET.example])} by the time model"
        return f"{where}: nothing was timed here.{unfitted}{recorded} {checked}"

    def show(self) -> Any:
        """The plots, which display themselves in a notebook and have `figure` and `save`."""
        return tileexplore._results_view(self)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """As .json, or as .csv. Without `overwrite`, JSON replaces only a file of readable results."""
        with pointing_at_caller():
            storage.save(self, path, overwrite)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """A row for each point, with times in microseconds."""
        with pointing_at_caller():
            check_output(path, ["csv"])
            write_whole(path, as_csv(self))

    def __repr__(self) -> str:
        return "\n".join([*(line for problem in self.problems for line in self._table(problem)), self.method])

    def _table(self, problem: Problem) -> list[str]:
        own, ranked = [p for p in self.points if p.problem == problem], self.ranked(problem, unchecked=True)
        shown = [*(p for p in own if p.baseline and p.status == "ok"), *ranked[:_ROWS_SHOWN]]
        columns = {
            "measured us": [_micro(p.measured) for p in shown],
            "spread": [f"{p.timing.spread:.1%}" if p.timing else "" for p in shown],
            "predicted us": [_micro(p.predicted) for p in shown],
            "recorded us": [_micro(p.recorded) for p in shown],
            "": ["unchecked" * (p.status == "unchecked") for p in shown],
        }
        labels = ["", *(p.label for p in shown)]
        lines = aligned(list(zip(labels, *([k, *v] for k, v in columns.items() if any(v)), strict=True)))
        faults = [p for p in own if p.status in ("wrong", "failed") or (p.baseline and p.note)]
        lines += [
            f"{p.label}: {'' if p.status == 'ok' else f'{p.status}: '}{p.note}" for p in faults[:_ROWS_SHOWN]
        ]
        lines += dict.fromkeys(p.note for p in own if p.status == "unchecked")
        if not ranked:
            lines += [f"{p.label}: dropped: {p.note}" for p in own if p.status == "dropped"][:_ROWS_SHOWN]
        counts = {s: sum(p.status == s and not p.baseline for p in own) for s in STATUSES}
        return [
            f"{problem}: {', '.join(f'{n} {status}' for status, n in counts.items() if n)}",
            *filter(None, lines),
        ]


def load(path: str | os.PathLike[str]) -> Results:
    """Reads what `Results.save` or `tileexplore bench --save` wrote, in this or any earlier version."""
    return Results(**storage.read(path))


def _micro(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1e6:.1f}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table, with its first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in rows
    ]


def versions() -> dict[str, str]:
    from tileexplore.codegen.cuda.nvrtc import version

    found = {"tileexplore": tileexplore.__version__, "python": platform.python_version()}
    if not driver.why_unavailable():
        number = driver.call("cuDriverGetVersion")
        found["driver"] = f"CUDA {number // 1000}.{number % 1000 // 10}"
        with suppress(DeviceError):
            found["nvrtc"] = ".".join(map(str, version()))
    return found | {name: str(sys.modules[name].__version__) for name in ("torch",) if name in sys.modules}
