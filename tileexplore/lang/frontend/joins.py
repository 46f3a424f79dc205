"""Where two paths meet, a variable's two values become one.

`join` gives a pattern: the value itself, with a Kind in place of each part that the IR must carry.
Joining `(acc, 4)` with `(te.dot(a, b, acc), 4)` gives `(Kind(128x128 float32), 4)`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tileexplore import dtypes
from tileexplore.errors import CompileError
from tileexplore.ir.core import Constant, Value
from tileexplore.ir.types import ScalarType, TensorType, Type
from tileexplore.lang.guards.places import is_same
from tileexplore.lang.ops.arithmetic import where
from tileexplore.lang.ops.subtensors import as_one_of, is_plain
from tileexplore.lang.promotion import Kind, as_index, convert, expanded, find_kind, fits, promote
from tileexplore.lang.values import RunTime, Tensor, Tile, describe, wrap

ANYTHING = object()  # the value on a path that has already left, and will not read it
_INDEX = Kind((), dtypes.int64, True)


@dataclass
class Conflict(Exception):
    first: str
    second: str


def _parts(thing: Any) -> list[Any] | None:
    if isinstance(thing, Tensor):
        return [*thing.fixed, *thing.starts, *thing.lengths, thing.which]
    if isinstance(thing, dict):
        return list(thing.values())
    return list(thing) if isinstance(thing, tuple | list) and not isinstance(thing, Kind) else None


def _rebuilt(like: Any, parts: list[Any]) -> Any:
    if all(new is old for new, old in zip(parts, _parts(like) or (), strict=True)):
        return like
    if isinstance(like, Tensor):
        rank = len(like.fixed)
        fixed, starts, lengths = (tuple(parts[at * rank : (at + 1) * rank]) for at in range(3))
        return replace(like, fixed=fixed, starts=starts, lengths=lengths, which=parts[-1])
    if isinstance(like, dict):
        return dict(zip(like, parts, strict=True))
    return like._make(parts) if hasattr(like, "_make") else type(like)(parts)


def _is_alike(a: Any, b: Any) -> bool:
    """Whether both have parts, and the same ones."""
    if type(a) is not type(b) or _parts(a) is None:
        return False
    if isinstance(a, Tensor):
        is_one_type = (a.dtype, len(a.fixed)) == (b.dtype, len(b.fixed)) and len(a.fixed) > 0
        return a.axes == b.axes and (a.base is b.base or (is_one_type and is_plain(a) and is_plain(b)))
    return list(a) == list(b) if isinstance(a, dict) else len(a) == len(b)


def _with_room_for(a: Tensor, b: Tensor) -> Tensor:
    """With holes for the slices and the choices that only `b` has."""
    if more := set(b.sliced) - set(a.sliced):
        starts, lengths = (
            tuple(_INDEX if axis in more else bound for axis, bound in enumerate(bounds))
            for bounds in (a.starts, a.lengths)
        )
        a = replace(a, starts=starts, lengths=lengths)
    choices = tuple(dict.fromkeys((*a.candidates, *b.candidates)))
    if a.candidates != b.candidates and (choices != a.candidates or not isinstance(a.which, Kind)):
        a = replace(a, choices=choices, which=_INDEX)
    return a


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
    sides = [describe(fill(side, iter(map(Value, map(type_of, kinds(side)))))) for side in (a, b)]
    if isinstance(a, Tensor) and isinstance(b, Tensor) and a.base is not b.base:
        sides = [f"{text} ({_tensor_type(each)})" for text, each in zip(sides, (a, b), strict=True)]
    return Conflict(*sides)


def _tensor_type(tensor: Tensor) -> str:
    if not is_plain(tensor):
        return "which is no plain argument, and cannot be chosen at run time"
    return f"{tensor.dtype}, axes {tensor.axes} of {len(tensor.fixed)}"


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
        if isinstance(a, Tensor):
            a, b = _with_room_for(a, b), _with_room_for(b, a)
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
    if isinstance(pattern, Tensor):
        thing = as_one_of(thing, pattern)
    return [value for part, item in _pairs(pattern, thing) for value in extract(part, item)]


def fill(pattern: Any, values: Iterator[Value]) -> Any:
    """The pattern with the next IR values in its holes."""
    return _map(lambda part: wrap(next(values), part.weak) if isinstance(part, Kind) else part, pattern)


def pick(tensors: Sequence[Tensor], index: Any) -> Tensor:
    """`tensors[index]` at run time. An index outside them gives a tensor with no elements."""
    index = wrap(as_index(index, "the index of a tensor"), weak=True)
    try:
        pattern = functools.reduce(join, tensors)
    except Conflict as conflict:
        got = f"{conflict.first} and {conflict.second}"
        raise CompileError(f"a run-time index needs tensors of one type, got {got}") from None
    if not is_plain(pattern) or not pattern.fixed:
        raise CompileError(f"a run-time index cannot choose {describe(tensors[0])}; index one tensor instead")
    pattern = replace(pattern, choices=pattern.candidates, which=_INDEX)
    *columns, places = zip(*(extract(pattern, tensor) for tensor in tensors), strict=True)

    def chosen(column: Sequence[Value], otherwise: int) -> Value:
        found = otherwise
        for place, value in enumerate(column):
            found = where(index == place, wrap(value, weak=True), found)
        return as_index(found, "")

    in_order = places == tuple(as_index(place, "") for place in range(len(pattern.choices)))
    which = as_index(index, "") if in_order else chosen(places, -1)
    return fill(pattern, iter([*(chosen(column, 0) for column in columns), which]))
