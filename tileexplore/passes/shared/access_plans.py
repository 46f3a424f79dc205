"""How one tile access becomes instructions: which, how wide, and which element each lane points at."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tileexplore import dtypes
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op, Value
from tileexplore.ir.query.memory import VECTOR_BYTES, Window, global_vector, start_alignment, window_of
from tileexplore.ir.query.ranges import Ranges, power_of_two_in
from tileexplore.linear.digits import LANE, OFFSET, REG, WARP, Digit, Layout
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.register_layouts import coalesced, is_padded, is_replicated, run_length

MATRIX_EXTENT = 8
# An unaligned access takes about twice the instructions of an aligned one, so it must be this much wider.
LEAST_GAIN, LEAST_CHUNK_BYTES = 4, 8


class AccessPlan(NamedTuple):
    instruction: str  # as hardware.banks names it, or "cp.async.bN" or "red.bN"
    vector: int  # elements that a lane's address stands for
    addressing: Layout  # (warp, lane, reg) to the first of those elements; reg counts instructions
    align: int | None = None  # if rows may start or end within a vector: the bytes that divide their starts


def take(
    digits: Sequence[Digit], factor: int, chosen: Digit | None = None
) -> tuple[Digit, list[Digit]] | None:
    """Splits the fastest `factor` off the chosen digit, or off the first that it divides."""
    for position, digit in enumerate(digits):
        if digit.extent % factor == 0 and chosen in (None, digit):
            rest = digit._replace(extent=digit.extent // factor, stride=digit.stride * factor)
            return digit._replace(extent=factor), [*digits[:position], rest, *digits[position + 1 :]]
    return None


def _unit_digit(layout: Layout, axis: int | None) -> Digit | None:
    return next((d for d in layout.of(REG) if d.target == axis and d.stride == 1), None)


def vector_plan(verb: str, tile: Value, layout: Layout, axis: int | None, vector: int) -> AccessPlan:
    if (unit := _unit_digit(layout, axis)) is None:
        return AccessPlan(f"{verb}.b{8 * tile.dtype.itemsize}", 1, layout)
    vector = min(vector, power_of_two_in(unit.extent))
    split = take(layout.digits, vector, unit)
    assert split is not None
    return AccessPlan(f"{verb}.b{8 * vector * tile.dtype.itemsize}", vector, Layout(split[1]))


def verb_of(op: Op) -> str:
    return {"tile.load": "ld", "tile.store": "st", "tile.atomic": "red"}[op.name]


def atomic_vector(tensor: Value, combine: str, target: Target) -> int:
    """The most elements that one instruction can combine into a tensor."""
    dtype = tensor.dtype
    if combine != "add" or tensor.space != "global":
        return 1
    if target.has("red.vector") and dtype in (dtypes.float32, dtypes.float16, dtypes.bfloat16):
        return VECTOR_BYTES // dtype.itemsize
    return 2 if target.has("red.f16x2") and dtype is dtypes.float16 else 1


def aligned_vector(op: Op, ranges: Ranges, asked: int | None, target: Target) -> int:
    """The widest vector of a global access that is sure to be aligned, and wholly in or out of its tensor."""
    window = window_of(op)
    vector = global_vector(window, ranges, asked)
    if op.name == "tile.atomic":
        return min(vector, atomic_vector(window.tensor, op.attrs["combine"], target))
    return vector


def unaligned_vector(op: Op, ranges: Ranges, asked: int | None, held: int) -> int | None:
    """A wider one that is worth shifting into place, if a thread holds `held` neighbouring elements."""
    window = window_of(op)
    if (axis := window.contiguous_axis) is None or op.name == "tile.atomic":
        return None
    size, extent = window.tile.dtype.itemsize, window.tile.shape[axis]
    vector = min(VECTOR_BYTES // size, asked or VECTOR_BYTES, *map(power_of_two_in, (extent, held)))
    pays = vector * size >= LEAST_CHUNK_BYTES and vector >= LEAST_GAIN * global_vector(window, ranges, asked)
    return vector if pays else None


def plan_global(op: Op, window: Window, ranges: Ranges, context: Context) -> AccessPlan:
    tile, axis, asked = window.tile, window.contiguous_axis, context.options.vector
    if axis is not None and (vector := unaligned_vector(op, ranges, asked, run_length(tile.layout, axis))):
        align = min(start_alignment(window, ranges), vector * tile.dtype.itemsize)
        return vector_plan(verb_of(op), tile, tile.layout, axis, vector)._replace(align=align)
    vector = aligned_vector(op, ranges, op.attrs.get("width", asked), context.target)
    return vector_plan(verb_of(op), tile, tile.layout, axis, vector)


def contiguous_run(layout: Layout, itemsize: int) -> tuple[int | None, int]:
    """The axis along which a buffer's elements are neighbours, and how many stay so in aligned groups."""
    unit = next((d for d in layout.digits if d.stride == 1 and layout.of(d.source)[0] is d), None)
    if unit is None or not isinstance(unit.source, int):
        return None, 1
    limits = [unit.extent, *(d.stride for d in layout.digits if d is not unit)]
    if layout.swizzle:
        limits.append(2**layout.swizzle.base)
    return unit.source, min(VECTOR_BYTES // itemsize, *map(power_of_two_in, limits))


def vector_axis(window: Window) -> int | None:
    """The tile axis along which a lane's vector lies."""
    if window.tensor.is_global:
        return window.contiguous_axis
    axis, _ = contiguous_run(window.tensor.layout, window.tensor.dtype.itemsize)
    return window.axes.index(axis) if axis in window.axes else None


def stays_inside(window: Window, ranges: Ranges) -> bool:
    """Whether a window on a shared buffer surely lies within it."""
    extents = dict(zip(window.axes, window.tile.shape, strict=True))
    limits = (size - extents.get(axis, 1) for axis, size in enumerate(window.tensor.shape))
    return all(ranges[start].within(0, limit) for start, limit in zip(window.origin, limits, strict=True))


def plan_shared(op: Op, window: Window, memory: Layout, ranges: Ranges, target: Target) -> AccessPlan:
    tile = window.tile
    buffer_axis, vector = contiguous_run(memory, tile.dtype.itemsize)
    if buffer_axis is None or buffer_axis not in window.axes or op.name == "tile.atomic":
        return vector_plan(verb_of(op), tile, tile.layout, None, 1)
    axis = window.axes.index(buffer_axis)
    extents = (tile.shape[axis], window.tensor.shape[buffer_axis])
    vector = min(vector, ranges[window.origin[buffer_axis]].multiple, *map(power_of_two_in, extents))
    needs_mask = is_padded(tile.layout, tile.shape) or not stays_inside(window, ranges)
    allowed = target.has(f"{verb_of(op)}matrix") and (
        op.name == "tile.load" or not is_replicated(tile.layout)
    )
    whole_rows = vector * tile.dtype.itemsize == VECTOR_BYTES
    if allowed and whole_rows and not needs_mask and (matrices := _matrix_plan(verb_of(op), tile, axis)):
        return matrices
    return vector_plan(verb_of(op), tile, tile.layout, axis, vector)


def matrix_axes(tile: Value) -> tuple[int, int] | None:
    """If lanes hold matrices as ldmatrix leaves them: the axis along a lane's word, and the other."""
    word = 4 // tile.dtype.itemsize
    match tile.layout.of(LANE):
        case (Digit(_, 4, int(along), stride), Digit(_, 8, int(rows), 1)) if along != rows:
            return (along, rows) if stride == word == run_length(tile.layout, along) else None
    return None


def _matrix_plan(verb: str, tile: Value, contiguous: int) -> AccessPlan | None:
    layout, axes = tile.layout, matrix_axes(tile)
    if axes is None or contiguous not in axes[: 2 if tile.dtype.itemsize == 2 else 1]:  # .trans is 16-bit
        return None
    registers = [digit for digit in layout.of(REG) if digit != _unit_digit(layout, axes[0])]
    lanes, count = [Digit(LANE, MATRIX_EXTENT, sum(axes) - contiguous, 1)], 1
    while count < 4 and (split := take(registers, 2)):
        lanes.append(split[0]._replace(source=LANE))
        registers, count = split[1], 2 * count
    addressing = Layout([*registers, *lanes, Digit(LANE, 4 // count, None, 0), *layout.of(WARP)])
    return AccessPlan(f"{verb}matrix.x{count}", VECTOR_BYTES // tile.dtype.itemsize, addressing)


def plan_copy(window: Window, memory: Layout, ranges: Ranges, context: Context, warps: int) -> AccessPlan:
    """For tile.cp_async. `memory` is the layout of its buffer."""
    buffer, axis = window.tile, window.contiguous_axis
    buffer_axis, vector = contiguous_run(memory, buffer.dtype.itemsize)
    vector = min(vector, global_vector(window, ranges, context.options.vector)) if axis == buffer_axis else 1
    layout = coalesced(buffer.shape, axis, vector, warps, context.target.lanes, whole_vectors=True)
    return vector_plan("cp.async", buffer, layout, axis, vector)


def stage_layout(layout: Layout) -> Layout:
    """The layout of one index of a buffer's first axis."""
    rest = Layout((digit for digit in layout.digits if digit.source != 0), layout.swizzle)
    return rest.renamed({d.source: d.source - 1 for d in rest.digits if isinstance(d.source, int)})


def lane_cells(
    addressing: Layout, rank: int, warps: int | None = None, steps: int | None = None
) -> list[Any]:
    """For each tile axis, the element that each (warp, instruction, lane) points at; or the first few."""
    counts = [min(addressing.size(axis), most or 2**30) for axis, most in ((WARP, warps), (REG, steps))]
    warp, reg, lane = np.ogrid[: counts[0], : counts[1], : addressing.size(LANE)]
    zero = np.zeros((*counts, addressing.size(LANE)), np.int64)
    return [zero + addressing.apply({WARP: warp, REG: reg, LANE: lane}, axis) for axis in range(rank)]


def offsets(memory: Layout, origin: Sequence[int], axes: Sequence[int], elements: Sequence[Any]) -> Any:
    """Where elements of a window lie in a buffer, in elements."""
    coordinates: dict[int, Any] = dict(enumerate(origin))
    for axis, element in zip(axes, elements, strict=True):
        coordinates[axis] = coordinates[axis] + element
    return elements[0] * 0 + memory.apply(coordinates, OFFSET)
