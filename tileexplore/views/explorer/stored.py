"""Reports worked out ahead, for readers who have no Python."""

from __future__ import annotations

import base64
import itertools
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import inf, prod

from tileexplore.console import is_watched, progress
from tileexplore.views.explorer.controls import Control, Settings
from tileexplore.views.explorer.report import Depth, Report
from tileexplore.views.explorer.variants import Variants
from tileexplore.views.view import Data, check_page_size, to_json

NOTEBOOK_BYTES = 100_000  # of data in a notebook's copy, which leaves out any part that does not fit
_SAMPLE = 4  # configurations, from which a page's size is foretold


def page_data(
    variants: Variants, controls: Sequence[Control], start: Settings, limit: int, depth: Depth
) -> Data:
    """`start` and its fixes are stored down to machine code, and other configurations to `depth`.

    A page that does not go all the way down also keeps to moves of one control.
    """
    sizes = [len(control.values) for control in controls]
    count = prod(sizes) if depth is Depth.MACHINE else 1 + sum(sizes) - len(sizes)
    count = min(count, limit)
    nearest = itertools.islice(nearest_first(variants, controls, start), count)
    configurations = _chosen(variants, start, nearest, depth)
    reports = list(itertools.islice(configurations, min(limit, _SAMPLE)))
    if count > _SAMPLE:  # a page that will be too large is better refused before the wait
        first, all_four = (
            len(to_json(_page((r, depth) for r, _ in some))) for some in (reports[:1], reports)
        )
        each = (all_four - first) // (_SAMPLE - 1)
        check_page_size(
            first + each * (count - 1), f"save fewer than its {count:,} configurations, with limit"
        )
    reports += itertools.islice(configurations, limit - len(reports))
    _finish(reports)
    return _page(reports)


def _chosen(
    variants: Variants, start: Settings, others: Iterable[Settings], depth: Depth
) -> Iterator[tuple[Report, Depth]]:
    """`start` and its fixes, then the others, then the fixes of those."""
    reports: dict[str, Report] = {}

    def new(candidates: Iterable[Settings], depth: Depth) -> Iterator[tuple[Report, Depth]]:
        for settings in candidates:
            if (key := variants.key(settings)) not in reports:
                reports[key] = variants.report(settings)
                yield reports[key], depth

    yield from new([start], Depth.MACHINE)
    yield from new(_fixed(reports[variants.key(start)]), Depth.MACHINE)
    yield from new(others, depth)
    for report in list(reports.values()) if depth is Depth.MACHINE else ():
        yield from new(_fixed(report), depth)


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
                moved = variants.moved(settings, {name: value})
                if (key := variants.key(moved)) not in seen:
                    seen.add(key)
                    level.append(moved)
                    yield moved


def _finish(reports: Sequence[tuple[Report, Depth]]) -> None:
    """Runs NVIDIA's tools on all cores, and shows progress if it takes long and someone is there to see."""

    def make(report: Report, depth: Depth) -> None:
        for name in report.part_names(depth):
            report.part(name)

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        with progress("Compiling for the page", len(reports), delay=5, shown=is_watched()) as advance:
            for _ in pool.map(make, *zip(*reports, strict=True)):
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)


def _page(reports: Iterable[tuple[Report, Depth]]) -> Data:
    return store(((r.key, name, r.part(name)) for r, depth in reports for name in r.part_names(depth)), True)


def store(named: Iterable[tuple[str, str, Data]], deflated: bool, room: float = inf) -> Data:
    """Of each configuration's key, part's name, and part. Any but the first is left out if there is no room.

    `configurations` gives each part's position in `parts`, which holds equal parts once. The browser unpacks
    only those that are looked at.
    """
    positions: dict[str, int] = {}
    parts: list[Data | str] = []
    configurations: dict[str, dict[str, int]] = {}
    for key, name, part in named:
        names = configurations.setdefault(key, {})
        if (text := to_json(part)) not in positions:
            packed = base64.b64encode(zlib.compress(text.encode())).decode() if deflated else text
            if len(packed) > room and names:
                continue
            room -= len(packed)
            positions[text] = len(parts)
            parts.append(packed if deflated else part)
        names[name] = positions[text]
    return {"configurations": configurations, "parts": parts}
