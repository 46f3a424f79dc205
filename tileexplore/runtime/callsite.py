"""Points errors at the user's line that called into the package."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tileexplore.errors import TileError
from tileexplore.lang.caller import call_site


class OutOfMemory(TileError, MemoryError):
    """The host's memory ran out."""


@contextmanager
def pointing_at_caller() -> Iterator[None]:
    """Gives the calling line to any error that has no line of its own."""
    try:
        yield
    except TileError as error:
        error.loc = error.loc or call_site()
        raise
    except MemoryError as error:
        detail = f" ({error})" if str(error) else ""
        raise OutOfMemory(f"the host is out of memory{detail}: use a smaller problem", call_site()) from None
