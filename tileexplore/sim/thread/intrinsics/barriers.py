"""Barriers, the proxy fence, and setmaxnreg."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.sim.checked.clocks import COPY, FENCED, FENCED_COPY, FENCED_GLOBAL, Array
from tileexplore.sim.checked.faults import Fault, numbered
from tileexplore.sim.thread.intrinsics.atomics import fence_global_proxy
from tileexplore.sim.thread.intrinsics.table import meaning
from tileexplore.sim.thread.state import Block, Steps, Wait, WarpBatch

BARRIER_IDS = 16


@dataclass
class Barrier:
    """The warps that have come to one barrier so far."""

    expected: int
    vector: Array
    first: tuple[WarpBatch, Op]
    arrived: int = 0  # threads

    @property
    def is_complete(self) -> bool:
        return self.arrived >= self.expected


def _arrive(batch: WarpBatch, op: Op) -> Barrier:
    block, number, expected = batch.block, op.attrs["id"], op.attrs["threads"]
    batch.need_whole_warps(op)
    if not 0 <= number < BARRIER_IDS or expected % batch.warp_size or not 0 < expected <= block.threads:
        limits = f"an id under {BARRIER_IDS} and whole warps, up to the block's {block.threads} threads"
        raise batch.fault("launch", f"a barrier needs {limits}, got id {number} and {expected} threads", op)
    vector = batch.knowledge.release(batch.lanes)
    barrier = batch.home.barriers.setdefault(number, Barrier(expected, vector, (batch, op)))
    if barrier.expected != expected:
        other, other_op = barrier.first
        parties = [
            other.party(other_op, f"expects {barrier.expected}"),
            batch.party(op, f"expects {expected}"),
        ]
        message = f"divergent barrier: warps disagree on how many threads meet at barrier {number}"
        raise Fault(message, "divergence", parties)
    np.maximum(barrier.vector, vector, out=barrier.vector)
    barrier.arrived += batch.width
    if barrier.is_complete:
        del batch.home.barriers[number]
    return barrier


@meaning("bar.arrive")
def arrive(batch: WarpBatch, op: Op) -> None:
    _arrive(batch, op)


@meaning("bar.sync")
def sync(batch: WarpBatch, op: Op) -> Steps:
    barrier, number, expected = _arrive(batch, op), op.attrs["id"], op.attrs["threads"]
    yield Wait(
        op,
        lambda: barrier.is_complete,
        lambda: f"waits at barrier {number}, which has {barrier.arrived} of its {expected} threads",
    )
    batch.knowledge.become(batch.lanes, barrier.vector)


@meaning("cluster.sync")
def cluster_sync(batch: WarpBatch, op: Op) -> Steps:
    block, vector = batch.block, batch.knowledge.release(batch.lanes)
    batch.need_whole_warps(op)
    barrier = block.cluster_barrier = block.cluster_barrier or Barrier(
        block.clocks.threads, vector, (batch, op)
    )
    np.maximum(barrier.vector, vector, out=barrier.vector)
    barrier.arrived += batch.width
    if barrier.is_complete:
        block.cluster_barrier = None
    yield Wait(
        op,
        lambda: barrier.is_complete,
        lambda: f"waits for the cluster: {barrier.arrived} of {barrier.expected} threads have come",
    )
    batch.knowledge.become(batch.lanes, barrier.vector)


@meaning("bar.warp.sync")
def warp_barrier(batch: WarpBatch, op: Op) -> None:
    batch.need_whole_warps(op)
    for lanes in batch.lanes.reshape(-1, batch.warp_size):
        batch.knowledge.become(lanes, batch.knowledge.release(lanes))


@meaning("fence.proxy.async")
def proxy_fence(batch: WarpBatch, op: Op) -> None:
    own, threads = batch.block.clocks.own, batch.threads[batch.lanes]
    if op.attrs.get("space") == "global":
        own[FENCED_GLOBAL, threads] = batch.block.history.now
        fence_global_proxy(batch, op)
        return
    own[FENCED, threads] = batch.block.history.now
    own[FENCED_COPY, threads] = own[COPY, threads]
    # Copies that have arrived at an mbarrier can be fenced only by whoever has waited there.
    clocks = batch.block.clocks
    known = clocks.by_role(batch.knowledge.common(batch.lanes))
    if (known[COPY] > known[FENCED_COPY]).any():
        covered = clocks.blank()
        clocks.by_role(covered)[FENCED_COPY] = known[COPY]
        batch.knowledge.acquire(batch.lanes, covered)


def warpgroup(batch: WarpBatch, op: Op) -> list[WarpBatch]:
    """The four warps that run an op together. Functions with such ops have a batch for each warp."""
    batch.need_whole_warps(op)
    first = batch.warp // 4 * 4
    if len(warps := batch.home.batches[first : first + 4]) < 4:
        message = f"{op.name} needs a whole warpgroup of 4 warps, but this one has {len(warps)}"
        raise batch.fault("divergence", message, op)
    return warps


def _registers_at_entry(block: Block) -> int:
    """The most that __launch_bounds__ lets a thread start with."""
    resident = block.threads * (block.run.function.attrs.get("min_blocks") or 1)
    return min(256, block.run.target.registers_per_sm // resident // 8 * 8)


@meaning("setmaxnreg")
def set_registers(batch: WarpBatch, op: Op) -> Steps:
    block, count, grow = batch.block, op.attrs["count"], op.attrs["grow"]
    warpgroup(batch, op)
    if count % 8 or not 24 <= count <= 256:
        raise batch.fault("registers", f"setmaxnreg needs a multiple of 8 from 24 to 256, got {count}", op)
    entry = _registers_at_entry(block)
    # ptxas may start a thread with fewer registers than `entry`, so a first request to grow is always one.
    current = batch.register_counts[-1] if batch.register_counts else min(entry, count) if grow else entry
    if count < current if grow else count > current:
        message = f"setmaxnreg cannot {'grow' if grow else 'shrink'} {current} registers to {count}"
        raise batch.fault("registers", message, op)

    def total() -> int:
        others = (each.register_counts for each in batch.home.batches if each is not batch)
        return batch.warp_size * (count + sum(counts[-1] if counts else entry for counts in others))

    pool = entry * block.threads
    yield Wait(
        op,
        lambda: total() <= pool,
        lambda: f"waits for {count} registers a thread: the block would hold {total()}, and has {pool}",
    )
    batch.register_counts.append(count)
    batch.register_op = op


def check_registers(block: Block) -> None:
    for batch in block.batches:
        if batch.register_op is not None:
            warps = warpgroup(batch, batch.register_op)
            if odd := [each.warp for each in warps if each.register_counts != batch.register_counts]:
                message = f"a whole warpgroup must run the same setmaxnreg, unlike {numbered('warp', odd)}"
                raise batch.fault("divergence", message, batch.register_op)
