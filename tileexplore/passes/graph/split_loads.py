"""Loads each matrix of a batched dot's operand by itself, so that it is staged like any dot's.

%a = tile.load %A, %b, %i, %k : 2x64x32             %a0 = tile.load %A, %b, %i, %k : 64x32
%a0 = reshape (tile.take %a, 0 {axis=0})     ->     %a1 = tile.load %A, %b + 1, %i, %k : 64x32
%a1 = reshape (tile.take %a, 1 {axis=0})
"""

from __future__ import annotations

from dataclasses import replace

from tileexplore.ir.core import Constant, Op, users
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context


def split_loads(function: Op, context: Context) -> Op:
    while any(map(_takes_one, function.walk())):  # once for each batch axis
        splitter = _Splitter(function)
        function = splitter.run(function)
        if not splitter.absorbed:
            break
    return function


def _takes_one(op: Op) -> bool:
    is_take = op.name == "tile.take" and isinstance(op.operand("index"), Constant)
    return is_take and op.attrs["axis"] == 0 and op.result.shape[0] == 1


class _Splitter(Rewriter):
    def __init__(self, function: Op) -> None:
        super().__init__()
        self.users = users([function])
        self.absorbed: set[Op] = set()

    def parts(self, load: Op) -> list[tuple[Op, Op]]:
        """Each take, with the reshape that drops its axis; or none if anything else uses the tile."""
        found = []
        for take in self.users.get(load.result, ()):
            reshape, *others = (self.users.get(take.result) if _takes_one(take) else None) or [take]
            if others or reshape.name != "tile.reshape" or reshape.result.shape != load.result.shape[1:]:
                return []
            found.append((take, reshape))
        return found if len(load.result.shape) > 2 else []

    def visit(self, op: Op) -> None:
        if op in self.absorbed:
            return
        if op.name != "tile.load" or not (parts := self.parts(op)):
            self.keep(op)
            return
        first, *rest = op.attrs["axes"]
        for take, reshape in parts:
            origin = list(op.operands("origin"))
            origin[first] = self.arith("add", origin[first], take.operand("index"))
            reshape.result.name = reshape.result.name or op.result.name
            args = (op.operand("tensor"), *origin, op.operand("fill"))
            self.append(replace(op.with_attrs(axes=tuple(rest)), args=args, results=reshape.results))
            self.absorbed |= {take, reshape}
