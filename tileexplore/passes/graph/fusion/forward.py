"""In a fused loop, replaces each load of a tile that is already on hand. Every store stays.

    tile.store %T, %at, %t                     tile.store %T, %at, %t
    %u = tile.load %T, %at, %fill      ->      %u = arith.select %inside_T, %t, %fill

A stored tile has been cast to the tensor's dtype, so inside the tensor it holds what memory would.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from tileexplore import dtypes
from tileexplore.ir.core import Op, Region, Value, users, walk
from tileexplore.ir.ops import OPS
from tileexplore.ir.query.memory import storage, window_of, written_storage
from tileexplore.ir.query.ranges import extent_range
from tileexplore.ir.query.uses import only_feeds_dots
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import I64, TensorType
from tileexplore.passes.graph.fusion.boxes import Box, Formulas, equal_where_they_meet
from tileexplore.passes.graph.fusion.discover import ACCESS_OPS
from tileexplore.passes.graph.fusion.record import Reuse

_FAR_FROM_WRAPPING = 2**62


class _OnHand(NamedTuple):
    source: Op  # the store or load that it came from
    tile: Value
    axes: tuple[int, ...]
    fill: Value | None  # what its elements outside the tensor hold, if that is known


def forward(function: Op, reuses: list[Reuse]) -> Op:
    return _Forwarder(function, reuses).run(function)


class _Forwarder(Rewriter):
    def __init__(self, function: Op, reuses: list[Reuse]) -> None:
        super().__init__()
        self.formulas, self.used_by, self.reuses = Formulas(function), users([function]), reuses
        self.in_fused = False
        self.on_hand: dict[Box, _OnHand] = {}

    def visit_region(self, region: Region) -> Region:
        outer = self.on_hand
        # A dot's operand lives in a stage of a ring, which a loop further in must not hold.
        self.on_hand = {box: held for box, held in outer.items() if not self.is_staged(held.source)}
        visited = super().visit_region(region)
        self.on_hand = outer
        return visited

    def visit(self, op: Op) -> None:
        if op.regions:
            was_in_fused, self.in_fused = self.in_fused, self.in_fused or "fused" in op.attrs
            if self.on_hand:
                self.forget(op)
            self.keep(op)
            self.in_fused = was_in_fused
        elif not self.in_fused:
            self.keep(op)
        elif op.name == "tile.load" and op.operand("tensor").is_global:
            self.load(op)
        else:
            self.keep(op)
            if not OPS[op.name].removable:
                self.forget(op)
            if op.name == "tile.store" and op.operand("tensor").is_global:
                stored = _OnHand(op, self.new(op.operand("tile")), op.attrs["axes"], None)
                self.on_hand[self.formulas.box(op)] = stored

    def forget(self, op: Op) -> None:
        """Drops the tiles whose elements the op may write."""
        written, outer = written_storage([op]), range(1, self.formulas.level_of(op) + 1)
        for box in [box for box in self.on_hand if storage(box.tensor) in written]:
            writes = (inner for inner in walk([op]) if not inner.regions and written_storage([inner]))
            if any(
                write.name not in ACCESS_OPS
                or equal_where_they_meet(box, self.formulas.box(write), outer, ()) is not None
                for write in writes
            ):
                del self.on_hand[box]

    def is_staged(self, op: Op) -> bool:
        return op.name == "tile.load" and only_feeds_dots(op.result, self.used_by)

    def load(self, op: Op) -> None:
        box, axes, fill = self.formulas.box(op), op.attrs["axes"], self.new(op.operand("fill"))
        held = self.on_hand.get(box)
        if held is None or not self.can_stand_in(held, op, fill):
            self.keep(op)
            self.on_hand[box] = _OnHand(op, op.result, axes, fill)
            return
        tile = self.arranged(held.tile, held.axes, op)
        if held.fill != fill and box.extents:
            tile = self.arith("select", self.inside(op), tile, fill, called=op.result.name)
        self.replaced[op.result] = tile
        self.on_hand[box] = _OnHand(held.source, tile, axes, fill)
        self.reuses.append(Reuse(op, held.source))

    def can_stand_in(self, held: _OnHand, load: Op, fill: Value) -> bool:
        if held.source.name == "tile.store":
            return True
        # To load again is cheaper than to transpose, or to pass between registers and a dot's ring.
        staged = self.is_staged(load)
        alike = held.axes == load.attrs["axes"] and staged == self.is_staged(held.source)
        return alike and (not staged or held.fill == fill)

    def arranged(self, tile: Value, axes: Sequence[int], load: Op) -> Value:
        """The elements of a tile that runs along `axes`, in the order and shape that the load gives."""
        wanted, type = load.attrs["axes"], load.result.type
        if tile.is_scalar:
            return tile if load.result.is_scalar else self.value("tile.splat", type, tile)
        if load.result.is_scalar:
            return self.value("tile.item", type, tile)
        order = sorted(range(len(axes)), key=lambda at: wanted.index(axes[at]) if axes[at] in wanted else -1)
        long = [at for at in order if tile.shape[at] > 1]
        if long != sorted(long):
            turned = TensorType(tuple(tile.shape[at] for at in order), tile.dtype)
            tile = self.value("tile.transpose", turned, tile, order=tuple(order))
        return tile if tile.shape == load.result.shape else self.value("tile.reshape", type, tile)

    def inside(self, load: Op) -> Value:
        """Which elements of a load's window lie in the tensor."""
        tensor, origin, axes, tile = window_of(load)
        tests = []
        for axis, start in enumerate(origin):
            elements, known = self.new(start), self.formulas.ranges[start]
            if axis in axes:
                steps = self.value("tile.arange", TensorType((tile.shape[axes.index(axis)],), dtypes.int64))
                # Where the tensor can end only between vectors, one test serves each vector.
                if (run := min(known.multiple, extent_range(tensor, axis).multiple)) > 1:
                    steps = self.arith("and", steps, -run)
                elements = self.arith("add", steps, elements)
            length = self.value("tile.dim", I64, tensor, axis=axis)
            test = self.arith("lt", elements, length)
            if not known.within(0, _FAR_FROM_WRAPPING):
                test = self.arith("and", self.arith("ge", elements, 0), test)
            if axis in axes and len(axes) > 1:
                line = tuple(
                    extent if along == axis else 1 for along, extent in zip(axes, tile.shape, strict=True)
                )
                test = self.value("tile.reshape", TensorType(line, dtypes.bool), test)
                if line != tile.shape:
                    test = self.value("tile.broadcast", TensorType(tile.shape, dtypes.bool), test)
            tests.append(test)
        return reduce(partial(self.arith, "and"), tests)
