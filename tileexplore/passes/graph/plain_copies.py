"""Makes a kernel's asynchronous copies through registers, on a chip that has none.

    tile.cp_async %S, %X, %i    ->    %x = tile.load %X, %i, 0
    tile.wait                         tile.store %S, 0, %x

A copy may land at any time up to its wait, so at once is as right as any.
"""

from __future__ import annotations

from tileexplore.ir.core import Constant, Op
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import TensorType
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.expand_conversions import store_whole

_COPYING = ("tile.cp_async", "tile.wait")


def plain_copies(function: Op, context: Context) -> Op:
    if context.target.has("cp.async") or not any(op.name in _COPYING for op in function.walk()):
        return function
    return _Plain().run(function)


class _Plain(Rewriter):
    def visit(self, op: Op) -> None:
        if op.name == "tile.cp_async":
            buffer, *window = self.args(op)
            type, zero = TensorType(buffer.shape, buffer.dtype), Constant(0, buffer.dtype)
            store_whole(self, buffer, self.value("tile.load", type, *window, zero, **op.attrs))
        elif op.name != "tile.wait":
            self.keep(op)
