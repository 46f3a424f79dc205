"""The Registers tab: what is live at each stretch of the SASS, by the line that wrote it."""

from __future__ import annotations

from tileexplore.errors import Location
from tileexplore.foreign.compiled import CompiledForeign
from tileexplore.hardware.occupancy import register_limit
from tileexplore.views.explorer.places import Places
from tileexplore.views.explorer.tabs.registers import sass_role
from tileexplore.views.view import Data

_LONGEST = 47


def registers_data(compiled: CompiledForeign, places: Places) -> Data:
    def describe(loc: Location) -> Data:
        text = loc.text.strip()
        text = text[:_LONGEST] + "…" * (len(text) > _LONGEST)
        return {"name": f"line {loc.line}", "type": text, "tiles": [], "places": places.of(loc)}

    steps, threads = compiled.program.live_ranges.steps, compiled.launch.threads
    role = sass_role(steps, lambda owner: owner.loc, describe, "other lines", places) | {
        "warps": -(-threads // compiled.target.lanes),
        "limit": register_limit(compiled.target, threads),
        "why": f"the most that a block of {threads} threads can give each",
        "byLine": True,
    }
    return {"functions": [{"name": compiled.name, "estimate": None, "trades": False, "roles": [role]}]}
