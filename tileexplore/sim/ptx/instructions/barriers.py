"""The 16 barriers of a block, and a cluster's one. A thread that has exited is not waited for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.ptx.decoding import Decoding, Step, constant, decodes
from tileexplore.sim.ptx.state import Batch, Blocked
from tileexplore.sim.ptx.text.syntax import Instruction

BARRIER_IDS = 16
CLUSTER = -1  # as an id


@dataclass
class _Barrier:
    lanes: slice  # of its block or cluster
    expected: int  # threads, in whole warps; 0 for all
    first: tuple[Instruction, int]  # the site and lane of its first arrival
    arrived: Array
    waits: Array
    vector: Array
    ayes: int = 0


class _Barriers:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.open: dict[tuple[int, int], _Barrier] = {}  # by first lane and id
        self.waiting = np.zeros(batch.size, bool)
        self.in_cluster = np.zeros(batch.size, bool)  # whether a lane's cluster barrier has yet to complete
        self.learnt: dict[int, Array] = {}  # what a cluster's latest barrier gathered, by its first lane
        self.ayes = np.zeros(batch.size, np.uint32)  # the votes at each lane's latest barrier
        self.voters = np.zeros(batch.size, np.uint32)
        self.settled_with = batch.live_count  # when every barrier was last looked at

    def meet_at_once(self, votes: Array | None) -> Array | None:
        """Passes the blocks whose threads are all here. Gives the mask of any lanes that are left."""
        batch, threads = self.batch, self.batch.threads
        here, whole = batch.mask.reshape(-1, threads), None
        if batch.keeps:
            whole = here.any(axis=1) & (here == batch.live.reshape(-1, threads)).all(axis=1)
            if not whole.any():
                return batch.mask
            batch.ordering.synchronize(whole.nonzero()[0])
        else:
            batch.ordering.synchronize()
            batch.shared.watch.forget_known(batch.ordering, batch.all_lanes)
        if votes is not None:
            for counts, flags in (
                (self.ayes, (votes & batch.mask).reshape(-1, threads)),
                (self.voters, here),
            ):
                np.copyto(counts, flags.sum(axis=1, dtype=np.uint32).repeat(threads), where=batch.mask)
        return None if whole is None else batch.mask & ~whole.repeat(threads)

    def arrive(
        self, site: Instruction, lanes: Array, number: int, expected: int, waits: bool, votes: Array | None
    ) -> None:
        """These lanes are all of one block."""
        batch = self.batch
        span = batch.ordering.span if number == CLUSTER else batch.threads
        start, vector = int(lanes[0]) // span * span, batch.ordering.release(lanes)
        if (barrier := self.open.get((start, number))) is None:
            masks = np.zeros(span, bool), np.zeros(span, bool)
            barrier = _Barrier(slice(start, start + span), expected, (site, int(lanes[0])), *masks, vector)
            self.open[start, number] = barrier
        if (barrier.expected or span) != (expected or span) or barrier.arrived[lanes - start].any():
            earlier, lane = barrier.first
            parties = [
                batch.party(earlier, f"expects {barrier.expected or span} threads", lane),
                batch.party(site, f"expects {expected or span}", lanes[0]),
            ]
            problem = (
                "a warp arrives twice" if barrier.expected == expected else "warps disagree on who meets"
            )
            raise Fault(f"divergent barrier: {problem} at barrier {number}", "divergence", parties)
        np.maximum(barrier.vector, vector, out=barrier.vector)
        barrier.arrived[lanes - start], barrier.waits[lanes - start] = True, waits
        barrier.ayes += 0 if votes is None else int(batch.spread(votes)[lanes].sum())
        (self.in_cluster if number == CLUSTER else self.waiting)[lanes] = waits
        self.settle((start, number))

    def present(self, barrier: _Barrier) -> int:
        missing = self.batch.live[barrier.lanes] & ~barrier.arrived
        is_whole = ~missing.reshape(-1, 32).any(axis=1)
        if barrier.expected not in (0, self.batch.threads):
            is_whole &= barrier.arrived.reshape(-1, 32).any(axis=1)
        return 32 * int(is_whole.sum())

    def settle(self, key: tuple[int, int]) -> None:
        batch, barrier = self.batch, self.open[key]
        if self.present(barrier) < (barrier.expected or len(barrier.arrived)):
            return
        del self.open[key]
        lanes, exited = (
            barrier.waits.nonzero()[0] + key[0],
            np.flatnonzero(~batch.live[barrier.lanes]) + key[0],
        )
        if len(exited) and not barrier.expected:
            np.maximum(barrier.vector, batch.ordering.release(exited), out=barrier.vector)
        if key[1] == CLUSTER:
            self.in_cluster[lanes], self.learnt[key[0]] = False, barrier.vector
        elif len(lanes):
            batch.ordering.become(lanes, barrier.vector)
            self.waiting[lanes], self.ayes[lanes], self.voters[lanes] = (
                False,
                barrier.ayes,
                barrier.arrived.sum(),
            )

    def wait(self, pending: Array) -> None:
        batch = self.batch
        if not self.open:
            return
        if batch.live_count != self.settled_with:
            self.settled_with = batch.live_count
            for key in list(self.open):
                self.settle(key)
        if (lanes := pending & batch.mask).any():
            raise Blocked(lanes, self.describe)

    def describe(self, lane: int) -> str:
        for (start, number), barrier in self.open.items():
            if start <= lane < barrier.lanes.stop and barrier.waits[lane - start]:
                name = "the cluster's barrier" if number == CLUSTER else f"barrier {number}"
                expected = barrier.expected or len(barrier.arrived)
                return f"waits at {name}, which has {self.present(barrier)} of its {expected} threads"
        return "waits at a barrier"


def _by_block(batch: Batch, lanes: Array, *values: Array) -> list[Array]:
    """Runs of lanes that share their block and these values."""
    differs = np.diff(batch.block_of[lanes]) != 0
    for each in values:
        if len(each) > 1:
            differs |= np.diff(each[lanes]) != 0
    return np.split(lanes, differs.nonzero()[0] + 1) if len(lanes) else []


@decodes("bar", "barrier")
def barrier(decoding: Decoding) -> list[Step]:
    decoding.flag("cta")
    is_aligned = decoding.flag("aligned") or decoding.opcode == "bar"
    action, site = decoding.choice(("sync", "arrive", "red")), decoding.site
    how = decoding.choice(("popc", "and", "or")) if action == "red" else ""
    operands, ballot, write = list(decoding.given), None, None
    if how:
        decoding.operands(3, 4)
        write = decoding.writer(operands.pop(0), decoding.choice(["u32" if how == "popc" else "pred"]))
        ballot = decoding.reader(operands.pop(), "pred")
    else:
        decoding.operands(1 + (action == "arrive"), 2)
    number, count = (*(decoding.reader(each, "u32") for each in operands), constant(np.zeros(1, np.uint32)))[
        :2
    ]

    def arrive(batch: Batch) -> None:
        if is_aligned:
            batch.converge()
        state, ids, counts = batch.part(_Barriers), number(batch), count(batch)
        votes, left = ballot(batch) if ballot else None, batch.mask
        is_plain = len(ids) == len(counts) == 1 and ids[0] < BARRIER_IDS and counts[0] in (0, batch.threads)
        is_fresh = is_plain and all(key[1] != ids[0] for key in state.open)
        if (
            is_fresh
            and action != "arrive"
            and batch.cluster == 1
            and (left := state.meet_at_once(votes)) is None
        ):
            return
        for lanes in _by_block(batch, left.nonzero()[0], ids, counts):
            which, expected = (int(each[lanes[0] % len(each)]) for each in (ids, counts))
            if which >= BARRIER_IDS or expected % 32 or expected > batch.threads:
                limits = (
                    f"an id under {BARRIER_IDS} and whole warps, up to the block's {batch.threads} threads"
                )
                message = f"a barrier needs {limits}, got id {which} and {expected} threads"
                raise batch.fault("launch", message, site, lanes[0])
            state.arrive(site, lanes, which, expected, action != "arrive", votes)

    def wait(batch: Batch) -> None:
        state = batch.part(_Barriers)
        state.wait(state.waiting)
        if write:
            write(
                batch,
                {"popc": state.ayes.copy(), "or": state.ayes > 0, "and": state.ayes == state.voters}[how],
            )

    return [arrive] if action == "arrive" else [arrive, wait]


@decodes("barrier.cluster")
def cluster_barrier(decoding: Decoding) -> Step:
    action, site = decoding.choice(("arrive", "wait")), decoding.site
    decoding.flag("release", "acquire", "relaxed")
    decoding.flag("aligned")

    def step(batch: Batch) -> None:
        state, span = batch.part(_Barriers), batch.ordering.span
        if action == "wait":
            state.wait(state.in_cluster)
        for lanes in _by_block(batch, batch.lanes):
            if action == "arrive":
                state.arrive(site, lanes, CLUSTER, 0, True, None)
            elif (vector := state.learnt.get(int(lanes[0]) // span * span)) is not None:
                batch.ordering.acquire(lanes, vector[None])

    return step


@decodes("setmaxnreg")
def set_registers(decoding: Decoding) -> list[Step]:
    """Registers are not counted here."""
    for needed in (("inc", "dec"), ["sync"], ["aligned"], ["u32"]):
        decoding.choice(needed)
    return []
