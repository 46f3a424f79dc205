"""Sorting, by a bitonic network on integer keys whose order is that of the elements.

Each step compares every element with the one whose index differs in some bits, which `tile.butterfly` fetches
from the same thread, from another lane, or through shared memory.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.errors import CompileError
from tileexplore.lang.context import builder, language
from tileexplore.lang.ops.arithmetic import apply, isnan, view, where
from tileexplore.lang.ops.slices import along, concatenate
from tileexplore.lang.ops.tiles import arange, as_tile, broadcast_to, full, reshape
from tileexplore.lang.promotion import limits
from tileexplore.lang.values import Tile, as_axis, describe

__all__ = ["argsort", "sort"]

_SIGNED = {1: dtypes.int8, 2: dtypes.int16, 4: dtypes.int32, 8: dtypes.int64}


def _wide(dtype: DType) -> DType:
    return dtypes.int64 if dtype.itemsize == 8 else dtypes.int32


def _unsign(bits: Any, dtype: DType) -> Any:
    """Between a float's sign and magnitude, and two's complement: the one step goes both ways."""
    return bits ^ ((bits >> (8 * dtype.itemsize - 1)) & limits(_SIGNED[dtype.itemsize])[1])


def _keys(x: Tile) -> Any:
    """Signed, and no wider in range than the dtype's size. Every NaN has the highest."""
    dtype, signed = x.dtype, _SIGNED[x.dtype.itemsize]
    if dtype.is_float:
        return where(isnan(x), limits(signed)[1], _unsign(view(x, signed).astype(_wide(dtype)), dtype))
    if dtype.kind == "uint":
        return (view(x, signed) ^ limits(signed)[0]).astype(_wide(dtype))
    return x.astype(_wide(dtype))


def _elements(keys: Any, dtype: DType) -> Any:
    signed = _SIGNED[dtype.itemsize]
    if dtype.is_float:
        return view(_unsign(keys, dtype).astype(signed), dtype)
    return (
        view(keys.astype(signed) ^ limits(signed)[0], dtype) if dtype.kind == "uint" else keys.astype(dtype)
    )


def _steps(extent: int) -> Iterator[tuple[int, int]]:
    """The bits in which partners differ, and the highest of them. All runs ascend."""
    for level in range(extent.bit_length() - 1):
        yield (2 << level) - 1, 1 << level
        yield from ((1 << lower, 1 << lower) for lower in reversed(range(level)))


def _sorted(fields: Sequence[Any], axis: int) -> list[Any]:
    """By the first field, and among equals by the second if there is one."""
    shape, extent = fields[0].shape, fields[0].shape[axis]
    if spare := 2 ** (extent - 1).bit_length() - extent:
        padding = (*shape[:axis], spare, *shape[axis + 1 :])
        fields = [concatenate([f, full(padding, limits(f.dtype)[1], f.dtype)], axis) for f in fields]
    index = along(arange(extent + spare, dtypes.int32), axis, len(shape))
    for flip, highest in _steps(extent + spare):
        others = [
            Tile(builder().value("tile.butterfly", each.value.type, each.value, axis=axis, flip=flip))
            for each in fields
        ]
        is_upper = index & highest != 0
        if len(fields) == 1:
            fields = [where(is_upper, apply("max", *fields, *others), apply("min", *fields, *others))]
        else:
            is_less = (others[0] < fields[0]) | ((others[0] == fields[0]) & (others[1] < fields[1]))
            swaps = is_less ^ is_upper
            fields = [where(swaps, other, own) for own, other in zip(fields, others, strict=True)]
    return [field[(*[slice(None)] * axis, slice(extent))] for field in fields]


def _checked(what: str, x: Any, axis: Any, descending: Any) -> tuple[Tile, int]:
    x = as_tile(x, f"{what}'s x")
    if not isinstance(descending, bool):
        raise CompileError(f"descending must be True or False at compile time, got {describe(descending)}")
    return (reshape(x, -1), 0) if axis is None else (x, as_axis(axis, x.ndim))


@language
def sort(x: Any, axis: int | None = -1, descending: bool = False) -> Any:
    """`x` in order along an axis, or flattened. NaN counts as larger than any number."""
    x, axis = _checked("te.sort", x, axis, descending)
    (keys,) = _sorted([~_keys(x) if descending else _keys(x)], axis)
    return _elements(~keys if descending else keys, x.dtype)


@language
def argsort(x: Any, axis: int | None = -1, descending: bool = False) -> Any:
    """The int64 indices that sort `x`, for `te.shuffle`. Equal elements keep their order, either way."""
    x, axis = _checked("te.argsort", x, axis, descending)
    keys = _keys(x)
    keys = where(keys == -1, 0, keys) if x.dtype.is_float else keys  # -0.0 equals 0.0
    keys, bits = ~keys if descending else keys, (x.shape[axis] - 1).bit_length()
    index = along(arange(x.shape[axis], dtypes.int32), axis, x.ndim)
    if x.dtype.itemsize == 8:
        return _sorted([keys, broadcast_to(index, x.shape)], axis)[1].astype(dtypes.int64)
    both = dtypes.int32 if 8 * x.dtype.itemsize + bits <= 32 else dtypes.int64
    (packed,) = _sorted([keys.astype(both) << bits | index], axis)
    return (packed & (2**bits - 1)).astype(dtypes.int64)
