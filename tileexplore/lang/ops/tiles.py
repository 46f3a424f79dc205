"""Making tiles, changing their shapes, and multiplying them."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.dtypes import DType, as_dtype
from tileexplore.errors import CompileError
from tileexplore.ir.core import Value
from tileexplore.ir.printer import shape_text
from tileexplore.ir.types import TensorType
from tileexplore.lang.context import MAX_DOT_BATCH, builder, language
from tileexplore.lang.promotion import convert, convert_fill, expanded, find_kind, fits, kind_of, reshaped
from tileexplore.lang.values import Tensor, Tile, as_axis, as_shape, as_tuple, describe, is_int, wrap

__all__ = ["arange", "broadcast_to", "dot", "full", "ones", "reshape", "transpose", "zeros"]


def as_tile(thing: Any, what: str) -> Tile:
    if not isinstance(thing, Tile) or not thing.shape:
        hint = "; read a tile from it with te.load" if isinstance(thing, Tensor) else ""
        raise CompileError(f"{what} must be a tile, got {describe(thing)}{hint}")
    return thing


@language
def full(shape: Any, value: Any, dtype: Any = None) -> Any:
    """A tile with `value` in every element. A Python float gives float32 unless `dtype` says otherwise.

    In a dtype with no infinity, -inf and inf stand for its lowest and highest values.
    """
    kind = kind_of(value)
    if dtype is None:
        dtype = dtypes.float32 if kind.weak and kind.dtype.is_float else kind.dtype
    return wrap(expanded(convert_fill(value, as_dtype(dtype)), as_shape(shape)))


@language
def zeros(shape: Any, dtype: Any = dtypes.float32) -> Any:
    """A tile of zeros. Its shape is fixed at compile time."""
    return full(shape, 0, dtype)


@language
def ones(shape: Any, dtype: Any = dtypes.float32) -> Any:
    """A tile of ones. Its shape is fixed at compile time."""
    return full(shape, 1, dtype)


@language
def arange(start: int, stop: Any = None, step: int = 1, dtype: Any = dtypes.int64) -> Any:
    """The tile of `range(start, stop, step)`, or of `range(start)`. Its bounds are fixed at compile time.

    For a run-time start, write `start + te.arange(n)`. A dtype may follow a lone length, as in
    `te.arange(8, te.int32)`.
    """
    if not (stop is None or find_kind(stop)):
        stop, dtype = None, stop
    bounds = (0, start, step) if stop is None else (start, stop, step)
    if not all(map(is_int, bounds)):
        got = describe(next(bound for bound in bounds if not is_int(bound)))
        raise CompileError(
            f"te.arange needs compile-time integers, got {got}; write start + te.arange(n), "
            "with n a keyword-only parameter"
        )
    if not (numbers := range(*bounds) if step else range(0)):
        raise CompileError(f"te.arange{bounds} is empty, but a tile needs at least one element")
    shape, dtype = as_shape(len(numbers)), as_dtype(dtype)
    if not dtype.is_float and not (fits(numbers[0], dtype) and fits(numbers[-1], dtype)):
        raise CompileError(f"te.arange from {numbers[0]} to {numbers[-1]} does not fit {dtype}")
    if numbers == range(len(numbers)):
        counted = dtype if dtype.is_integer else dtypes.int32
        return Tile(builder().cast(builder().value("tile.arange", TensorType(shape, counted)), dtype))
    return (arange(len(numbers)) * numbers.step + numbers.start).astype(dtype)


@language
def reshape(x: Any, shape: Any) -> Any:
    """The elements of `x`, in row-major order, in a new shape. One extent may be -1."""
    kind, extents = kind_of(x), as_tuple(shape)
    size = prod(kind.shape)
    if (
        all(map(is_int, extents))
        and extents.count(-1) == 1
        and prod(extents) < 0
        and size % prod(extents) == 0
    ):
        extents = tuple(size // -prod(extents) if extent == -1 else extent for extent in extents)
    if (all(map(is_int, extents)) and prod(extents) != size) or prod(as_shape(extents)) != size:
        raise CompileError(f"cannot reshape {describe(x)}, which has {size} elements, to {extents}")
    return wrap(reshaped(convert(x, kind.dtype), as_shape(extents)))


@language
def transpose(x: Any, order: Any = None) -> Any:
    """A tile or tensor whose axis i is axis `order[i]` of `x`. By default the axes are reversed."""
    rank = x.ndim if isinstance(x, Tensor) else len(kind_of(x).shape)
    axes = tuple(range(rank))[::-1] if order is None else tuple(as_axis(a, rank) for a in as_tuple(order))
    if sorted(axes) != list(range(rank)):
        raise CompileError(f"order must name each of the {rank} axes once, got {order}")
    if axes == tuple(range(rank)):
        return x
    if isinstance(x, Tensor):
        return replace(x, axes=tuple(x.axes[axis] for axis in axes))
    type = TensorType(tuple(x.shape[axis] for axis in axes), x.dtype)
    return Tile(builder().value("tile.transpose", type, x.value, order=axes))


@language
def broadcast_to(x: Any, shape: Any) -> Any:
    """`x` repeated along new leading axes and along its extents of 1."""
    kind, shape = kind_of(x), as_shape(shape)
    pairs = zip(kind.shape[::-1], shape[::-1], strict=False)
    if len(kind.shape) > len(shape) or any(old not in (1, new) for old, new in pairs):
        raise CompileError(f"cannot broadcast {describe(x)} to {shape_text(shape)}")
    return wrap(expanded(convert(x, kind.dtype), shape))


def is_colon(item: Any) -> bool:
    return isinstance(item, slice) and item.start is None and item.stop is None and item.step is None


def spell_out(key: Any, indexed: Tile | Tensor) -> list[Any]:
    """A subscript's items, with `...` and the axes left unsaid written as `:`."""
    items = list(key) if isinstance(key, tuple) else [key]
    given = sum(item is not None and item is not ... for item in items)
    if given > indexed.ndim:
        raise CompileError(f"{describe(indexed)} takes at most {indexed.ndim} indices, got {given}")
    at = next((place for place, item in enumerate(items) if item is ...), len(items))
    items[at : at + 1] = [slice(None)] * (indexed.ndim - given)
    if any(item is ... for item in items):
        raise CompileError("an index can have only one ...")
    return items


