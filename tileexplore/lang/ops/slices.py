"""Taking tiles apart and putting them together: subscripts, shuffles and concatenation."""

from __future__ import annotations

from typing import Any

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.errors import CompileError
from tileexplore.ir.core import Value
from tileexplore.ir.printer import shape_text
from tileexplore.ir.types import TensorType
from tileexplore.lang.context import builder, language
from tileexplore.lang.ops.arithmetic import apply, view, where
from tileexplore.lang.ops.reductions import fold
from tileexplore.lang.ops.tiles import arange, as_tile, reshape, spell_out
from tileexplore.lang.promotion import (
    as_index,
    broadcast_shape,
    convert,
    expanded,
    kind_of,
    promote,
    reshaped,
)
from tileexplore.lang.values import Tile, as_axis, as_shape, describe, is_int, is_run_time, wrap

__all__ = ["concatenate", "shuffle", "stack"]

_BITS = {1: dtypes.uint8, 2: dtypes.uint16, 4: dtypes.uint32, 8: dtypes.uint64}


def bits_of(dtype: DType) -> DType:
    """The unsigned integers of the same size."""
    return _BITS[dtype.itemsize]


def _with_extent(shape: tuple[int, ...], axis: int, *extents: int) -> tuple[int, ...]:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def along(tile: Any, axis: int, rank: int) -> Any:
    return reshape(tile, _with_extent((1,) * rank, axis, -1))


def _take(x: Value, index: Value, axis: int, length: int, step: int) -> Tile:
    type = TensorType(_with_extent(x.shape, axis, length), x.dtype)
    return Tile(builder().value("tile.take", type, x, index, axis=axis, step=step))


def _one(x: Tile, index: Any, axis: int) -> Tile:
    """One place along an axis. It reduces the bits, so only that place's elements leave a thread."""
    extent = x.shape[axis]
    if is_int(index):
        if not -extent <= index < extent:
            raise CompileError(f"index {index} is outside axis {axis} of {describe(x)}")
        if extent == 1:
            return x
        index = int(index) % extent
    chosen = apply("eq", along(arange(extent), axis, x.ndim), wrap(as_index(index, "a tile's index")))
    if x.dtype is dtypes.bool:
        return fold(x & chosen, "or", x.dtype, axis, True)
    bits = view(x, bits_of(x.dtype))
    return view(fold(where(chosen, bits, 0), "or", bits.dtype, axis, True), x.dtype)


def _slice(x: Tile, item: slice, axis: int) -> Tile:
    bounds = [item.start, item.stop, item.step]
    if not all(bound is None or is_int(bound) for bound in bounds):
        hint = "; index with start + te.arange(length)" if is_run_time(bounds) else ""
        raise CompileError(f"a tile's slice needs compile-time integers, got {describe(bounds)}{hint}")
    places = range(x.shape[axis])[item] if item.step != 0 else range(0)
    if not places:
        text = ":".join("" if bound is None else str(bound) for bound in bounds).removesuffix(":")
        raise CompileError(f"the slice {text} leaves nothing of axis {axis} of {describe(x)}")
    if len(places) == 1:
        return _one(x, places[0], axis)
    if places == range(x.shape[axis]):
        return x
    return _take(x.value, as_index(places.start, ""), axis, len(places), places.step)


def _check_indices(indices: Tile) -> None:
    if not indices.dtype.is_integer:
        raise CompileError(
            f"indices must be integers, got {describe(indices)}; to mask elements, use te.where"
        )


def index_tile(x: Tile, key: Any) -> Any:
    items = spell_out(key, x)
    tiles = [place for place, item in enumerate(items) if isinstance(item, Tile) and item.shape]
    if tiles and sum(item is not None and not isinstance(item, slice) for item in items) > 1:
        raise CompileError(
            "an index tile goes with slices only; index one axis at a time, as in x[i][:, j]. "
            "For one element of each row, use te.shuffle(x, columns[:, None])"
        )
    for place in tiles:
        _check_indices(items[place])
    shape: list[int] = []
    axis = 0
    for item in items:
        if item is None:
            shape.append(1)
            continue
        if isinstance(item, slice):
            x = _slice(x, item, axis)
            shape.append(x.shape[axis])
        elif isinstance(item, Tile) and item.shape:
            x = shuffle(x, along(item, axis, x.ndim), axis)
            shape += item.shape
        elif kind_of(item).dtype is dtypes.bool:
            raise CompileError(f"a tile's index must be an integer, got {describe(item)}; use te.where")
        else:
            x = _one(x, item, axis)
        axis += 1
    return wrap(reshaped(x.value, tuple(shape)))


@language
def shuffle(x: Any, indices: Any, axis: int = -1) -> Any:
    """The elements of `x` at `indices` along an axis, as in np.take_along_axis. The other axes broadcast.

    An index outside the axis, on either side, gives 0.
    """
    x, indices = as_tile(x, "te.shuffle's x"), as_tile(indices, "te.shuffle's indices")
    axis = as_axis(axis, x.ndim)
    _check_indices(indices)
    if indices.ndim != x.ndim:
        raise CompileError(
            f"te.shuffle needs indices with the axes of {describe(x)}, got {describe(indices)}"
        )
    others, length = (
        broadcast_shape(*(_with_extent(t.shape, axis, 1) for t in (x, indices))),
        indices.shape[axis],
    )
    source = expanded(x.value, as_shape(_with_extent(others, axis, x.shape[axis])))
    places = expanded(convert(indices, dtypes.int64), as_shape(_with_extent(others, axis, length)))
    return _take(source, places, axis, length, 0)


def _parts(tiles: Any, what: str) -> list[Tile]:
    if not isinstance(tiles, tuple | list) or not tiles:
        raise CompileError(f"{what} needs a list or tuple of tiles, got {describe(tiles)}")
    return [as_tile(tile, f"each item of {what}") for tile in tiles]


@language
def stack(tiles: Any, axis: int = 0) -> Any:
    """Tiles of one shape, along a new axis. `te.stack([a, b], -1)`, once reshaped, interleaves them."""
    parts = _parts(tiles, "te.stack")
    if len({part.shape for part in parts}) > 1:
        raise CompileError(f"te.stack needs equal shapes, got {_shapes(parts)}")
    shape = parts[0].shape
    axis = as_axis(axis, len(shape) + 1)
    return concatenate([reshape(part, (*shape[:axis], 1, *shape[axis:])) for part in parts], axis)


def _shapes(parts: list[Tile]) -> str:
    return " and ".join(shape_text(part.shape) for part in parts)


@language
def concatenate(tiles: Any, axis: int = 0) -> Any:
    """Tiles end to end along an axis. Their other extents must be equal."""
    parts = _parts(tiles, "te.concatenate")
    axis, dtype = as_axis(axis, parts[0].ndim), promote(*map(kind_of, parts))
    if len({(part.ndim, _with_extent(part.shape, axis)) for part in parts}) > 1:
        shapes = _shapes(parts)
        raise CompileError(f"te.concatenate needs shapes that differ only along axis {axis}, got {shapes}")
    shape = as_shape(_with_extent(parts[0].shape, axis, sum(part.shape[axis] for part in parts)))
    values = [convert(part, dtype) for part in parts]
    if len(values) == 1:
        return parts[0]
    return Tile(builder().value("tile.concat", TensorType(shape, dtype), *values, axis=axis))
