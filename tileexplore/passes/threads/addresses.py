"""Byte addresses and masks for the instructions of one access."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tileexplore import dtypes
from tileexplore.ir.core import Constant, Value
from tileexplore.ir.query.memory import Window
from tileexplore.linear.digits import LANE, OFFSET, REG, WARP, Layout
from tileexplore.passes.shared.access_plans import lane_cells, offsets
from tileexplore.passes.shared.buffer_layouts import swizzle_period
from tileexplore.passes.threads.emitter import Emitter, i32
from tileexplore.passes.threads.registers import as_array, constants, real_elements, register_elements

_SMALL_ORIGIN = (-(2**29), 2**31 - 2**24)  # an extent less this, or this plus a tile's extent, fits int32


def _start(out: Emitter, window: Window, addressing: Layout, axis: int, dtype: dtypes.DType) -> Value:
    """This thread's first index along an axis of the tensor."""
    start = out.cast(out.new(window.origin[axis]), dtype)
    if axis not in window.axes:
        return start
    return out.arith("add", start, out.cast(out.first_element(addressing, window.axes.index(axis)), dtype))


def _steps(out: Emitter, window: Window, addressing: Layout, axis: int, dtype: dtypes.DType) -> Value:
    """How far each instruction is from the thread's first, along an axis of the tensor."""
    if axis not in window.axes:
        return Constant(0, dtype)
    return constants(out, register_elements(addressing, window.axes.index(axis)), dtype)


def _per_instruction(out: Emitter, address: Value, addressing: Layout) -> Value:
    return as_array(out, address, count) if (count := addressing.size(REG)) > 1 else address


def global_addresses(out: Emitter, window: Window, addressing: Layout) -> Value:
    address = out.address_of(window.tensor)
    for part in (_start, _steps):
        for axis in range(len(window.origin)):
            distance = part(out, window, addressing, axis, dtypes.int64)
            if distance != Constant(0, dtypes.int64):
                address = out.arith(
                    "add", address, out.arith("mul", distance, out.stride_of(window.tensor, axis))
                )
    return _per_instruction(out, address, addressing)


def first_index(out: Emitter, window: Window, addressing: Layout, axis: int, dtype: dtypes.DType) -> Value:
    """Of each instruction, along an axis of the tensor."""
    return out.arith("add", *(part(out, window, addressing, axis, dtype) for part in (_start, _steps)))


def _limit(out: Emitter, window: Window, axis: int) -> Value:
    size = window.tensor.shape[axis]
    return i32(size) if size >= 0 else out.size_of(window.tensor, axis)


def index_dtype(out: Emitter, window: Window, axis: int) -> dtypes.DType:
    """One that holds an index of the window, and its distance from the tensor's end."""
    is_small = out.ranges[window.origin[axis]].within(*_SMALL_ORIGIN)
    return _limit(out, window, axis).dtype if is_small else dtypes.int64


def inside_tensor(out: Emitter, window: Window, addressing: Layout, but: int | None = None) -> list[Value]:
    """Conditions for each instruction's elements to lie in the tensor. A vector is in or out as a whole."""
    conditions = []
    extents = dict(zip(window.axes, window.tile.shape, strict=True))
    for axis, size in enumerate(window.tensor.shape):
        origin = out.ranges[window.origin[axis]]
        limit, dtype = _limit(out, window, axis), index_dtype(out, window, axis)
        below, above = origin.low < 0 or not origin.fits(dtype), origin.high + extents.get(axis, 1) > size
        if axis == but or not (below or above or size < 0):
            continue
        start, steps = (part(out, window, addressing, axis, dtype) for part in (_start, _steps))
        if below:
            conditions.append(out.arith("ge", out.arith("add", start, steps), 0))
        if above or size < 0:
            conditions.append(out.arith("lt", steps, out.arith("sub", out.cast(limit, dtype), start)))
    return conditions


def one_copy(out: Emitter, layout: Layout) -> list[Value]:
    """Conditions that choose one of the threads that hold the same elements."""
    conditions = []
    for source, index in ((LANE, out.lane), (WARP, out.warp)):
        below = 1
        for digit in layout.of(source):
            if digit.target is None:
                conditions.append(out.arith("eq", (out.expr(index) // below % digit.extent).value, 0))
            below *= digit.extent
    return conditions


def access_mask(out: Emitter, window: Window, addressing: Layout, writes: bool) -> Value:
    conditions = [*inside_tensor(out, window, addressing), *real_elements(out, addressing, window.tile.shape)]
    if writes:
        conditions += one_copy(out, addressing) if window.axes else [out.arith("eq", out.thread, 0)]
    return out.all_of(conditions)


def shared_addresses(out: Emitter, window: Window, addressing: Layout) -> Value:
    memory, size = window.tensor.layout, window.tensor.dtype.itemsize
    base, origin = out.new(window.tensor), list(window.origin)
    for axis, start in enumerate(origin):
        keeps_pattern = all(digit.stride % swizzle_period(memory.swizzle) == 0 for digit in memory.of(axis))
        if axis not in window.axes and keeps_pattern:
            offset = out.apply(
                memory.unswizzled(),
                {axis: _not_negative(out, start, out.cast(out.new(start), dtypes.int32))},
                OFFSET,
            )
            base, origin[axis] = out.arith("add", base, out.arith("mul", offset, size)), i32(0)
    window = window._replace(origin=origin)
    fixed = [start.value for start in origin if isinstance(start, Constant) and 0 <= start.value < 2**20]
    if (
        window.axes
        and len(fixed) == len(origin)
        and (address := _split_address(out, base, window, fixed, addressing))
    ):
        return _per_instruction(out, address, addressing)
    elements = {}
    for axis, start in enumerate(origin):
        elements[axis] = _not_negative(out, start, first_index(out, window, addressing, axis, dtypes.int32))
    address = out.arith("add", base, out.arith("mul", out.apply(memory, elements, OFFSET), size))
    return _per_instruction(out, address, addressing)


def _not_negative(out: Emitter, origin: Value, index: Value) -> Value:
    """A layout divides its inputs plainly. Those that this changes are masked off."""
    return index if out.ranges[origin].within(0, _SMALL_ORIGIN[1]) else out.arith("max", index, 0)


def _split_address(
    out: Emitter, base: Value, window: Window, origin: Sequence[int], addressing: Layout
) -> Value | None:
    """base + (thread's part ^ a few constants) + a constant for each instruction, where that is exact.

    The last constant then goes into the instruction, and the swizzle is worked out once a thread.
    """
    memory, size, axes = window.tensor.layout, window.tensor.dtype.itemsize, window.axes
    elements = lane_cells(addressing, len(axes))
    exact = offsets(memory, origin, axes, elements)
    of_thread = offsets(memory, [0] * len(origin), axes, [element[:, :1] for element in elements])
    of_step = exact[0, :, 0]
    flipped = of_step % 2 ** (memory.swizzle.base + memory.swizzle.bits) if memory.swizzle else of_step * 0
    if not np.array_equal(exact, (of_thread ^ flipped[:, None]) + (of_step - flipped)[:, None]):
        return None
    first = {axis: out.first_element(addressing, position) for position, axis in enumerate(axes)}
    own = out.arith("mul", out.apply(memory, first, OFFSET), size, called=f"{window.tensor.name}_offset")
    address = out.arith("add", base, out.arith("xor", own, constants(out, flipped * size)))
    return out.arith("add", address, constants(out, (of_step - flipped) * size))
