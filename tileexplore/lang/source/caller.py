"""Finds the user's line that called into the package."""

from __future__ import annotations

import linecache
import sys
from dataclasses import replace
from itertools import islice
from types import FrameType

from tileexplore.errors import Location
from tileexplore.lang.source.notebook import cell_of

_NOT_THE_USERS = ("tileexplore", "numpy", "torch", "contextlib", "threading")


def call_site(innermost: FrameType | None = None) -> Location | None:
    """On this thread's stack, unless another's frame is given."""
    frame: FrameType | None = innermost or sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _NOT_THE_USERS:
        frame = frame.f_back
    if frame is None:
        return None
    code = frame.f_code
    line, last_line, first, last = next(islice(code.co_positions(), max(frame.f_lasti, 0) // 2, None))
    line = line or frame.f_lineno
    text = linecache.getline(code.co_filename, line).rstrip()
    start = end = 0
    if first is not None:  # Python counts columns in UTF-8 bytes
        start = len(text.encode()[:first].decode(errors="ignore"))
        end = len(text.encode()[: last if last_line == line else None].decode(errors="ignore"))
    function = "" if code.co_name == "<module>" else code.co_name
    return in_cells(Location(code.co_filename, line, start, end, function, text))


def in_cells(loc: Location | None) -> Location | None:
    """A location that knows notebook cells only by their file names, as one from another process does."""
    if loc is None:
        return None
    file, dropped_lines = cell_of(loc.file, "".join(linecache.getlines(loc.file))) or (loc.file, 0)
    return replace(loc, file=file, line=loc.line + dropped_lines, caller=in_cells(loc.caller))
