"""Results as CSV, in which the user's text stays text."""

from __future__ import annotations

import csv
import io
from typing import TYPE_CHECKING, Any

from tileexplore.bench.points import plain_setting

if TYPE_CHECKING:
    from tileexplore.bench.results import Results

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def as_csv(results: Results) -> bytes:
    names = list(dict.fromkeys(name for point in results.points for name in point.settings))
    figures = ("measured_us", "spread", "runs", "predicted_us", "recorded_us", "registers", "spill_bytes")
    rows: list[list[Any]] = [
        ["kernel", "problem", "configuration", *names, "status", *figures, "device", "note"]
    ]
    for point in results.points:
        settings = [plain_setting(point.settings[name]) if name in point.settings else "" for name in names]
        measured, predicted, recorded = (
            seconds and round(seconds * 1e6, 3)
            for seconds in (point.measured, point.predicted, point.recorded)
        )
        spread = point.timing and round(point.timing.spread, 4)
        numbers = [
            measured,
            spread,
            len(point.samples),
            predicted,
            recorded,
            point.registers,
            point.spill_bytes,
        ]
        described = [point.problem.kernel, point.problem.label, point.label]
        rows.append([*described, *settings, point.status, *numbers, results.device, point.note])
    text = io.StringIO()
    csv.writer(text).writerows([list(map(_inert, row)) for row in rows])
    return text.getvalue().encode("utf-8-sig", "replace")  # Excel needs the mark to see UTF-8


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_risky = isinstance(cell, str) and (
        cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith(_FORMULA_STARTS)
    )
    return f"'{cell}" if is_risky else cell
