"""What the pure ops of Graph IR compute, in NumPy. Each takes the op, then its operands' values."""

from __future__ import annotations

from typing import Any

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.ir.elementwise import ELEMENTWISE

TF32_BITS = 0xFFFFE000  # of a float32, those that the tensor cores read


def arange(op: Op) -> Any:
    return np.arange(*op.result.shape).astype(op.result.dtype.dtype)


def broadcast(op: Op, value: Any) -> Any:
    return np.broadcast_to(value, op.result.shape)


def reshape(op: Op, tile: Any) -> Any:
    return tile.reshape(op.result.shape)


def butterfly(op: Op, tile: Any) -> Any:
    axis = op.attrs["axis"]
    return tile.take(np.arange(tile.shape[axis]) ^ op.attrs["flip"], axis)


def transpose(op: Op, tile: Any) -> Any:
    return tile.transpose(op.attrs["order"])


def concat(op: Op, *parts: Any) -> Any:
    return np.concatenate(parts, op.attrs["axis"])


def take(op: Op, tile: Any, index: Any) -> Any:
    axis = op.attrs["axis"]
    places = index + op.attrs["step"] * np.indices(op.result.shape)[axis]
    inside = (places >= 0) & (places < tile.shape[axis])
    return np.where(inside, np.take_along_axis(tile, places * inside, axis), np.zeros((), tile.dtype))


def dot(op: Op, *operands: Any) -> Any:
    a, b, acc = (operand.astype(op.result.dtype.dtype, copy=False) for operand in operands)
    if op.attrs.get("precision") == "tf32":
        a, b = ((x.view(np.uint32) & np.uint32(TF32_BITS)).view(np.float32) for x in (a, b))
    return acc + a @ b


def reduce(op: Op, tile: Any) -> Any:
    return _fold(op, "reduce", tile, keepdims=True)


def scan(op: Op, tile: Any) -> Any:
    return _fold(op, "accumulate", tile)


def _fold(op: Op, method: str, tile: Any, **options: Any) -> Any:
    dtype, ufunc = op.result.dtype, ELEMENTWISE[f"arith.{op.attrs['combine']}"].function
    wide = np.float32 if dtype.is_narrow_float else dtype.dtype
    return getattr(ufunc, method)(tile.astype(wide), op.attrs["axis"], wide, **options).astype(dtype.dtype)
