"""Proves, from ranges on the Graph IR, that an access runs and never touches its tensor.

An access may lie outside because the tensors are small, as a neighbour's tile does at an edge, or because
of a scalar. That is what fills are for. It is a mistake only if it stays where it is as the sizes change,
or misses large tensors too. No scalar's value is used, so a verdict holds for all calls of one shape.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tileexplore.analysis.effects import INDEXED, WINDOWED
from tileexplore.analysis.walker import compute
from tileexplore.ir.core import Op, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.query.memory import window_of
from tileexplore.ir.query.prune import controls
from tileexplore.ir.query.ranges import Range, Ranges

_LARGE = 2**20

Shapes = Mapping[Value, Sequence[int]]


class Reach(NamedTuple):
    """One axis of an access."""

    op: Op
    tensor: Value
    axis: int
    start: Value  # a scalar, or a tile of indices
    extent: int


class Miss(NamedTuple):
    reach: Reach
    starts: Range
    size: int


class Misses:
    """Made once for a compilation. Nearly always nothing is suspect, and `find` costs nothing."""

    def __init__(self, function: Op) -> None:
        self.function = function
        tensors = [param for param in function.region.params if param.is_global]
        small, large = (_Sized(function, {t: (n,) * len(t.shape) for t in tensors}) for n in (1, _LARGE))
        self.always: list[Reach] = []
        self.fixed: dict[Reach, int] = {}  # with the largest size that each misses
        for reach in (each for op in function.walk() for each in _reaches(op)):
            if large.miss(reach):
                self.always.append(reach)
            elif (starts := large[reach.start]).low > 0 and starts[:2] == small[reach.start][:2]:
                self.fixed[reach] = starts.low

    def find(self, arguments: Sequence[Any]) -> list[Miss]:
        """`arguments` are Placements and scalars."""
        if not (self.always or self.fixed):
            return []
        params = zip(self.function.region.params, arguments, strict=True)
        shapes = {param: given.shape for param, given in params if param.is_global}
        suspects = self.always + [
            reach for reach, size in self.fixed.items() if _size(reach, shapes) in range(1, size + 1)
        ]
        if not suspects:
            return []
        ranges = _Sized(self.function, shapes)
        reached = set(ranges.reached(self.function.region.ops))
        return [miss for reach in suspects if reach.op in reached and (miss := ranges.miss(reach))]


def _reaches(op: Op) -> Iterator[Reach]:
    if op.name in INDEXED:
        for axis, tile in enumerate(op.operands("indices")):
            yield Reach(op, op.operand("tensor"), axis, tile, 1)
    elif op.name in WINDOWED:
        window = window_of(op)
        extents = dict(zip(window.axes, window.tile.shape, strict=True))
        for axis, start in enumerate(window.origin):
            yield Reach(op, window.tensor, axis, start, extents.get(axis, 1))


def _size(reach: Reach, shapes: Shapes) -> int:
    """0 if it is not known."""
    shape = shapes.get(reach.tensor) if reach.tensor.is_global else reach.tensor.shape
    return shape[reach.axis] if shape else 0


class _Sized(Ranges):
    """Ranges for tensors of known shapes."""

    def __init__(self, function: Op, shapes: Shapes) -> None:
        self.shapes = shapes
        super().__init__([function])

    def visit(self, op: Op) -> None:
        super().visit(op)
        if op.name == "tile.dim" and op.operand("tensor") in self.shapes:
            size = self.shapes[op.operand("tensor")][op.attrs["axis"]]
            self.assume(op.result, Range(size, size))
        elif op.name in ELEMENTWISE and not op.result.dtype.is_float and all(map(self._is_known, op.args)):
            number = int(compute(op, [self[arg].low for arg in op.args]))
            self.assume(op.result, Range(number, number))

    def _is_known(self, value: Value) -> bool:
        return not value.dtype.is_float and self[value].low == self[value].high

    def miss(self, reach: Reach) -> Miss | None:
        starts, size = self[reach.start], _size(reach, self.shapes)
        is_outside = starts.low >= size or starts.high + reach.extent <= 0
        return Miss(reach, starts, size) if size and is_outside else None

    def reached(self, ops: Sequence[Op]) -> Iterator[Op]:
        """The ops under no condition or mask that may be false, and in no loop that must be empty."""
        for op in ops:
            if op.name == "scf.if":
                if (condition := self[op.operand("condition")]).low == condition.high:
                    yield from self.reached(op.regions[1 - condition.low].ops)
            elif op.name == "scf.for":
                start, stop, step = (self[arg] for arg in controls(op))
                if (step.high > 0 and start.low < stop.high) or (step.low < 0 and start.high > stop.low):
                    yield from self.reached(op.region.ops)
            elif op.name == "tile.grid":
                if all(self[extent].high > 0 for extent in op.args):
                    yield from self.reached(op.region.ops)
            elif op.name not in INDEXED or self[op.operand("mask")].low:
                yield op
