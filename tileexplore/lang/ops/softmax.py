"""A softmax over a row that arrives a tile at a time."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tileexplore import dtypes
from tileexplore.errors import CompileError
from tileexplore.ir.core import Op, Value
from tileexplore.lang.context import builder, language
from tileexplore.lang.ops import reductions
from tileexplore.lang.ops.arithmetic import astype, clip, exp2, maximum, where
from tileexplore.lang.ops.tiles import as_tile
from tileexplore.lang.promotion import convert, kind_of, limits
from tileexplore.lang.values import Tile, describe, is_run_time

__all__ = ["softmax_online"]

_LEAST_TOTAL = 1e-30  # a row with any finite element totals 1 or more


class SoftmaxStep(NamedTuple):
    weights: Any
    rescale: Any
    top: Any
    total: Any


def _oriented(x: Tile, scale: Any) -> Tile:
    """sign(scale) * x, where x is not masked. A run-time scale above 0 pays only for a branch."""

    def turned() -> Tile:
        return where(x == -math.inf, x, x * astype(where(scale < 0, -1, 0), x.dtype))

    if not is_run_time(scale):
        return x if scale > 0 else turned()
    result, built = Value(x.value.type), builder()
    regions = built.region((), lambda: [x.value]), built.region((), lambda: [turned().value])
    built.append(Op("scf.if", (convert(scale > 0, dtypes.bool),), (result,), {}, regions, built.loc))
    return Tile(result)


def _factor(scale: Any, dtype: dtypes.DType) -> Any:
    """For exp2. It is neither 0 nor infinite in this dtype, since -inf * 0 is NaN."""
    low, high = float(np.finfo(dtype.dtype).tiny), limits(dtype)[1]
    if is_run_time(scale):
        return clip(abs(astype(scale, dtype)) * math.log2(math.e), low, high)
    return min(max(abs(float(scale)) * math.log2(math.e), low), high)


@language
def softmax_online(x: Any, top: Any = -math.inf, total: Any = 0.0, axis: int = -1, scale: Any = 1.0) -> Any:
    """Takes the next tile of the softmax of `scale * x`. It gives (weights, rescale, top, total).

        top, total, acc = -math.inf, 1, te.zeros(...)
        for j in range(...):
            weights, rescale, top, total = te.softmax_online(scores, top, total)
            acc = acc * rescale + te.dot(weights, values)
        result = acc / total

    `top` is the maximum so far and `weights` is exp(scale * (x - top)). `total` sums all weights so far, and
    `rescale` brings earlier ones to the new `top`. These three keep the axis, with an extent of 1.
    `top` stays finite and `total` above 0, so a row that is all -inf gives zeros. The first step discards
    the initial `total`: starting it at 1 gives zeros for a row with no tiles too.
    With a `scale` of 0 or less, -inf still has no weight, and `top` is the maximum of sign(scale) * x.
    """
    x = as_tile(x, "te.softmax_online's x")
    if not x.dtype.is_float:
        raise CompileError(f"te.softmax_online needs a tile of floats, got {describe(x)}")
    if kind_of(scale).shape or not (is_run_time(scale) or math.isfinite(scale)):
        raise CompileError(f"scale must be one finite number, got {describe(scale)}")
    x = astype(x, dtypes.float32) if x.dtype.is_narrow_float else x
    x, factor = _oriented(x, scale), _factor(scale, x.dtype)
    largest = reductions.max(x, axis, keepdims=True)
    for name, state in (("top", top), ("total", total)):
        if kind_of(state).shape not in ((), largest.shape):
            raise CompileError(
                f"{name} must be a number or have the shape {largest.shape}, got {describe(state)}"
            )
    before, top = top, maximum(top, maximum(largest, limits(x.dtype)[0]))
    weights, rescale = exp2((x - top) * factor), exp2((before - top) * factor)
    total = maximum(total * rescale + reductions.sum(weights, axis, keepdims=True), _LEAST_TOTAL)
    return SoftmaxStep(weights, rescale, top, total)
