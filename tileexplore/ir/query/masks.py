"""What can be said of a mask in scalars, if it compares sums of indices and scalars.

(%row + arange(64))[:, None] < %n     is true everywhere if %row + 63 < %n
                                      is true just in the box 0 <= i < %n - %row
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tileexplore.dtypes import int64
from tileexplore.ir.builder import Builder, index
from tileexplore.ir.core import Constant, Op, Value

MOST_TERMS = 200  # of a mask, written out in full
_MOVES = ("tile.broadcast", "tile.reshape", "tile.transpose", "tile.splat")
_OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "and": "or", "or": "and"}

Axes = Sequence[int | None]  # for each axis of a tile, the mask's axis that it runs along


class NotAffine(Exception):
    """The mask is of another form. Ops that were added meanwhile have no use."""


class Bound(NamedTuple):
    """On one axis, the mask is false before `value` or from it on. With no axis, it is so unless `value`."""

    axis: int | None
    value: Value
    is_start: bool = False


class _Sum(NamedTuple):
    """sign * (the index along an axis) + offset"""

    axis: int | None
    sign: int
    offset: Value


class Mask:
    """Adds its scalar code to `builder`. `current` gives what stands for a scalar there."""

    def __init__(
        self,
        builder: Builder,
        defined_by: Mapping[Value, Op],
        current: Callable[[Value], Value] = lambda value: value,
    ) -> None:
        self.arith, self.defined_by, self.current = builder.arith, defined_by, current
        self.terms = 0

    def _source(self, tile: Value) -> tuple[str, tuple[Value, ...]]:
        self.terms += 1
        if (op := self.defined_by.get(tile)) is None or self.terms > MOST_TERMS:
            raise NotAffine
        return "move" if op.name in _MOVES else op.name.partition(".")[2], op.args

    def everywhere(self, mask: Value, wanted: bool = True) -> Value:
        """A scalar that is true only if every element of the mask is `wanted`."""
        if mask.is_scalar:
            return self.current(mask) if wanted else self.arith("not", self.current(mask))
        name, args = self._source(mask)
        if name in ("move", "not"):
            return self.everywhere(args[0], wanted == (name == "move"))
        if name not in _OPPOSITE:
            raise NotAffine
        name = name if wanted else _OPPOSITE[name]
        if name in ("and", "or"):
            return self.arith(name, *(self.everywhere(arg, wanted) for arg in args))
        left_is_less = name in ("lt", "le")
        return self.arith(
            name, self._extreme(args[0], left_is_less), self._extreme(args[1], not left_is_less)
        )

    def _extreme(self, tile: Value, highest: bool) -> Value:
        if tile.dtype is not int64:  # narrower integers may have wrapped
            raise NotAffine
        if tile.is_scalar:
            return self.current(tile)
        name, args = self._source(tile)
        if name == "arange":
            return index(tile.shape[0] - 1 if highest else 0)
        if name == "move":
            return self._extreme(args[0], highest)
        if name == "neg":
            return self.arith(name, self._extreme(args[0], not highest))
        if name in ("add", "sub", "min", "max"):
            return self.arith(
                name, self._extreme(args[0], highest), self._extreme(args[1], highest != (name == "sub"))
            )
        if name == "mul":
            for factor, other in (args, args[::-1]):
                if isinstance(factor, Constant):
                    return self.arith(name, self._extreme(other, highest == (factor.value > 0)), factor)
        raise NotAffine

    def box(self, mask: Value) -> list[Bound]:
        """The mask is true just where all of these let it be."""
        return list(self._bounds(mask, range(len(mask.shape)), True))

    def _bounds(self, mask: Value, axes: Axes, wanted: bool) -> Iterator[Bound]:
        if mask.is_scalar:
            yield Bound(None, self.everywhere(mask, wanted))
            return
        name, args = self._source(mask)
        name = name if wanted else _OPPOSITE.get(name, name)
        if name in ("move", "not", "and"):
            inner = self._operand_axes(mask, axes) if name == "move" else axes
            for arg in args:
                yield from self._bounds(arg, inner, wanted != (name == "not"))
        elif name in ("lt", "le", "gt", "ge"):
            low, high = (self._sum(arg, axes) for arg in (args if name[0] == "l" else args[::-1]))
            axis, sign, room = self._add(high, low, -1)  # it holds where this is above 0, or is 0 too
            if axis is None:
                yield Bound(None, self.arith("ge" if name[1] == "e" else "gt", room, 0))
            elif sign < 0:
                yield Bound(axis, self.arith("add", room, int(name[1] == "e")))
            else:
                yield Bound(axis, self.arith("sub", int(name[1] == "t"), room), is_start=True)
        else:
            raise NotAffine

    def _sum(self, tile: Value, axes: Axes) -> _Sum:
        if tile.dtype is not int64:
            raise NotAffine
        if tile.is_scalar:
            return _Sum(None, 0, self.current(tile))
        name, args = self._source(tile)
        if name == "arange":
            return _Sum(axes[0], 1, index(0))
        if name == "move":
            return self._sum(args[0], self._operand_axes(tile, axes))
        if name in ("add", "sub"):
            return self._add(self._sum(args[0], axes), self._sum(args[1], axes), 1 if name == "add" else -1)
        raise NotAffine

    def _add(self, a: _Sum, b: _Sum, sign: int) -> _Sum:
        if a.axis is not None and b.axis is not None:
            raise NotAffine
        offset = self.arith("add" if sign > 0 else "sub", a.offset, b.offset)
        return _Sum(a.axis, a.sign, offset) if b.axis is None else _Sum(b.axis, sign * b.sign, offset)

    def _operand_axes(self, tile: Value, axes: Axes) -> Axes:
        op = self.defined_by[tile]
        if op.name == "tile.splat":
            return ()
        if op.name == "tile.transpose":
            return [axes[op.attrs["order"].index(axis)] for axis in range(len(axes))]
        old = op.operand("tile").shape
        if op.name == "tile.broadcast":
            return [axis if extent > 1 else None for axis, extent in zip(axes, old, strict=True)]
        if [extent for extent in old if extent > 1] != [extent for extent in tile.shape if extent > 1]:
            raise NotAffine
        long = (axis for axis, extent in zip(axes, tile.shape, strict=True) if extent > 1)
        return [next(long) if extent > 1 else None for extent in old]
