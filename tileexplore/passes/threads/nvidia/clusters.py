"""Rules for clusters: a block's rank, arrivals in every block, and the sum of a split loop's parts.

Each thread of a sum writes its registers to its own block's scratch. Of two blocks, the first then adds
the other's. More blocks each add up one slice of all the scratches, and the first collects the slices.
A meeting of all the compute warps follows each step. No block writes to another, so the fences are cheap.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

import numpy as np

from tileexplore import dtypes
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.query.memory import VECTOR_BYTES
from tileexplore.ir.types import I32, ArrayType, HandleType, ScalarType
from tileexplore.linear.digits import REG
from tileexplore.passes.shared.allocate_shared import MBARRIER_BYTES
from tileexplore.passes.threads.emitter import TRUE, Emitter, i32, lowers
from tileexplore.passes.threads.registers import constants, pick

MOST_REGISTERS_TO_FETCH = 64  # of another block's part, beside our own


class Peers(NamedTuple):
    """Blocks of a cluster whose ranks are evenly spaced, this block among them."""

    blocks: int
    stride: int = 1

    def place(self, out: Emitter) -> Value:
        """This block's, among them."""
        strides = out.arith("quot", out.value("thread.block_id", I32), self.stride)
        return out.arith("rem", strides, self.blocks, called="rank")

    def rank(self, out: Emitter, place: Value) -> Value:
        """In the cluster, of the one at this place."""
        if (size := out.function.attrs["cluster"]) == self.blocks:
            return place
        ahead = out.arith("mul", out.arith("sub", place, self.place(out)), self.stride)
        return out.arith("add", Peers(size).place(out), ahead, called="peer")

    def mask(self, out: Emitter) -> Value:
        bits = sum(1 << place * self.stride for place in range(self.blocks))
        return out.arith("shl", i32(bits), self.rank(out, i32(0)), called="receivers")


def arrive_in(out: Emitter, groups: Sequence[Peers], barriers: Value, offset: Value, **attrs: bool) -> None:
    """The warp arrives once at this mbarrier in each block of the groups, from one lane for each."""
    first, *others = groups
    rank, lanes = first.rank(out, out.arith("rem", out.lane, first.blocks)), first.blocks
    for group in others:
        after_own = out.arith("add", group.place(out), out.arith("sub", out.lane, lanes - 1))
        theirs = group.rank(out, out.arith("rem", after_own, group.blocks))
        rank = out.arith("select", out.arith("lt", out.lane, lanes), rank, theirs, called="peer")
        lanes += group.blocks - 1
    mapped = out.value("cluster.map", I32, barriers, rank, called="theirs")
    out.effect("bar.warp.sync")
    with out.when(out.arith("lt", out.lane, lanes)):
        out.effect("cluster.arrive", out.arith("add", mapped, offset), **attrs)


def set_up_sums(out: Emitter, sums: list[Op]) -> None:
    """They all take turns at one pair of mbarriers."""
    attrs = sums[0].attrs
    barriers = out.arith("add", out.shared_base, attrs["offset"], called="sum_barriers")
    counter = out.value("counter.new", HandleType("counter"), called="sums")
    out.state.update({op.result: (barriers, counter) for op in sums})
    with out.only(out.leader):
        for offset in (0, MBARRIER_BYTES):
            out.effect("mbarrier.init", out.arith("add", barriers, offset), count=out.warps * attrs["blocks"])


@lowers("cluster.sum", family="nvidia")
def cluster_sum(out: Emitter, op: Op) -> Value:
    """As many registers at a time as the scratch holds."""
    part, room = out.new(op.operand("part")), op.operand("scratch").shape[0] // (out.warps * out.lanes)
    runs = np.split(np.arange(part.length), range(room, part.length, room))
    totals = [_sum_registers(out, op, pick(out, part, run)) for run in runs]
    return totals[0] if len(totals) == 1 else out.value("thread.concat", part.type, *totals)


def _sum_registers(out: Emitter, op: Op, part: Value) -> Value:
    scratch, blocks, (barriers, counter) = (
        out.new(op.operand("scratch")),
        op.attrs["blocks"],
        out.state[op.result],
    )
    peers = Peers(blocks, out.function.attrs["cluster"] // blocks)
    dtype, rank = part.dtype, peers.place(out)

    def meet() -> None:
        """The two mbarriers alternate, or a quick block could arrive twice in one phase."""
        count = out.value("counter.next", ScalarType(dtypes.uint32), counter, called="count")
        which, parity = (
            out.cast(out.arith("and", bits, 1), dtypes.int32) for bits in (count, out.arith("quot", count, 2))
        )
        offset = out.arith("mul", which, MBARRIER_BYTES)
        arrive_in(out, [peers], barriers, offset, publish=True)
        out.effect("mbarrier.wait", out.arith("add", barriers, offset), parity, cluster=True)

    # A row of the scratch holds one vector of each thread.
    vector = gcd(part.length, VECTOR_BYTES // dtype.itemsize)
    rows, row_bytes = part.length // vector, out.warps * out.lanes * vector * dtype.itemsize
    column = out.arith("add", scratch, out.arith("mul", out.thread, vector * dtype.itemsize))

    def rows_from(start: Value, count: int) -> Value:
        return out.arith("add", start, constants(out, np.arange(count) * row_bytes))

    def fetch(addresses: Value, wanted: Value) -> Value:
        type, zero = ArrayType(addresses.length * vector, dtype), Constant(0, dtype)
        return out.value("ld.cluster", type, addresses, wanted, zero, called="part", vector=vector)

    def within(block: Value, address: Value) -> Value:
        return out.value("cluster.map", I32, address, peers.rank(out, block))

    is_first = out.arith("eq", rank, 0)

    def collect(starts: Value) -> Value:
        """The first block's last loads. An arrival can overtake a load, and let its owner exit too soon:
        so what is loaded is also stored, which cannot start until it has come."""
        found = fetch(rows_from(starts, rows), is_first)
        out.effect("st.shared", rows_from(column, rows), is_first, found, vector=vector)
        meet()
        return found

    out.effect("st.shared", rows_from(column, rows), TRUE, part, vector=vector)
    meet()
    if blocks == 2 and op.result.layout.size(REG) <= MOST_REGISTERS_TO_FETCH:
        return out.arith("add", part, collect(within(i32(1), column)), called="total")

    share = -(-rows // blocks)
    first = out.arith("mul", rank, share)
    own = out.arith("add", column, out.arith("mul", first, row_bytes))
    numbers = out.arith("add", first, constants(out, np.arange(share)))
    exists = TRUE if rows % blocks == 0 else out.arith("lt", numbers, rows)
    total, *others = (fetch(rows_from(within(i32(block), own), share), exists) for block in range(blocks))
    for other in others:
        total = out.arith("add", total, other, called="total")
    out.effect("st.shared", rows_from(own, share), exists, total, vector=vector)
    meet()
    owners, starts = constants(out, np.arange(rows) // share), within(i32(0), column)
    for block in range(1, -(-rows // share)):
        starts = out.arith("select", out.arith("eq", owners, block), within(i32(block), column), starts)
    return collect(starts)
