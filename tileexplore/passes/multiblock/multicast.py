"""Has the blocks of a cluster share the TMA loads that are the same for them all.

    sched.tile %m, %n (%i, %j) {      ->    sched.tile %m, %n {cluster=8, cluster_shape=(4, 2)} (%i, %j) {
      %a = tile.load %A, %i, %k               %a = tile.load %A, %i, %k {multicast=2, stride=1}
      %b = tile.load %B, %k, %j               %b = tile.load %B, %k, %j {multicast=4, stride=2}

The blocks take consecutive indices along one axis or two, and are ranked row by row. Each loads its share
of such a tile into all that need it, so a stage is free only when they have all released it. Where an extent
does not divide, a spare block repeats the last index for the sake of its share, and keeps away from the
memory that the grid writes. With a split loop, each part has such a set of blocks.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import repeat
from math import prod
from typing import Any, NamedTuple

from tileexplore import dtypes
from tileexplore.hardware.targets import names_with
from tileexplore.ir.builder import Builder, index
from tileexplore.ir.core import Constant, Op, Value, free_values, walk
from tileexplore.ir.ops import written_to
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.ir.query.memory import read_storage, tile_bytes, window_of, written_storage
from tileexplore.ir.query.prune import prune
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context
from tileexplore.passes.options import MOST_CLUSTER_BLOCKS, cluster_shape
from tileexplore.passes.schedule.staging import SWIZZLE_ROWS


def multicast(function: Op, context: Context) -> Op:
    shape = cluster_shape(context.options.cluster)
    return function if prod(shape) == 1 else _Planner(shape, context).run(function)


def why_no_clusters(context: Context) -> str | None:
    if context.target.has("clusters"):
        return None
    return f"clusters are used on {names_with('clusters')} only, not {context.target.name}"


class _Plan(NamedTuple):
    shape: tuple[int, ...]  # blocks along each axis of the grid
    shared: dict[Op, dict[str, int]]  # each load's new attributes


class _Planner(Rewriter):
    def __init__(self, wanted: tuple[int, ...], context: Context) -> None:
        super().__init__()
        self.wanted, self.context = wanted, context
        self.shared: dict[Op, dict[str, int]] = {}

    def visit(self, op: Op) -> None:
        if op.name == "sched.tile":
            if isinstance(plan := self.plan(op), str):
                self.context.note(
                    "schedule", f"cluster={self.context.options.cluster!r} has no effect: {plan}", op
                )
            else:
                self.shared, size = plan.shared, op.attrs.get("cluster", 1) * prod(plan.shape)
                op = op.with_attrs(cluster=size, cluster_shape=plan.shape)
        self.keep(op.with_attrs(**self.shared[op]) if op in self.shared else op)

    def plan(self, grid: Op) -> _Plan | str:
        """Or why no load can be shared."""
        ops, indices = list(walk(grid.region.ops)), grid.region.params
        loads = [op for op in ops if op.name == "tile.load" and op.attrs.get("producer")]
        loads = [load for load in loads if len(load.result.shape) == 2]
        if why := why_no_clusters(self.context):
            return why
        if synchronises(grid):
            return "the tile puts, signals or waits, which a spare block would do again"
        if (size := grid.attrs.get("cluster", 1) * prod(self.wanted)) > MOST_CLUSTER_BLOCKS:
            return f"with the split that makes {size} blocks, and a cluster has at most {MOST_CLUSTER_BLOCKS}"
        if not loads:
            return "blocks can share only a producer warp's TMA loads, and there are none"
        if _must_read_what_it_writes(grid):
            return "a loop's length or a te.copy_async needs a tensor that the grid also writes"
        if len(self.wanted) > len(indices):
            return "the grid has only one axis"
        needs = {load: free_values(prune(grid.region.ops, {load}.__contains__)) for load in loads}
        alike = {load: [index not in needs[load] for index in indices] for load in loads}
        axes = [axis for axis in range(len(indices)) if any(same[axis] for same in alike.values())]
        if not axes:
            return "each TMA load's origin, or a loop or branch around it, depends on every index of the grid"
        spare = len(indices) - len(self.wanted)
        starts = reversed(axes) if len(self.wanted) == 1 else [spare]  # a shape lies on the last two
        plans = [_sharing((1,) * start + self.wanted + (1,) * (spare - start), alike) for start in starts]
        possible = [plan for plan in plans if isinstance(plan, _Plan)]
        return max(possible, key=lambda plan: _traffic(grid, list(plan.shared))) if possible else plans[0]


def _sharing(shape: tuple[int, ...], alike: Mapping[Op, Sequence[bool]]) -> _Plan | str:
    """`alike` says along which of the grid's axes each load stays the same."""
    axes = {load: [k for k, n in enumerate(shape) if n > 1 and same[k]] for load, same in alike.items()}
    blocks = {load: prod(shape[axis] for axis in own) for load, own in axes.items()}
    shared = [load for load in alike if axes[load] and _rows(load) % (blocks[load] * SWIZZLE_ROWS) == 0]
    for axis in (axis for axis, count in enumerate(shape) if count > 1):
        if not (same := [load for load in alike if axis in axes[load]]):
            return f"no TMA load stays the same along axis {axis} of the grid"
        if set(same).isdisjoint(shared):
            shares = f"{blocks[same[0]]} shares of a multiple of {SWIZZLE_ROWS}"
            return f"a tile of {_rows(same[0])} rows does not cut into {shares}"
    strides = {load: prod(shape[axes[load][-1] + 1 :]) for load in shared}
    return _Plan(shape, {load: {"multicast": blocks[load], "stride": strides[load]} for load in shared})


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


