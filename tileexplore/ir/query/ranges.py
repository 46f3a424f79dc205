"""Bounds and alignment of integer values, for every element of a tile and every iteration of a loop.

They let us drop masks, widen accesses, divide plainly and compute in 32 bits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.host import MAX_BLOCKS
from tileexplore.ir.types import HUGE_SIDE_LIMIT, USUAL_SIDE_LIMIT, HandleType

_ANY_MULTIPLE = 2**32


class Range(NamedTuple):
    low: int
    high: int
    multiple: int = 1  # a power of two that divides every value

    def within(self, low: int, high: int) -> bool:
        return low <= self.low and self.high <= high

    def fits(self, dtype: DType) -> bool:
        return self.within(*full_range(dtype)[:2])

    def union(self, other: Range) -> Range:
        return Range(min(self.low, other.low), max(self.high, other.high), min(self.multiple, other.multiple))


@cache
def full_range(dtype: DType) -> Range:
    if not dtype.is_integer:
        return Range(0, 1)
    limits = np.iinfo(dtype.dtype)
    return Range(int(limits.min), int(limits.max))


def power_of_two_in(number: int) -> int:
    return min(number & -number or _ANY_MULTIPLE, _ANY_MULTIPLE)


def _corners(function: Callable[[int, int], int], a: Range, b: Range, multiple: int) -> Range:
    values = [function(x, y) for x in a[:2] for y in b[:2]]
    return Range(min(values), max(values), min(multiple, _ANY_MULTIPLE))


def _divide(function: Callable[[int, int], int]) -> Callable[[Range, Range], Range | None]:
    def rule(a: Range, b: Range) -> Range | None:
        if b.low < 0:
            return None
        exact = b.low == b.high > 0 and a.multiple % b.low == 0
        found = _corners(
            function, a, Range(max(b.low, 1), max(b.high, 1)), a.multiple // b.low if exact else 1
        )
        return found if b.low else found.union(Range(0, 0))

    return rule


def _modulo(a: Range, b: Range) -> Range | None:
    high = max(b.high - 1, 0)
    return (
        Range(0, min(high, a.high) if a.low >= 0 else high, min(a.multiple, b.multiple))
        if b.low >= 0
        else None
    )


def _and(a: Range, b: Range) -> Range | None:
    highs = [each.high for each in (a, b) if each.low >= 0]
    return Range(0, min(highs), max(a.multiple, b.multiple)) if highs else None


def _or(a: Range, b: Range) -> Range | None:
    high = 2 ** max(a.high, b.high, 0).bit_length() - 1
    return Range(0, high, min(a.multiple, b.multiple)) if min(a.low, b.low) >= 0 else None


def _less(a: Range, b: Range, margin: int) -> Range:
    return Range(int(a.high < b.low + margin), int(a.low < b.high + margin))


_RULES: dict[str, Callable[..., Range | None]] = {
    "arith.add": lambda a, b: Range(a.low + b.low, a.high + b.high, min(a.multiple, b.multiple)),
    "arith.sub": lambda a, b: Range(a.low - b.high, a.high - b.low, min(a.multiple, b.multiple)),
    "arith.mul": lambda a, b: _corners(int.__mul__, a, b, a.multiple * b.multiple),
    "arith.floordiv": _divide(int.__floordiv__),
    "arith.quot": _divide(int.__floordiv__),
    "arith.cdiv": _divide(lambda x, y: -(-x // y)),
    "arith.mod": _modulo,
    "arith.rem": _modulo,
    "arith.min": lambda a, b: _corners(min, a, b, min(a.multiple, b.multiple)),
    "arith.max": lambda a, b: _corners(max, a, b, min(a.multiple, b.multiple)),
    "arith.neg": lambda a: Range(-a.high, -a.low, a.multiple),
    "arith.abs": lambda a: Range(0, max(-a.low, a.high), a.multiple),
    "arith.and": _and,
    "arith.or": _or,
    "arith.xor": _or,
    "arith.shl": lambda a, b: (
        _corners(int.__lshift__, a, b, a.multiple << b.low) if b.within(0, 63) else None
    ),
    "arith.shr": lambda a, b: _corners(int.__rshift__, a, b, 1) if b.within(0, 63) else None,
    "arith.lt": lambda a, b: _less(a, b, 0),
    "arith.le": lambda a, b: _less(a, b, 1),
    "arith.gt": lambda a, b: _less(b, a, 0),
    "arith.ge": lambda a, b: _less(b, a, 1),
    "arith.select": lambda condition, a, b: a.union(b),
    **dict.fromkeys(
        ("arith.cast", "tile.splat", "tile.broadcast", "tile.reshape", "tile.transpose", "tile.item"),
        lambda a: a,
    ),
}


def _is_whole(value: Value) -> bool:
    return not isinstance(value.type, HandleType) and not value.dtype.is_float


def extent_range(tensor: Value, axis: int) -> Range:
    facts = tensor.tensor.facts
    assert facts is not None
    multiple = max(facts.multiple // tensor.dtype.itemsize, 1) if axis == facts.contiguous else 1
    return Range(0, HUGE_SIDE_LIMIT if facts.huge else USUAL_SIDE_LIMIT, multiple)


class Ranges:
    def __init__(self, ops: Iterable[Op]) -> None:
        self._known: dict[Value, Range] = {}
        self._stages: dict[Value, int] = {}
        self._derived: set[Value] = set()
        for op in ops:
            self.visit(op)

    def __getitem__(self, value: Value) -> Range:
        if isinstance(value, Constant) and not value.dtype.is_float:
            return Range(int(value.value), int(value.value), power_of_two_in(value.value))
        return self._known.get(value) or full_range(value.dtype)

    def assume(self, value: Value, found: Range) -> None:
        if _is_whole(value):
            wrapped = full_range(value.dtype)._replace(
                multiple=found.multiple if value.dtype.is_integer else 1
            )
            self._known[value] = found if found.fits(value.dtype) else wrapped

    def _visit_region(self, region: Region) -> None:
        for op in region.ops:
            self.visit(op)

    def _set_indices(self, indices: Sequence[Value], extents: Sequence[Value]) -> None:
        for index, extent in zip(indices, extents, strict=True):
            self.assume(index, Range(0, min(max(self[extent].high, 1), MAX_BLOCKS) - 1))

    def is_argument(self, tensor: Value) -> bool:
        """And so no slice, choice or peer's copy, any of which may be empty."""
        return tensor not in self._derived

    def visit(self, op: Op) -> None:
        if op.results and op.results[0].is_global:
            self._derived.update(op.results)
        if op.name in _RULES:
            self._known.pop(op.result, None)  # a loop is visited again with weaker guesses
            if all(map(_is_whole, op.args)) and (found := _RULES[op.name](*(self[arg] for arg in op.args))):
                self.assume(op.result, found)
            return
        match op.name:
            case "tile.dim":
                tensor = op.operand("tensor")
                has_elements = self.is_argument(tensor) and bool(
                    tensor.tensor.facts and tensor.tensor.facts.forward
                )
                self.assume(op.result, extent_range(tensor, op.attrs["axis"])._replace(low=int(has_elements)))
            case "tile.arange":
                self.assume(op.result, Range(0, op.result.shape[0] - 1))
            case "tile.block_id":
                self.assume(op.result, Range(0, MAX_BLOCKS - 1))
            case "tile.block_count":
                self.assume(op.result, Range(1, MAX_BLOCKS))
            case "tile.locate":
                self._set_indices(op.results, op.operands("extents"))
            case "tile.grid" | "sched.tile":
                self._set_indices(op.region.params, op.args)
                self._visit_region(op.region)
            case "ring.new":
                self._stages[op.result] = op.attrs["stages"]
            case "ring.acquire" | "ring.wait":
                self.assume(op.result, Range(0, self._stages[op.operand("ring")] - 1))
            case "scf.for":
                self.assume(
                    op.region.params[0],
                    self._loop_index(*(self[arg] for arg in op.operands("start", "stop", "step"))),
                )
                self._visit_loop(op, op.operands("initial"))
            case "scf.while":
                self._visit_loop(op, op.args)
            case _:
                for region in op.regions:
                    self._visit_region(region)
                if op.name == "scf.if":
                    for result, a, b in zip(op.results, *(r.yielded for r in op.regions), strict=True):
                        self.assume(result, self[a].union(self[b]))

    @staticmethod
    def _loop_index(start: Range, stop: Range, step: Range) -> Range:
        low = start.low if step.low >= 0 else min(start.low, stop.low + 1)
        high = start.high if step.high <= 0 else max(start.low, stop.high - 1)
        return Range(
            low, high if step.low >= 0 else max(high, start.high), min(start.multiple, step.multiple)
        )

    def _visit_loop(self, op: Op, initial: Sequence[Value]) -> None:
        """Guesses that carried integers keep their first ranges, and weakens the guess until it holds."""
        count = len(initial)
        guesses = {i: self[value] for i, value in enumerate(initial) if _is_whole(value)}
        while True:
            for region in op.regions:
                for i, guess in guesses.items():
                    self.assume(region.params[i - count], guess)
                self._visit_region(region)
            weaker = {
                i: _weakened(guess, self[op.regions[-1].yielded[i]], initial[i].dtype)
                for i, guess in guesses.items()
            }
            if weaker == guesses:
                break
            guesses = weaker
        for i, guess in guesses.items():
            self.assume(op.results[i], guess)


def _weakened(guess: Range, seen: Range, dtype: DType) -> Range:
    full = full_range(dtype)
    low = guess.low if seen.low >= guess.low else full.low
    high = guess.high if seen.high <= guess.high else full.high
    return Range(low, high, min(guess.multiple, seen.multiple))


def is_small(found: Range) -> bool:
    """Whether int32 holds it with room to add a tile's extent."""
    return Range(found.low - 2**24, found.high + 2**24).fits(dtypes.int32)
