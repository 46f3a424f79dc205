"""Reading and writing tensors. Sub-tensors end here, folded into each access's origin and axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tileexplore import dtypes
from tileexplore.errors import CompileError
from tileexplore.ir.core import Value
from tileexplore.ir.types import ScalarType, TensorType
from tileexplore.lang.context import builder, language
from tileexplore.lang.ops.arithmetic import apply, where
from tileexplore.lang.ops.tiles import arange, is_colon, reshape, spell_out
from tileexplore.lang.promotion import as_index, broadcast_shape, convert, convert_fill, expanded, kind_of
from tileexplore.lang.values import Tensor, Tile, as_shape, as_tuple, describe, is_int, wrap

__all__ = ["atomic_add", "atomic_max", "atomic_min", "gather", "load", "scatter", "store"]


def as_tensor(thing: Any, what: str) -> Tensor:
    if not isinstance(thing, Tensor):
        is_array = hasattr(thing, "__dlpack__")
        got = "an array from outside the kernel; pass it as an argument" if is_array else describe(thing)
        raise CompileError(f"{what} needs a tensor, got {got}")
    return thing


def _count_axes(count: int) -> str:
    return "1 axis" if count == 1 else f"{count} axes"


def check_rank(tensor: Tensor, count: int, what: str) -> None:
    if count != tensor.ndim:
        hint = "; give an extent of 1 to each other axis, or index it first, as in T[b, h]"
        is_short = count < tensor.ndim and what in ("the shape", "the tile")
        raise CompileError(
            f"{describe(tensor)} has {_count_axes(tensor.ndim)}, but {what} has {count}{hint * is_short}"
        )


def _with_fixed(tensor: Tensor, indices: Sequence[Any]) -> list[Any]:
    """An index for each axis of the whole tensor, from one for each open axis."""
    given = dict(zip(tensor.axes, indices, strict=True))
    return [given.get(axis, fixed) for axis, fixed in enumerate(tensor.fixed)]


def full_origin(tensor: Tensor, origin: Any) -> list[Value]:
    check_rank(tensor, len(as_tuple(origin)), "the origin")
    return [as_index(index, "each index of an origin") for index in _with_fixed(tensor, as_tuple(origin))]


def _window_indices(tensor: Tensor, origin: list[Value], shape: tuple[int, ...]) -> list[Any]:
    """Index tiles that broadcast to the window."""
    indices = [wrap(index, weak=True) for index in origin]
    for place, extent in enumerate(shape):
        steps = reshape(arange(extent), [extent if other == place else 1 for other in range(len(shape))])
        indices[tensor.axes[place]] += steps
    return indices


def _element(tensor: Tensor, origin: list[Value]) -> list[Value]:
    """The origin of one element in the buffer itself."""
    if tensor.descriptor is None:
        return origin
    offset, valid = tensor.descriptor.offset_and_validity(_window_indices(tensor, origin, ()))
    return [convert(where(valid, offset, -1), dtypes.int64)]


def _addresses(tensor: Tensor, indices: list[Any], mask: Any, shape: tuple[int, ...]) -> list[Value]:
    """The index tiles and the mask of a gather or scatter."""
    if tensor.descriptor is not None:
        offset, valid = tensor.descriptor.offset_and_validity(indices)
        indices, mask = [offset], apply("and", valid, mask)
    values = [*(convert(index, dtypes.int64) for index in indices), convert(mask, dtypes.bool)]
    return [expanded(value, shape) for value in values]


def _gather(tensor: Tensor, indices: list[Any], mask: Any, shape: tuple[int, ...], fill: Value) -> Tile:
    addresses = _addresses(tensor, indices, mask, shape)
    return Tile(
        builder().value("tile.gather", TensorType(shape, tensor.dtype), tensor.base, *addresses, fill)
    )


def _read(tensor: Tensor, origin: list[Value], shape: tuple[int, ...], fill: Any) -> Tile:
    filler = convert_fill(fill, tensor.dtype)
    if not shape:
        type = ScalarType(tensor.dtype)
        return Tile(
            builder().value("tile.load", type, tensor.base, *_element(tensor, origin), filler, axes=())
        )
    if tensor.descriptor is not None:
        return _gather(tensor, _window_indices(tensor, origin, shape), True, shape, filler)
    tile = TensorType(shape, tensor.dtype)
    return Tile(builder().value("tile.load", tile, tensor.base, *origin, filler, axes=tensor.axes))


def _write(what: str, tensor: Any, origin: Any, tile: Any, **combine: str) -> None:
    tensor = as_tensor(tensor, what)
    if isinstance(tile, tuple) and isinstance(origin, Tile) and origin.shape:
        raise CompileError(f"{what} takes the origin before the tile: {what}(tensor, origin, tile)")
    shape = kind_of(tile).shape
    if combine and tensor.dtype is dtypes.bool:
        raise CompileError(f"{what} needs a tensor of numbers, but {describe(tensor)} is bool")
    start, name = full_origin(tensor, origin), "tile.atomic" if combine else "tile.store"
    value = convert(tile, tensor.dtype)
    if not shape:
        builder().effect(name, tensor.base, *_element(tensor, start), value, axes=(), **combine)
        return
    check_rank(tensor, len(shape), "the tile")
    if tensor.descriptor is None:
        builder().effect(name, tensor.base, *start, value, axes=tensor.axes, **combine)
    else:
        addresses = _addresses(tensor, _window_indices(tensor, start, shape), True, shape)
        builder().effect("tile.scatter", tensor.base, *addresses, value, **combine)


@language
def load(tensor: Any, origin: Any, shape: Any, fill: Any = 0) -> Any:
    """The tile of this `shape` whose first element is `tensor[origin]`.

    Elements outside the tensor, on either side, read `fill`. In a dtype with no infinity, -inf and inf
    stand for its lowest and highest values.
    """
    tensor, shape = as_tensor(tensor, "te.load"), as_shape(shape)
    start = full_origin(tensor, origin)
    if shape:
        check_rank(tensor, len(shape), "the shape")
    return _read(tensor, start, shape, fill)


@language
def store(tensor: Any, origin: Any, tile: Any) -> None:
    """Writes a tile or one scalar at `origin`, cast to the tensor's dtype. Elements outside are dropped."""
    _write("te.store", tensor, origin, tile)


