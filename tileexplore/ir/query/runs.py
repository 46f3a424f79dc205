"""Which gathers and scatters move rows: runs of neighbouring elements that one access can take.

Cut a tile into aligned groups of `width` elements along an axis. In each group an integer tile may be the
SAME, as `rows[:, None]` is along axis 1. Or it COUNTS up by one from a multiple of the width, as
`k + te.arange(64)` does, and `(k + te.arange(64)) % channels` too if the width divides `channels`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tileexplore.ir.core import Op, Value, walk
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.query.memory import VECTOR_BYTES, facts_of
from tileexplore.ir.query.ranges import Ranges, extent_range, power_of_two_in

INDEXED_OPS = ("tile.gather", "tile.scatter", "tile.cp_gather")
SAME, COUNTS = "same", "counts"
_Kinds = dict[tuple[Value, int], str | None]  # by tile and axis


class Rows(NamedTuple):
    axis: int | None  # of the tile
    width: int  # elements in one access
    limit: str  # why it is no wider


class Runs:
    def __init__(self, ops: Sequence[Op], ranges: Ranges) -> None:
        self._ops, self._ranges = ops, ranges
        self._kinds = cache(self._classify)

    def rows(self, op: Op, asked: int | None = None) -> Rows:
        """The widest access that a gather or scatter allows."""
        tensor, shape = op.operand("tensor"), op.operand("mask").shape
        facts, size = facts_of(tensor), tensor.dtype.itemsize
        if facts.contiguous is None:
            return Rows(None, 1, f"{tensor.name} has no stride of 1")
        length = extent_range(tensor, facts.contiguous).multiple
        limits = {
            f"an access moves {VECTOR_BYTES} bytes at most": VECTOR_BYTES // size,
            f"{tensor.name}'s address or strides are only {facts.align}-byte aligned": facts.align // size,
            f"{tensor.name}'s contiguous axis is only a multiple of {facts.multiple} bytes long": length,
            f"vector={asked} was asked for": asked or VECTOR_BYTES,
        }
        limit, width = min(limits.items(), key=lambda item: item[1])
        while width > 1:
            problems = {axis: self._problem(op, axis, width) for axis in reversed(range(len(shape)))}
            axis = min(problems, key=lambda axis: problems[axis][0])
            if not problems[axis][0]:
                return Rows(axis, width, limit)
            limit, width = problems[axis][1], width // 2
        return Rows(None, 1, limit)

    def _problem(self, op: Op, axis: int, width: int) -> tuple[int, str]:
        """How far this axis is from giving runs of the width, which is 0 if it does; and why."""
        tensor, mask, kinds = op.operand("tensor"), op.operand("mask"), self._kinds(width)
        others = list(op.operands("indices"))
        last = others.pop(facts_of(tensor).contiguous or 0)
        if kinds.get((last, axis)) != COUNTS or power_of_two_in(mask.shape[axis]) < width:
            index = f"the index on {tensor.name}'s contiguous axis"
            return 3, f"{index} is not known to count up by 1 from a multiple of {width}"
        if any(kinds.get((index, axis)) != SAME for index in others):
            return 2, f"another index may change within a run of {width} elements"
        if kinds.get((mask, axis)) != SAME:
            return 1, f"the mask may change within a run of {width} elements"
        return 0, ""

    def _classify(self, width: int) -> _Kinds:
        kinds: _Kinds = {}
        for op in walk(self._ops):
            if len(op.results) == 1 and op.result.is_tile and not op.regions:
                for axis in range(len(op.result.shape)):
                    kinds[op.result, axis] = self._kind(op, axis, width, kinds)
        return kinds

    def _kind(self, op: Op, axis: int, width: int, kinds: _Kinds) -> str | None:
        shape = op.result.shape
        if op.name in ("tile.splat", "tile.arange"):
            return SAME if op.name == "tile.splat" else COUNTS
        if op.name in ("tile.broadcast", "tile.reshape", "tile.transpose"):
            tile = op.operand("tile")
            if op.name == "tile.broadcast":
                return SAME if tile.shape[axis] != shape[axis] else kinds.get((tile, axis))
            if op.name == "tile.transpose":
                return kinds.get((tile, op.attrs["order"][axis]))
            return kinds.get((tile, _axis_before_reshape(tile.shape, shape, axis, width)))
        if op.name not in (*ELEMENTWISE, "tile.gather"):
            return None
        found = [kinds.get((arg, axis)) if arg.is_tile else SAME for arg in op.args]
        if set(found) == {SAME}:
            return SAME
        return None if None in found or op.name == "tile.gather" else self._arithmetic(op, found, width)

    def _arithmetic(self, op: Op, found: list[str | None], width: int) -> str | None:
        name = op.name.partition(".")[2]
        if name == "cast":
            return COUNTS if op.result.dtype.is_integer else None
        if name == "select":
            return COUNTS if found == [SAME, COUNTS, COUNTS] else None
        if sorted(map(str, found)) != [COUNTS, SAME]:
            return None
        counts_first, other = found[0] == COUNTS, self._ranges[op.args[found.index(SAME)]]
        if name == "and":
            return COUNTS if other.low == other.high and (other.low + 1) % width == 0 else None
        if name == "shr":
            return SAME if counts_first and other.within(width.bit_length() - 1, 63) else None
        if other.multiple % width:
            return None
        if name == "add" or (counts_first and (name == "sub" or (name == "mod" and other.low > 0))):
            return COUNTS
        if name == "floordiv":  # by a negative number, a group's first element rounds the other way
            return SAME if counts_first and other.low >= 0 else None
        return SAME if name in (("lt", "ge") if counts_first else ("gt", "le")) else None


def _axis_before_reshape(old: Sequence[int], new: Sequence[int], axis: int, width: int) -> int:
    """The operand's axis that has the same groups as this axis of the result, or -1."""
    old_axes, new_axes = ([k for k, extent in enumerate(shape) if extent > 1] for shape in (old, new))
    if axis not in new_axes:
        return -1
    if [old[k] for k in old_axes] == [new[k] for k in new_axes]:
        return old_axes[new_axes.index(axis)]
    is_last = axis == new_axes[-1] and old[old_axes[-1]] % width == new[axis] % width == 0
    return old_axes[-1] if is_last else -1
