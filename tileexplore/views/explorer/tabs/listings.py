"""The IR tab: the text of a stage, with the source line behind every line."""

from __future__ import annotations

from tileexplore.records import Code
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data


def listing_data(code: Code, places: Places) -> Data:
    """`at` has, for each line, its position in `places`."""
    known: dict[tuple[str, ...], int] = {}
    at = [known.setdefault(tuple(places.of(loc)), len(known)) for _, loc in code.lines]
    return {
        "lines": [text for text, _ in code.lines],
        "at": at,
        "places": [list(chain) for chain in known],
        "help": dict(code.help),
        "opens": code.opens,
    }
