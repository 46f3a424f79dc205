"""The elements that an access touches, as formulas of the loops around it, and when two such boxes meet.

    te.load(T, (128 * i + 1,), (128,))    ->    T[128 * iteration(1) + 1, 128 elements]

Loops are named by how deep they lie, so the formulas of sibling loops can be compared.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tileexplore import dtypes
from tileexplore.ir.core import Constant, Op, Value, definitions
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import operand_dtype
from tileexplore.ir.query.memory import WINDOW_OPS, storage, window_of
from tileexplore.ir.query.ranges import Ranges
from tileexplore.passes.graph.fusion.discover import Loop, loops_of

_ELEMENTS = -1  # stands among an unknown's levels when it differs from element to element of a tile
_SAME_ELEMENTS = ("tile.splat", "tile.broadcast", "tile.reshape", "tile.transpose")
# Within these, a formula over whole numbers cannot differ from int64 arithmetic by a wrap.
_LARGEST_FACTOR = 2**32
_LARGEST_DISTANCE = 2**62


@dataclass(frozen=True)
class Unknown:
    """Two with one name are equal whenever the loops at their `levels` are on the same iterations."""

    name: Hashable
    levels: frozenset[int] = field(compare=False)
    low: int = field(compare=False)
    high: int = field(compare=False)


class Formula(NamedTuple):
    """A constant plus multiples of unknowns."""

    terms: frozenset[tuple[Unknown, int]] = frozenset()
    constant: int = 0

    def plus(self, other: Formula, times: int = 1) -> Formula:
        factors = dict(self.terms)
        for unknown, factor in other.terms:
            factors[unknown] = factors.get(unknown, 0) + times * factor
        terms = frozenset(term for term in factors.items() if term[1])
        return Formula(terms, self.constant + times * other.constant)

    @property
    def levels(self) -> frozenset[int]:
        return frozenset[int]().union(*(unknown.levels for unknown, _ in self.terms))


class Box(NamedTuple):
    tensor: Value
    origin: tuple[Formula, ...]
    extents: tuple[int, ...]  # one for each axis of the tensor

    @property
    def levels(self) -> frozenset[int]:
        return frozenset[int]().union(*(formula.levels for formula in self.origin))


class Formulas:
    """The formula of each index in a function. Nothing is worked out until one is asked for."""

    def __init__(self, function: Op) -> None:
        self.function = function
        self._known: dict[Value, Formula] = {}
        self._levels: dict[Op, int] = {}
        self._names: dict[Hashable, int] = {}

    @cached_property
    def defined_by(self) -> dict[Value, Op]:
        return definitions([self.function])

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges([self.function])

    def level_of(self, op: Op) -> int:
        """How many loops lie around an op."""
        if not self._levels:
            self._visit([self.function], 0)
        return self._levels[op]

    def box(self, op: Op) -> Box:
        """Of a gather or scatter, it is one element, whose origin ranges over the whole index tile."""
        self.level_of(op)
        tensor, rank = op.operand("tensor"), len(op.operand("tensor").shape)
        extents = (
            dict(zip(op.attrs["axes"], window_of(op).tile.shape, strict=True))
            if op.name in WINDOW_OPS
            else {}
        )
        origin = tuple(map(self._of, op.args[1 : 1 + rank]))
        return Box(tensor, origin, tuple(extents.get(axis, 1) for axis in range(rank)))

    def _of(self, value: Value) -> Formula:
        return Formula(constant=int(value.value)) if isinstance(value, Constant) else self._known[value]

    def _visit(self, ops: Iterable[Op], level: int) -> None:
        for op in ops:
            self._levels[op] = level
            loops = loops_of(op)
            for region in op.regions:
                self._define_opaque(region.params, level + len(loops))
                for depth, (loop, index) in enumerate(zip(loops, region.params, strict=False), level + 1):
                    self._known[index] = self._index(loop, index, depth)
                self._visit(region.ops, level + len(loops))
            if len(op.results) == 1 and _is_whole(op.result) and (formula := self._computed(op)):
                self._known[op.result] = formula
            else:
                self._define_opaque(op.results, level)

    def _define_opaque(self, values: Sequence[Value], level: int) -> None:
        for value in filter(_is_whole, values):
            self._known[value] = self._unknown(value, value, frozenset(range(1, level + 1)))

    def _unknown(self, name: Hashable, value: Value, levels: frozenset[int]) -> Formula:
        low, high, multiple = self.ranges[value]
        levels = levels if value.is_scalar else levels | {_ELEMENTS}
        return _alone(Unknown(name, levels, low, high // multiple * multiple))

    def _index(self, loop: Loop, index: Value, level: int) -> Formula:
        step = loop.step.value if isinstance(loop.step, Constant) else 0
        if not 0 < abs(step) <= _LARGEST_FACTOR or index.dtype is not dtypes.int64:
            return self._unknown(("index", level), index, frozenset([level]))
        start, bounds = self._of(loop.start), self.ranges[index]
        length = self._of(loop.stop).plus(start, -1)
        last = (bounds.high - bounds.low) // abs(step) if length.terms else -(-length.constant // step) - 1
        return start.plus(_alone(Unknown(("turn", level), frozenset([level]), 0, max(last, 0))), step)

    def _computed(self, op: Op) -> Formula | None:
        if op.name == "tile.dim":
            return self._unknown((op.operand("tensor"), op.attrs["axis"]), op.result, frozenset())
        if op.name == "tile.arange":
            return self._unknown(op.result, op.result, frozenset())
        if op.name in _SAME_ELEMENTS:
            # Moving elements parts them from their equals, so what differs by element must not cancel.
            source = self._of(*op.args)
            fixed = Formula(
                frozenset(t for t in source.terms if _ELEMENTS not in t[0].levels), source.constant
            )
            for unknown, factor in source.terms - fixed.terms:
                moved = Unknown((op.result, unknown.name), unknown.levels, unknown.low, unknown.high)
                fixed = fixed.plus(_alone(moved), factor)
            return fixed
        if op.name not in ELEMENTWISE or not all(map(_is_whole, op.args)):
            return None
        operands = tuple(map(self._of, op.args))
        if op.result.dtype is dtypes.int64 and (formula := _linear(op, operands)):
            return formula
        name = self._names.setdefault(
            (op.name, op.result.type, operand_dtype(op), operands), len(self._names)
        )
        return self._unknown(name, op.result, frozenset[int]().union(*(each.levels for each in operands)))


def _is_whole(value: Value) -> bool:
    return (value.is_scalar or value.is_tile) and not value.dtype.is_float


def _alone(unknown: Unknown) -> Formula:
    return Formula(frozenset([(unknown, 1)]))


def _linear(op: Op, operands: Sequence[Formula]) -> Formula | None:
    a, b = operands[0], operands[-1]
    match op.name:
        case "arith.add" | "arith.sub":
            found = a.plus(b, 1 if op.name == "arith.add" else -1)
        case "arith.mul" if not (a.terms and b.terms):
            found = Formula().plus(a, b.constant) if a.terms else Formula().plus(b, a.constant)
        case "arith.neg":
            found = Formula().plus(a, -1)
        case _:
            return None
    small = all(abs(factor) <= _LARGEST_FACTOR for _, factor in found.terms)
    return found if small and abs(found.constant) < _LARGEST_DISTANCE else None


def equal_where_they_meet(a: Box, b: Box, equal: Iterable[int], asked: Sequence[int]) -> set[int] | None:
    """The levels whose iterations must be equal for an element to be in both boxes, or None if none is.

    The loops at the levels `equal` are known to be on the same iterations; those `asked` are to be decided.
    """
    if storage(a.tensor) != storage(b.tensor):
        return None
    proved = set(equal)
    count = -1
    while a.tensor is b.tensor and count < len(proved):
        count = len(proved)
        for first, second, extent, other_side in zip(a.origin, b.origin, a.extents, b.extents, strict=True):
            for level in (None, *(level for level in asked if level not in proved)):
                factor, low, high = _distance(first, second, proved, level)
                low, high = low - (other_side - 1), high + extent - 1
                if max(-low, high) >= _LARGEST_DISTANCE:
                    continue
                # The boxes meet where factor * (difference in turns) + [low, high] holds 0.
                if not factor:
                    if not low <= 0 <= high:
                        return None
                elif (nearest := -(-low // factor)) > high // factor:
                    return None
                elif level is not None and nearest == high // factor == 0:
                    proved.add(level)
    return proved


def _distance(a: Formula, b: Formula, equal: set[int], level: int | None) -> tuple[int, int, int]:
    """How far both move with an iteration at `level`, if equally far, and bounds on all the rest of a - b."""
    low = high = a.constant - b.constant
    others, moves = dict(b.terms), 0
    rest = []
    for unknown, factor in a.terms:
        if unknown.levels <= equal:
            rest.append((unknown, factor - others.pop(unknown, 0)))
        elif unknown.name in (("turn", level), ("index", level)) and others.get(unknown) == factor:
            moves = abs(others.pop(unknown))
        else:
            rest.append((unknown, factor))
    for unknown, factor in (*rest, *((unknown, -factor) for unknown, factor in others.items())):
        ends = factor * unknown.low, factor * unknown.high
        low, high = low + min(ends), high + max(ends)
    return moves, low, high
