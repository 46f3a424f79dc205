"""NumPy's rules of promotion and broadcasting, made explicit as casts, reshapes and broadcasts."""

from __future__ import annotations

import functools
import math
from ctypes import c_float
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from tileexplore import dtypes
from tileexplore.dtypes import DType, as_dtype
from tileexplore.errors import CompileError
from tileexplore.ir.core import Constant, Value
from tileexplore.ir.elementwise import cast
from tileexplore.ir.printer import shape_text
from tileexplore.ir.types import ScalarType, TensorType
from tileexplore.lang.context import builder
from tileexplore.lang.values import Tensor, Tile, as_shape, describe

_WEAK = {bool: dtypes.bool, int: dtypes.int64, float: dtypes.float64}
_RANK = {"bool": 0, "int": 1, "uint": 1, "float": 2}


class Kind(NamedTuple):
    """All that promotion and broadcasting need to know of an operand."""

    shape: tuple[int, ...]
    dtype: DType
    weak: bool


_WEAK_KINDS = {base: Kind((), dtype, True) for base, dtype in _WEAK.items()}


def find_kind(thing: Any) -> Kind | None:
    if isinstance(thing, Tile):
        return Kind(thing.value.shape, thing.value.dtype, thing.weak)
    if type(thing) in _WEAK:
        return _WEAK_KINDS[type(thing)]
    if isinstance(thing, np.generic | np.ndarray):  # before float, which np.float64 derives from
        is_number = thing.ndim == 0 and any(thing.dtype == dtype.dtype for dtype in dtypes.ALL)
        return Kind((), as_dtype(thing.dtype), False) if is_number else None
    return next((Kind((), dtype, True) for base, dtype in _WEAK.items() if isinstance(thing, base)), None)


def kind_of(thing: Any) -> Kind:
    if kind := find_kind(thing):
        return kind
    hint = "; read a tile from it with te.load" if isinstance(thing, Tensor) else ""
    if isinstance(thing, np.ndarray) or hasattr(thing, "__dlpack__"):
        raise CompileError("expected a tile or a number, got an array; pass it to the kernel as an argument")
    raise CompileError(f"expected a tile or a number, got {describe(thing)}{hint}")


@functools.cache
def _promote_strong(a: DType, b: DType) -> DType:
    # Not np.result_type, which has no answer for bfloat16 with float16. Their sum is a float32.
    return a if a is b else as_dtype(np.add.resolve_dtypes((a.dtype, b.dtype, None))[-1])


@functools.lru_cache(maxsize=1024)
def promote(*kinds: Kind) -> DType:
    """A weak operand decides the dtype only where it is of a higher kind: bool, integer, float."""
    strong = [kind.dtype for kind in kinds if not kind.weak]
    weak = max((kind.dtype for kind in kinds if kind.weak), key=lambda d: _RANK[d.kind], default=dtypes.bool)
    common = functools.reduce(_promote_strong, strong) if strong else weak
    return weak if _RANK[weak.kind] > _RANK[common.kind] else common


@functools.cache
def limits(dtype: DType) -> tuple[Any, Any]:
    """The lowest and highest finite values."""
    if dtype.is_float:
        info = ml_dtypes.finfo(dtype.dtype)
        return float(info.min), float(info.max)
    return (int(np.iinfo(dtype.dtype).min), int(np.iinfo(dtype.dtype).max)) if dtype.is_integer else (0, 1)


def fits(number: Any, dtype: DType) -> bool:
    low, high = limits(dtype)
    return bool(low <= number <= high)


def _misfit(dtype: DType) -> str:
    return "does not fit {}, which holds {} to {}".format(dtype, *limits(dtype))


