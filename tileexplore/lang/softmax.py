"""A softmax over a row that arrives a tile at a time."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from tileexplore import dtypes
from tileexplore.errors import CompileError
from tileexplore.lang import reductions
from tileexplore.lang.arithmetic import astype, exp2, maximum
from tileexplore.lang.context import language
from tileexplore.lang.promotion import kind_of, limits
from tileexplore.lang.tiles import as_tile
from tileexplore.lang.values import describe, is_run_time

_LEAST_TOTAL = 1e-30  # a row with any finite cell totals 1 or more


class SoftmaxStep(NamedTuple):
    weights: Any
    rescale: Any
    top: Any
    total: Any


@language
def softmax_online(x: Any, top: Any = -math.inf, total: Any = 0.0, axis: int = -1, scale: Any = 1.0) -> Any:
    """Takes the next tile of the softmax of `scale * x`. It gives (weights, rescale, top, total).

        top, total, acc = -math.inf, 0, te.zeros(...)
        for j in range(...):
            weights, rescale, top, total = te.softmax_online(scores, top, total)
            acc = acc * rescale + te.dot(weights, values)
        result = acc / total

    `top` is the maximum so far and `weights` is exp(scale * (x - top)). `total` sums all weights so far, and
    `rescale` brings earlier ones to the new `top`. These three keep the axis, with a side of 1.
    `top` stays finite and `total` above 0, so a row that is all -inf gives zeros. `scale` must be above 0.
    """
    x = as_tile(x, "te.softmax_online's x")
    if not x.dtype.is_float:
        raise CompileError(f"te.softmax_online needs a tile of floats, got {describe(x)}")
    if kind_of(scale).shape or not (is_run_time(scale) or scale > 0):
        raise CompileError(f"scale must be one number above 0, got {describe(scale)}")
    x = astype(x, dtypes.float32) if x.dtype.is_narrow_float else x
    largest, factor = reductions.max(x, axis, keepdims=True), scale * math.log2(math.e)
    for name, state in (("top", top), ("total", total)):
        if kind_of(state).shape not in ((), largest.shape):
            raise CompileError(
                f"{name} must be a number or have the shape {largest.shape}, got {describe(state)}"
            )
    before, top = top, maximum(top, maximum(largest, limits(x.dtype)[0]))
    weights, rescale = exp2((x - top) * factor), exp2((before - top) * factor)
    total = maximum(total * rescale + reductions.sum(weights, axis, keepdims=True), _LEAST_TOTAL)
    return SoftmaxStep(weights, rescale, top, total)
