"""Rules for clusters: a block's rank, arrivals in every block, and the sum of a split loop's parts.

Each thread of a sum writes its registers to its own block's scratch. Each block then adds up one slice
of all the scratches, into the first block's. A meeting of all the compute warps follows each step.
"""

from __future__ import annotations

from math import gcd

import numpy as np

from tileexplore import dtypes
from tileexplore.hardware.targets import WARP_SIZE
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.types import I32, ArrayType, HandleType, ScalarType
from tileexplore.passes.allocate import MBARRIER_BYTES
from tileexplore.passes.memory import VECTOR_BYTES
from tileexplore.passes.threads.emitter import TRUE, Emitter, i32, lowers
from tileexplore.passes.threads.registers import constants


def rank_in(out: Emitter, blocks: int) -> Value:
    return out.arith("rem", out.value("thread.block_id", I32), blocks, called="rank")


def arrive_everywhere(out: Emitter, barriers: Value, offset: Value, blocks: int, **attrs: bool) -> None:
    """The warp arrives once at this mbarrier in each block, from one lane for each."""
    theirs = out.value("cluster.map", I32, barriers, out.arith("rem", out.lane, blocks), called="theirs")
    out.effect("bar.warp.sync")
    with out.when(out.arith("lt", out.lane, blocks)):
        out.effect("cluster.arrive", out.arith("add", theirs, offset), **attrs)


def set_up_sums(out: Emitter, sums: list[Op]) -> None:
    """They all take turns at one pair of mbarriers."""
    attrs = sums[0].attrs
    barriers = out.arith("add", out.shared_base, attrs["offset"], called="sum_barriers")
    counter = out.value("counter.new", HandleType("counter"), called="sums")
    out.state.update({op.result: (barriers, counter) for op in sums})
    with out.only(out.leader):
        for offset in (0, MBARRIER_BYTES):
            out.effect("mbarrier.init", out.arith("add", barriers, offset), count=out.warps * attrs["blocks"])


@lowers("cluster.sum")
def cluster_sum(out: Emitter, op: Op) -> Value:
    (scratch, part), blocks, (barriers, counter) = out.args(op), op.attrs["blocks"], out.state[op.result]
    dtype, zero, rank = part.dtype, Constant(0, part.dtype), rank_in(out, blocks)
    count = out.value("counter.next", ScalarType(dtypes.uint32), counter, called="count")
    parity = out.cast(out.arith("and", count, 1), dtypes.int32)

    def meet(offset: int) -> None:
        arrive_everywhere(out, barriers, i32(offset), blocks, publish=True)
        out.effect("mbarrier.wait", out.arith("add", barriers, offset), parity, cluster=True)

    # A row of the scratch holds one vector of each thread.
    vector = gcd(part.length, VECTOR_BYTES // dtype.itemsize)
    rows, row_bytes = part.length // vector, out.warps * WARP_SIZE * vector * dtype.itemsize
    column = out.arith("add", scratch, out.arith("mul", out.thread, vector * dtype.itemsize))
    whole = out.arith("add", column, constants(out, np.arange(rows) * row_bytes))
    out.effect("st.shared", whole, TRUE, part, vector=vector)
    meet(0)

    share = -(-rows // blocks)
    first = out.arith("mul", rank, share)
    exists = (
        TRUE
        if rows % blocks == 0
        else out.arith("lt", out.arith("add", first, constants(out, np.arange(share))), rows)
    )

    def slice_in(block: int) -> Value:
        start = out.arith(
            "add", out.value("cluster.map", I32, column, i32(block)), out.arith("mul", first, row_bytes)
        )
        return out.arith("add", start, constants(out, np.arange(share) * row_bytes))

    type = ArrayType(share * vector, dtype)
    total, *others = (
        out.value("ld.cluster", type, slice_in(block), exists, zero, called="part", vector=vector)
        for block in range(blocks)
    )
    for other in others:
        total = out.arith("add", total, other, called="total")
    out.effect("st.cluster", slice_in(0), exists, total, vector=vector)
    meet(MBARRIER_BYTES)
    return out.value("ld.shared", part.type, whole, TRUE, zero, vector=vector)
