"""Counts the flops that a problem needs: those of Graph IR, less what tiles spend on padding.

Each tile value has a mask of its live elements, or None if all are. An element is dead if it comes from
outside a tensor, or if a `where` on indices alone, such as a causal mask, discards it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tileexplore.analysis.walker import Walker
from tileexplore.ir.core import Op, Value, definitions, users
from tileexplore.ir.query.memory import Window, window_of

_TILES, _ITERATIONS, _FEWEST = 64, 6, 4  # that stand for the rest
_GOLDEN = 0.618034


class Flops(NamedTuple):
    products: float
    others: float  # elementwise, and in reductions


def useful_flops(module: Op, arguments: Sequence[Any]) -> Flops:
    """`arguments` are Placements and scalars. A loop whose length depends on data counts once."""
    counter = _Counter(module)
    counter.start(arguments)
    return Flops(round(counter.products), round(counter.others))


def _spread(count: int, limit: int) -> list[tuple[int, float]]:
    """Both ends, where tiles overhang, and a number from each run between, with its weight."""
    if count <= limit:
        return [(number, 1.0) for number in range(count)]
    width, inner = (count - 2) / (limit - 2), []
    for k in range(limit // 2 - 1):
        # Uneven places line up with no row of a flattened grid. Mirrored ones sum a triangle exactly.
        offset = int((k + (k + 1) * _GOLDEN % 1) * width)
        inner += [1 + offset, count - 2 - offset]
    return [(0, 1.0), *((number, (count - 2) / len(inner)) for number in sorted(inner)), (count - 1, 1.0)]


@dataclass(frozen=True)
class _Live:
    mask: Any
    worth: float = 0  # the flops of the product that made an element, while nothing else has used it


class _Counter(Walker):
    def __init__(self, module: Op) -> None:
        super().__init__(module, _TILES, _ITERATIONS)
        self.defined_by, self.used_by = definitions([self.host]), users([self.host])
        self.products = self.others = 0.0

    def choose_iterations(self, count: int) -> list[tuple[int, float]]:
        if self.ops_left < 0:
            return [(count // 2, float(count))][:count]
        return _spread(count, _FEWEST if self.depth else _ITERATIONS)

    def mask(self, value: Value) -> Any:
        live = self[value]
        return live.mask if isinstance(live, _Live) else np.ones(value.shape, bool)

    def execute(self, op: Op) -> Sequence[Any] | None:
        match op.name:
            case "tile.grid":
                self._grid(op)
            case "tile.shared.alloc":
                return [_Live(np.ones(op.result.shape, bool))]
            case "tile.slot":
                whole = self.mask(op.operand("buffer"))
                return [_Live(whole[(self[op.operand("index")] or 0) % len(whole), ...])]
            case "tile.load" if op.result.is_tile:
                return [_Live(self._window(window_of(op)))]
            case "tile.cp_async":
                self.mask(op.operand("buffer"))[...] = self._window(window_of(op))
            case "tile.store":
                tensor, tile = op.operands("tensor", "tile")
                if not tensor.is_global and tensor.shape == tile.shape:
                    self.mask(tensor)[...] = self.mask(tile)
            case "tile.gather":
                return [_Live(self._gathered(op))]
            case "tile.dot":
                return [self._dot(op)]
            case "tile.transpose":
                return [_Live(self.mask(op.operand("tile")).transpose(op.attrs["order"]))]
            case "tile.reshape" | "tile.pin":
                return [_Live(self.mask(op.operand("tile")).reshape(op.result.shape))]
            case "tile.broadcast":
                return [_Live(np.broadcast_to(self.mask(op.operand("tile")), op.result.shape))]
            case "tile.concat":
                return [_Live(np.concatenate(list(map(self.mask, op.args)), op.attrs["axis"]))]
            case "tile.reduce" | "tile.scan":
                self.others += self.weight * np.count_nonzero(self.mask(op.operand("tile")))
            case _:
                return super().execute(op)
        return None

    def observe_arithmetic(self, op: Op) -> None:
        if op.name == "arith.select" and (kept := self._kept(op)):
            self.values[op.result] = kept
            return
        tracked = [(arg, self[arg]) for arg in op.args if isinstance(self[arg], _Live)]
        mask: Any = functools.reduce(np.logical_and, (live.mask for _, live in tracked)) if tracked else None
        worth = sum(self._worth(arg) for arg, _ in tracked)
        self.values[op.result] = _Live(mask, worth) if tracked else None
        if op.result.dtype.is_float and op.name != "arith.cast":
            self.others += self.weight * (np.count_nonzero(mask) if tracked else prod(op.result.shape))

    def _worth(self, value: Value) -> float:
        return getattr(self[value], "worth", 0) if len(self.used_by[value]) == 1 else 0

    def _kept(self, op: Op) -> _Live | None:
        """What is left by a choice, on indices alone, between data and a constant."""
        condition, *choices = op.args
        data = [choice for choice in choices if isinstance(self[choice], _Live)]
        if len(data) != 1 or (holds := self.elements(condition)) is None:
            return None
        mask, chosen = self.mask(data[0]), holds if data[0] is choices[0] else ~holds
        self.products -= self.weight * self._worth(data[0]) * np.count_nonzero(mask & ~chosen)
        return _Live(mask & chosen, self._worth(data[0]))

    def _grid(self, op: Op) -> None:
        extents, limit = [max(self[arg] or 0, 0) for arg in op.args], _TILES
        while limit > _FEWEST and prod(min(extent, limit) for extent in extents) > _TILES:
            limit -= 2
        for chosen in itertools.product(*(_spread(extent, limit) for extent in extents)):
            with self._weighted(prod(weight for _, weight in chosen)):
                self.run(op.region, [index for index, _ in chosen])

    def _window(self, window: Window) -> Any:
        tensor, origin, axes, shape = window.tensor, window.origin, window.axes, window.tile.shape
        if not tensor.is_global:
            return self.mask(tensor).copy() if tensor.shape == shape else np.ones(shape, bool)
        extents, mask, inside = dict(zip(axes, shape, strict=True)), np.zeros(shape, bool), {}
        for axis, (start, length) in enumerate(
            zip(map(self.__getitem__, origin), self[tensor].shape, strict=True)
        ):
            inside[axis] = slice(max(-(start or 0), 0), max(length - (start or 0), 0))
            if not range(extents.get(axis, 1))[inside[axis]]:
                return mask
        mask[tuple(inside[axis] for axis in axes)] = True
        return mask

    def _gathered(self, op: Op) -> Any:
        known: dict[Value, Any] = {}
        tensor, *indices, enabled, _ = op.args
        mask = np.ones(op.result.shape, bool)
        if (given := self.elements(enabled, known)) is not None:
            mask &= given
        for index, length in zip(indices, self[tensor].shape, strict=True):
            if (places := self.elements(index, known)) is not None:
                mask &= (places >= 0) & (places < length)
        return mask

    def _dot(self, op: Op) -> _Live:
        a, b = map(self.mask, op.operands("a", "b"))
        flops = 2.0 * (a.size * b.shape[1] if a.all() and b.all() else float(a.sum(0) @ b.sum(1)))
        self.products += self.weight * flops
        mask = a.any(1)[:, None] & b.any(0)
        if isinstance(earlier := self[op.operand("acc")], _Live):
            mask |= earlier.mask
        return _Live(mask, flops / (int(np.count_nonzero(mask)) or 1))
