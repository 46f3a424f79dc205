"""Reports worked out ahead, for readers who have no Python."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterable, Iterator, Sequence

from tileexplore.views.explorer.controls import Control
from tileexplore.views.explorer.report import Report
from tileexplore.views.explorer.variants import Settings, Variants
from tileexplore.views.view import Data, to_json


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


def store(reports: Iterable[Report], everything: bool) -> Data:
    """`configurations` gives each part's position in `parts`, which holds equal parts once.

    For a page each part is deflated, and the browser unpacks only those that are looked at.
    """
    positions: dict[str, int] = {}
    parts: list[Data | str] = []
    configurations: dict[str, dict[str, int]] = {}
    for report in reports:
        names = configurations[report.key] = {}
        for name in report.part_names(everything):
            text = to_json(part := report.part(name))
            if text not in positions:
                positions[text] = len(parts)
                parts.append(base64.b64encode(zlib.compress(text.encode())).decode() if everything else part)
            names[name] = positions[text]
    return {"configurations": configurations, "parts": parts}
