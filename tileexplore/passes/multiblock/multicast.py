"""Has the blocks of a cluster share the TMA loads that are the same for them all.

    sched.tile %m, %n (%i, %j) {           ->    sched.tile %m, %n {cluster=2, cluster_axis=0} (%i, %j) {
      %b = tile.load %B, %k, %j                    %b = tile.load %B, %k, %j {multicast=2}

The blocks take consecutive indices along one axis. Each loads its share of such a tile into them all,
so a stage is free only when they have all released it. Where the extent does not divide, a spare block
repeats the last index for the sake of its share, and keeps away from the memory that the grid writes.
"""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore.hardware.targets import names_with
from tileexplore.ir.builder import Builder, index
from tileexplore.ir.core import Constant, Op, Value, free_values, walk
from tileexplore.ir.ops import written_to
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.ir.query.memory import read_storage, tile_bytes, window_of, written_storage
from tileexplore.ir.query.prune import prune
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context
from tileexplore.passes.schedule.staging import SWIZZLE_ROWS


def multicast(function: Op, context: Context) -> Op:
    size = context.options.cluster or 1
    return function if size == 1 else _Planner(size, context).run(function)


def why_no_clusters(context: Context) -> str | None:
    if context.target.has("clusters"):
        return None
    return f"clusters are used on {names_with('clusters')} only, not {context.target.name}"


class _Planner(Rewriter):
    def __init__(self, size: int, context: Context) -> None:
        super().__init__()
        self.size, self.context = size, context
        self.shared: list[Op] = []

    def visit(self, op: Op) -> None:
        if op.name == "sched.tile":
            if isinstance(plan := self.plan(op), str):
                self.context.note("schedule", f"cluster={self.size} has no effect: {plan}", op)
            else:
                axis, self.shared = plan
                op = op.with_attrs(cluster=self.size, cluster_axis=axis)
        self.keep(op.with_attrs(multicast=self.size) if op in self.shared else op)

    def plan(self, grid: Op) -> tuple[int, list[Op]] | str:
        """The axis and the loads to share, or why there are none."""
        ops = list(walk(grid.region.ops))
        loads = [op for op in ops if op.name == "tile.load" and op.attrs.get("producer")]
        loads = [load for load in loads if len(load.result.shape) == 2]
        if why := why_no_clusters(self.context):
            return why
        if synchronises(grid):
            return "the tile puts, signals or waits, which a spare block would do again"
        if "cluster" in grid.attrs:
            return "the cluster's blocks already share a split loop"
        if not loads:
            return "blocks can share only a producer warp's TMA loads, and there are none"
        if _must_read_what_it_writes(grid):
            return "a loop's length or a te.copy_async needs a tensor that the grid also writes"
        needs = {load: free_values(prune(grid.region.ops, {load}.__contains__)) for load in loads}
        alike = [[load for load in loads if param not in needs[load]] for param in grid.region.params]
        if not any(alike):
            return "each TMA load's origin, or a loop or branch around it, depends on every index of the grid"
        options = [[load for load in same if _rows(load) % (self.size * SWIZZLE_ROWS) == 0] for same in alike]
        if not any(options):
            rows = _rows(next(load for same in alike for load in same))
            return (
                f"a tile of {rows} rows does not cut into {self.size} shares of a multiple of {SWIZZLE_ROWS}"
            )
        axis = max(reversed(range(len(options))), key=lambda axis: _traffic(grid, options[axis]))
        return axis, options[axis]


def _rows(load: Op) -> int:
    return load.result.shape[1 - (window_of(load).contiguous_axis or 0)]


def _traffic(grid: Op, loads: Sequence[Op]) -> list[int]:
    """Bytes at each depth of loops, deepest first: a load in a loop outweighs any outside it."""
    loops = [set(op.walk()) for op in grid.walk() if op.name in ("scf.for", "scf.while")]
    by_depth = [0] * (len(loops) + 1)
    for load in loads:
        by_depth[sum(load in loop for loop in loops)] += tile_bytes(load.result)
    return by_depth[::-1]


def _must_read_what_it_writes(grid: Op) -> bool:
    """A spare block reads fills in place of such tensors, and these ops cannot do with that."""
    needy = prune(grid.region.ops, lambda op: op.name in ("scf.for", "scf.while", "tile.cp_async"))
    return bool(read_storage(needy) & written_storage([grid]))


def cluster_extents(builder: Builder, grid: Op) -> list[Value]:
    """The grid's extents, counted in clusters."""
    extents = list(grid.args)
    if (axis := grid.attrs.get("cluster_axis")) is not None:
        extents[axis] = builder.arith("cdiv", extents[axis], grid.attrs["cluster"])
    return extents


def share_of_tiles(builder: Builder, grid: Op, number: Value, extents: Sequence[Value], rank: Value) -> None:
    """What the block of this rank does for the cluster's tiles of this number."""
    size, axis, order = (grid.attrs[key] for key in ("cluster", "cluster_axis", "order"))
    if isinstance(order, int) and axis == len(extents) - 2:
        order = max(order // size, 1)  # a group keeps its height in tiles
    indices, own = list(grid.region.params), grid.region.params[axis]
    indices[axis] = Value(own.type, f"{own.name}_cluster")
    builder.append(Op("tile.locate", (number, *extents), tuple(indices), {"order": order}, (), grid.loc))
    wanted = builder.arith("add", builder.arith("mul", indices[axis], size), rank)
    last = builder.arith("sub", grid.args[axis], 1)
    builder.append(Op("arith.max", (builder.arith("min", wanted, last), index(0)), (own,), loc=grid.loc))
    is_real = builder.arith("le", wanted, last, called="is_real")

    ops = grid.region.ops
    end = 1 + max(at for at, op in enumerate(ops) if any(inner.name == "tile.dot" for inner in op.walk()))
    guard = _Guard(is_real, written_storage([grid]))
    guard.visit_all(ops[:end])
    builder.ops.extend(guard.ops)
    with builder.when(is_real):
        builder.ops.extend(ops[end:])


class _Guard(Rewriter):
    """Only a real block prints, or touches memory that the grid writes. A spare one reads the fill."""

    def __init__(self, is_real: Value, written: set[Value | int]) -> None:
        super().__init__()
        self.is_real, self.written = is_real, written

    def visit(self, op: Op) -> None:
        touched = set() if op.regions else read_storage([op]) | written_storage([op])
        if op.name != "tile.print" and not touched & self.written:
            self.keep(op)
        elif not op.results:
            with self.when(self.is_real):
                self.append(op)
        else:
            type, fill = (
                op.result.type,
                Constant(0, op.result.dtype) if written_to(op) else op.operand("fill"),
            )
            real = self.region((), lambda: [self.value(op.name, type, *op.args, **op.attrs)])
            spare = self.region(
                (), lambda: [fill if op.result.is_scalar else self.value("tile.splat", type, fill)]
            )
            self.append(Op("scf.if", (self.is_real,), op.results, {}, (real, spare), op.loc))
