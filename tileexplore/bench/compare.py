"""Compares two sets of measurements, and tells change from noise."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from tileexplore.bench.points import Point, plain_settings
from tileexplore.bench.results import Results, aligned
from tileexplore.errors import ArgumentError

THRESHOLD = 0.05  # a GPU's clock moves by a few percent between runs, which no one run's spread shows
_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class Change:
    """Of one configuration or baseline on one problem. Times are medians, in seconds."""

    problem: str
    label: str
    is_baseline: bool
    old: float | None
    new: float | None
    noise: float  # the share of change that means nothing
    fault: str = ""  # why there is no new time, if it is the kernel's fault

    @property
    def speed_up(self) -> float:
        return self.old / self.new if self.old and self.new else math.nan

    @property
    def verdict(self) -> str:
        if not self.new:
            return "REGRESSION" if self.old and self.fault and not self.is_baseline else "absent"
        if not self.old:
            return "new"
        if max(self.speed_up, 1 / self.speed_up) <= 1 + self.noise:
            return "noise"
        return "faster" if self.speed_up > 1 else "slower" if self.is_baseline else "REGRESSION"


@dataclass(frozen=True, repr=False)
class Comparison:
    title: str
    rows: list[Change]
    warnings: list[str]

    @property
    def regressions(self) -> list[Change]:
        return [row for row in self.rows if row.verdict == "REGRESSION"]

    def __repr__(self) -> str:
        table = [["", "original us", "current us", "speed-up", "noise", ""]]
        for problem in dict.fromkeys(row.problem for row in self.rows):
            table.append([problem, *[""] * 5])
            for row in (row for row in self.rows if row.problem == problem):
                times = [f"{seconds * 1e6:.1f}" if seconds else "-" for seconds in (row.old, row.new)]
                change = [f"{row.speed_up:.3f}", f"{row.noise:.1%}"] if row.old and row.new else ["-", "-"]
                table.append(
                    [f"  {row.label}{' (baseline)' * row.is_baseline}", *times, *change, row.verdict]
                )
        faults = [f"{row.problem}, {row.label}: {row.fault}" for row in self.rows if row.fault]
        count = len(self.regressions)
        total = f"{count or 'No'} regression{'s' * (count != 1)}."
        return "\n".join([self.title, *aligned(table), *faults, *self.warnings, total])


def compare_results(old: Results, new: Results, threshold: float = THRESHOLD) -> Comparison:
    """Each kernel's old and new time, and its speed-up.

    A change counts if it exceeds `threshold`, and three standard errors of the two medians.
    """
    if not isinstance(threshold, int | float) or not 0 <= threshold < math.inf:
        raise ArgumentError(f"the threshold must be a share from 0 up, got {threshold!r}")
    for name, results in (("original", old), ("current", new)):
        if not isinstance(results, Results):
            raise ArgumentError(f"expected results, as te.bench.load gives, got {type(results).__name__}")
        if not results.device:
            raise ArgumentError(
                f"the {name} results hold no measurement, and predictions cannot show a regression"
            )
    alike = {name for each in (old, new) for name, n in Counter(map(str, each.problems)).items() if n > 1}
    before, after = ({_key(point, alike): point for point in each.points} for each in (old, new))
    if not any(point.samples and key in after for key, point in before.items()):
        raise ArgumentError("the two results have no measured configuration in common")
    rows = [_change(key[0], before.get(key), after.get(key), threshold) for key in before | after]
    warnings = [
        f"The {what} differ: {a} then, and {b} now."
        for what, a, b in (("devices", old.device, new.device), ("L2 caches", old.cache, new.cache))
        if a != b
    ]
    title = f"{old.created} against {new.created}, measured on {new.device}"
    return Comparison(title, [row for row in rows if row.old or row.new], warnings)


def _key(point: Point, alike: Collection[str]) -> tuple[str, str | None, str]:
    """Settings match in any order, and as a file holds them. Sizes tell `alike` problems apart."""
    name, size = str(point.problem), point.problem.size
    name += f", size {size:.15g}" if name in alike and size is not None else ""
    return name, point.baseline, json.dumps(plain_settings(point.settings), sort_keys=True)


def _change(problem: str, old: Point | None, new: Point | None, threshold: float) -> Change:
    either = new or old
    assert either
    errors = [point.timing.error for point in (old, new) if point and point.timing]
    noise = max(threshold, _STANDARD_ERRORS * math.hypot(*errors))
    fault = f"{new.status}: {new.note}" if new and new.status not in ("ok", "unchecked", "skipped") else ""
    times = (old.measured if old else None, new.measured if new else None)
    return Change(problem, either.label, bool(either.baseline), *times, noise, fault)
