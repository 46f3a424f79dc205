"""Barriers, the proxy fence, and setmaxnreg."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.sim.checked.clocks import COPY, FENCED, FENCED_COPY, FENCED_GLOBAL, Array
from tileexplore.sim.checked.faults import Fault, numbered
from tileexplore.sim.thread.intrinsics.atomics import fence_global_proxy
from tileexplore.sim.thread.intrinsics.table import meaning
from tileexplore.sim.thread.state import Block, Gang, Steps, Wait

BARRIER_IDS = 16


@dataclass
class Meeting:
    """The warps that have come to one barrier so far."""

    expected: int
    vector: Array
    first: tuple[Gang, Op]
    arrived: int = 0  # threads

    @property
    def is_complete(self) -> bool:
        return self.arrived >= self.expected


def _arrive(gang: Gang, op: Op) -> Meeting:
    block, number, expected = gang.block, op.attrs["id"], op.attrs["threads"]
    gang.need_whole_warps(op)
    if not 0 <= number < BARRIER_IDS or expected % gang.warp_size or not 0 < expected <= block.threads:
        limits = f"an id under {BARRIER_IDS} and whole warps, up to the block's {block.threads} threads"
        raise gang.fault("launch", f"a barrier needs {limits}, got id {number} and {expected} threads", op)
    vector = gang.knowledge.release(gang.lanes)
    meeting = gang.home.meetings.setdefault(number, Meeting(expected, vector, (gang, op)))
    if meeting.expected != expected:
        other, other_op = meeting.first
        parties = [
            other.party(other_op, f"expects {meeting.expected}"),
            gang.party(op, f"expects {expected}"),
        ]
        message = f"divergent barrier: warps disagree on how many threads meet at barrier {number}"
        raise Fault(message, "divergence", parties)
    np.maximum(meeting.vector, vector, out=meeting.vector)
    meeting.arrived += gang.width
    if meeting.is_complete:
        del gang.home.meetings[number]
    return meeting


@meaning("bar.arrive")
def arrive(gang: Gang, op: Op) -> None:
    _arrive(gang, op)


@meaning("bar.sync")
def barrier(gang: Gang, op: Op) -> Steps:
    meeting, number, expected = _arrive(gang, op), op.attrs["id"], op.attrs["threads"]
    yield Wait(
        op,
        lambda: meeting.is_complete,
        lambda: f"waits at barrier {number}, which has {meeting.arrived} of its {expected} threads",
    )
    gang.knowledge.become(gang.lanes, meeting.vector)


@meaning("cluster.sync")
def cluster_barrier(gang: Gang, op: Op) -> Steps:
    block, vector = gang.block, gang.knowledge.release(gang.lanes)
    gang.need_whole_warps(op)
    meeting = block.meeting = block.meeting or Meeting(block.clocks.threads, vector, (gang, op))
    np.maximum(meeting.vector, vector, out=meeting.vector)
    meeting.arrived += gang.width
    if meeting.is_complete:
        block.meeting = None
    yield Wait(
        op,
        lambda: meeting.is_complete,
        lambda: f"waits for the cluster: {meeting.arrived} of {meeting.expected} threads have come",
    )
    gang.knowledge.become(gang.lanes, meeting.vector)


@meaning("bar.warp.sync")
def warp_barrier(gang: Gang, op: Op) -> None:
    gang.need_whole_warps(op)
    for lanes in gang.lanes.reshape(-1, gang.warp_size):
        gang.knowledge.become(lanes, gang.knowledge.release(lanes))


@meaning("fence.proxy.async")
def proxy_fence(gang: Gang, op: Op) -> None:
    own, threads = gang.block.clocks.own, gang.threads[gang.lanes]
    if op.attrs.get("space") == "global":
        own[FENCED_GLOBAL, threads] = gang.block.history.now
        fence_global_proxy(gang, op)
        return
    own[FENCED, threads] = gang.block.history.now
    own[FENCED_COPY, threads] = own[COPY, threads]


def warpgroup(gang: Gang, op: Op) -> list[Gang]:
    """The four warps that run an op together. Functions with such ops have a gang for each warp."""
    gang.need_whole_warps(op)
    first = gang.warp // 4 * 4
    if len(warps := gang.home.gangs[first : first + 4]) < 4:
        message = f"{op.name} needs a whole warpgroup of 4 warps, but this one has {len(warps)}"
        raise gang.fault("divergence", message, op)
    return warps


def _registers_at_entry(block: Block) -> int:
    """The most that __launch_bounds__ lets a thread start with."""
    resident = block.threads * (block.run.function.attrs.get("min_blocks") or 1)
    return min(256, block.run.target.registers_per_sm // resident // 8 * 8)


@meaning("setmaxnreg")
def set_registers(gang: Gang, op: Op) -> Steps:
    block, count, grow = gang.block, op.attrs["count"], op.attrs["grow"]
    warpgroup(gang, op)
    if count % 8 or not 24 <= count <= 256:
        raise gang.fault("registers", f"setmaxnreg needs a multiple of 8 from 24 to 256, got {count}", op)
    entry = _registers_at_entry(block)
    # ptxas may start a thread with fewer registers than `entry`, so a first request to grow is always one.
    current = gang.register_counts[-1] if gang.register_counts else min(entry, count) if grow else entry
    if count < current if grow else count > current:
        message = f"setmaxnreg cannot {'grow' if grow else 'shrink'} {current} registers to {count}"
        raise gang.fault("registers", message, op)

    def total() -> int:
        others = (each.register_counts for each in gang.home.gangs if each is not gang)
        return gang.warp_size * (count + sum(counts[-1] if counts else entry for counts in others))

    pool = entry * block.threads
    yield Wait(
        op,
        lambda: total() <= pool,
        lambda: f"waits for {count} registers a thread: the block would hold {total()}, and has {pool}",
    )
    gang.register_counts.append(count)
    gang.register_op = op


def check_registers(block: Block) -> None:
    for gang in block.gangs:
        if gang.register_op is not None:
            warps = warpgroup(gang, gang.register_op)
            if odd := [each.warp for each in warps if each.register_counts != gang.register_counts]:
                message = f"a whole warpgroup must run the same setmaxnreg, unlike {numbered('warp', odd)}"
                raise gang.fault("divergence", message, gang.register_op)
