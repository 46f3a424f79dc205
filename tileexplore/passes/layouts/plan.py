"""Chooses a layout for every register tile, and remembers why.

Tiles that meet element by element form a group with one layout. Dots and the user's pins fix their groups;
layouts then spread both ways through transposes, reshapes, broadcasts and reductions; the largest group
left is laid out for coalesced access, and spreading goes on.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from math import prod
from typing import NamedTuple

from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op, Value, free_values, users
from tileexplore.ir.query.memory import (
    VECTOR_BYTES,
    WINDOW_OPS,
    Window,
    start_alignment,
    tile_bytes,
    window_of,
)
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.query.runs import INDEXED_OPS
from tileexplore.ir.query.uses import SHAPE_OPS, operand_uses
from tileexplore.linear.digits import REG, WARP, Digit, Layout
from tileexplore.passes.layouts.expand_shuffles import MOVE_OPS, is_regular_slice, proposals
from tileexplore.passes.layouts.groups import Groups
from tileexplore.passes.layouts.register_layouts import (
    coalesced,
    in_blocks,
    is_replicated,
    project,
    reshaped,
    run_length,
    with_warps_apart,
)
from tileexplore.passes.outline import loops_around
from tileexplore.passes.schedule import matrix

_MOVE_VECTORS = (*WINDOW_OPS, "tile.gather", "tile.scatter")
_FEW_PARTS, _FEW_REGISTERS = 16, 16
_ITERATIONS, _MUCH = 8, 0.25  # a guess at a loop's length; a share of the traffic


class Choice(NamedTuple):
    layout: Layout
    why: str


def operand_layout(op: Op, result: Layout) -> Layout | None:
    """The layout from which a broadcast, reshape or transpose reaches `result` with no element moving."""
    old, new = op.operand("tile").shape, op.result.shape
    if op.name == "tile.transpose":
        return result.renamed(dict(enumerate(op.attrs["order"])))
    if op.name == "tile.reshape":
        return reshaped(result, new, old)
    for axis in range(len(new)):
        if old[axis] != new[axis]:
            result = project(result, axis)
    return result


def result_layout(op: Op, operand: Layout) -> Layout | None:
    if op.name == "tile.transpose":
        return operand.renamed({old: new for new, old in enumerate(op.attrs["order"])})
    if op.name == "tile.reshape":
        return reshaped(operand, op.operand("tile").shape, op.result.shape)
    return project(operand, op.attrs["axis"]) if op.name == "tile.reduce" else None


def _place(op: Op) -> str:
    return f"the {op.name.removeprefix('tile.')}" + (f" on line {op.loc.line}" if op.loc else "")


class LayoutPlan:
    def __init__(self, function: Op, target: Target, vector: int | None) -> None:
        self.warps, self.lanes = function.attrs["warps"], target.lanes
        # ldmatrix can transpose a dot's operand. Without it, that is done on the way into shared memory.
        self._used_by = None if target.has("ldmatrix") else users(function.region.ops)
        self._function, self.vector = function, vector
        self._loops = dict(loops_around(function.region.ops))
        self.ops = list(self._loops)
        groups = Groups(function.region.ops)
        self.cheap, self._leader = groups.cheap, groups.leader
        self.anchors: dict[Op, Choice] = dict(self._find_anchors())
        self._choices: dict[Value, Choice] = {}
        self._accesses: dict[Value, dict[Op, Window]] = {}  # to global memory along an axis, by group
        self._runs: dict[Value, list[tuple[Op, Value, int]]] = {}  # gathers and scatters of rows too
        for op in (op for op in self.ops if op.name in _MOVE_VECTORS and "width" in op.attrs):
            window = window_of(op) if op.name in WINDOW_OPS else None
            if (axis := window.contiguous_axis if window else op.attrs.get("axis")) is not None:
                tile = op.result if op.results else op.operand("tile")
                self._runs.setdefault(self._leader(tile), []).append((op, tile, axis))
                if window:
                    self._accesses.setdefault(self._leader(tile), {})[op] = window
        self._reduced: dict[Value, set[int]] = {}  # axes, by group
        for op in (op for op in self.ops if op.name in ("tile.reduce", "tile.scan")):
            self._reduced.setdefault(self._leader(op.operand("tile")), set()).add(op.attrs["axis"])
        scans = (op for op in self.ops if op.name == "tile.scan")
        self._scanned = {self._leader(op.result): op.attrs["axis"] for op in scans}
        indexed = (op for op in reversed(self.ops) if op.name in (*INDEXED_OPS, "tile.fetch"))
        self._indexed = {self._leader(v): op for op in indexed for v in (*op.args, *op.results) if v.is_tile}
        links = [op for op in self.ops if op.name in (*SHAPE_OPS, "tile.reduce", "tile.pin")]
        self._links = [op for op in links if op.operand("tile") not in self.cheap]
        self._links += [op for op in self.ops if op.name in MOVE_OPS]
        for op, choice in self.anchors.items():
            self._choices.setdefault(self._leader(op.result), choice)
        self._spread()
        self._lay_out_operands()
        tiles = [
            value for op in self.ops for value in op.results if value.is_tile and value not in self.cheap
        ]
        sizes = {tile: prod(tile.shape) for tile in tiles}
        reshaped_from = {op.result: op.operand("tile") for op in self._links if op.name == "tile.reshape"}
        # A part that fills the block goes before the whole, so that no element of it moves.
        for op in self.ops:
            if (
                op.name == "tile.concat"
                and sizes.get(first := op.operands("parts")[0], 0) >= self.warps * self.lanes
            ):
                part = reshaped_from.get(first, first)  # a stack's part has the accesses
                sizes[part] = sizes[op.result] + 1
            elif is_regular_slice(op) and sizes[op.result] >= self.warps * self.lanes:
                sizes[op.result] = prod(op.operand("tile").shape) + 1
        for tile in sorted(tiles, key=lambda tile: -sizes[tile]):
            if self._leader(tile) not in self._choices:
                self._lay_out(tile)

    def __getitem__(self, tile: Value) -> Choice:
        return self._choices[self._leader(tile)]

    def _lay_out(self, tile: Value) -> None:
        """With shorter vectors, if a cast or an interleave would leave a thread more than one to store.

        L1 keeps the rest of a sector for the next load, but each half-written sector is a trip to L2.
        """
        links, known = self._links, len(self._choices)
        self._choices[self._leader(tile)] = first = self.default(tile)
        self._spread()
        groups = list(islice(reversed(self._choices), len(self._choices) - known))
        vector = max((run_length(first.layout, axis) for axis in range(len(tile.shape))), default=1)
        if vector > 1 and (excess := self._excess(groups)) > 1:
            for group in groups:
                del self._choices[group]
            self._links = links
            self._choices[self._leader(tile)] = self.default(tile, max(vector // excess, 1))
            self._spread()

    def _excess(self, groups: Sequence[Value]) -> int:
        """The vectors in a thread's run of these groups' stores, if those are much of their traffic."""
        traffic: Counter[int] = Counter()
        for op, tile, axis in (each for group in groups for each in self._runs.get(group, ())):
            width, run = op.attrs["width"], run_length(self[tile].layout, axis)
            is_whole = not op.results and width * tile.dtype.itemsize == VECTOR_BYTES
            vectors = max(run // width, 1) if is_whole else 1
            traffic[vectors] += tile_bytes(tile) * _ITERATIONS ** len(self._loops[op])
        return max(traffic) if traffic[1] <= (1 - _MUCH) * traffic.total() and traffic else 1

    def default(self, tile: Value, longest: int = VECTOR_BYTES) -> Choice:
        """Coalesced for the first access to global memory in this tile's group."""
        own = self._accesses.get(self._leader(tile), {})
        axis, vector = None, VECTOR_BYTES // tile.dtype.itemsize
        why = "row-major, since no contiguous global access decides it"
        if first := next(iter(own.values()), None):
            axis = first.contiguous_axis
            vector = max(op.attrs["width"] for op, window in own.items() if window.contiguous_axis == axis)
            why = f"neighbouring lanes touch neighbouring elements of {first.tensor.name}"
        elif indexed := self._indexed.get(self._leader(tile)):
            axis, vector = indexed.attrs.get("axis"), indexed.attrs.get("width", 1)
            why = f"neighbouring lanes touch neighbouring indices of {indexed.operand('tensor').name}"
        vector = min(vector, longest, self.vector or vector)
        if first and (blocks := self._transposing(first, vector)):
            return Choice(blocks, f"{why}, and each thread turns its block to lie as the dot reads it")
        reduced = self._reduced.get(self._leader(tile), ())
        layout = coalesced(tile.shape, axis, vector, self.warps, self.lanes, reduced=reduced)
        if axis is not None and any(self._is_shifted(op, window) for op, window in own.items()):
            layout = with_warps_apart(layout, axis)  # so that few sectors are written in parts
        if (scanned := self._scanned.get(self._leader(tile), axis)) not in (axis, None):
            layout = with_warps_apart(layout, scanned)  # so that each hands on only one total
        return Choice(layout, why)

    def _is_shifted(self, op: Op, window: Window) -> bool:
        size = op.attrs["width"] * window.tile.dtype.itemsize
        return op.name == "tile.store" and start_alignment(window, self._ranges) < size

    @cached_property
    def _ranges(self) -> Ranges:
        return Ranges([self._function])

    def _transposing(self, window: Window, vector: int) -> Layout | None:
        tile, axis = window.tile, window.contiguous_axis
        for dot, operand, transposed in operand_uses(tile, self._used_by) if self._used_by else ():
            if (mma := matrix.mma_of(dot)) and axis is not None:
                size = matrix.input_dtype(dot).itemsize
                fastest = mma.operand(operand, size).of(REG)[:1]
                if fastest and fastest[0].target != axis ^ transposed:
                    run = min(fastest[0].extent, VECTOR_BYTES // size)
                    return in_blocks(tile.shape, axis, vector, run, self.warps, self.lanes)
        return None

    def _lay_out_operands(self) -> None:
        """An a that is computed from a staged tile is computed where the tensor cores want it."""
        from_stage: set[Value] = set()
        for op in self.ops:
            is_read = op.name == "tile.load" and op.operand("tensor").space == "shared"
            if op.name != "tile.dot":
                from_stage.update(op.results if is_read or not from_stage.isdisjoint(op.args) else ())
            elif (a := op.operand("a")) in from_stage and a not in self.cheap and matrix.mma_of(op):
                layout = matrix.operand_layout(op, self.anchors[op].layout, 0, a.shape[1])
                is_free = self._leader(a) not in self._choices and self._leader(a) not in self._accesses
                if is_free and not is_replicated(layout):
                    self._choices[self._leader(a)] = Choice(
                        layout, f"{_place(op)} takes its a operand like this"
                    )
                    self._spread()

    def _find_anchors(self) -> Iterator[tuple[Op, Choice]]:
        for op in self.ops:
            if op.name == "tile.pin":
                pinned = op.attrs["layout"]
                spare = Digit(WARP, self.warps // pinned.size(WARP), None, 0)
                yield op, Choice(Layout([*pinned.digits, spare]), f"you chose it, with {_place(op)}")
        dots = [op for op in self.ops if op.name == "tile.dot"]
        products: set[Value] = set()
        for op in self.ops:
            if op.name == "tile.dot" or not products.isdisjoint(free_values([op])):
                products.update(op.results)
        chained = any(dot.operand("a") in products for dot in dots)
        for dot in dots:
            layout = matrix.accumulator_layout(dot, self.warps, self.lanes, chained)
            yield (
                dot,
                Choice(layout, f"{dot.attrs['instruction']} leaves the result of {_place(dot)} like this"),
            )

    def _spread(self) -> None:
        while any([self._spread_over(op) for op in self._links]):  # noqa: C419 (so each link gets its turn)
            pass
        # A link whose result has a layout has now given its operands all that it ever can.
        self._links = [op for op in self._links if self._leader(op.result) not in self._choices]

    def _spread_over_move(self, op: Op) -> bool:
        def known(tile: Value) -> Layout | None:
            return self[tile].layout if self._leader(tile) in self._choices else None

        settled = len(self._choices)
        for tile, layout in proposals(op, known):
            if layout and not known(tile) and tile not in self.cheap and not self._is_bloated(tile, layout):
                self._choices[self._leader(tile)] = Choice(layout, f"few elements then move in {_place(op)}")
                if len(op.args) <= _FEW_PARTS:  # other links get a turn between parts, unless there are many
                    break
        return len(self._choices) > settled

    def _is_bloated(self, tile: Value, layout: Layout) -> bool:
        """A reduction leaves copies in many threads, and each join of such tiles would multiply them."""
        share = prod(tile.shape) / (self.warps * self.lanes)
        return is_replicated(layout) and layout.size(REG) > max(share, _FEW_REGISTERS)

    def _spread_over(self, op: Op) -> bool:
        if op.name in MOVE_OPS:
            return self._spread_over_move(op)
        operand, result = self._leader(op.operand("tile")), self._leader(op.result)
        if (operand in self._choices) == (result in self._choices):
            return False
        if operand in self._choices:
            unknown, layout = result, result_layout(op, self._choices[operand].layout)
        elif op.name == "tile.reduce":
            return False
        else:
            known = self._choices[result].layout
            unknown, layout = operand, known if op.name == "tile.pin" else operand_layout(op, known)
        if layout is not None:
            self._choices[unknown] = Choice(layout, f"no element then changes thread in {_place(op)}")
        return layout is not None
