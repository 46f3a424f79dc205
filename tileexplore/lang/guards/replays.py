"""Calls that read more than can be watched, so that each call of the kernel must run them again."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from types import BuiltinFunctionType
from typing import Any, NamedTuple

from tileexplore.errors import Location
from tileexplore.lang.guards.places import (
    PLAIN,
    frozen,
    is_same,
    items,
)


class Replay(NamedTuple):
    run: Callable[[], Any]
    shared: dict[int, Any]  # the result's parts that are the same object each time
    result: Any  # frozen
    loc: Location | None

    def holds(self) -> bool:
        found = self.run()
        return found is self.result or is_same(frozen(found, self.shared), self.result)


def shared_parts(first: Any, second: Any) -> Iterable[Any]:
    """The parts of two results that are one object, which therefore lives on outside the kernel."""
    if first is second:
        yield from [] if isinstance(first, PLAIN) else [first]
    elif type(first) is type(second) and isinstance(first, tuple | list | dict):
        for pair in zip(items(first), items(second), strict=False):
            yield from shared_parts(*pair)


def replay_key(roots: Sequence[Any], *names: Iterable[str]) -> Any:
    """Alike for replays that would do the same."""

    def key(thing: Any) -> Any:
        if isinstance(thing, BuiltinFunctionType):
            return thing
        return (type(thing), thing) if type(thing) in (int, str) else _Same(thing)

    return *map(key, roots), *map(tuple, names)


class _Same:
    """An object as a key, whatever its own equality."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __hash__(self) -> int:
        return id(self.thing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.thing is self.thing


def muted(function: Callable[[], Any]) -> Any:
    def run() -> Any:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            return function()

    return run
