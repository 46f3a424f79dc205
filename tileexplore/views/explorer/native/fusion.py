"""The data behind the Fusion tab, which static/tabs/fusion.js draws."""

from __future__ import annotations

from tileexplore.errors import Location
from tileexplore.passes.graph.fusion.report import WindowReport, where
from tileexplore.passes.manager import Lowering
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data


def fusion_data(lowering: Lowering, places: Places, unreached: set[Location | None]) -> Data:
    report = lowering.fusion
    return {
        "off": lowering.options.fuse is False,
        "windows": [
            _window(window, places) for window in report.windows if window.nests[0].loc not in unreached
        ],
        "reused": [
            {
                "tensor": each.tensor,
                "load": where(each.load),
                "source": f"{'stored' if each.is_forwarded else 'loaded'} at {where(each.source)}",
                "places": _outermost_first(places.of(each.load)) + places.of(each.source),
            }
            for each in report.reused
        ],
    }


def _outermost_first(places: list[str]) -> list[str]:
    """A click goes to the first, and one helper's line may serve every loop."""
    return places[::-1]


def _window(window: WindowReport, places: Places) -> Data:
    return {
        "kind": "Grid" if window.of_grids else "Range",
        "nests": [
            {
                "where": where(nest.loc),
                "text": nest.text,
                "reads": list(nest.reads),
                "writes": list(nest.writes),
                "places": _outermost_first(places.of(nest.loc)),
            }
            for nest in window.nests
        ],
        "edges": [edge._asdict() for edge in window.edges],
        "groups": [list(group) for group in window.groups],
        "cost": list(window.cost),
        "unfused": list(window.unfused_cost),
        "condition": window.condition,
        "apart": [pair._asdict() for pair in window.apart],
    }