def _sum_of_products(a: Tile, b: Tile, dtype: DType) -> Any:
    """A dot with a vector, which would leave a tensor core all but empty."""
    left, right = convert(a, dtype), convert(b, dtype)
    shape = a.shape if a.ndim == 2 else b.shape
    left = reshaped(left, (*a.shape, 1)) if b.ndim == 2 else left
    products = builder().arith("mul", expanded(left, shape), expanded(right, shape))
    kept = TensorType((*a.shape[:-1], 1, *b.shape[1:]), dtype)
    total = builder().value("tile.reduce", kept, products, axis=a.ndim - 1, combine="add")
    return wrap(reshaped(total, (*a.shape[:-1], *b.shape[1:])))


def _batch_shape(a: Tile, b: Tile, shapes: str) -> tuple[int, ...]:
    if max(a.ndim, b.ndim) > 2 and min(a.ndim, b.ndim) == 1:
        raise CompileError(f"a batched dot needs matrices, but {shapes}; add an axis with x[:, None]")
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise CompileError(f"dot needs batch axes that broadcast together, but {shapes}") from None
    if prod(batch) > MAX_DOT_BATCH:
        raise CompileError(f"a dot can have a batch of {MAX_DOT_BATCH} at most, but {shapes}; loop over it")
    return batch


def _products(a: Value, b: Value, acc: Value, attrs: dict[str, Any]) -> Value:
    """A dot for each matrix of the batch. Their results are stacked in registers, and no element moves."""
    build = builder()
    if len(acc.shape) == 2:
        return build.value("tile.dot", acc.type, a, b, acc, **attrs)
    count, *inner = acc.shape

    def part(tile: Value, place: int) -> Value:
        if len(tile.shape) < len(acc.shape):
            return tile
        if (source := build.defined_by.get(tile)) and source.name == "tile.splat":
            return expanded(source.operand("value"), tile.shape[1:])
        if tile.shape[0] > 1:
            type = TensorType((1, *tile.shape[1:]), tile.dtype)
            tile = build.value("tile.take", type, tile, place, axis=0, step=1)
        return reshaped(tile, tile.shape[1:])

    results = [_products(part(a, k), part(b, k), part(acc, k), attrs) for k in range(count)]
    stacked = [reshaped(result, (1, *inner)) for result in results]
    return build.value("tile.concat", acc.type, *stacked, axis=0) if count > 1 else stacked[0]


@language
def dot(a: Any, b: Any, acc: Any = None, *, precision: str = "full") -> Any:
    """`acc + a @ b`, for tiles of shapes (m, k) and (k, n) and one dtype. Either may be a vector (k,).

    Leading axes beyond those are a batch, and broadcast as in np.matmul.
    It accumulates in float32; in int32 for int8 and uint8, and in float64 for float64.
    `precision="tf32"` drops the last 13 bits of float32 inputs, so that tensor cores can take them.
    `precision="fast"` lets wgmma add float8 products straight to acc, in about 14 bits.
    """
    a, b = as_tile(a, "dot's a"), as_tile(b, "dot's b")
    shapes = f"a is {shape_text(a.shape)} and b is {shape_text(b.shape)}"
    batch = _batch_shape(a, b, shapes)
    if a.shape[-1] != b.shape[-2:][0]:
        raise CompileError(f"dot needs equal inner sizes, but {shapes}")
    if a.dtype is not b.dtype:
        raise CompileError(
            f"dot needs equal dtypes, but a is {a.dtype} and b is {b.dtype}; cast one with astype"
        )
    if not a.dtype.is_float and a.dtype not in (dtypes.int8, dtypes.uint8):
        raise CompileError(f"dot needs floats, int8 or uint8, got {a.dtype}")
    lower = "tf32" if a.dtype is dtypes.float32 else "fast" if a.dtype.name.startswith("float8") else "full"
    if not isinstance(precision, str) or precision not in ("full", lower):
        allowed = " or ".join(f'"{name}"' for name in dict.fromkeys(("full", lower)))
        raise CompileError(f"the precision of a {a.dtype} dot must be {allowed}, got {precision!r}")
    attrs: dict[str, Any] = {} if precision == "full" else {"precision": precision}
    dtype = dtypes.int32 if a.dtype.is_integer else a.dtype if a.dtype is dtypes.float64 else dtypes.float32
    shape = as_shape((*batch, *a.shape[-2:-1], *b.shape[-2:][1:]))
    if acc is None or kind_of(acc).weak:
        acc = full(shape, 0 if acc is None else acc, dtype)
    if kind_of(acc)[:2] != (shape, dtype):
        raise CompileError(
            f"dot needs a {shape_text(shape) or 'scalar'} {dtype} accumulator, got {describe(acc)}"
        )
    if len(shape) < 2:
        return _sum_of_products(a, b, dtype) + acc
    return Tile(_products(a.value, b.value, acc.value, attrs))
