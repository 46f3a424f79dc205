"""Merges a clamp to an 8-bit float's range with the cast that follows, since the hardware does both at once.

    %1 = arith.max %x, -448.0
    %2 = arith.min %1, 448.0     ->    %y = cvt.satfinite %x
    %y = arith.cast %2

A clamp to any other range stays as it is.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import ml_dtypes

from tileexplore import dtypes
from tileexplore.ir.core import Constant, Op, Value, definitions
from tileexplore.ir.query.prune import prune
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context

_FP8 = (dtypes.float8_e4m3fn, dtypes.float8_e5m2)


def fuse_saturate(function: Op, context: Context) -> Op:
    if not any(
        value.dtype in _FP8 for op in function.walk() if op.name == "arith.cast" for value in op.results
    ):
        return function
    return function.with_body(prune(_Merger(function).run(function).region.ops))


def saturated(op: Op, defined_by: Mapping[Value, Op]) -> Value | None:
    """What was clamped, if this casts a clamp to an 8-bit float's range."""
    if op.name != "arith.cast" or op.operand("a").dtype is not dtypes.float32 or op.result.dtype not in _FP8:
        return None

    def clamped(value: Value, name: str, limit: float) -> Value | None:
        clamp = defined_by.get(value)
        matches = clamp and clamp.name == name and clamp.operand("b") == Constant(limit, value.dtype)
        return clamp.operand("a") if clamp and matches else None

    largest = float(ml_dtypes.finfo(op.result.dtype.dtype).max)
    raised = clamped(op.operand("a"), "arith.min", largest)
    return raised and clamped(raised, "arith.max", -largest)


class _Merger(Rewriter):
    def __init__(self, function: Op) -> None:
        super().__init__()
        self.defined_by = definitions([function])

    def visit(self, op: Op) -> None:
        source = saturated(op, self.defined_by)
        self.keep(replace(op, name="cvt.satfinite", args=(source,)) if source else op)
