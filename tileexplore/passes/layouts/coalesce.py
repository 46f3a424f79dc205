"""Reshapes global accesses whose tile is badly laid out for them, such as a dot's result.

    tile.store %C, %i, %j, %acc    ->    tile.store %staging, 0, 0, %acc
                                         tma.store %staging, %C, %i, %j

An atomic goes the same way, as a bulk reduction. Without TMA the tile is converted to a coalesced layout
instead. If shared memory has no room for the whole tile it goes in subtiles, and failing that straight from
the registers. Pinned layouts are left alone.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce
from math import prod
from typing import NamedTuple

from tileexplore.hardware.nvidia.fragments import MATRIX_8X8, MATRIX_8X8_TRANSPOSED
from tileexplore.ir.core import Op, Region, Value, definitions, walk
from tileexplore.ir.ops import is_pure
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.ir.query.loops import moves_clear
from tileexplore.ir.query.memory import (
    SECTOR_BYTES,
    VECTOR_BYTES,
    WINDOW_OPS,
    Window,
    global_vector,
    root_buffer,
    storage,
    tile_bytes,
    window_of,
)
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import TensorType
from tileexplore.linear.digits import LANE, REG, Digit, Layout
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.expand_conversions import allocate_for, store_whole
from tileexplore.passes.layouts.register_layouts import adjacent, coalesced, is_replicated
from tileexplore.passes.outline import loops_around
from tileexplore.passes.schedule.staging import why_no_tma
from tileexplore.passes.shared.allocate_shared import BUFFER_ALIGNMENT

LINE_BYTES = 128
_REDUCIBLE = {
    "add": ("float16", "bfloat16", "float32", "int32", "uint32", "uint64"),
    **dict.fromkeys(("min", "max"), ("int32", "uint32", "int64", "uint64")),
}
_WRITES = ("tile.store", "tile.atomic")
LEAST_SUBTILE_BYTES = 128  # of a subtile's rows in memory
LEAST_SUBTILE_ROWS = 16  # when the tile's columns are rows in memory


class _Subtile(NamedTuple):
    start: int
    width: int
    buffer: int


class _Staging(NamedTuple):
    subtiles: list[_Subtile]
    types: dict[int, TensorType]  # of the part in registers, by buffer
    buffers: dict[int, Value]


def coalesce(function: Op, context: Context) -> Op:
    return _Coalescer(function, context).run(function)


def _adjacent_bytes(window: Window, axis: int) -> int:
    return adjacent(window.tile.layout, axis) * window.tile.dtype.itemsize


def _by_rows(tile: Value, axis: int, vector: int, warps: int, lanes: int) -> Layout:
    return coalesced(tile.shape, axis, vector, warps, lanes)


def _by_lines(tile: Value, axis: int, vector: int, warps: int, lanes: int) -> Layout:
    """For a tile that is turned: a warp takes one cache line of several rows. More lanes along one row would
    meet in the banks under any swizzle that keeps the other side's vectors whole."""
    line = LINE_BYTES // tile.dtype.itemsize
    part = [line if other == axis else extent for other, extent in enumerate(tile.shape)]
    if tile.shape[axis] % line or prod(part) < warps * lanes * vector:
        return _by_rows(tile, axis, vector, warps, lanes)
    digits = coalesced(part, axis, vector, warps, lanes).digits
    along, across = ([d for d in digits if (d.target == axis) == wanted] for wanted in (True, False))
    return Layout([*along, Digit(REG, tile.shape[axis] // line, axis, line), *across])


def _subtile_layout(tile: Value, width: int) -> Layout | None:
    """That of a run of columns, if one register digit alone tells the runs apart."""
    if width == tile.shape[1]:
        return tile.layout
    beyond = [d for d in tile.layout.digits if d.target == 1 and d.stride * d.extent > width]
    if len(beyond) > 1 or any(digit.source != REG or width % digit.stride for digit in beyond):
        return None
    return Layout(d._replace(extent=width // d.stride) if d in beyond else d for d in tile.layout.digits)


class _Coalescer(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.context, self.function = context, function
        self.all_ops = list(walk(function.region.ops))
        self.ranges = Ranges(function.region.ops)
        self.pinned = {op.result.layout for op in self.all_ops if op.name == "tile.pin"}
        self.loops = dict(loops_around(function.region.ops))
        buffers = [op for op in self.all_ops if op.name == "tile.shared.alloc"]
        free = context.target.shared_bytes_per_block - BUFFER_ALIGNMENT
        defined_by = definitions([function])
        fills = (op for op in self.all_ops if op.name in ("tma.load", "tile.cp_gather"))
        filled = [op.operand("buffer") for op in fills if op.attrs.get("producer", True)]
        rings = {root_buffer(stage, defined_by) for stage in filled}
        lasting = [op for op in buffers if op.attrs.get("user") or op.result in rings]
        self.room = free - sum(tile_bytes(op.result) for op in lasting)  # for a buffer that is soon done with
        self.room_beside_all = free - sum(tile_bytes(op.result) for op in buffers)
        self.stagings: dict[tuple[object, ...], _Staging] = {}  # of earlier stores, by what they suit
        stores = [op for op in self.all_ops if op.name in _WRITES and op.operand("tensor").is_global]
        self.awaiting_tma = {op for op in stores if op.attrs["axes"] and self.suits_tma(op, window_of(op))}

    def visit(self, op: Op) -> None:
        if op.name in WINDOW_OPS and op.operand("tensor").is_global:
            window = window_of(op)
            axis = window.contiguous_axis
            if axis is not None and window.tile.layout not in self.pinned and self.improve(op, window, axis):
                return
        self.keep(op)

    def improve(self, op: Op, window: Window, axis: int) -> bool:
        return self.store_by_tma(op, window, axis) or self.convert(op, window, axis)

    def convert(self, op: Op, window: Window, axis: int) -> bool:
        tile = window.tile
        vector = op.attrs.get("width") or global_vector(window, self.ranges, self.context.options.vector)
        warps, is_turned = self.function.attrs["warps"], tile.layout.of(LANE)[0].target != axis
        arrange = _by_lines if is_turned and self.function.attrs["swizzle"] != "none" else _by_rows
        type = replace(tile.tensor, layout=arrange(tile, axis, vector, warps, self.context.target.lanes))
        better = window._replace(tile=Value(type, tile.name))
        # L1 keeps a sector that a load only half used, so loads can bear shorter stretches than stores.
        enough = min(SECTOR_BYTES // (4 if op.results else 1), _adjacent_bytes(better, axis))
        if (
            _adjacent_bytes(window, axis) >= enough
            or is_replicated(tile.layout)
            or tile_bytes(tile) > self.room
        ):
            return False
        self.context.reasons[better.tile] = (
            f"neighbouring lanes touch neighbouring elements of {window.tensor.name}"
        )
        if op.results:
            self.append(replace(op, results=(better.tile,)))
            self.append(Op("tile.convert", (better.tile,), (tile,), loc=op.loc))
        else:
            self.append(Op("tile.convert", (tile,), (better.tile,), loc=op.loc))
            self.append(replace(op, args=(*op.operands("tensor", "origin"), better.tile)))
        return True

    def suits_tma(self, op: Op, window: Window) -> bool:
        """Only a dot's result gains by it: any other tile is already laid out for whole vectors."""
        is_product = window.tile.layout.of(LANE) in (MATRIX_8X8.of(LANE), MATRIX_8X8_TRANSPOSED.of(LANE))
        is_own = window.tensor.space == "global" or self.ranges.is_argument(window.tensor)  # no peer's
        if not (self.context.target.has("tma") and is_product and len(window.axes) == 2 and is_own):
            return False
        if why := self.why_no_tma(op, window):
            self.context.fall_back("tma store", op, why)
        return not why

    def why_no_tma(self, op: Op, window: Window) -> str | None:
        name, asked = window.tensor.name, self.context.options.vector
        if why := why_no_tma(window, self.ranges):
            return why
        if global_vector(window, self.ranges, asked) * window.tile.dtype.itemsize < VECTOR_BYTES:
            return f"vector={asked} was asked for"
        if not self.needs_no_order(op, window):
            if op.name == "tile.atomic":
                return f"TMA cannot {op.attrs['combine']} {window.tile.dtype} into {name}"
            return "TMA's writes land in any order, and those of two iterations may meet"
        if synchronises(self.function):
            return "the kernel puts, signals or waits, and a signal could overtake TMA's write"
        if not self.is_last_access(op, window.tensor):
            return f"another access to {name}, or to an argument that overlaps it, may come after it"
        return None

    def is_last_access(self, op: Op, tensor: Value) -> bool:
        """Nothing may follow it in the same memory: we wait for TMA to read its buffer, not to finish."""
        others = (o for o in self.all_ops if o is not op and any(self.overlaps(a, tensor) for a in o.args))
        earlier = self.all_ops[: self.all_ops.index(op)]
        if op.name == "tile.atomic":
            alike = (op.attrs["combine"], ())  # one that gives its old values must see this one
            return all(is_pure(o) or (o.attrs.get("combine"), o.results) == alike for o in others)
        earlier = [] if self.loops[op] else earlier
        return all(is_pure(o) or (o.name == "tile.load" and o in earlier) for o in others)

    def needs_no_order(self, op: Op, window: Window) -> bool:
        """TMA's writes may land in any order. So in a loop they must commute, or never meet."""
        if op.name == "tile.atomic":
            return window.tensor.space == "global" and window.tile.dtype.name in _REDUCIBLE.get(
                op.attrs["combine"], ()
            )
        return len(loops := self.loops[op]) <= 1 and all(
            moves_clear(loop, window, self.ranges) for loop in loops
        )

    @staticmethod
    def overlaps(value: Value, tensor: Value) -> bool:
        return value.is_global and storage(value) == storage(tensor)

    def subtiles(self, tile: Value, axis: int, room: int) -> list[_Subtile] | None:
        """The widest subtiles of columns that fit. They take turns in two buffers if there is room."""
        columns = tile.shape[1]
        step = LEAST_SUBTILE_BYTES // tile.dtype.itemsize if axis == 1 else LEAST_SUBTILE_ROWS
        widths = range(columns // step * step, 0, -step)
        ways = [(width, buffers) for buffers in (2, 1) for width in widths]
        # Whole is best, unless its rows would then have to go through TMA in narrow boxes.
        ways.insert(len(ways) if axis == 1 and columns % step else 0, (columns, 1))
        ways += [(step // 2, 2)] if axis == 1 and columns > step else []  # still far better than no TMA
        for width, buffers in ways:
            subtiles = [
                _Subtile(start, width, number % buffers)
                if start + width <= columns
                else _Subtile(start, columns - start, buffers)
                for number, start in enumerate(range(0, columns, width))
            ]
            held = sum({subtile.buffer: subtile.width for subtile in subtiles}.values())
            fits = tile_bytes(tile) * held // columns <= room
            if fits and all(_subtile_layout(tile, subtile.width) for subtile in subtiles):
                return subtiles
        return None

    def staging(self, op: Op, window: Window, axis: int) -> _Staging | None:
        """Stores in the deepest loops share the room first. One that finds none may use an earlier one's."""
        tile, name = window.tile, window.tile.name or window.tensor.name
        rivals = sum(len(self.loops[other]) >= len(self.loops[op]) for other in self.awaiting_tma)
        key = (tile.type, axis)
        subtiles = self.subtiles(tile, axis, self.room_beside_all // rivals)
        if not subtiles and key in self.stagings:
            return self.stagings[key]
        if not (subtiles := subtiles or self.subtiles(tile, axis, self.room_beside_all)):
            return None
        types = {
            each.buffer: replace(
                tile.tensor, shape=(tile.shape[0], each.width), layout=_subtile_layout(tile, each.width)
            )
            for each in subtiles
        }
        attrs = {"swizzle": self.function.attrs["swizzle"], "role": "store", "contiguous": axis}
        buffers = {number: allocate_for(self, Value(type, name), **attrs) for number, type in types.items()}
        self.room_beside_all -= sum(map(tile_bytes, buffers.values()))
        self.room -= sum(map(tile_bytes, buffers.values()))
        self.stagings[key] = _Staging(subtiles, types, buffers)
        return self.stagings[key]

    def visit_region(self, region: Region) -> Region:
        outer, self.stagings = self.stagings, dict(self.stagings)
        visited = super().visit_region(region)
        self.stagings = outer
        return visited

    def store_by_tma(self, op: Op, window: Window, axis: int) -> bool:
        if op not in self.awaiting_tma:
            return False
        staging = self.staging(op, window, axis)
        self.awaiting_tma.remove(op)  # those that are left share the room that is left
        if not staging:
            self.context.fall_back("tma store", op, "shared memory has no room to stage it")
            return False
        tile, (subtiles, types, buffers) = window.tile, staging
        combine = {"combine": op.attrs["combine"]} if op.name == "tile.atomic" else {}

        def by_tma() -> None:
            for number, (start, _, key) in enumerate(subtiles):
                buffer, type, origin = buffers[key], types[key], list(window.origin)
                part = (
                    tile if len(subtiles) == 1 else self.value("tile.slice", type, tile, axis=1, start=start)
                )
                origin[window.axes[1]] = self.arith("add", origin[window.axes[1]], start)
                # The stores since this buffer's last, which may have been the previous tile's, can go on.
                since = next(
                    back for back in range(len(subtiles)) if subtiles[number - 1 - back].buffer == key
                )
                self.effect("tma.store_wait", buffer, pending=since)
                store_whole(self, buffer, part)
                self.effect("tma.store", buffer, window.tensor, *origin, axes=window.axes, **combine)

        # TMA faults at a negative coordinate, so such a window goes straight from the registers.
        signs = [self.arith("ge", start, 0) for start in window.origin if self.ranges[start].low < 0]
        if not signs:
            by_tma()
            return True
        regions = (self.region((), by_tma), Region((), (op.with_attrs(purpose="negative origin"),)))
        self.append(Op("scf.if", (reduce(partial(self.arith, "and"), signs),), (), {}, regions, op.loc))
        return True
