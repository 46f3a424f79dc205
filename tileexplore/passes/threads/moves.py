"""Rules for slices, shuffles and concatenations: among registers, among lanes, and from shared memory."""

from __future__ import annotations

import numpy as np

from tileexplore import dtypes
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.types import ArrayType
from tileexplore.linear.digits import OFFSET
from tileexplore.passes.layouts.expand_shuffles import moved_tiles, register_elements, register_sources
from tileexplore.passes.threads.collectives import lane_bits
from tileexplore.passes.threads.emitter import Emitter, i32, lowers, thread_type
from tileexplore.passes.threads.registers import as_array, elements_along, pick, real_elements, register


@lowers("tile.take", "tile.concat")
def among_registers(out: Emitter, op: Op) -> Value:
    first, *others = arrays = [out.new(tile) for tile in moved_tiles(op)]
    type = ArrayType(sum(array.length for array in arrays), first.dtype)
    return pick(
        out, out.value("thread.concat", type, *arrays) if others else first, np.array(register_sources(op))
    )


def _places(out: Emitter, op: Op) -> tuple[Value, Value]:
    """Where along the axis each register's element comes from, or 0; and whether that is in the operand."""
    axis, layout, length = op.attrs["axis"], op.result.layout, thread_type(op.result).length  # type: ignore[union-attr]
    source, _ = op.args
    steps = out.arith("mul", elements_along(out, layout, axis), op.attrs["step"])
    steps = out.arith("xor", steps, op.attrs.get("flip", 0))
    place = out.arith("add", out.new(op.operand("index")), out.cast(steps, dtypes.int64))
    inside = out.all_of([out.arith("ge", place, 0), out.arith("lt", place, source.shape[axis])])
    return as_array(out, out.arith("select", inside, out.cast(place, dtypes.int32), i32(0)), length), inside


@lowers("warp.shuffle")
def among_lanes(out: Emitter, op: Op) -> Value:
    """For each register, the lane that has its element sends all that it holds along the axis."""
    tile, axis, zero = op.operand("tile"), op.attrs["axis"], Constant(0, op.result.dtype)
    (places, inside), bits = _places(out, op), list(lane_bits(tile.layout, axis))
    held, others = register_elements(tile), np.arange(len(tile.shape)) != axis
    own = out.arith("and", out.lane, out.lanes - 1 - sum(bit for bit, _ in bits))
    results = []
    for number, element in enumerate(register_elements(op.result)):
        place = register(out, places, number)
        lane, rest = out.expr(own), out.expr(place)
        for bit, stride in bits:
            digit = out.expr(place) // stride % 2
            lane, rest = lane + digit * bit, rest - digit * stride
        numbers = np.flatnonzero((held[:, others] == element[others]).all(axis=1))
        sent = pick(out, out.new(tile), numbers)
        if bits:
            sent = out.value("shfl.sync", sent.type, sent, lane.value, mode="index")
        found = register(out, sent, 0)
        for position, along in enumerate(held[numbers[1:], axis].tolist(), 1):
            found = out.arith(
                "select", out.arith("eq", rest.value, along), register(out, sent, position), found
            )
        results.append(found)
    return out.arith("select", inside, out.value("thread.concat", thread_type(op.result), *results), zero)


@lowers("tile.butterfly")
def butterfly(out: Emitter, op: Op) -> Value:
    tile, axis, flip = op.operand("tile"), op.attrs["axis"], op.attrs["flip"]
    held = register_elements(tile)
    numbers = {tuple(element): number for number, element in enumerate(held.tolist())}
    held[:, axis] ^= flip & np.bitwise_or.reduce(held[:, axis])
    array = pick(out, out.new(tile), np.array([numbers[tuple(element)] for element in held.tolist()]))
    lanes = sum(bit for bit, distance in lane_bits(tile.layout, axis) if flip & distance)
    return out.value("shfl.sync", array.type, array, i32(lanes), mode="xor") if lanes else array


@lowers("block.shuffle")
def from_shared(out: Emitter, op: Op) -> Value:
    buffer, result = op.operand("buffer"), op.result
    places, inside = _places(out, op)
    elements = {axis: elements_along(out, result.layout, axis) for axis in range(len(result.shape))}
    offsets = out.apply(buffer.layout, elements | {op.attrs["axis"]: places}, OFFSET)
    address = out.arith("add", out.new(buffer), out.arith("mul", offsets, buffer.dtype.itemsize))
    mask = out.all_of([inside, *real_elements(out, result.layout, result.shape)])
    address, zero = as_array(out, address, places.length), Constant(0, result.dtype)
    return out.value("ld.shared", thread_type(result), address, mask, zero, vector=1)


@lowers("tile.print")
def print_line(out: Emitter, op: Op) -> None:
    with out.when(out.arith("eq", out.thread, 0)):
        out.effect("thread.print", *out.args(op), **op.attrs)
