"""The source on show, and short names for its lines, by which every view is tied to every other."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from pathlib import PurePath

from tileexplore.errors import Location
from tileexplore.records import Source
from tileexplore.views.view import Data


class Places:
    """A place is "0:17" for the kernel's line 17, or "2:17 in name" for a line of its second helper.

    Lines are counted in the function's file or cell. What follows the colon is shown to the reader.
    """

    def __init__(self, sources: Iterable[Source]) -> None:
        self._sources = list({(source.file, source.first_line): source for source in sources}.values())
        self._places: dict[tuple[str, int], str] = {}
        for k, source in enumerate(self._sources):
            for line in _lines(source):
                self._places.setdefault((source.file, line), f"{k}:{line}" + f" in {source.name}" * (k > 0))

    @classmethod
    def of_lines(cls, cited: Iterable[Location]) -> Places:
        """Where there is no source, but only these lines."""
        places, functions = cls(()), dict[tuple[str, str], int]()
        for loc in sorted(cited, key=cls.order):
            k = functions.setdefault((loc.file, loc.function), len(functions))
            name = f"{k}:{loc.line}" + f" in {loc.function}" * bool(loc.caller)
            places._places.setdefault((loc.file, loc.line), name)
        return places

    @staticmethod
    def order(loc: Location) -> list[int]:
        """A helper's lines follow the call that it was inlined at."""
        return [link.line for link in loc.chain()][::-1]

    def of(self, loc: Location | None) -> list[str]:
        """Its own line, then each call that it was inlined at."""
        found = (self._places.get((link.file, link.line)) for link in loc.chain()) if loc else ()
        return [place for place in found if place]

    def data(self) -> list[Data]:
        # Only the file's name: a page that is passed on should not tell of its author's directories.
        return [
            {
                "name": source.name,
                "file": PurePath(source.file).name,
                "language": source.language,
                "places": [self._places[source.file, line] for line in _lines(source)],
                "body": source.body_line - source.first_line,
                "lines": textwrap.dedent(source.text).removesuffix("\n").split("\n"),
            }
            for source in self._sources
        ]


def _lines(source: Source) -> range:
    return range(source.first_line, source.first_line + source.text.removesuffix("\n").count("\n") + 1)
