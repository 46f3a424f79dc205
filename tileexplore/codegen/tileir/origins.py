"""Finds which windows start inside their tensors, since a view's tile that does not is undefined.

    tile.grid %m {                   scf.if (%m - 1) * 128 < A.shape[0] {
      tile.load %A, (%i * 128)  ->     tile.grid %m { tile.load ... {inside=[true]} ... }
      tile.dot ...                   } else {
    }                                  tile.grid %m {guarded} { tile.load ... {inside=[false]} ... }

What is not proved is tested as the kernel runs. That would send a dot's operand through registers, so for
those the host tests the last origin instead, and chooses between two versions of the grid.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tileexplore import dtypes
from tileexplore.ir.core import Constant, Op, Region, Value, definitions, free_values
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.query.memory import facts_of
from tileexplore.ir.query.prune import prune
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.rewriter import Rewriter, clone
from tileexplore.ir.types import I64

_NO_WRAP = 2**62
_DEPTH = 8  # of the expressions that are followed
Axis = tuple[Op, int]  # of a window's tensor


def mark_origins(function: Op) -> Op:
    (function,) = prune([_Marker(function).run(function)])
    return function


class _Marker(Rewriter):
    def __init__(self, function: Op) -> None:
        super().__init__()
        self.ranges, self.defined_by = Ranges([function]), definitions([function])
        self.stops: dict[Value, Value] = {}  # that each index is below
        self.known: set[Value] = set()  # to the host, of the values that the grid takes
        self.tested: set[Axis] = set()  # by the host
        for op in function.walk():
            if op.name == "tile.grid":
                self.stops.update(zip(op.region.params, op.args, strict=True))
            elif op.name == "scf.for" and self.ranges[op.operand("step")].low >= 0:
                self.stops[op.region.params[0]] = op.operand("stop")

    def visit(self, op: Op) -> None:
        if op.name == "tile.grid":
            self.grid(op)
        elif op.name in ("tile.load", "tile.store") and op.operand("tensor").is_global:
            origin = op.operands("origin")
            inside = tuple(
                (op, axis) in self.tested or self.is_inside(op, axis) for axis in range(len(origin))
            )
            multiples = tuple(self.ranges[start].multiple for start in origin)
            self.keep(
                op.with_attrs(inside=inside, natural=tuple(map(self.is_natural, origin)), multiples=multiples)
            )
        else:
            self.keep(op)

    def grid(self, grid: Op) -> None:
        self.known = set(free_values([grid]))
        axes = (
            (load, axis) for load in self.operand_loads(grid) for axis in range(len(load.operands("origin")))
        )
        unproved = [each for each in axes if not self.is_inside(*each)]
        holds: Value = Constant(True, dtypes.bool)
        for load, axis in unproved:
            start = load.operands("origin")[axis]
            if not (last := self.is_natural(start) and self.most(start)):
                unproved = []  # the second version would gain little
                break
            extent = self.value("tile.dim", I64, load.operand("tensor"), axis=axis)
            holds = self.arith("and", holds, self.arith("lt", last, extent))
        if not unproved:
            self.keep(grid)
            return
        with self.nested() as guarded:
            self.keep(grid.with_attrs(guarded=True))
        self.tested.update(unproved)
        with self.nested() as plain:
            self.keep(grid)
        arms = Region((), tuple(plain)), Region((), tuple(clone(guarded, {})[0]))
        self.append(replace(grid, name="scf.if", args=(holds,), attrs={}, regions=arms))

    def operand_loads(self, grid: Op) -> Iterator[Op]:
        """Those of arguments, which go to a dot as they are or transposed."""
        for operand in (
            each for op in grid.walk() if op.name == "tile.dot" for each in op.operands("a", "b")
        ):
            op = self.defined_by.get(operand)
            while op and op.name == "tile.transpose":
                op = self.defined_by.get(op.operand("tile"))
            if op and op.name == "tile.load" and (tensor := op.operand("tensor")) in self.known:
                yield from [op] * facts_of(tensor).forward

    def parts(self, value: Value) -> tuple[str, tuple[Value, ...]]:
        """No name for arithmetic that might wrap."""
        op = self.defined_by.get(value)
        if not op or value.dtype is not dtypes.int64 or not self.ranges[value].within(-_NO_WRAP, _NO_WRAP):
            return "", ()
        return op.name.removeprefix("arith."), op.args

    def is_natural(self, value: Value, depth: int = _DEPTH) -> bool:
        if self.ranges[value].low >= 0:
            return True
        match self.parts(value) if depth else None:
            case "add" | "mul" | "min", both:
                return all(self.is_natural(each, depth - 1) for each in both)
            case "sub", (last, index) if index in self.stops:  # count - 1 - index
                return self.parts(last) == ("sub", (self.stops[index], Constant(1, dtypes.int64)))
        return False

    def is_inside(self, window: Op, axis: int) -> bool:
        """Proved for 0 in an argument, and for the tiles that an index counts off along that same axis."""
        tensor, start = window.operand("tensor"), window.operands("origin")[axis]
        if self.ranges[start].within(0, 0):
            return self.ranges.is_argument(tensor) and facts_of(tensor).forward
        if not self.is_natural(start):
            return False
        index, step = start, None
        if (product := self.parts(start))[0] == "mul":
            index, step = sorted(product[1], key=lambda factor: isinstance(factor, Constant))
        if (stop := self.stops.get(index)) and step:
            name, operands = self.parts(stop)
            stop = (
                operands[0] if name == "cdiv" and operands[1] == step and self.ranges[step].low > 0 else None
            )
        dim = self.defined_by.get(stop) if stop else None
        return bool(dim and dim.name == "tile.dim" and dim.args == (tensor,) and dim.attrs["axis"] == axis)

    def on_host(self, value: Value, depth: int = _DEPTH) -> Value | None:
        """The same value, if the host can compute it."""
        if isinstance(value, Constant) or value in self.known:
            return value
        op = self.defined_by.get(value)
        if not (depth and op and value.is_scalar and (op.name in ELEMENTWISE or op.name == "tile.dim")):
            return None
        args = [found for arg in op.args if (found := self.on_host(arg, depth - 1))]
        return self.value(op.name, value.type, *args, **op.attrs) if len(args) == len(op.args) else None

    def most(self, value: Value, depth: int = _DEPTH) -> Value | None:
        """A bound on an int64 from above, as code for the host."""
        if value.dtype is not dtypes.int64 or not depth:
            return None
        if same := self.on_host(value):
            return same
        if value in self.stops:
            stop = self.most(self.stops[value], depth - 1) if self.ranges[value].high < _NO_WRAP else None
            return stop and self.arith("sub", stop, 1)
        name, operands = self.parts(value)
        if name not in ("add", "sub", "mul", "min", "floordiv", "cdiv", "mod"):
            return None
        a, b = (self.most(each, depth - 1) for each in operands)
        right = self.on_host(operands[1])
        if name == "min" and not (a and b):
            return a or b
        if name == "sub" and a and (right or self.is_natural(operands[1])):
            return self.arith("sub", a, right or 0)
        if name in ("floordiv", "cdiv", "mod") and right and self.ranges[operands[1]].low > 0:
            return self.arith("sub", right, 1) if name == "mod" else a and self.arith(name, a, right)
        grows = name in ("add", "min") or (name == "mul" and all(map(self.is_natural, operands)))
        return self.arith(name, a, b) if grows and a and b else None
