"""mbarriers. A phase ends when every arrival has come and every expected byte has landed."""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import Any

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.sim.checked.clocks import COPY, FENCED, MAX_MBARRIERS, NEVER, TMA, Array
from tileexplore.sim.checked.faults import Fault, Kind, Party
from tileexplore.sim.checked.memory import SHARED_BASE
from tileexplore.sim.thread.intrinsics import clusters
from tileexplore.sim.thread.intrinsics.table import meaning
from tileexplore.sim.thread.state import Member, Steps, Wait, WarpBatch

MAX_COUNT = 2**20 - 1  # of arrivals, and of bytes


class MBarrier:
    def __init__(self, batch: WarpBatch, address: int, count: int, agent: int, maker: int, made: int) -> None:
        self.block = block = batch.block
        self.shared = batch.home.shared
        self.offset = address - SHARED_BASE
        self.count = count
        self.agent = agent  # of the TMA loads that report here
        self.maker, self.made = maker, made  # the thread and time of its mbarrier.init
        self.phase = 0
        self.arrivals = 0
        self.bytes = 0  # expected, less landed
        self.gathered = block.clocks.blank()
        self.published = block.clocks.blank()  # what a wait learns: all that ended phases gathered
        self.loads: deque[tuple[int, int]] = deque()  # the time and bytes of each that has yet to land
        self.last_load = 0
        self.seen_phase = self.seen_load = 0  # the latest that any thread has waited for
        self.uses = np.zeros(block.clocks.threads, np.int32)  # each thread's latest

    def fault(self, kind: Kind, problem: str, *parties: Party, advice: str = "") -> Fault:
        return self.shared.fault(kind, f"{problem} the mbarrier at", self.offset, parties, advice)

    def land(self) -> None:
        time, size = self.loads.popleft()
        self.gathered[self.agent] = time
        self.bytes -= size
        self.settle()

    def settle(self) -> None:
        if self.arrivals == self.count and self.bytes == 0:
            self.phase += 1
            self.arrivals = 0
            self.published = self.gathered.copy()

    def has_left(self, parity: int) -> bool:
        return self.phase % 2 != parity

    def describe(self) -> str:
        state = f"{self.arrivals} of {self.count} arrivals"
        if self.bytes:
            state += f", and {abs(self.bytes)} {'fewer' if self.bytes > 0 else 'more'} bytes than expected"
        place = self.shared.describe(self.offset)[2]
        return f"waits for phase {self.phase} of the mbarrier at {place}, which has {state}"

    def check_made(self, batch: WarpBatch, op: Op, lanes: Array, by_tma: bool = False) -> None:
        """These lanes are about to use the barrier, so its mbarrier.init must happen before."""
        self.uses[batch.threads[lanes]] = self.block.history.tick(op)
        fenced = FENCED * self.block.clocks.threads + self.maker
        for agent in (self.maker, fenced) if by_tma else (self.maker,):
            if self.made <= batch.knowledge.common(lanes)[agent]:
                continue
            if not (known := batch.knowledge.knows(lanes, self.made, np.full(len(lanes), agent))).all():
                maker = self.block.history.party(self.made, self.maker, "initializes it")
                user = batch.party(op, "uses it", lanes[known.argmin()])
                if agent == fenced:
                    advice = "TMA sees an mbarrier only if fence.proxy.async follows its mbarrier.init."
                    raise self.fault("proxy-fence", "missing proxy fence for", maker, user, advice=advice)
                raise self.fault("race", "race on", maker, user, advice="No barrier orders the two.")


def find(
    batch: WarpBatch, op: Op, owner: Member, address: int, lanes: Array, by_tma: bool = False
) -> MBarrier:
    if (barrier := owner.mbarriers.get(address)) is None:
        party = batch.party(op, "uses it", lanes[0])
        advice = "One thread must run mbarrier.init, and a barrier must come between that and any use."
        problem = "no mbarrier has been initialized at"
        raise owner.shared.fault("mbarrier", problem, address - SHARED_BASE, [party], advice)
    barrier.check_made(batch, op, lanes, by_tma)
    return barrier


