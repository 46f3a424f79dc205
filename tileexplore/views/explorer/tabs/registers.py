"""The Registers tab after ptxas: what is live at each stretch of the SASS."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tileexplore.runtime.reports.live_ranges import Owner, Step
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data

_MOST_STEPS, _MOST_RANGES = 44, 7  # each step has room for its line's number


def sass_role(
    steps: Sequence[Step],
    group: Callable[[Owner], Hashable],
    describe: Callable[[Any], Data],
    rest: str,
    places: Places,
) -> Data:
    """A range for each of the largest groups of owners, and one for the `rest`, with those of no group."""
    size = -(-len(steps) // _MOST_STEPS)
    steps = [max(steps[k : k + size], key=lambda step: step.held.total()) for k in range(0, len(steps), size)]
    held = [Counter(map(group, step.held.elements())) for step in steps]
    most = Counter[Hashable]()
    for each in held:
        most |= each
    groups = [key for key, _ in most.most_common() if key][:_MOST_RANGES]
    ranges = [describe(key) | {"held": [each[key] for each in held]} for key in groups]
    others = [each.total() - sum(each[key] for key in groups) for each in held]
    totals = [each.total() for each in held]
    return {
        "name": "all",
        "peak": max(totals),
        "peakStep": totals.index(max(totals)),
        "steps": [{"op": step.opcode, "places": places.of(step.loc)} for step in steps],
        "ranges": ranges
        + [{"name": rest, "type": "", "tiles": [], "places": [], "held": others}] * any(others),
        "fromSass": True,
    }
