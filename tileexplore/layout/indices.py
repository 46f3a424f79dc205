"""Index arithmetic, written once for ints, NumPy arrays, SymPy symbols and the compiler's IR values.

IR values have only `+ - * // % ^ & < <= > >=` and no truth value, so nothing here branches on an index.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from math import prod
from numbers import Number
from reprlib import repr as brief
from typing import Any

import numpy as np

from tileexplore.layout.checks import LayoutError, integer, integers, listed

_CHUNK = 2**15  # indices, so that a chain's temporaries stay in cache


class MultiIndex(list[Any]):
    """A vector of indices, zeros by default. It is a list, but `+` and `-` work entry by entry."""

    def __init__(self, size: int, values: Iterable[Any] | None = None) -> None:
        size = integer(size, "size", 0)
        super().__init__([0] * size if values is None else as_index(values, "values", size))

    @classmethod
    def of(cls, values: Iterable[Any]) -> MultiIndex:
        index = cls.__new__(cls)
        index.extend(values)
        return index

    @property
    def size(self) -> int:
        return len(self)

    def to_list(self) -> list[Any]:
        return list(self)

    def copy(self) -> MultiIndex:
        return MultiIndex.of(self)

    def __add__(self, other: Iterable[Any]) -> MultiIndex:
        return MultiIndex.of(map(operator.add, self, as_index(other, "the added index", len(self))))

    def __iadd__(self, other: Iterable[Any]) -> MultiIndex:
        self[:] = self + other
        return self

    def __sub__(self, other: Iterable[Any]) -> MultiIndex:
        return MultiIndex.of(map(operator.sub, self, as_index(other, "the subtracted index", len(self))))

    def __eq__(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return list.__ne__(self, list(other) if isinstance(other, tuple) else other)


def as_index(values: Any, name: str, count: int) -> MultiIndex:
    """One entry per dimension. Arrays are widened to int64, where offsets cannot overflow."""
    index = MultiIndex.of(listed(values, name, count))
    for k, value in enumerate(index):
        if type(value) is int or (type(value) is np.ndarray and value.dtype == np.int64):
            continue
        if isinstance(value, np.ndarray | list | tuple | range):
            array = np.asarray(value)
            if array.size and array.dtype.kind not in "iu":
                raise LayoutError(f"{name}[{k}] must hold integers, got {array.dtype}")
            index[k] = array.astype(np.int64, copy=False)
        elif isinstance(value, Number) and not hasattr(value, "free_symbols"):
            index[k] = integer(value, f"{name}[{k}]")
        elif isinstance(value, str) or not hasattr(value, "__floordiv__"):
            raise LayoutError(f"{name}[{k}] must be an integer, got {brief(value)}")
    shapes = [value.shape for value in index if isinstance(value, np.ndarray)]
    if len(set(shapes)) > 1:
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            raise LayoutError(f"the arrays in {name} must broadcast together, got shapes {shapes}") from None
    return index


def index_within(values: Any, name: str, lengths: Sequence[int]) -> MultiIndex:
    """As `as_index`, and every number must be in range."""
    index = as_index(values, name, len(lengths))
    for k, (value, length) in enumerate(zip(index, lengths, strict=True)):
        if isinstance(value, int):
            integer(value, f"{name}[{k}]", 0, length)
        elif isinstance(value, np.ndarray) and not np.all(inside := in_range(value, length)):
            integer(value.flat[np.argmin(inside)], f"{name}[{k}]", 0, length)
    return index


def point_within(values: Any, name: str, lengths: Sequence[int]) -> MultiIndex:
    """As `index_within`, for plain integers only."""
    return index_within(integers(values, name), name, lengths)


def is_concrete(value: Any) -> bool:
    return isinstance(value, int | np.integer | np.ndarray)


def row_major_strides(lengths: Sequence[int]) -> list[int]:
    return [prod(lengths[k + 1 :]) for k in range(len(lengths))]


def dot(index: Iterable[Any], strides: Iterable[int]) -> Any:
    terms = [i if stride == 1 else i * stride for i, stride in zip(index, strides, strict=True) if stride]
    return reduce(operator.add, terms) if terms else 0


def shifted(value: Any, amount: int) -> Any:
    if amount == 0:
        return value
    return value + amount if amount > 0 else value - -amount


def modulo(value: Any, modulus: int) -> Any:
    return _divide(value, modulus)[1] if isinstance(value, np.ndarray) else shielded(value) % modulus


def _divide(values: np.ndarray, divisor: int) -> tuple[np.ndarray, np.ndarray]:
    """As np.divmod, but 3 to 15 times as fast: NumPy does not vectorise a remainder."""
    if divisor & (divisor - 1) == 0:
        return values >> int(divisor).bit_length() - 1, values & (divisor - 1)
    quotient = values // divisor
    return quotient, values - quotient * divisor


def shielded(value: Any) -> Any:
    """An index that `%` is safe on. See `symbolic.Mod`."""
    if not hasattr(value, "free_symbols"):
        return value
    from tileexplore.linear.symbolic import shield_remainders

    return shield_remainders(value)


def flat(index: Iterable[Any], lengths: Sequence[int]) -> Any:
    """The row-major linear index."""
    lengths = integers(lengths, "lengths", 1)
    return dot(as_index(index, "the index", len(lengths)), row_major_strides(lengths))


def unflat(value: Any, lengths: Sequence[int]) -> list[Any]:
    """The digits of a linear index: the last is fastest, and the first is not wrapped."""
    return digits_of(as_index([value], "the linear index", 1)[0], integers(lengths, "lengths", 1))


def digits_of(value: Any, lengths: Sequence[int]) -> list[Any]:
    """As `unflat`, for arguments that have been checked."""
    if isinstance(value, np.ndarray) and _divides_faster_narrow(value, lengths):
        return [np.asarray(digit, np.int64) for digit in digits_of(value.astype(np.int32), lengths)]
    digits = []
    for length in lengths[:0:-1]:
        if length == 1:
            digit: Any = 0
        elif isinstance(value, np.ndarray):
            value, digit = _divide(value, length)
        else:
            value, digit = value // length, modulo(value, length)
        digits.append(digit)
    return [value, *digits[::-1]] if len(lengths) else []


def _divides_faster_narrow(values: np.ndarray, lengths: Sequence[int]) -> bool:
    """Division is several times as fast in 32 bits as in 64, which repays the conversions."""
    divisions = sum(length & (length - 1) != 0 for length in lengths[1:])
    worthwhile = divisions > 1 and values.dtype == np.int64 and values.size > 1000
    return worthwhile and max(lengths) < 2**31 and bool(in_range(values, 2**31).all())


def every_index(lengths: Sequence[int]) -> list[Any]:
    """All indices in row-major order, as one flat array per dimension."""
    count = prod(lengths)
    return [np.broadcast_to(digit, count) for digit in digits_of(np.arange(count), lengths)]


def in_range(value: Any, length: int) -> Any:
    if isinstance(value, np.ndarray) and value.dtype == np.int64:
        return value.view(np.uint64) < length  # one pass: as unsigned, a negative is huge
    return all_of([value >= 0, value < length])


def all_of(conditions: Iterable[Any]) -> Any:
    """Logical AND. Conditions that are already decided fold away, so no conditions give True."""
    conditions = list(conditions)
    undecided = [c for c in conditions if not isinstance(c, bool | np.bool_)]
    decided = all(c for c in conditions if isinstance(c, bool | np.bool_))
    return reduce(operator.and_, undecided) if decided and undecided else decided


def shaped_like(value: Any, index: Iterable[Any]) -> Any:
    """Give a result the shape of the index arrays, even where it does not depend on all of them."""
    shapes = [entry.shape for entry in index if isinstance(entry, np.ndarray)]
    if not shapes or not (is_concrete(value) or isinstance(value, np.bool_)):
        return value
    shape = np.broadcast_shapes(*shapes)
    return value if np.shape(value) == shape else np.broadcast_to(value, shape).copy()


def in_chunks(function: Callable[[MultiIndex], Sequence[Any]], index: MultiIndex) -> list[Any]:
    """The results of an elementwise `function(index)`, each `shaped_like` the index."""
    arrays = [entry for entry in index if isinstance(entry, np.ndarray)]
    same_shape = len({array.shape for array in arrays}) == 1
    if not (same_shape and arrays[0].size > _CHUNK and all(map(is_concrete, index))):
        return [shaped_like(result, index) for result in function(index)]
    columns = [np.reshape(entry, -1) if isinstance(entry, np.ndarray) else entry for entry in index]
    results: list[np.ndarray] = []
    for start in range(0, arrays[0].size, _CHUNK):
        part = slice(start, start + _CHUNK)
        pieces = function(MultiIndex.of(c[part] if isinstance(c, np.ndarray) else c for c in columns))
        results = results or [np.empty(arrays[0].size, np.asarray(piece).dtype) for piece in pieces]
        for result, piece in zip(results, pieces, strict=True):
            result[part] = piece
    return [result.reshape(arrays[0].shape) for result in results]
