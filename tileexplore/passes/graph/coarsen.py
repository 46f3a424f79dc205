"""Gives a block two neighbouring tiles that gather the same rows, so that it gathers them once.

    for i, j in grid(m, n):                 for i, j in grid(m, cdiv(n, 2)):
      for k:                                  for k:
        a = gather(A, rows(i), k)     ->        a = gather(A, rows(i), k)
        acc += a @ load(B, k, j)                acc += a @ load(B, k, 2 * j); acc2 += a @ load(...)
      store(C, i, j, acc)                     store(C, i, 2 * j, acc); if 2 * j + 1 < n: store(..., acc2)

This is unroll-and-jam on the grid, whose tiles are independent. A gather costs more than a TMA load, and
cannot be multicast. Half as many tiles fill the SMs less well, so by default the host picks a form.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tileexplore.ir.builder import Builder, index
from tileexplore.ir.core import Op, Region, Value, free_values, users
from tileexplore.ir.ops import OPS, is_removable
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.ir.query.memory import changing_storage, read_storage, tile_bytes
from tileexplore.ir.query.prune import carried_groups, controls
from tileexplore.ir.query.uses import operand_uses
from tileexplore.ir.rewriter import Rewriter, clone
from tileexplore.passes.context import Context

MOST_ACCUMULATOR_BYTES = 128 * 1024  # of both tiles: 128 registers in each of 256 threads
PAIR_COST = 1.7  # a pair's time, over one tile's


def coarsen(function: Op, context: Context) -> Op:
    asked = context.options.coarsen
    is_fast = bool(context.target.mma) and context.target.mma[0].is_async
    if asked is False or not (asked or is_fast) or not any(op.name == "tile.dot" for op in function.walk()):
        return function
    return _Coarsener(context).run(function)


def _varying(grid: Op, axis: int) -> set[Value]:
    """What may differ between the two tiles."""
    changing, varying, count = changing_storage(grid), {grid.region.params[axis]}, 0
    while count != len(varying):
        count = len(varying)
        for op in list(grid.walk())[1:]:
            if _is_jammed(op, varying):
                for group in carried_groups(op):
                    own = [value for value in group if value in op.results or value in _params(op)]
                    varying.update(own if not varying.isdisjoint(group) else ())
            elif _is_doubled(op, varying, changing):
                varying.update(op.results)
    return varying


def _params(op: Op) -> list[Value]:
    return [param for region in op.regions for param in region.params]


def _is_jammed(op: Op, varying: set[Value]) -> bool:
    return op.name == "scf.for" and varying.isdisjoint(controls(op))


def _is_doubled(op: Op, varying: set[Value], changing: set[Value | int]) -> bool:
    return (
        not is_removable(op)
        or bool(read_storage([op]) & changing)
        or not varying.isdisjoint(free_values([op]))
    )


def _shared_bytes(grid: Op, varying: set[Value], names: Sequence[str]) -> int:
    """Of the operands that a loop reads alike for both tiles, and multiplies by what differs."""
    used_by, loops = users([grid]), [op for op in grid.region.ops if _is_jammed(op, varying)]
    reads = (op for loop in loops for op in loop.region.ops if op.name in names and op.result not in varying)
    uses = ((op.result, operand_uses(op.result, used_by)) for op in reads)
    return sum(tile_bytes(tile) for tile, found in uses if any(use.dot.result in varying for use in found))


class _Coarsener(Rewriter):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context, self.asked = context, context.options.coarsen

    def visit(self, op: Op) -> None:
        if op.name != "tile.grid":
            self.keep(op)
        elif isinstance(axis := self.choose(op), str):
            if self.asked:
                self.context.note("schedule", f"coarsen=True has no effect: {axis}", op)
            self.append(op)
        elif self.asked:
            self.pairs(op, axis)
        else:
            regions = (self.region((), lambda: self.pairs(op, axis)), Region((), (op,)))
            attrs = {"assumes": "enough tiles to pair"}
            self.append(Op("scf.if", (self.pairs_are_quicker(op),), (), attrs, regions, op.loc))

    def choose(self, grid: Op) -> int | str:
        """The axis to pair along, or why there is none."""
        ops, options = list(grid.walk()), self.context.options
        is_by_hand = any(OPS[op.name].ordered or op.name == "tile.pin" for op in ops)
        if is_by_hand or synchronises(grid) or any(op.results and OPS[op.name].writes for op in ops):
            return "the tile prints, synchronises, or uses shared memory or layouts of its own"
        if read_storage(op for op in ops if op.name == "scf.while") & changing_storage(grid):
            return (
                "a while loop reads what the grid writes"  # a spare tile writes nothing, so might never end
            )
        names = ("tile.gather", "tile.load") if self.asked else ("tile.gather",)
        saved = {axis: _shared_bytes(grid, _varying(grid, axis), names) for axis in range(len(grid.args))}
        if not saved[axis := max(reversed(saved), key=saved.__getitem__)]:
            return "no loop reads an operand that two neighbouring tiles share"
        sums = sum(tile_bytes(op.result) for op in ops if op.name == "tile.dot")
        is_chosen = options.warps or options.stages or options.split or options.cluster
        if not self.asked and (2 * sums > MOST_ACCUMULATOR_BYTES or is_chosen):
            return "the pair would be too large, or the options were meant for one tile"
        return axis

    def pairs_are_quicker(self, grid: Op) -> Value:
        """By the waves that each form takes."""
        tiles = index(1)
        for extent in grid.args:
            tiles = self.arith("mul", tiles, extent, called="tiles")
        single, paired = (self.arith("cdiv", tiles, count * self.context.target.sms) for count in (1, 2))
        return self.arith(
            "lt", self.arith("mul", paired, round(10 * PAIR_COST)), self.arith("mul", single, 10)
        )

    def pairs(self, grid: Op, axis: int) -> None:
        (grid,), _ = clone([grid], {})
        own, extents, params = grid.region.params[axis], list(grid.args), list(grid.region.params)
        extents[axis], params[axis] = (
            self.arith("cdiv", extents[axis], 2),
            Value(own.type, f"{own.name}_pair"),
        )
        jam = _Jam(grid, axis)
        jam.append(Op("arith.mul", (params[axis], index(2)), (own,), loc=grid.loc))
        second = jam.arith("add", own, 1)
        jam.is_real = jam.arith("lt", second, grid.args[axis], called="has_second")
        jam.twins[own] = jam.arith("select", jam.is_real, second, own, called=own.name)
        jam.run(grid.region.ops)
        self.append(replace(grid, args=tuple(extents), regions=(Region(tuple(params), tuple(jam.ops)),)))


class _Jam(Builder):
    """With an odd extent the last second tile repeats the first, and writes nothing."""

    is_real: Value

    def __init__(self, grid: Op, axis: int) -> None:
        super().__init__(grid.loc)
        self.varying, self.changing = _varying(grid, axis), changing_storage(grid)
        self.twins: dict[Value, Value] = {}

    def run(self, ops: Sequence[Op]) -> None:
        for op in ops:
            self.loc = op.loc
            if _is_jammed(op, self.varying):
                self.jam(op)
                continue
            self.append(op)
            if _is_doubled(op, self.varying, self.changing):
                (twin,), self.twins = clone([op], self.twins)
                self.guarded(twin)

    def guarded(self, op: Op) -> None:
        if op.regions:
            regions = []
            for region in op.regions:
                with self.nested() as ops:
                    for inner in region.ops:
                        self.guarded(inner)
                regions.append(Region(region.params, tuple(ops)))
            self.append(replace(op, regions=tuple(regions)))
        elif is_removable(op):
            self.append(op)
        else:
            with self.when(self.is_real):
                self.append(op)

    def jam(self, loop: Op) -> None:
        doubled = [k for k, result in enumerate(loop.results) if result in self.varying]

        def fresh(values: Sequence[Value]) -> list[Value]:
            self.twins.update({values[k]: Value(values[k].type, values[k].name) for k in doubled})
            return twins(values)

        def twins(values: Sequence[Value]) -> list[Value]:
            return [self.twins.get(values[k], values[k]) for k in doubled]

        args = (*loop.args, *twins(loop.operands("initial")))
        params = (*loop.region.params, *fresh(loop.region.params[1:]))
        with self.nested() as body:
            self.run(loop.region.body)
            if yielded := loop.region.yielded:
                self.effect("scf.yield", *yielded, *twins(yielded))
        results = (*loop.results, *fresh(loop.results))
        self.append(replace(loop, args=args, results=results, regions=(Region(params, tuple(body)),)))
