"""Reductions and running totals. Their names hide Python's own in this file."""

from __future__ import annotations

import math
from typing import Any

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.errors import CompileError
from tileexplore.ir.types import TensorType
from tileexplore.lang.context import builder, language
from tileexplore.lang.ops.arithmetic import apply, astype, isnan, where
from tileexplore.lang.ops.tiles import arange, as_tile, reshape
from tileexplore.lang.promotion import convert, reshaped
from tileexplore.lang.values import Tile, as_axis, as_tuple, wrap

__all__ = [
    "all",
    "any",
    "argmax",
    "argmin",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "max",
    "mean",
    "min",
    "prod",
    "sum",
]


def _widened(dtype: DType) -> DType:
    return dtypes.float32 if dtype.is_narrow_float else dtype


def _total_dtype(dtype: DType) -> DType:
    return _widened(dtype) if dtype.is_float else dtypes.uint64 if dtype.kind == "uint" else dtypes.int64


def _axes(x: Tile, axis: Any) -> list[int]:
    axes = list(range(x.ndim)) if axis is None else [as_axis(each, x.ndim) for each in as_tuple(axis)]
    if len(set(axes)) < len(axes):
        raise CompileError(f"each axis can be reduced once, got {axis}")
    return sorted(axes, reverse=True)


def fold(x: Tile, combine: str, dtype: DType, axis: Any, keepdims: bool) -> Any:
    value, axes = convert(x, dtype), _axes(x, axis)
    for each in axes:
        if value.shape[each] > 1:
            type = TensorType((*value.shape[:each], 1, *value.shape[each + 1 :]), dtype)
            value = builder().value("tile.reduce", type, value, axis=each, combine=combine)
    return wrap(reshaped(value, tuple(s for a, s in enumerate(value.shape) if keepdims or a not in axes)))


def _extreme(x: Any, combine: str, axis: Any, keepdims: bool) -> Any:
    if isinstance(axis, Tile):
        raise CompileError(
            f"te.{combine} reduces one tile along an axis; to compare two, use te.{combine}imum"
        )
    x = as_tile(x, f"te.{combine}'s x")
    if x.dtype is dtypes.bool:
        combine = "or" if combine == "max" else "and"
    return astype(fold(x, combine, _widened(x.dtype), axis, keepdims), x.dtype)


def _position(x: Any, combine: str, axis: Any, keepdims: bool) -> Any:
    x = as_tile(x, f"te.arg{combine}'s x")
    axes = _axes(x, axis if axis is None else as_axis(axis, x.ndim))
    extents = [extent if a in axes else 1 for a, extent in enumerate(x.shape)]
    found = apply("eq", x, _extreme(x, combine, axis, True))
    if x.dtype.is_float:
        found = found | isnan(x)
    count = math.prod(extents)
    return _extreme(where(found, reshape(arange(count), extents), count), "min", axis, keepdims)


def _scan(x: Tile, combine: str, dtype: DType, axis: Any) -> Tile:
    if axis is None:
        x, axis = reshape(x, -1), 0
    value = convert(x, dtype)
    return Tile(builder().value("tile.scan", value.type, value, axis=as_axis(axis, x.ndim), combine=combine))


def _running_extreme(x: Any, combine: str, axis: Any) -> Any:
    dtype = as_tile(x, f"te.cum{combine}'s x").dtype
    return astype(_scan(x, combine, dtypes.int32 if dtype is dtypes.bool else _widened(dtype), axis), dtype)


@language
def sum(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The sum along an axis, several, or all. Narrow floats give float32, and integers 64 bits."""
    return fold(x, "add", _total_dtype(as_tile(x, "te.sum's x").dtype), axis, keepdims)


@language
def prod(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The product along an axis, several, or all. Narrow floats give float32, and integers 64 bits."""
    return fold(x, "mul", _total_dtype(as_tile(x, "te.prod's x").dtype), axis, keepdims)


@language
def mean(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The mean along an axis, several, or all. Narrow floats give float32, and integers float64."""
    x = as_tile(x, "te.mean's x")
    total = fold(x, "add", _widened(x.dtype) if x.dtype.is_float else dtypes.float64, axis, keepdims)
    return total / math.prod(x.shape[each] for each in _axes(x, axis))


@language
def max(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The largest element along an axis, several, or all; NaN if any is."""
    return _extreme(x, "max", axis, keepdims)


@language
def min(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The smallest element along an axis, several, or all; NaN if any is."""
    return _extreme(x, "min", axis, keepdims)


@language
def any(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """Whether some element is true, along an axis, several, or all."""
    return fold(as_tile(x, "te.any's x"), "or", dtypes.bool, axis, keepdims)


@language
def all(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """Whether every element is true, along an axis, several, or all."""
    return fold(as_tile(x, "te.all's x"), "and", dtypes.bool, axis, keepdims)


@language
def argmax(x: Any, axis: int | None = None, keepdims: bool = False) -> Any:
    """The index of the first largest element along an axis, or in the flattened tile."""
    return _position(x, "max", axis, keepdims)


@language
def argmin(x: Any, axis: int | None = None, keepdims: bool = False) -> Any:
    """The index of the first smallest element along an axis, or in the flattened tile."""
    return _position(x, "min", axis, keepdims)


@language
def cumsum(x: Any, axis: int | None = None) -> Any:
    """Running sums along an axis, or over the flattened tile, in the dtype that `te.sum` gives."""
    return _scan(x, "add", _total_dtype(as_tile(x, "te.cumsum's x").dtype), axis)


@language
def cumprod(x: Any, axis: int | None = None) -> Any:
    """Running products along an axis, or over the flattened tile, in the dtype that `te.prod` gives."""
    return _scan(x, "mul", _total_dtype(as_tile(x, "te.cumprod's x").dtype), axis)


@language
def cummax(x: Any, axis: int | None = None) -> Any:
    """The largest element so far along an axis, or in the flattened tile; NaN from the first NaN on."""
    return _running_extreme(x, "max", axis)


@language
def cummin(x: Any, axis: int | None = None) -> Any:
    """The smallest element so far along an axis, or in the flattened tile; NaN from the first NaN on."""
    return _running_extreme(x, "min", axis)
