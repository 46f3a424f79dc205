"""Which tiles meet element by element, and so are best given one layout.

Cheap tiles, made from indices and scalars alone, join no group: they are computed afresh in each
layout that is wanted. So are tiles that go from shared memory straight to a dot, and the row numbers
that a gather or scatter reads from a table.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tileexplore.ir.core import Op, Value, definitions, users, walk
from tileexplore.ir.ops import OPS
from tileexplore.ir.query.order import inputs_first
from tileexplore.ir.query.prune import carried_groups
from tileexplore.ir.query.runs import INDEXED_OPS
from tileexplore.ir.query.uses import INDEX_OPS, is_global_read, only_feeds_dots


class Groups:
    def __init__(self, ops: Sequence[Op]) -> None:
        self.cheap = find_cheap(ops)
        self._leaders: dict[Value, Value] = {}
        for op in walk(ops):
            for values in _elementwise_operands(op):
                tiles = [tile for tile in values if tile.is_tile and tile not in self.cheap]
                for tile in tiles[1:]:
                    self._leaders[self.leader(tile)] = self.leader(tiles[0])

    def leader(self, tile: Value) -> Value:
        """The one tile that stands for this tile's group."""
        while (above := self._leaders.get(tile, tile)) is not tile:
            self._leaders[tile] = self._leaders.get(above, above)
            tile = above
        return tile


def _elementwise_operands(op: Op) -> list[tuple[Value, ...]]:
    if OPS[op.name].same_layout:
        return [(*op.results, *op.args)]
    if op.name == "tile.take":
        return [(op.result, op.operand("index"))]
    if op.name == "tile.dot":
        return [(op.result, op.operand("acc"))]
    return carried_groups(op) if op.regions else []


def _long_axes(tile: Value) -> list[int]:
    return [extent for extent in tile.shape if extent > 1]


def _table_reads(ops: Sequence[Op]) -> set[Op]:
    """Reads of global memory that give a gather or scatter one index for many of its elements."""
    defined_by, found = definitions(ops), set()

    def inputs(value: Value) -> list[Value]:
        op = defined_by.get(value)
        return (
            [a for a in op.args if a.is_tile] if op and (op.name in INDEX_OPS or is_global_read(op)) else []
        )

    for op in (op for op in walk(ops) if op.name in INDEXED_OPS):
        for value in inputs_first(op.operands("indices", "mask"), inputs):
            is_small = prod(value.shape) < prod(op.operand("mask").shape)
            if is_small and (source := defined_by.get(value)) and is_global_read(source):
                found.add(source)
    return found


def find_cheap(ops: Sequence[Op]) -> set[Value]:
    used_by, tables = users(ops), _table_reads(ops)
    cheap: set[Value] = set()
    for op in walk(ops):
        if len(op.results) != 1 or not op.result.is_tile:
            continue
        if op.name in INDEX_OPS or (op in tables and "copy" not in op.attrs):
            regroups = op.name == "tile.reshape" and _long_axes(op.operand("tile")) != _long_axes(op.result)
            if not regroups and all(arg in cheap or not arg.is_tile for arg in op.args):
                cheap.add(op.result)
        elif (
            op.name == "tile.load"
            and op.operand("tensor").space == "shared"
            and only_feeds_dots(op.result, used_by)
        ):
            cheap.add(op.result)
    return cheap