def convert(thing: Any, dtype: DType) -> Value:
    """A tile or number as an IR value of this dtype."""
    if isinstance(thing, Tile):
        if thing.value.dtype is dtype:
            return thing.value
        value = builder().cast(thing.value, dtype)
        if thing.weak and thing.dtype.is_integer and dtype.is_integer:
            builder().narrowed[value] = f"{_misfit(dtype)}; widen the tile, or wrap the number with astype"
        return value
    if kind_of(thing).weak and isinstance(thing, int):
        if dtype.is_integer and not fits(thing, dtype):
            raise CompileError(f"{thing} {_misfit(dtype)}")
        if not dtype.is_float:
            return Constant(thing, dtype)
        thing = float(thing)
    if type(thing) is float and dtype is dtypes.float32 and abs(thing) < 1e38:  # the usual case, made quick
        return Constant(c_float(thing).value, dtype)
    return Constant(cast(thing, dtype).item(), dtype)


def convert_fill(fill: Any, dtype: DType) -> Value:
    """As `convert`, but what is lower or higher than every value stays so in a dtype with no infinity."""
    kind = kind_of(fill)
    if kind.shape:
        raise CompileError(f"expected one number to fill with, got {describe(fill)}")
    if dtype.is_float and dtype is not dtypes.float8_e4m3fn:
        return convert(fill, dtype)
    low, high = limits(dtype)
    if isinstance(fill, Tile):
        if dtype.is_float and kind.dtype is not dtype:
            return clamped(convert(fill, dtypes.float32), dtype)
        if dtype.is_integer and kind.dtype.is_integer and kind.dtype is not dtype and not kind.weak:
            return clamped(fill.value, dtype)
        return convert(fill, dtype)
    number = float(fill) if kind.dtype.is_float else int(fill)
    if abs(number) == math.inf or (dtype.is_float and abs(number) > high):
        return Constant(low if number < 0 else high, dtype)
    if not dtype.is_float and not (fits(number, dtype) and number == int(number)):
        raise CompileError(f"cannot fill with {number}: {dtype} holds whole numbers from {low} to {high}")
    return convert(number, dtype)


def clamped(value: Value, dtype: DType) -> Value:
    """A cast that saturates."""
    (low, high), (lowest, highest) = limits(dtype), limits(value.dtype)
    if value.dtype.is_integer:
        low, high = max(low, lowest), min(high, highest)
    return builder().cast(builder().arith("min", builder().arith("max", value, low), high), dtype)


def broadcast_shape(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    distinct = {shape for shape in shapes if shape}
    if len(distinct) < 2:
        return next(iter(distinct), ())
    try:
        return as_shape(np.broadcast_shapes(*distinct))
    except ValueError:
        listed = " and ".join(shape_text(shape) for shape in shapes if shape)
        raise CompileError(f"tiles of shapes {listed} do not broadcast together") from None


def reshaped(value: Value, shape: tuple[int, ...]) -> Value:
    """The same elements in another shape. The shape () is a scalar's."""
    if value.shape == shape:
        return value
    if not shape:
        return builder().value("tile.item", ScalarType(value.dtype), value)
    name = "tile.splat" if value.is_scalar else "tile.reshape"
    return builder().value(name, TensorType(shape, value.dtype), value)


def expanded(value: Value, shape: tuple[int, ...]) -> Value:
    """Broadcast to a shape that is known to fit."""
    if value.is_scalar:
        return reshaped(value, shape)
    value = reshaped(value, (1,) * (len(shape) - len(value.shape)) + value.shape)
    if value.shape == shape:
        return value
    return builder().value("tile.broadcast", TensorType(shape, value.dtype), value)


def as_index(thing: Any, what: str) -> Value:
    kind = find_kind(thing)
    if kind is None or kind.shape or not (kind.dtype.is_integer or (kind.weak and kind.dtype is dtypes.bool)):
        raise CompileError(f"{what} must be an integer, got {describe(thing)}")
    return convert(thing, dtypes.int64)


def as_condition(thing: Any) -> Any:
    """Python's truth test: a bool at compile time, else a weak run-time bool."""
    if not isinstance(thing, Tile):
        return bool(thing)
    if thing.size > 1:
        raise CompileError(
            f"a condition must be a scalar, got {describe(thing)}; "
            "use te.where or & | ~ for each element, or te.any or te.all"
        )
    return Tile(builder().cast(reshaped(thing.value, ()), dtypes.bool), weak=True)
