"""Folds constants, merges repeated work and drops dead code. Loads absorb transposes, and dots sums.

    %x = tile.load %B, ... {axes=[0, 1]}    ->    %b = tile.load %B, ... {axes=[1, 0]}
    %b = tile.transpose %x {order=[1, 0]}

No load moves, and none is merged with another.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import permutations
from math import prod
from typing import Any

from tileexplore.ir.builder import fold
from tileexplore.ir.core import Constant, Op, Region, Value, definitions, users
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import OPS
from tileexplore.ir.query.prune import prune
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import BOOL
from tileexplore.passes.context import Context


def simplify(function: Op, context: Context) -> Op:
    if any(op.name == "tile.take" for op in function.walk()):
        function = _ButterflyFinder(function).run(function)
    (function,) = prune([_Simplifier(function).run(function)])
    function = _TransposeFolder(function).run(function)
    if any(op.name == "tile.dot" for op in function.walk()):
        (function,) = prune([_SumFolder(function).run(function)])
    return function


class _Simplifier(Rewriter):
    def __init__(self, function: Op) -> None:
        super().__init__()
        self.ranges = Ranges([function])
        self.available: dict[Any, Value] = {}

    def visit_region(self, region: Region) -> Region:
        outer = dict(self.available)
        visited = super().visit_region(region)
        self.available = outer
        return visited

    def visit(self, op: Op) -> None:
        args = self.args(op)
        if op.name == "scf.if" and isinstance(args[0], Constant):
            taken = op.regions[0 if args[0].value else 1]
            self.visit_all(taken.body)
            self.replace(op.results, [self.new(value) for value in taken.yielded])
        elif len(op.results) == 1 and not op.regions and OPS[op.name].is_pure:
            key = (op.name, args, tuple(op.attrs.items()), op.result.type)
            if known := self.folded(op, args) or self.available.get(key):
                self.replaced[op.result] = known
            else:
                self.available[key] = op.result
                self.keep(op)
        else:
            self.keep(op)

    def folded(self, op: Op, args: tuple[Value, ...]) -> Value | None:
        if op.result.type == BOOL and (found := self.ranges[op.result]).low == found.high:
            return Constant(found.low, op.result.dtype)
        return fold(op.name, args, op.result.type) if op.name in ELEMENTWISE else None


class _ButterflyFinder(Rewriter):
    """`x[te.arange(n) ^ flip]` takes one shuffle a register, where any other lookup takes several."""

    def __init__(self, function: Op) -> None:
        super().__init__()
        self.defined_by = definitions([function])

    def visit(self, op: Op) -> None:
        if op.name == "tile.take" and not op.attrs["step"] and op.result.type == op.operand("tile").type:
            extent = op.result.shape[axis := op.attrs["axis"]]
            flip = self.flip(op.operand("index"), axis)
            if flip and 0 < flip < extent and extent.bit_count() == 1:
                attrs = {"axis": axis, "flip": flip}
                op = replace(op, name="tile.butterfly", args=(op.operand("tile"),), attrs=attrs)
        self.keep(op)

    def flip(self, index: Value, axis: int) -> int | None:
        """The bits in which each of its elements differs from its place along the axis."""
        flip = 0
        while (op := self.defined_by.get(index)) and index.is_tile and op.name != "tile.arange":
            index, *others = sorted(op.args, key=lambda arg: isinstance(arg, Constant)) or [index]
            extent = op.results[0].shape[axis]
            if op.name == "arith.xor" and isinstance(others[0], Constant):
                flip ^= others[0].value
            elif op.name == "tile.reshape" and prod(index.shape) == extent and extent in index.shape:
                axis = index.shape.index(extent)
            elif op.name != "tile.broadcast" or index.shape[axis] != extent:
                return None
        return flip if op and op.name == "tile.arange" else None


class _SumFolder(Rewriter):
    """`acc + a @ b` is `dot(a, b, acc)`, which needs no second accumulator."""

    def __init__(self, function: Op) -> None:
        super().__init__()
        self.users, self.defined_by = users([function]), definitions([function])
        self.siblings: tuple[Op, ...] = ()

    def visit_region(self, region: Region) -> Region:
        outer, self.siblings = self.siblings, region.ops
        visited = super().visit_region(region)
        self.siblings = outer
        return visited

    def bare_dot(self, value: Value) -> Op | None:
        dot = self.defined_by.get(value)
        if dot is None or dot.name != "tile.dot" or len(self.users[value]) > 1 or dot not in self.siblings:
            return None
        start = self.defined_by.get(dot.operand("acc"))
        from_zero = (
            start and start.name == "tile.splat" and start.operand("value") == Constant(0, value.dtype)
        )
        # A "fast" dot would round the other term to its own few bits.
        return dot if from_zero and dot.attrs.get("precision") != "fast" else None

    def visit(self, op: Op) -> None:
        for other, product in permutations(op.args) if op.name == "arith.add" else ():
            # A bias or a loaded tile is better added afterwards: the dot need not wait for it.
            source = self.defined_by.get(other)
            is_whole = other.is_tile and not (source and source.name in ("tile.broadcast", "tile.load"))
            if is_whole and (dot := self.bare_dot(product)):
                self.append(replace(dot, args=(*dot.operands("a", "b"), other), results=op.results))
                return
        self.keep(op)


class _TransposeFolder(Rewriter):
    """A window can be read in any axis order, so the transpose of a load costs nothing."""

    def __init__(self, function: Op) -> None:
        super().__init__()
        self.users = users([function])
        self.folded: set[Op] = set()

    def visit(self, op: Op) -> None:
        if op in self.folded:
            return
        while op.name == "tile.load" and [user.name for user in self.users.get(op.result, ())] == [
            "tile.transpose"
        ]:
            (transpose,) = self.users[op.result]
            self.folded.add(transpose)
            transpose.result.name = transpose.result.name or op.result.name
            axes = tuple(op.attrs["axes"][axis] for axis in transpose.attrs["order"])
            op = replace(op.with_attrs(axes=axes), results=transpose.results)
        self.keep(op)
