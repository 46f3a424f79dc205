"""Merges a clamp to an 8-bit float's range with the cast that follows, since the hardware does both at once.

    %1 = arith.max %x, -448.0
    %2 = arith.min %1, 448.0     ->    %y = cvt.satfinite %x
    %y = arith.cast %2

A clamp to any other range stays as it is.
"""

from __future__ import annotations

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


class _Merger(Rewriter):
    def __init__(self, function: Op) -> None:
        super().__init__()
        self.defined_by = definitions([function])

    def visit(self, op: Op) -> None:
        is_cast = op.name == "arith.cast" and op.operand("a").dtype is dtypes.float32
        if is_cast and op.result.dtype in _FP8:
            largest = float(ml_dtypes.finfo(op.result.dtype.dtype).max)
            raised = self.clamped(op.operand("a"), "arith.min", largest)
            if raised and (source := self.clamped(raised, "arith.max", -largest)):
                op = replace(op, name="cvt.satfinite", args=(source,))
        self.keep(op)

    def clamped(self, value: Value, name: str, limit: float) -> Value | None:
        op = self.defined_by.get(value)
        matches = op and op.name == name and op.operand("b") == Constant(limit, value.dtype)
        return op.operand("a") if op and matches else None
