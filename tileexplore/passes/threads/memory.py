"""Rules for loads, stores and atomics."""

from __future__ import annotations

from typing import Any

from tileexplore import dtypes
from tileexplore.ir.core import Op, Value
from tileexplore.ir.query.memory import window_of
from tileexplore.linear.digits import OFFSET, REG, Digit, Layout
from tileexplore.passes.shared.access_plans import vector_axis, verb_of
from tileexplore.passes.threads.addresses import (
    access_mask,
    global_addresses,
    shared_addresses,
)
from tileexplore.passes.threads.emitter import Emitter, lowers, thread_type
from tileexplore.passes.threads.registers import rearrange
from tileexplore.passes.threads.unaligned import unaligned_access


@lowers("tile.shared.alloc")
def allocation(out: Emitter, op: Op) -> Value:
    return out.arith("add", out.shared_base, op.attrs["offset"])


@lowers("tile.slot")
def stage(out: Emitter, op: Op) -> Value:
    buffer, (address, index) = op.operand("buffer"), out.args(op)
    offset = out.apply(buffer.layout.unswizzled(), {0: out.cast(index, dtypes.int32)}, OFFSET)
    return out.arith("add", address, out.arith("mul", offset, buffer.dtype.itemsize))


@lowers("tile.dim")
def dim(out: Emitter, op: Op) -> Value:
    return out.cast(out.size_of(op.operand("tensor"), op.attrs["axis"]), op.result.dtype)


def combining(op: Op) -> dict[str, Any]:
    return {"combine": op.attrs["combine"]} | (
        {"scope": "system"} if op.operand("tensor").space == "mesh" else {}
    )


@lowers("tile.load", "tile.store", "tile.atomic")
def access(out: Emitter, op: Op) -> Value | None:
    if "align" in op.attrs:
        return unaligned_access(out, op)
    window, addressing, vector = (
        window_of(op),
        op.attrs.get("addressing", Layout([])),
        op.attrs.get("vector", 1),
    )
    is_global = window.tensor.is_global
    addresses = (global_addresses if is_global else shared_addresses)(out, window, addressing)
    operands = [addresses, access_mask(out, window, addressing, writes=not op.results)]
    operands += out.args(op)[-1:] if op.results else []
    attrs = {"vector": vector} | (combining(op) if op.name == "tile.atomic" else {})
    order = Layout([Digit(REG, vector, vector_axis(window), 1), *addressing.of(REG)])
    return transfer(out, op, f"{verb_of(op)}.{'global' if is_global else 'shared'}", operands, order, **attrs)


def transfer(
    out: Emitter, op: Op, name: str, operands: list[Value], order: Layout, **attrs: Any
) -> Value | None:
    """Emits an access's intrinsic, which takes or gives the tile's registers in this order."""
    tile = window_of(op).tile
    if op.results:
        data = out.value(name, thread_type(tile), *operands, called=tile.name, **attrs)
        return rearrange(out, data, order, tile.layout) if tile.is_tile else data
    data = rearrange(out, out.new(tile), tile.layout, order) if tile.is_tile else out.new(tile)
    out.effect(name, *operands, data, **attrs)
    return None
