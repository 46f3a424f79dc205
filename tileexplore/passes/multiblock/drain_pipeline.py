"""Keeps a multicasting producer until every block of its cluster has released its stages.

    tile.roles { ... } { fills }    ->    tile.roles { ... } { fills; ring.drain %ring }

Otherwise another block could arrive at an mbarrier of a block that has ended.
"""

from __future__ import annotations

from dataclasses import replace

from tileexplore.ir.core import Op, Region
from tileexplore.passes.context import Context


def drain_pipeline(function: Op, context: Context) -> Op:
    drains = [Op("ring.drain", op.results, loc=op.loc) for op in function.region.ops if "cluster" in op.attrs]
    if not drains:
        return function
    *common, roles = function.region.ops
    compute, producer = roles.regions
    return function.with_body(
        [*common, replace(roles, regions=(compute, Region((), (*producer.ops, *drains))))]
    )
