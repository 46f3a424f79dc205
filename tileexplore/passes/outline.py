"""Turns each scheduled grid into a function for one block, and a launch on the host.

    sched.tile %m, %n (%i, %j) {...}   ->   host.launch %blocks, %A, ... {function="gemm"}
                                            tile.func @gemm { %i, %j = tile.locate %block, %m, %n ... }

A persistent function loops over tile numbers, in steps of the number of blocks. With clusters, it is
they that are numbered, and `multicast` and `split_k` say what each of their blocks does.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

from tileexplore.ir.builder import Builder
from tileexplore.ir.core import Op, Region, Value, definitions, free_values, walk
from tileexplore.ir.host import MAX_BLOCKS
from tileexplore.ir.query.order import inputs_first
from tileexplore.ir.query.prune import prune
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.rewriter import Rewriter, clone
from tileexplore.ir.types import I64
from tileexplore.passes.context import Context
from tileexplore.passes.multiblock.multicast import cluster_extents, share_of_tiles
from tileexplore.passes.multiblock.split_k import share_of_loop

_FUNCTION_ATTRS = ("block", "warps", "stages", "vector", "swizzle", "sync", "cluster", "together")

_TOO_MANY = (
    "this grid's tiles wait for each other, so all ",
    " must be resident at once, but the GPU holds ",
    ". Launch fewer, and let each loop over its share of the work",
)


def outline(module: Op, context: Context) -> Op:
    (kernel,) = module.region.ops
    outliner = _Outliner(kernel)
    host = replace(outliner.run(kernel), name="host.func")
    return module.with_attrs(target=context.target.name).with_body([*outliner.functions, *prune([host])])


def is_tile_loop(op: Op) -> bool:
    """Whether this is a persistent function's loop, whose iterations are independent tiles."""
    return op.name == "scf.for" and "persistent" in op.attrs


def loops_around(ops: tuple[Op, ...], around: tuple[Op, ...] = ()) -> Iterator[tuple[Op, tuple[Op, ...]]]:
    """Each op, with the user's loops that it is in."""
    for op in ops:
        yield op, around
        is_loop = op.name in ("scf.for", "scf.while") and not is_tile_loop(op)
        for region in op.regions:
            yield from loops_around(region.ops, (*around, op) if is_loop else around)


class _Outliner(Rewriter):
    def __init__(self, kernel: Op) -> None:
        super().__init__()
        self.kernel = kernel
        self.ranges = Ranges([kernel])
        self.defined_by = definitions([kernel])
        self.grid_count = sum(op.name == "sched.tile" for op in kernel.walk())
        self.functions: list[Op] = []

    def visit(self, op: Op) -> None:
        if op.name != "sched.tile":
            self.keep(op)
            return
        name = self.kernel.attrs["name"] + (f"_{len(self.functions)}" if self.grid_count > 1 else "")
        body = self.block_code(op)
        repeated, inputs = self.scalar_code(free_values(body))
        params = [Value(value.type, value.name) for value in inputs]
        body, _ = clone([*repeated, *body], dict(zip(inputs, params, strict=True)))
        attrs = {"name": name} | {key: op.attrs[key] for key in _FUNCTION_ATTRS if key in op.attrs}
        self.functions.append(Op("tile.func", (), (), attrs, (Region(tuple(params), tuple(body)),), op.loc))

        size = op.attrs.get("cluster", 1)
        blocks = tiles = self.arith("mul", self.tile_count(self, cluster_extents(self, op)), size)
        if op.attrs.get("together"):
            resident = self.value("host.resident_blocks", I64, function=name)
            self.effect("tile.assert", self.arith("le", tiles, resident), tiles, resident, parts=_TOO_MANY)
        if op.attrs["persistent"]:
            resident = self.value("host.resident_blocks", I64, function=name)
            if size > 1:  # whole clusters, and at least one
                resident = self.arith(
                    "mul", self.arith("max", self.arith("floordiv", resident, size), 1), size
                )
            too_many = self.arith("gt", tiles, MAX_BLOCKS)  # the launch will refuse these
            blocks = self.arith(
                "select", too_many, tiles, self.arith("min", tiles, resident), called="blocks"
            )
        self.effect("host.launch", blocks, *inputs, function=name)

    def tile_count(self, builder: Builder, extents: Sequence[Value]) -> Value:
        count, *others = (e if self.ranges[e].low >= 0 else builder.arith("max", e, 0) for e in extents)
        for extent in others:
            count = builder.arith("mul", count, extent, called="tiles")
        return count

    def block_code(self, grid: Op) -> list[Op]:
        builder = Builder(grid.loc)
        has_own_buffers = any(op.name == "tile.shared.alloc" for op in walk(grid.region.ops))

        def one_tile(number: Value) -> None:
            if sharing > 1:
                ops = share_of_tiles(builder, grid, number, extents, rank)
            else:
                attrs, ops = {"order": grid.attrs["order"]}, list(grid.region.ops)
                builder.append(Op("tile.locate", (number, *extents), grid.region.params, attrs, (), grid.loc))
            if size > sharing:
                share_of_loop(builder, ops, builder.arith("floordiv", rank, sharing, called="part"))
            else:
                builder.ops.extend(ops)
            if grid.attrs["persistent"] and grid.attrs["sync"] == "manual" and has_own_buffers:
                builder.effect("tile.barrier", inserted=True)  # the user could not know that a tile follows

        block = builder.value("tile.block_id", I64, called="block")
        size, extents = grid.attrs.get("cluster", 1), cluster_extents(builder, grid)
        sharing = prod(grid.attrs.get("cluster_shape", ()))
        rank = builder.arith("mod", block, size, called="rank")
        first = builder.arith("floordiv", block, size, called="cluster")
        if grid.attrs["persistent"]:
            tiles = self.tile_count(builder, extents)
            blocks = builder.value("tile.block_count", I64, called="blocks")
            step = builder.arith("cdiv", blocks, size, called="clusters")
            builder.loop((first, tiles, step), (), one_tile, called="tile")
            builder.ops[-1] = builder.ops[-1].with_attrs(persistent=True)
        else:
            one_tile(first)
        return builder.ops

    def scalar_code(self, values: Sequence[Value]) -> tuple[list[Op], list[Value]]:
        """Host arithmetic that a block repeats, so that its ranges stay known, and the inputs to that."""
        repeated: dict[Op, None] = {}
        inputs: dict[Value, None] = {}

        def source(value: Value) -> list[Op]:
            op = self.defined_by.get(value)
            return [] if op is None or op.regions else [op]

        for value in inputs_first(values, lambda value: free_values(source(value))):
            if ops := source(value):
                repeated[ops[0]] = None
            else:
                inputs[value] = None
        params = self.kernel.region.params
        return list(repeated), [p for p in params if p in inputs] + [v for v in inputs if v not in params]
