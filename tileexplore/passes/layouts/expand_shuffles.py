"""Slices, shuffles and concatenations, each by the cheapest road that its layouts allow.

    %y = tile.take %x, %index    ->    stays, if no element changes thread
                                 ->    %y = warp.shuffle %x, %index        if none leaves its warp
                                 ->    tile.store %buffer, 0, 0, %x
                                       %y = block.shuffle %buffer, %index  (tile.load, for a plain slice)

A tile.concat stays too, or else its parts are stored side by side in shared memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from tileexplore.ir.builder import Operand, index
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.rewriter import Rewriter
from tileexplore.linear.digits import LANE, REG, WARP, Digit, Layout
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.expand_conversions import allocate_for, load_into, to_shared
from tileexplore.passes.layouts.register_layouts import project, same_threads, sliced

MOVE_OPS = ("tile.take", "tile.concat")
MOST_SHUFFLES = 64  # a thread; past this, shared memory takes fewer instructions


def expand_shuffles(function: Op, context: Context) -> Op:
    return _Expander(function.attrs["swizzle"]).run(function)


def moved_tiles(op: Op) -> tuple[Value, ...]:
    """The operands whose elements end up in the result."""
    return op.args if op.name == "tile.concat" else op.operands("tile")


def proposals(op: Op, known: Callable[[Value], Layout | None]) -> Iterator[tuple[Value, Layout | None]]:
    """Layouts for the op's tiles under which few elements move, given those that are `known` so far."""
    axis, result = op.attrs["axis"], op.result
    for tile in moved_tiles(op):
        old, new = tile.shape[axis], result.shape[axis]
        if layout := known(tile):
            yield result, _resized(layout, axis, old, new, abs(op.attrs.get("step", 1)))
        if (layout := known(result)) and old <= new:
            yield tile, _resized(layout, axis, new, old)
        elif layout and is_regular_slice(op):
            yield tile, _whole(layout, axis, new, old, op.attrs["step"])


def is_regular_slice(op: Op) -> bool:
    """Whether it is one of several equal parts, side by side or interleaved."""
    if op.name != "tile.take" or not isinstance(start := op.operand("index"), Constant):
        return False
    whole, part, step = (
        op.operand("tile").shape[op.attrs["axis"]],
        op.result.shape[op.attrs["axis"]],
        op.attrs["step"],
    )
    return whole % part == 0 and (start.value % part == 0 if step == 1 else step * part == whole)