def sharers_of(loads: Sequence[Op]) -> dict[str, Any]:
    """The blocks that fill a ring of these loads, and so hear of its release. Others may be a lap behind."""
    groups = {(load.attrs["multicast"], load.attrs["stride"]) for load in loads if "multicast" in load.attrs}
    if not groups:
        return {}
    whole = max(blocks * stride for blocks, stride in groups), 1
    own = (whole,) if whole in groups else tuple(sorted(groups))  # else a row, a column, or both
    return {"cluster": 1 + sum(blocks - 1 for blocks, _ in own), "sharers": own}


def cluster_extents(builder: Builder, grid: Op) -> list[Value]:
    """The grid's extents, counted in clusters."""
    counts = zip(grid.args, grid.attrs.get("cluster_shape", repeat(1)), strict=False)
    return [builder.arith("cdiv", extent, count) if count > 1 else extent for extent, count in counts]


def share_of_tiles(
    builder: Builder, grid: Op, number: Value, extents: Sequence[Value], rank: Value
) -> list[Op]:
    """Locates the tile that this rank takes of the cluster's, and gives the ops to run on it."""
    shape, order, own = grid.attrs["cluster_shape"], grid.attrs["order"], grid.region.params
    if isinstance(order, int) and len(shape) > 1:
        order = max(order // shape[-2], 1)  # a group keeps its height in tiles
    indices = [
        Value(i.type, f"{i.name}_cluster") if count > 1 else i for i, count in zip(own, shape, strict=True)
    ]
    builder.append(Op("tile.locate", (number, *extents), tuple(indices), {"order": order}, (), grid.loc))
    is_real: Value = Constant(True, dtypes.bool)
    for axis in (axis for axis, count in enumerate(shape) if count > 1):
        place = builder.arith("floordiv", rank, prod(shape[axis + 1 :]))
        if prod(shape[axis:]) < grid.attrs["cluster"]:
            place = builder.arith("mod", place, shape[axis])
        wanted = builder.arith("add", builder.arith("mul", indices[axis], shape[axis]), place)
        last = builder.arith("sub", grid.args[axis], 1)
        clamped = builder.arith("min", wanted, last), index(0)
        builder.append(Op("arith.max", clamped, (own[axis],), loc=grid.loc))
        exists = builder.arith("le", wanted, last, called="is_real")
        is_real = builder.arith("and", is_real, exists, called="is_real")

    ops = grid.region.ops
    end = 1 + max(at for at, op in enumerate(ops) if any(inner.name == "tile.dot" for inner in op.walk()))
    guard = _Guard(is_real, written_storage([grid]))
    guard.visit_all(ops[:end])
    with builder.nested() as rest, builder.when(is_real):
        builder.ops.extend(ops[end:])
    return [*guard.ops, *rest]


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
