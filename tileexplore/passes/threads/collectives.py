"""Rules for reductions and scans within a warp: first along registers, then by XOR shuffles."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from tileexplore.dtypes import DType
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.query.ranges import full_range
from tileexplore.ir.types import ArrayType
from tileexplore.linear.digits import LANE, REG, Digit, Layout
from tileexplore.passes.threads.emitter import Emitter, i32, lowers
from tileexplore.passes.threads.registers import as_array, elements_along, pick, rearrange


def identity(combine: str, dtype: DType) -> Constant:
    low, high = (-math.inf, math.inf) if dtype.is_float else full_range(dtype)[:2]
    all_ones = -1 if low < 0 else high
    return Constant({"add": 0, "or": 0, "mul": 1, "and": all_ones, "min": high, "max": low}[combine], dtype)


def lane_bits(layout: Layout, axis: int) -> Iterator[tuple[int, int]]:
    """Each bit of the lane number that moves along the axis, with how far it moves."""
    bit = 1
    for digit in layout.of(LANE):
        for place in range(digit.extent.bit_length() - 1):
            if digit.target == axis:
                yield bit, digit.stride << place
            bit *= 2


def _shuffle(out: Emitter, array: Value, bit: int) -> Value:
    return out.value("shfl.sync", array.type, array, i32(bit), mode="xor")


@lowers("warp.reduce", "block.reduce")
def reduce(out: Emitter, op: Op) -> Value:
    (tile,), axis, combine = op.args, op.attrs["axis"], op.attrs["combine"]
    array, layout = out.new(tile), tile.layout
    if layout.span(axis) > tile.shape[axis]:
        is_real = out.arith("lt", elements_along(out, layout, axis), tile.shape[axis])
        array = out.arith("select", is_real, array, identity(combine, tile.dtype))
    count = op.result.layout.size(REG)
    if count < array.length:
        runs = rearrange(out, array, layout, Layout(sorted(layout.of(REG), key=lambda d: d.target != axis)))
        array = out.value("thread.reduce", ArrayType(count, tile.dtype), runs, combine=combine)
    for bit, _ in lane_bits(layout, axis):
        array = out.arith(combine, array, _shuffle(out, array, bit))
    return array


@lowers("warp.scan")
def scan(out: Emitter, op: Op) -> Value:
    """Takes the axis's digits from the fastest. At each, a group learns the total of those before it."""
    (tile,), axis, combine = op.args, op.attrs["axis"], op.attrs["combine"]
    nothing, digits = identity(combine, tile.dtype), list(tile.layout.of(REG))
    steps: list[tuple[int, Digit | int]] = [(d.stride, d) for d in digits if d.target == axis]
    steps += [(stride, bit) for bit, stride in lane_bits(tile.layout, axis)]

    totals, earlier = out.new(tile), []
    for _, step in sorted(steps, key=lambda entry: entry[0]):
        if isinstance(step, int):
            other = _shuffle(out, totals, step)
            is_upper = out.arith("ne", out.arith("and", out.lane, step), 0)
            earlier.append((out.arith("select", is_upper, other, nothing), list(digits)))
            totals = out.arith(combine, totals, other)
            continue
        order = [step, *(digit for digit in digits if digit != step)]
        runs = rearrange(out, totals, Layout(digits), Layout(order))
        running = out.value("thread.scan", runs.type, runs, combine=combine, run=step.extent)
        padded = out.value("thread.concat", ArrayType(runs.length + 1, tile.dtype), nothing, running)
        positions = np.arange(runs.length)
        earlier.append((pick(out, padded, np.where(positions % step.extent, positions, 0)), order))
        totals, digits = pick(out, running, positions[step.extent - 1 :: step.extent]), order[1:]

    # The slowest digit's totals come first, as they do along the axis.
    result: Value = nothing
    for array, held in reversed(earlier):
        spread = _spread(out, array, held, tile.layout)
        result = spread if result is nothing else out.arith(combine, result, spread)
    if op.attrs.get("exclusive"):
        return as_array(out, result, out.new(tile).length)
    return out.new(tile) if result is nothing else out.arith(combine, result, out.new(tile))


def _spread(out: Emitter, array: Value, held: list[Digit], layout: Layout) -> Value:
    """Repeats an array that has only some of a layout's register digits along the others."""
    strides = dict(zip(held, np.cumprod([1, *(digit.extent for digit in held)]), strict=False))
    positions = Layout(Digit(REG, d.extent, 0, int(strides.get(d, 0))) for d in layout.of(REG))
    numbers = np.arange(layout.size(REG))
    return pick(out, array, numbers * 0 + positions.apply({REG: numbers}, 0))
