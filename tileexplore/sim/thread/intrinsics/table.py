"""The table from an op's name to its meaning."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

# Takes the warp batch, the op and the operands' values, and gives the result, if any.
# One that may have to wait is a generator, and gives a list of all its results.
MEANINGS: dict[str, Callable[..., Any]] = {}

Meaning = TypeVar("Meaning", bound=Callable[..., Any])


def meaning(*names: str) -> Callable[[Meaning], Meaning]:
    def register(function: Meaning) -> Meaning:
        MEANINGS.update(dict.fromkeys(names, function))
        return function

    return register
