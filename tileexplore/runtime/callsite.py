"""Points errors at the user's line that called into the package."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tileexplore.errors import TileError
from tileexplore.lang.source.caller import call_site


class OutOfMemory(TileError, MemoryError):
    """The host's memory ran out."""


@contextmanager
def pointing_at_caller() -> Iterator[None]:
    """Gives the calling line to any error that has no line of its own."""
    try:
        yield
    except TileError as error:
        if error.loc is None or _is_library_assert(error):
            error.loc = call_site()
        raise
    except MemoryError as error:
        detail = f" ({error})" if str(error) else ""
        raise OutOfMemory(f"the host is out of memory{detail}: use a smaller problem", call_site()) from None


def _is_library_assert(error: TileError) -> bool:
    """Those are about the caller's arguments, and not about the library's line."""
    places = list(error.loc.chain()) if error.loc and error.message.startswith("assertion failed") else []
    return bool(places) and Path(places[-1].file).is_relative_to(Path(__file__).parents[1])