def _whole(layout: Layout, axis: int, part: int, whole: int, step: int) -> Layout | None:
    """The layout under which each thread holds its own elements of every part."""
    if layout.span(axis) != part:
        return None
    spread = [d._replace(stride=d.stride * step) if d.target == axis else d for d in layout.digits]
    if step > 1:
        return Layout([Digit(REG, step, axis, 1), *spread])
    return Layout([*spread, Digit(REG, whole // part, axis, part)])


def _resized(layout: Layout, axis: int, old: int, new: int, step: int = 1) -> Layout | None:
    if new == old:
        return layout
    if new > old:
        # The new digit is the fastest, so that parts which are then interleaved form whole vectors.
        fits = new % old == 0 and layout.span(axis) == old
        return Layout([Digit(REG, new // old, axis, old), *layout.digits]) if fits else None
    if step > 1:
        unit = next((d for d in layout.of(REG) if d.target == axis and d.stride == 1), None)
        if unit is None or unit.extent % step:
            return None
        layout = Layout(
            d._replace(extent=d.extent // step)
            if d is unit
            else d._replace(stride=d.stride // step if d.target == axis else d.stride)
            for d in layout.digits
        )
    return sliced(layout, axis, new)


def _elements(tile: Value, **inputs: Any) -> Any:
    """For each combination of the inputs, a row of coordinates."""
    zero = sum(inputs.values()) * 0
    return np.stack([(zero + tile.layout.apply(inputs, a)).ravel() for a in range(len(tile.shape))], axis=1)


def _thread_elements(tile: Value) -> Any:
    warp, lane = np.ogrid[: tile.layout.size(WARP), : tile.layout.size(LANE)]
    return _elements(tile, warp=warp, lane=lane)


def register_elements(tile: Value) -> Any:
    return _elements(tile, reg=np.arange(tile.layout.size(REG)))


def register_sources(op: Op) -> list[int] | None:
    """If every thread can fill each register from the same one of its own: which, over all the operands."""
    axis, result, tiles = op.attrs["axis"], op.result, moved_tiles(op)
    scale, origin = np.ones(len(result.shape), int), np.zeros(len(result.shape), int)
    if op.name == "tile.take":
        if not isinstance(start := op.operand("index"), Constant):
            return None
        scale[axis], origin[axis] = op.attrs["step"], start.value
    threads = _thread_elements(result)
    if not all(np.array_equal(_thread_elements(tile), threads * scale) for tile in tiles):
        return None
    held: dict[tuple[int, ...], int] = {}
    offset = first = 0
    for tile in tiles:
        if tile is not tiles[-1] and tile.layout.span(axis) > tile.shape[axis]:
            return None  # its spare elements would pass for the next part's
        elements = register_elements(tile)
        elements[:, axis] += offset
        held.update({tuple(element): first + position for position, element in enumerate(elements.tolist())})
        offset, first = offset + tile.shape[axis], first + len(elements)
    wanted = list(map(tuple, (register_elements(result) * scale + origin).tolist()))
    return [held[element] for element in wanted] if all(element in held for element in wanted) else None


def shuffle_choices(op: Op) -> int:
    """The registers that a thread holds along a lookup's axis."""
    layout = op.operand("tile").layout
    return layout.size(REG) // project(layout, op.attrs["axis"]).size(REG)


def _stays_in_warps(op: Op) -> bool:
    axis, old, new = op.attrs["axis"], op.operand("tile").layout, op.result.layout
    return (
        all(digit.target != axis for digit in old.of(WARP))
        and same_threads(project(old, axis), project(new, axis))
        and project(old, axis).size(REG) == project(new, axis).size(REG)
        and shuffle_choices(op) * new.size(REG) <= MOST_SHUFFLES
    )


def _flips_within_warps(op: Op) -> bool:
    """Whether each bit of a butterfly's flip is a bit of a register's number, or of a lane's."""
    along = [digit for digit in op.result.layout.digits if digit.target == op.attrs["axis"]]
    is_binary = all((digit.extent * digit.stride).bit_count() == 1 for digit in along)
    return is_binary and not any(op.attrs["flip"] // d.stride % d.extent for d in along if d.source == WARP)


class _Expander(Rewriter):
    def __init__(self, swizzle: str) -> None:
        super().__init__()
        self.swizzle = swizzle
        self.staged: dict[Value, Value] = {}  # the buffer of each tile that this region has cut from

    def visit_region(self, region: Region) -> Region:
        outer, self.staged = self.staged, {}
        visited = super().visit_region(region)
        self.staged = outer
        return visited

    def visit(self, op: Op) -> None:
        if op.name == "tile.butterfly" and not _flips_within_warps(op):
            buffer = to_shared(self, op.operand("tile"), swizzle=self.swizzle, role="conversion")
            self.append(
                Op("block.shuffle", (buffer, index(0)), op.results, {**op.attrs, "step": 1}, (), op.loc)
            )
        elif op.name not in MOVE_OPS or register_sources(op) is not None:
            self.keep(op)
        elif op.name == "tile.concat":
            self.concatenate(op)
        elif _stays_in_warps(op):
            self.append(Op("warp.shuffle", op.args, op.results, op.attrs, (), op.loc))
        else:
            tile, start = op.args
            if tile not in self.staged:
                self.staged[tile] = to_shared(self, tile, swizzle=self.swizzle, role="conversion")
            buffer = self.staged[tile]
            if start.is_scalar and op.attrs["step"] == 1:
                load_into(self, op.result, buffer, _along(op, start))
            else:
                self.append(Op("block.shuffle", (buffer, start), op.results, op.attrs, (), op.loc))

    def concatenate(self, op: Op) -> None:
        buffer = allocate_for(self, op.result, swizzle=self.swizzle, role="conversion")
        starts = accumulate((part.shape[op.attrs["axis"]] for part in op.args), initial=0)
        for part, start in zip(op.args, starts, strict=False):
            self.effect("tile.store", buffer, *_along(op, start), part, axes=tuple(range(len(part.shape))))
        load_into(self, op.result, buffer)


def _along(op: Op, start: Operand) -> list[Operand]:
    return [start if axis == op.attrs["axis"] else 0 for axis in range(len(op.result.shape))]
