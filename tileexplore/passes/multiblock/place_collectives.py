"""Plans what a kernel needs of its mesh: collectives between launches, and grids that run all at once.

                                        mesh.all_gather %A_whole, %A {sharding=[0, none]}
    tile.grid %n {                      tile.grid %n {
      tile.load %A_whole, ...     ->      tile.load %A_whole, ...
    }                                   }

Each put and get is also given the widest vector that both of its windows allow.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tileexplore.errors import CompileError
from tileexplore.ir.core import Constant, Op, Region, walk
from tileexplore.ir.ops import read_from, written_to
from tileexplore.ir.query.memory import (
    Sharded,
    after_collectives,
    copy_windows,
    global_vector,
    read_storage,
    sharded_arguments,
    storage,
    written_storage,
)
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context


def place_collectives(function: Op, context: Context) -> Op:
    arguments = sharded_arguments(function)
    for sharded in arguments:
        function = function.with_body(_with_collectives(function.region.ops, sharded, arguments, False))
    return function


def _with_collectives(
    ops: Sequence[Op], sharded: Sharded, others: Sequence[Sharded], is_fresh: bool
) -> list[Op]:
    """`is_fresh` says whether the buffer already holds the shards as they are."""
    whole, shard, sharding = sharded
    result = []
    for op in ops:
        adds = whole in written_storage([op])
        changes = whole in after_collectives(written_storage([op]), others)
        gathers = whole in read_storage([op])
        if gathers and not is_fresh and (op.name == "tile.grid" or not changes):
            result.append(Op("mesh.all_gather", (whole, shard), (), {"sharding": sharding}, (), op.loc))
            is_fresh = True
        is_fresh = is_fresh and not changes
        if op.name != "tile.grid":
            regions = (
                Region(r.params, tuple(_with_collectives(r.ops, sharded, others, is_fresh)))
                for r in op.regions
            )
            result.append(replace(op, regions=tuple(regions)))
        elif adds:
            _check_only_adds(op, sharded)
            name = "mesh.all_reduce" if all(axis is None for axis in sharding) else "mesh.reduce_scatter"
            result.append(Op("mesh.clear", (whole,), loc=op.loc))
            result += [op, Op(name, (shard, whole), (), {"sharding": sharding}, (), op.loc)]
        else:
            result.append(op)
    return result


def _check_only_adds(grid: Op, sharded: Sharded) -> None:
    name = sharded.shard.name
    for op in grid.walk():
        if read_from(op) is sharded.whole:
            raise CompileError(f"a grid cannot both read the whole of {name} and write to it", op.loc)
        writes = written_to(op) is sharded.whole
        if writes and not (op.name.startswith("tile.") and op.attrs.get("combine") == "add"):
            raise CompileError(
                f"every rank writes the whole of {name} here, so only te.atomic_add has a meaning. "
                f"To store this rank's part, write to {name} itself",
                op.loc,
            )


def plan_transfers(function: Op, context: Context) -> Op:
    if not any(op.name.startswith(("sync.", "mesh.")) for op in function.walk()):
        return function
    return _Planner(function, context).run(function)


class _Planner(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.ranges, self.asked = Ranges([function]), context.options.vector

    def visit(self, op: Op) -> None:
        if op.name == "mesh.copy":
            windows = copy_windows(op)
            agree = windows[0].contiguous_axis == windows[1].contiguous_axis
            vector = min(global_vector(window, self.ranges, self.asked) for window in windows)
            op = op.with_attrs(vector=vector if agree else 1)
        elif op.name == "sched.tile" and not is_one_tile(op) and _tiles_wait_for_each_other(op):
            op = op.with_attrs(together=True)
        self.keep(op)


def is_one_tile(grid: Op) -> bool:
    return all(extent == Constant(1, extent.dtype) for extent in grid.args)


def _tiles_wait_for_each_other(grid: Op) -> bool:
    """On this rank or across ranks. A block that waits keeps its place, so the other must have one too."""
    ops = list(grid.walk())
    loops = [op for op in ops if op.name == "scf.while"]
    waits = [op for op in ops if op.name == "sync.wait"]
    waits += [op for op in walk(loops) if op.name in ("sync.read", "sync.atomic")]
    awaited = {storage(wait.operand("flags")) for wait in waits}
    return any(op.name == "sync.barrier" for op in ops) or not awaited.isdisjoint(written_storage([grid]))