@language
def atomic_add(tensor: Any, origin: Any, tile: Any) -> None:
    """As `te.store`, but each element is added atomically."""
    _write("te.atomic_add", tensor, origin, tile, combine="add")


@language
def atomic_min(tensor: Any, origin: Any, tile: Any) -> None:
    """As `te.store`, but each element atomically keeps the smaller value."""
    _write("te.atomic_min", tensor, origin, tile, combine="min")


@language
def atomic_max(tensor: Any, origin: Any, tile: Any) -> None:
    """As `te.store`, but each element atomically keeps the larger value."""
    _write("te.atomic_max", tensor, origin, tile, combine="max")


def _indexed(what: str, tensor: Any, indices: Any, *others: Any) -> tuple[list[Any], tuple[int, ...]]:
    """Checks a gather or scatter. `others` starts with the mask. Gives all the indices, and the shape."""
    if as_tensor(tensor, what).base.space == "shared":
        raise CompileError(f"{what} needs a tensor argument, got {describe(tensor)}")
    indices = as_tuple(indices)
    check_rank(tensor, len(indices), "the index")
    for index in indices:
        if not kind_of(index).dtype.is_integer:
            raise CompileError(f"{what} needs integer indices, got {describe(index)}")
    if kind_of(others[0]).dtype is not dtypes.bool:
        raise CompileError(f"{what} needs a bool mask, got {describe(others[0])}")
    shape = broadcast_shape(*(kind_of(operand).shape for operand in (*indices, *others)))
    if not shape:
        raise CompileError(f"{what} needs a tile of indices, got only scalars; write T[i] for one element")
    return [wrap(convert(index, dtypes.int64)) for index in _with_fixed(tensor, indices)], shape


@language
def gather(tensor: Any, indices: Any, mask: Any = None, fill: Any = 0) -> Any:
    """The elements that `indices` name: one integer tile or scalar for each axis, broadcast together.

    Elements outside the tensor, and those where `mask` is false, read `fill`.
    """
    mask = True if mask is None else mask
    indices, shape = _indexed("te.gather", tensor, indices, mask)
    return _gather(tensor, indices, mask, shape, convert_fill(fill, tensor.dtype))


@language
def scatter(tensor: Any, indices: Any, tile: Any, mask: Any = None, combine: str | None = None) -> None:
    """Writes `tile` to the elements that `indices` name, except outside the tensor or where `mask` is false.

    Of several writes to one element any may win, unless `combine` ("add", "min" or "max") makes them atomic.
    """
    mask = True if mask is None else mask
    indices, shape = _indexed("te.scatter", tensor, indices, mask, tile)
    if combine not in (None, "add", "min", "max"):
        raise CompileError(f'combine must be "add", "min", "max" or None, got {describe(combine)}')
    if combine and tensor.dtype is dtypes.bool:
        raise CompileError(f"combine needs a tensor of numbers, but {describe(tensor)} is bool")
    addresses, value = _addresses(tensor, indices, mask, shape), expanded(convert(tile, tensor.dtype), shape)
    builder().effect(
        "tile.scatter", tensor.base, *addresses, value, **({"combine": combine} if combine else {})
    )


def _sub_tensor(tensor: Tensor, key: Any) -> Tensor:
    items = spell_out(key, tensor)
    if any(item is None or (isinstance(item, slice) and not is_colon(item)) for item in items):
        raise CompileError(
            "a tensor's index takes integers and bare colons; read a window with te.load, and write one "
            "with te.store. For a step, slice the tile, or the array before the call"
        )
    fixed = list(tensor.fixed)
    for axis, item in zip(tensor.axes, items, strict=True):
        if isinstance(item, Tile) and item.shape:
            raise CompileError(f"a tensor's index must be a scalar, got {describe(item)}; use te.gather")
        if not is_colon(item):
            fixed[axis] = wrap(as_index(item, "a tensor's index"), weak=True)
        if is_int(item):
            extent = tensor.extent(axis)
            if is_int(extent) and not -extent <= item < extent:
                raise CompileError(
                    f"index {item} is outside axis {axis} of {describe(tensor)}, of length {extent}"
                )
            fixed[axis] += extent if item < 0 else 0
    return replace(tensor, fixed=tuple(fixed), axes=tuple(a for a in tensor.axes if fixed[a] is None))


def read_item(tensor: Tensor, key: Any) -> Tensor | Tile:
    part = _sub_tensor(tensor, key)
    return part if part.axes else _read(part, full_origin(part, ()), (), 0)


def write_item(tensor: Tensor, key: Any, value: Any) -> None:
    part = _sub_tensor(tensor, key)
    if part.axes:
        raise CompileError(
            f"assigning to {describe(tensor)} needs an index for each of its {_count_axes(tensor.ndim)}; "
            "write a tile with te.store"
        )
    if isinstance(value, Tile) and value.shape:
        if value.size > 1:
            raise CompileError(
                f"one element takes a scalar, got {describe(value)}; write a tile with te.store"
            )
        value = reshape(value, ())
    _write("assignment", part, (), value)
