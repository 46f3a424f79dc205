"""The Registers tab: what is live at each stretch of the SASS, by the line that wrote it."""

from __future__ import annotations

from collections import Counter

from tileexplore.errors import Location
from tileexplore.foreign.analysis.registers import register_steps
from tileexplore.foreign.compiled import CompiledForeign
from tileexplore.hardware.occupancy import register_limit
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data

_MOST_STEPS, _MOST_RANGES = 44, 7  # each step has room for its line's number


def registers_data(compiled: CompiledForeign, places: Places) -> Data:
    steps, threads = register_steps(compiled.program), compiled.launch.threads
    size = -(-len(steps) // _MOST_STEPS)
    steps = [max(steps[k : k + size], key=lambda step: step.held.total()) for k in range(0, len(steps), size)]
    most = Counter[Location | None]()
    for step in steps:
        most |= step.held
    lines = [loc for loc, _ in most.most_common() if loc][:_MOST_RANGES]
    ranges = [
        _range(f"line {loc.line}", loc.text.strip(), places.of(loc), [step.held[loc] for step in steps])
        for loc in lines
    ]
    rest = [step.held.total() - sum(step.held[loc] for loc in lines) for step in steps]
    totals = [step.held.total() for step in steps]
    role = {
        "name": "all",
        "warps": -(-threads // compiled.target.lanes),
        "limit": register_limit(compiled.target, threads),
        "why": f"the most that a block of {threads} threads can give each",
        "peak": max(totals),
        "peakStep": totals.index(max(totals)),
        "steps": [{"op": step.opcode, "places": places.of(step.loc)} for step in steps],
        "ranges": ranges + [_range("other lines", "", [], rest)] * any(rest),
        "fromSass": True,
    }
    return {"functions": [{"name": compiled.name, "estimate": None, "trades": False, "roles": [role]}]}


def _range(name: str, text: str, places: list[str], held: list[int]) -> Data:
    return {
        "name": name,
        "type": text[:47] + "…" * (len(text) > 47),
        "tiles": [],
        "places": places,
        "held": held,
    }
