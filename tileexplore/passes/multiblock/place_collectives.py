"""Puts collectives around the launches that use a sharded tensor whole.

                                    mesh.all_gather %A_whole, %A {sharding=[0, none]}
tile.grid %n {                      tile.grid %n {
  tile.load %A_whole, ...     ->      tile.load %A_whole, ...
}                                   }
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tileexplore.errors import CompileError
from tileexplore.ir.core import Op, Region
from tileexplore.ir.ops import read_from, written_to
from tileexplore.ir.query.memory import (
    Sharded,
    after_collectives,
    read_storage,
    sharded_arguments,
    written_storage,
)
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
