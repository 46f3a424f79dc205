"""Reading and writing tensors. A sub-tensor's indices end here, folded into each access's origin and axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tileexplore import dtypes
from tileexplore.errors import CompileError
from tileexplore.ir.core import Value
from tileexplore.ir.types import ScalarType, TensorType
from tileexplore.lang.context import builder, language
from tileexplore.lang.ops.arithmetic import apply, where
from tileexplore.lang.ops.masks import as_mask, as_slice, either, is_everywhere
from tileexplore.lang.ops.subtensors import is_plain, memory_of, sub_tensor
from tileexplore.lang.ops.tiles import arange, reshape
from tileexplore.lang.promotion import as_index, broadcast_shape, convert, convert_fill, expanded, kind_of
from tileexplore.lang.values import Tensor, Tile, as_shape, as_tuple, describe, wrap

__all__ = ["gather", "load", "store"]


def as_tensor(thing: Any, what: str) -> Tensor:
    if not isinstance(thing, Tensor):
        is_array = hasattr(thing, "__dlpack__")
        got = "an array from outside the kernel; pass it as an argument" if is_array else describe(thing)
        hint = "; test an optional tensor with `if T is not None`" if thing is None else ""
        raise CompileError(f"{what} needs a tensor, got {got}{hint}")
    return thing


def as_unsliced(thing: Any, what: str) -> Tensor:
    tensor = as_tensor(thing, what)
    if tensor.sliced or tensor.choices:
        raise CompileError(f"{what} cannot take a slice or a run-time choice, got {describe(tensor)}")
    return tensor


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


def window_indices(axes: Sequence[int], origin: Sequence[Value], shape: tuple[int, ...]) -> list[Any]:
    """Index tiles that broadcast to the window."""
    indices = [wrap(index, weak=True) for index in origin]
    for place, extent in enumerate(shape):
        steps = reshape(arange(extent), [extent if other == place else 1 for other in range(len(shape))])
        indices[axes[place]] += steps
    return indices


def has_windows(tensor: Tensor) -> bool:
    """If not, its elements are found one by one."""
    return tensor.descriptor is None and (not tensor.sliced or is_plain(tensor))


def _located(tensor: Tensor, indices: list[Any]) -> tuple[list[Any], Any]:
    """For a tensor with no windows: indices into its memory, and whether they are of its own elements."""
    indices, inside = list(indices), True
    for axis in tensor.sliced:
        inside = inside & (indices[axis] >= 0) & (indices[axis] < tensor.lengths[axis])
        indices[axis] += tensor.starts[axis]
    if tensor.descriptor is None:
        return indices, inside
    offset, valid = tensor.descriptor.offset_and_validity(indices)
    return [offset], valid if inside is True else apply("and", valid, inside)


def _element(tensor: Tensor, origin: list[Value]) -> list[Value]:
    """The origin of one element in the memory itself."""
    if has_windows(tensor):
        return origin
    indices, valid = _located(tensor, window_indices(tensor.axes, origin, ()))
    return [convert(where(valid, index, -1), dtypes.int64) for index in indices]


def addresses(tensor: Tensor, indices: list[Any], mask: Any, shape: tuple[int, ...]) -> list[Value]:
    """The memory, the index tiles and the mask of a gather or scatter."""
    if not has_windows(tensor):
        indices, valid = _located(tensor, indices)
        mask = apply("and", valid, mask)
    values = [*(convert(index, dtypes.int64) for index in indices), convert(mask, dtypes.bool)]
    return [memory_of(tensor), *(expanded(value, shape) for value in values)]


def _gather(tensor: Tensor, indices: list[Any], mask: Any, shape: tuple[int, ...], fill: Value) -> Value:
    operands = addresses(tensor, indices, mask, shape)
    return builder().value("tile.gather", TensorType(shape, tensor.dtype), *operands, fill)


def _read(
    tensor: Tensor, origin: list[Value], shape: tuple[int, ...], fill: Value, mask: Any = None
) -> Value:
    def whole() -> Value:
        return _read(tensor, origin, shape, fill)

    def masked() -> Value:
        return _gather(tensor, window_indices(tensor.axes, origin, shape), mask, shape, fill)

    if mask is not None:
        if tensor.base.space == "shared":
            return convert(where(mask, Tile(whole()), Tile(fill)), tensor.dtype)
        if not shape:
            return either(convert(mask, dtypes.bool), whole, lambda: fill)
        if part := as_slice(tensor, origin, mask):
            return _read(*part, shape, fill)
        return either(is_everywhere(mask, has_windows(tensor)), whole, masked)
    if not shape:
        operands = (memory_of(tensor), *_element(tensor, origin), fill)
        return builder().value("tile.load", ScalarType(tensor.dtype), *operands, axes=())
    if not has_windows(tensor):
        return _gather(tensor, window_indices(tensor.axes, origin, shape), True, shape, fill)
    tile = TensorType(shape, tensor.dtype)
    return builder().value("tile.load", tile, memory_of(tensor), *origin, fill, axes=tensor.axes)


def checked_write(what: str, tensor: Any, origin: Any, tile: Any) -> tuple[Tensor, list[Value], Value]:
    """The tensor, origin and value of a store or an atomic."""
    tensor = as_tensor(tensor, what)
    if isinstance(tile, tuple) and isinstance(origin, Tile) and origin.shape:
        raise CompileError(f"{what} takes the origin before the tile: {what}(tensor, origin, tile)")
    shape, start = kind_of(tile).shape, full_origin(tensor, origin)
    if shape:
        check_rank(tensor, len(shape), "the tile")
    return tensor, start, convert(tile, tensor.dtype)


def write(tensor: Tensor, origin: list[Value], value: Value, mask: Any = None, **combine: str) -> None:
    """Its last op is the access itself, unless a mask leaves one scalar or a choice of two ways."""
    shape, name = value.shape, "tile.atomic" if combine else "tile.store"

    def whole() -> None:
        write(tensor, origin, value, **combine)

    def by_element() -> None:
        indices = window_indices(tensor.axes, origin, shape)
        operands = addresses(tensor, indices, True if mask is None else mask, shape)
        builder().effect("tile.scatter", *operands, value, **combine)

    if mask is None:
        if not shape:
            builder().effect(name, memory_of(tensor), *_element(tensor, origin), value, axes=(), **combine)
        elif has_windows(tensor):
            builder().effect(name, memory_of(tensor), *origin, value, axes=tensor.axes, **combine)
        else:
            by_element()
    elif not shape:
        either(convert(mask, dtypes.bool), whole, lambda: None)
    elif tensor.base.space == "shared":
        raise CompileError(
            "a store to a shared tensor takes no mask; store te.where(mask, tile, te.load(...))"
        )
    elif part := as_slice(tensor, origin, mask):
        write(part[0], part[1], value, **combine)
    else:
        either(is_everywhere(mask, has_windows(tensor) and not combine), whole, by_element)


@language
def load(tensor: Any, origin: Any, shape: Any, fill: Any = 0, *, mask: Any = None) -> Any:
    """The tile of this `shape` whose first element is `tensor[origin]`.

    Elements outside the tensor, on either side, read `fill`, and so do those where `mask` is false. In a
    dtype with no infinity, -inf and inf stand for its lowest and highest values.
    """
    tensor, shape = as_tensor(tensor, "te.load"), as_shape(shape)
    start = full_origin(tensor, origin)
    if shape:
        check_rank(tensor, len(shape), "the shape")
    mask = as_mask(mask, shape, "te.load")
    return wrap(_read(tensor, start, shape, convert_fill(fill, tensor.dtype), mask))


@language
def store(tensor: Any, origin: Any, tile: Any, mask: Any = None) -> None:
    """Writes a tile or one scalar at `origin`, cast to the tensor's dtype.

    Elements outside the tensor are dropped, and so are those where `mask` is false.
    """
    tensor, start, value = checked_write("te.store", tensor, origin, tile)
    write(tensor, start, value, as_mask(mask, value.shape, "te.store"))


def checked_indices(what: str, tensor: Any, indices: Any, *others: Any) -> tuple[list[Any], tuple[int, ...]]:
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
    indices, shape = checked_indices("te.gather", tensor, indices, mask)
    return Tile(_gather(tensor, indices, mask, shape, convert_fill(fill, tensor.dtype)))


def read_item(tensor: Tensor, key: Any) -> Tensor | Tile:
    part = sub_tensor(tensor, key)
    return part if part.axes else Tile(_read(part, full_origin(part, ()), (), convert_fill(0, part.dtype)))


def write_item(tensor: Tensor, key: Any, value: Any) -> None:
    part = sub_tensor(tensor, key)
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
    write(*checked_write("assignment", part, (), value))
