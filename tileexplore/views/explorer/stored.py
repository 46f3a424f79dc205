"""Reports worked out ahead, for readers who have no Python."""

from __future__ import annotations

import base64
import os
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tileexplore.views.explorer.controls import Control
from tileexplore.views.explorer.report import Report
from tileexplore.views.explorer.variants import Settings, Variants
from tileexplore.views.view import Data, to_json

NOTEBOOK_BYTES = 100_000  # of data in a notebook's copy, which leaves out any part that does not fit


def chosen(variants: Variants, controls: Sequence[Control], start: Settings, limit: int) -> list[Report]:
    """`start` and its fixes, then the controls' other configurations, then the fixes of those."""
    reports: dict[str, Report] = {}

    def candidates() -> Iterator[Settings]:
        yield start
        yield from _fixed(reports[variants.key(start)])
        yield from nearest_first(variants, controls, start)
        for report in list(reports.values()):
            yield from _fixed(report)

    for settings in candidates():
        if (key := variants.key(settings)) not in reports:
            reports[key] = variants.report(settings)
        if len(reports) == limit:
            break
    return list(reports.values())


def _fixed(report: Report) -> Iterator[Settings]:
    for found in report.diagnostics():
        yield from ({**report.settings, **fix.changes} for fix in found.fixes if not fix.edit)


def nearest_first(variants: Variants, controls: Sequence[Control], start: Settings) -> Iterator[Settings]:
    """Every configuration: those that move one control from `start`, then two, and so on.

    Among equals, small moves come first, so each control has somewhere to go under any cap.
    """
    seen, level = {variants.key(start)}, [start]
    yield start
    while level:
        parents, level = level, []
        for settings in parents:
            moves = [
                (abs(k - (control.position(settings[control.name]) or 0)), control.name, value)
                for control in controls
                for k, value in enumerate(control.values)
            ]
            for _, name, value in sorted(moves, key=lambda move: move[0]):
                moved = {**settings, name: value}
                if (key := variants.key(moved)) not in seen:
                    seen.add(key)
                    level.append(moved)
                    yield moved


def finish(reports: Sequence[Report]) -> None:
    """Runs NVIDIA's tools on all cores, and shows progress if it takes long and someone is there to see."""
    from tqdm import tqdm

    def make(report: Report) -> None:
        for name in report.part_names(everything=True):
            report.part(name)

    is_quiet = "ipykernel" not in sys.modules and not sys.stderr.isatty()
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        done = pool.map(make, reports)
        list(tqdm(done, "Compiling for the page", len(reports), leave=False, delay=5, disable=is_quiet))
    finally:
        pool.shutdown(cancel_futures=True)


def store(reports: Iterable[Report], everything: bool) -> Data:
    """`configurations` gives each part's position in `parts`, which holds equal parts once.

    For a page each part is deflated, and the browser unpacks only those that are looked at.
    """
    room = NOTEBOOK_BYTES
    positions: dict[str, int] = {}
    parts: list[Data | str] = []
    configurations: dict[str, dict[str, int]] = {}
    for report in reports:
        names = configurations[report.key] = {}
        for name in report.part_names(everything):
            text = to_json(part := report.part(name))
            if text not in positions and not everything:
                if len(text) > room and names:
                    continue
                room -= len(text)
            if text not in positions:
                positions[text] = len(parts)
                parts.append(base64.b64encode(zlib.compress(text.encode())).decode() if everything else part)
            names[name] = positions[text]
    return {"configurations": configurations, "parts": parts}