@meaning("mbarrier.init")
def initialize(batch: WarpBatch, op: Op, addresses: Any) -> None:
    block, count = batch.block, op.attrs["count"]
    if not 0 < count <= MAX_COUNT:
        raise batch.fault("mbarrier", f"an mbarrier counts 1 to {MAX_COUNT} arrivals, not {count}", op)
    for (address,), lanes in batch.by_value(addresses):
        if old := batch.home.mbarriers.get(address):
            _check_idle(batch, op, old, lanes[0])
            agent, time = old.agent, block.history.tick(op)
        elif len(block.mbarriers) == MAX_MBARRIERS:
            raise batch.fault("mbarrier", f"the simulator follows at most {MAX_MBARRIERS} mbarriers", op)
        else:
            access = batch.access(op, np.array([address]), 8, lanes[:1], NEVER)
            batch.home.shared.write(access, np.zeros(1, np.uint64))
            agent, time = TMA * block.clocks.threads + len(block.mbarriers), access.time
        batch.home.mbarriers[address] = MBarrier(
            batch, address, count, agent, batch.first + int(lanes[0]), time
        )


def _check_idle(batch: WarpBatch, op: Op, old: MBarrier, lane: int) -> None:
    """Everything that was done to a barrier must happen before it is initialized again."""
    times = np.append(old.uses, [old.made, old.last_load])
    agents = np.append(np.arange(len(old.uses)), [old.maker, old.agent])
    if not (known := batch.knowledge.knows(np.full(len(times), lane), times, agents)).all():
        user = batch.block.history.party(int(times[known.argmin()]), int(agents[known.argmin()]), "uses it")
        raise old.fault("race", "race on", user, batch.party(op, "initializes it again", lane))


@meaning("mbarrier.arrive", "cluster.arrive", "cp.async.arrive")
def arrive(batch: WarpBatch, op: Op, addresses: Any) -> None:
    for (address,), lanes in batch.by_value(addresses):
        owner = batch.home
        if op.name == "cluster.arrive":
            owner, address = clusters.unmapped(batch, op, address, lanes[0])
        barrier = find(batch, op, owner, address, lanes)
        clusters.visit(batch, owner, lanes)
        if barrier.seen_phase < barrier.phase:
            problem = f"an arrival comes before any thread has waited for phase {barrier.phase - 1} of"
            advice = (
                "A waiter sees only the parity, so it can miss a phase. Is a wait missing, or the count low?"
            )
            raise barrier.fault("mbarrier", problem, batch.party(op, "arrives", lanes[0]), advice=advice)
        barrier.arrivals += len(lanes)
        barrier.bytes += len(lanes) * (op.attrs.get("bytes") or 0)
        if barrier.arrivals > barrier.count or barrier.bytes > MAX_COUNT:
            problem = (
                f"{barrier.arrivals} arrivals, where {barrier.count} make a phase, at"
                if barrier.arrivals > barrier.count
                else f"{barrier.bytes} expected bytes, where {MAX_COUNT} is the limit, at"
            )
            raise barrier.fault("mbarrier", problem, batch.party(op, "arrives", lanes[-1]))
        if op.name == "cp.async.arrive":  # it hands on the copies, and nothing else
            batch.block.clocks.by_role(barrier.gathered)[COPY, batch.threads[lanes]] = batch.block.history.now
        else:
            np.maximum(barrier.gathered, batch.knowledge.release(lanes), out=barrier.gathered)
        barrier.settle()


@meaning("mbarrier.wait")
def wait(batch: WarpBatch, op: Op, addresses: Any, parities: Any) -> Steps:
    for (address, parity), lanes in batch.by_value(addresses, parities):
        if parity not in (0, 1):
            raise batch.fault("mbarrier", f"a parity is 0 or 1, not {parity}", op, lanes[0])
        barrier = find(batch, op, batch.home, address, lanes)
        yield Wait(op, partial(barrier.has_left, parity), barrier.describe)
        barrier.seen_phase, barrier.seen_load = barrier.phase, int(barrier.published[barrier.agent])
        batch.knowledge.acquire(lanes, barrier.published)
