"""Places the mbarriers of a cluster's sums after all buffers, since other blocks may arrive at any time.

cluster.sum %scratch, %part    ->    cluster.sum %scratch, %part {offset=98304}
"""

from __future__ import annotations

from tileexplore.hardware.occupancy import round_up
from tileexplore.ir.core import Op
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context
from tileexplore.passes.shared.allocate_shared import MBARRIER_BYTES

BARRIER_BYTES = 2 * MBARRIER_BYTES  # at which the blocks meet, in turn


def cluster_barriers(function: Op, context: Context) -> Op:
    if "cluster" not in function.attrs or not any(op.name == "cluster.sum" for op in function.walk()):
        return function
    offset = round_up(function.attrs["shared_bytes"], MBARRIER_BYTES)

    class Placer(Rewriter):
        def visit(self, op: Op) -> None:
            self.keep(op.with_attrs(offset=offset) if op.name == "cluster.sum" else op)

    return Placer().run(function).with_attrs(shared_bytes=offset + BARRIER_BYTES)
