"""Where two paths meet, a variable's two values become one.

`join` gives a pattern: the value itself, with a Kind in place of each part that the IR must carry.
Joining `(acc, 4)` with `(te.dot(a, b, acc), 4)` gives `(Kind(128x128 float32), 4)`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from tileexplore.ir.core import Constant, Value
from tileexplore.ir.types import ScalarType, TensorType, Type
from tileexplore.lang.guards.places import is_same
from tileexplore.lang.promotion import Kind, convert, expanded, find_kind, fits, promote
from tileexplore.lang.values import RunTime, Tensor, Tile, describe, wrap

ANYTHING = object()  # the value on a path that has already left, and will not read it


@dataclass
class Conflict(Exception):
    first: str
    second: str


def _parts(thing: Any) -> list[Any] | None:
    if isinstance(thing, Tensor):
        return list(thing.fixed)
    if isinstance(thing, dict):
        return list(thing.values())
    return list(thing) if isinstance(thing, tuple | list) and not isinstance(thing, Kind) else None


def _rebuilt(like: Any, parts: list[Any]) -> Any:
    if all(new is old for new, old in zip(parts, _parts(like) or (), strict=True)):
        return like
    if isinstance(like, Tensor):
        return replace(like, fixed=tuple(parts))
    if isinstance(like, dict):
        return dict(zip(like, parts, strict=True))
    return like._make(parts) if hasattr(like, "_make") else type(like)(parts)


def _is_alike(a: Any, b: Any) -> bool:
    """Whether both have parts, and the same ones."""
    if type(a) is not type(b) or _parts(a) is None:
        return False
    if isinstance(a, Tensor):
        return a.base is b.base and a.axes == b.axes
    return list(a) == list(b) if isinstance(a, dict) else len(a) == len(b)


def _pairs(a: Any, b: Any) -> Iterator[tuple[Any, Any]]:
    return zip(_parts(a) or (), _parts(b) or (), strict=True)


def _map(function: Callable[[Any], Any], thing: Any) -> Any:
    parts = _parts(thing)
    return function(thing) if parts is None else _rebuilt(thing, [_map(function, part) for part in parts])


def detached(thing: Any, owners: set[int]) -> Any:
    """The value, with a copy in place of each list or dict whose id is among `owners`."""
    if (parts := _parts(thing)) is None:
        return thing
    rebuilt = _rebuilt(thing, [detached(part, owners) for part in parts])
    return rebuilt.copy() if id(rebuilt) in owners else rebuilt


def type_of(kind: Kind) -> Type:
    return TensorType(kind.shape, kind.dtype) if kind.shape else ScalarType(kind.dtype)


def _conflict(a: Any, b: Any) -> Conflict:
    return Conflict(*(describe(fill(side, iter(map(Value, map(type_of, kinds(side)))))) for side in (a, b)))


def _join_numbers(a: Any, b: Any) -> Kind:
    first, second = (x if isinstance(x, Kind) else find_kind(x) for x in (a, b))
    if first is None or second is None or (first.shape and second.shape and first.shape != second.shape):
        raise _conflict(a, b)
    dtype = promote(first, second)
    for thing, kind in ((a, first), (b, second)):
        if not kind.weak:
            is_kept = kind.dtype is dtype
        elif isinstance(thing, Kind | Tile):  # an index must not be cut to 8 or 16 bits unseen
            is_kept = not (kind.dtype.is_integer and dtype.is_integer and dtype.itemsize < 4)
        else:
            is_kept = not dtype.is_integer or fits(thing, dtype)
        if not is_kept:
            raise _conflict(a, b)
    return Kind(first.shape or second.shape, dtype, first.weak and second.weak)


def join(a: Any, b: Any) -> Any:
    """Either side may itself be a pattern. It gives `a` itself if `a` already covers `b`."""
    if a is ANYTHING or b is ANYTHING:
        return _map(_carried, b if a is ANYTHING else a)
    if is_same(a, b):
        return a
    if _is_alike(a, b):
        return _rebuilt(a, [join(x, y) for x, y in _pairs(a, b)])
    kind = _join_numbers(a, b)
    return a if isinstance(a, Kind) and a == kind else kind


def _carried(thing: Any) -> Any:
    if isinstance(thing, RunTime) and not isinstance(thing, Tile):
        raise Conflict(describe(thing), "nothing")
    return find_kind(thing) if isinstance(thing, Tile) else thing


def kinds(pattern: Any) -> list[Kind]:
    if isinstance(pattern, Kind):
        return [pattern]
    return [kind for part in _parts(pattern) or () for kind in kinds(part)]


def extract(pattern: Any, thing: Any) -> list[Value]:
    """The IR values that a path hands over, converted to the pattern's types."""
    if thing is ANYTHING:
        return [expanded(Constant(0, kind.dtype), kind.shape) for kind in kinds(pattern)]
    if isinstance(pattern, Kind):
        return [expanded(convert(thing, pattern.dtype), pattern.shape)]
    return [value for part, item in _pairs(pattern, thing) for value in extract(part, item)]


def fill(pattern: Any, values: Iterator[Value]) -> Any:
    """The pattern with the next IR values in its holes."""
    return _map(lambda part: wrap(next(values), part.weak) if isinstance(part, Kind) else part, pattern)
