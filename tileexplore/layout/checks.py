"""The algebra's error, and the checks that its constructors share."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Set
from enum import Enum
from reprlib import repr as brief
from typing import Any, TypeVar

from tileexplore.errors import ArgumentError
from tileexplore.layout.values import FrozenList

T = TypeVar("T")
E = TypeVar("E", bound=Enum)

# The most elements that anything here enumerates, to invert a map or to recognise its form.
MAX_ENUMERATED = 2**22


class LayoutError(ArgumentError, ValueError):
    """A transform, descriptor, encoding, index or pasted layout is invalid."""


def integer(value: Any, name: str, minimum: int | None = None, below: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise LayoutError(f"{name} must be an integer, got {brief(value)}") from None
    if below is not None and not (minimum or 0) <= number < below:
        raise LayoutError(f"{name} must be in [{minimum or 0}, {below}), got {number}")
    if minimum is not None and number < minimum:
        raise LayoutError(f"{name} must be at least {minimum}, got {number}")
    return number


def _is_ordered(values: Any) -> bool:
    text_or_unordered = isinstance(values, str | bytes | Mapping | Set)
    return isinstance(values, Iterable) and not text_or_unordered and getattr(values, "ndim", 1) > 0


def listed(values: Any, name: str, count: int | None = None) -> list[Any]:
    if not isinstance(values, (list, tuple)) and not _is_ordered(values):
        raise LayoutError(f"{name} must be a list, got {brief(values)}")
    items = list(values)
    if count is not None and len(items) != count:
        raise LayoutError(
            f"{name} must have {count} {'entry' if count == 1 else 'entries'}, got {len(items)}"
        )
    return items


def integers(values: Any, name: str, minimum: int | None = None, count: int | None = None) -> FrozenList[int]:
    return FrozenList(integer(v, f"{name}[{k}]", minimum) for k, v in enumerate(listed(values, name, count)))


def integer_lists(
    values: Any, name: str, minimum: int | None = None, count: int | None = None
) -> FrozenList[FrozenList[int]]:
    return FrozenList(integers(v, f"{name}[{k}]", minimum) for k, v in enumerate(listed(values, name, count)))


def instance(value: Any, kind: type[T], name: str) -> T:
    if not isinstance(value, kind):
        raise LayoutError(f"{name} must be a {kind.__name__}, got {type(value).__name__}")
    return value


def member(value: Any, kind: type[E], name: str) -> E:
    """A member of an enumeration, or its name in either case."""
    found = kind.__members__.get(value.upper()) if isinstance(value, str) else value
    if not isinstance(found, kind):
        raise LayoutError(f"{name} must be one of {', '.join(kind.__members__)}, got {brief(value)}")
    return found


def permutation(values: list[int], count: int, name: str) -> None:
    """Require each of the dimensions 0 .. count-1 exactly once."""
    for dim in values:
        if not 0 <= dim < count:
            raise LayoutError(f"{name} names dimension {dim}, but there are only {count} dimensions")
        if values.count(dim) > 1:
            raise LayoutError(f"{name} names dimension {dim} more than once")
    for dim in range(count):
        if dim not in values:
            raise LayoutError(f"{name} leaves out dimension {dim}")
