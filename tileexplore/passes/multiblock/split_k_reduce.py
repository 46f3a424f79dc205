"""Adds up the parts of a split loop, through the shared memory of the cluster's blocks.

    %part = scf.for ... {split=2}    ->    %part = scf.for ... {split=2}
                                           %scratch = tile.shared.alloc
                                           %acc = cluster.sum %scratch, %part {blocks=2}

It runs once layouts are known: each thread's registers go through the scratch just as they lie.
"""

from __future__ import annotations

from tileexplore.ir.core import Op
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import TensorType
from tileexplore.linear.digits import REG
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.expand_conversions import row_major
from tileexplore.passes.multiblock.split_k import scratch_rounds


def split_k_reduce(function: Op, context: Context) -> Op:
    return _Summer(function, context).run(function) if "cluster" in function.attrs else function


class _Summer(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.threads, self.reasons = function.attrs["warps"] * context.target.lanes, context.reasons

    def visit(self, op: Op) -> None:
        self.keep(op)
        for part in (part for part in op.results if "split" in op.attrs and part.is_tile):
            shape = (-(-part.layout.size(REG) // scratch_rounds(part)) * self.threads,)
            attrs = {"swizzle": "none", "role": "sum", "layout": row_major(shape)}
            type = TensorType(shape, part.dtype, "shared")
            scratch = self.value("tile.shared.alloc", type, called=f"{part.name or 'tile'}_parts", **attrs)
            total = self.value(
                "cluster.sum", part.type, scratch, part, called=part.name, blocks=op.attrs["split"]
            )
            self.replaced[part], self.reasons[total] = total, self.reasons[part]
