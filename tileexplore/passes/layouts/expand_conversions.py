"""Moves tiles between threads, by way of shared memory.

    %y = tile.convert %x    ->    %buffer = tile.shared.alloc
                                  tile.store %buffer, 0, 0, %x
                                  %y = tile.load %buffer, 0, 0

A conversion that only reorders each thread's registers stays as it is.
"""

from __future__ import annotations

from math import prod
from typing import Any

from tileexplore.ir.builder import Builder, Operand, index
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import TensorType
from tileexplore.linear.digits import OFFSET, Digit, Layout
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.register_layouts import is_replicated, same_threads


def expand_conversions(function: Op, context: Context) -> Op:
    return _Expander(function.attrs["swizzle"]).run(function)


class _Expander(Rewriter):
    def __init__(self, swizzle: str) -> None:
        super().__init__()
        self.swizzle = swizzle

    def visit(self, op: Op) -> None:
        if op.name == "tile.convert" and not same_threads(op.operand("tile").layout, op.result.layout):
            load_into(
                self, op.result, to_shared(self, op.operand("tile"), swizzle=self.swizzle, role="conversion")
            )
        elif op.name == "tile.fetch" and is_replicated(op.result.layout):  # one copy's thread tells the rest
            own = self.value(op.name, op.result.type, *op.args, called=op.result.name, **op.attrs)
            load_into(self, op.result, to_shared(self, own, swizzle=self.swizzle, role="conversion"))
        else:
            self.keep(op)


def _whole(tile: Value) -> tuple[list[int], tuple[int, ...]]:
    return [0] * len(tile.shape), tuple(range(len(tile.shape)))


def allocate_for(builder: Builder, tile: Value, **attrs: Any) -> Value:
    type = TensorType(tile.shape, tile.dtype, "shared")
    return builder.value("tile.shared.alloc", type, called=f"{tile.name or 'tile'}_shared", **attrs)


def store_whole(builder: Builder, buffer: Value, tile: Value) -> None:
    origin, axes = _whole(tile)
    builder.effect("tile.store", buffer, *origin, tile, axes=axes)


def to_shared(builder: Builder, tile: Value, **attrs: Any) -> Value:
    buffer = allocate_for(builder, tile, **attrs)
    store_whole(builder, buffer, tile)
    return buffer


def load_into(builder: Builder, result: Value, buffer: Value, origin: list[Operand] | None = None) -> Value:
    zeros, axes = _whole(result)
    args = (buffer, *map(index, origin or zeros), Constant(0, result.dtype))
    builder.append(Op("tile.load", args, (result,), {"axes": axes}, (), builder.loc))
    return result


def row_major(shape: tuple[int, ...]) -> Layout:
    return Layout(Digit(axis, extent, OFFSET, prod(shape[axis + 1 :])) for axis, extent in enumerate(shape))


def reshape_through_shared(builder: Builder, tile: Value, result: Value) -> Value:
    buffer = to_shared(builder, tile, swizzle="none", role="conversion", layout=row_major(tile.shape))
    type = TensorType(result.shape, result.dtype, "shared", row_major(result.shape))
    return load_into(builder, result, builder.value("tile.shared.view", type, buffer, called=buffer.name))
