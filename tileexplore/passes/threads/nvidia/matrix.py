"""Rules for mma.sync and wgmma."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product

import numpy as np

from tileexplore import dtypes
from tileexplore.hardware.nvidia.instructions import MMA_SYNC, WARPGROUP, WGMMA
from tileexplore.hardware.occupancy import register_limit
from tileexplore.ir.core import Op, Value
from tileexplore.linear.digits import OFFSET, WARP, Layout
from tileexplore.passes.schedule.matrix import mma_of, tiles_along
from tileexplore.passes.shared.access_plans import contiguous_run
from tileexplore.passes.threads.emitter import Emitter, lowers
from tileexplore.passes.threads.registers import pick

_SWIZZLE_MODES = {0: 0, 128: 1, 64: 2, 32: 3}  # not the tensor map's numbering
_A_FRAGMENT_BYTES = 16
SPARE_REGISTERS = 26


@lowers("tile.mma", family="nvidia")
def mma(out: Emitter, op: Op) -> Value:
    a, b, acc = out.args(op)
    if mma_of(op) is WGMMA:
        return _wgmma(out, op)
    tiles = tuple(tiles_along(MMA_SYNC, op.result.layout, axis).extent for axis in (0, 1))
    return out.value("mma.sync", acc.type, a, b, acc, tiles=tiles)


def _wgmma(out: Emitter, op: Op) -> Value:
    a, b, acc = out.args(op)
    down, across = (tiles_along(WGMMA, op.result.layout, axis) for axis in (0, 1))
    size = op.operand("a").dtype.itemsize
    steps, n = op.operand("a").shape[1] * size // WGMMA.depth_bytes, across.extent * WGMMA.columns
    fragments = []
    if op.operand("a").is_tile:
        fragments = [
            pick(out, a, positions)
            for positions in np.arange(a.length).reshape(-1, _A_FRAGMENT_BYTES // size)
        ]
    describe_a, transpose_a = (
        (None, False) if fragments else _descriptors(out, op.operand("a"), op.result.layout, 0)
    )
    describe_b, transpose_b = _descriptors(out, op.operand("b"), op.result.layout, 1)
    # ptxas wants each instruction to fit in the registers that a thread starts with.
    pieces = 2 if n // 2 + SPARE_REGISTERS > register_limit(out.target, out.threads) and n % 128 == 0 else 1
    n //= pieces
    attrs = {"n": n, "dtype": op.operand("a").dtype, "transpose_a": transpose_a, "transpose_b": transpose_b}

    if op.attrs.get("fresh"):
        acc = out.value("thread.undefined", acc.type, called=op.result.name)
    fenced = tuple(Value(array.type, array.name) for array in (acc, *fragments))
    out.append(Op("wgmma.fence", (acc, *fragments), fenced, loc=op.loc))
    acc, *fragments = fenced
    places = list(product(range(steps), range(down.extent), range(pieces)))
    described = [  # beforehand, so that nothing comes between the instructions
        (describe_a(row * down.stride, step) if describe_a else None, describe_b(piece * n, step))
        for step, row, piece in places
    ]
    for (step, row, piece), (descriptor, b) in zip(places, described, strict=True):
        a = descriptor or fragments[row * steps + step]
        attrs |= {"offset": (row * pieces + piece) * n // 2, "overwrite": step == 0 and "fresh" in op.attrs}
        acc = out.value("wgmma.mma", acc.type, a, b, acc, called=op.result.name, **attrs)
    out.effect("wgmma.commit")
    return acc


def _descriptors(
    out: Emitter, buffer: Value, accumulator: Layout, own_axis: int
) -> tuple[Callable[[int, int], Value], bool]:
    """The descriptor for a given distance along m or n and step of k; and whether m or n is contiguous."""
    memory, size, k_axis = buffer.layout.unswizzled(), buffer.dtype.itemsize, 1 - own_axis
    contiguous, _ = contiguous_run(memory, size)
    assert contiguous is not None
    width = memory.of(contiguous)[0].extent

    def units(along: int, k: int) -> int:
        return memory.apply({own_axis: along, k_axis: k}, OFFSET) * size // 16

    # The two strides lead from one core matrix to the next; a transposed swizzle atom is `width` long.
    leading, stride = units(0, 16 // size), units(8, 0)
    if contiguous == own_axis and buffer.layout.swizzle:
        leading, stride = units(width, 0), units(0, 8)
    fields = leading << 16 | stride << 32 | _SWIZZLE_MODES[width * size if buffer.layout.swizzle else 0] << 62

    first_warp = (out.expr(out.uniform_warp) // WARPGROUP * WARPGROUP).value
    offset = out.apply(memory, {own_axis: out.apply(accumulator, {WARP: first_warp}, own_axis)}, OFFSET)
    address = out.expr(out.new(buffer)) + out.expr(offset) * size
    start = out.cast((address // 16 & 0x3FFF).value, dtypes.uint64)
    first = out.arith("or", start, fields, called=f"{buffer.name}_descriptor")
    return lambda along, step: out.arith(
        "add", first, units(along, step * WGMMA.depth_bytes // size)
    ), contiguous == own_axis


@lowers("tile.mma_wait", family="nvidia")
def mma_wait(out: Emitter, op: Op) -> Value:
    acc = out.new(op.operand("acc"))
    return out.value("wgmma.wait", acc.type, acc, pending=op.attrs["pending"])
