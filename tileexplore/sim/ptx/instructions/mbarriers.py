"""mbarriers. A phase ends when every arrival has come and every expected byte has landed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tileexplore.sim.checked.clocks import COPY, Array
from tileexplore.sim.checked.faults import Fault, Kind, Party
from tileexplore.sim.ptx.decoding import Decoding, Reader, Step, constant, decodes
from tileexplore.sim.ptx.instructions.transfers import shared_address
from tileexplore.sim.ptx.ordering import MBARRIER, ROLES
from tileexplore.sim.ptx.state import Batch, Blocked
from tileexplore.sim.ptx.text.syntax import Instruction
from tileexplore.sim.thread.intrinsics.mbarriers import MAX_COUNT

_ONE, _ZERO = constant(np.ones(1, np.uint32)), constant(np.zeros(1, np.uint32))


@dataclass
class MBarrier:
    batch: Batch
    offset: int  # in its block's shared memory
    slot: int  # among its cluster's, which tells the agent of the TMA loads that report here
    cluster: int
    count: int
    maker: int  # the lane and time of its mbarrier.init
    made: int
    gathered: Array
    published: Array  # what a wait learns: all that ended phases gathered
    pending: int
    bytes: int = 0  # expected, less landed
    phase: int = 0

    @property
    def agent(self) -> int:
        span = self.batch.ordering.span
        return (MBARRIER + self.slot // span) * self.batch.size + self.cluster * span + self.slot % span

    def fault(self, kind: Kind, problem: str, *parties: Party, advice: str = "") -> Fault:
        return self.batch.shared.fault(kind, f"{problem} the mbarrier at", self.offset, parties, advice)

    def land(self, time: int, size: int) -> None:
        self.gathered.reshape(-1)[MBARRIER * self.batch.ordering.span + self.slot] = time
        self.change(0, -size)

    def change(self, arrivals: int, size: int) -> None:
        self.pending, self.bytes = self.pending - arrivals, self.bytes + size
        self.batch.changes += 1
        if self.pending == 0 and self.bytes == 0:
            self.phase, self.pending, self.published = self.phase + 1, self.count, self.gathered.copy()

    def describe(self) -> str:
        state = f"{self.count - self.pending} of {self.count} arrivals"
        if self.bytes:
            state += f", and {abs(self.bytes)} {'fewer' if self.bytes > 0 else 'more'} bytes than expected"
        place = self.batch.shared.describe(self.offset)[2]
        return f"waits for phase {self.phase} of the mbarrier at {place}, which has {state}"


class MBarriers:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.live: dict[int, MBarrier] = {}  # by its place in the batch's shared memory
        self.slots: list[dict[int, int]] = [{} for _ in range(batch.ordering.clusters)]

    def places(self, site: Instruction, addresses: Array, lanes: Array) -> Array:
        access = self.batch.access(site, "shared", addresses, 8, lanes)
        self.batch.shared.admit(access, "uses")
        return access.addresses

    def find(self, site: Instruction, addresses: Array, lanes: Array) -> tuple[list[MBarrier], Array]:
        """The barriers that these lanes name, and which is each lane's."""
        batch, places = self.batch, self.places(site, addresses, lanes)
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        distinct, runs = np.unique(places[starts], return_inverse=True)
        which = runs.repeat(np.diff(starts, append=len(places)))
        for place in distinct.tolist():
            if place not in self.live:
                party = batch.party(site, "uses it", lanes[(places == place).argmax()])
                advice = (
                    "One thread must run mbarrier.init, and a barrier must come between that and any use."
                )
                problem = "no mbarrier has been initialized at"
                raise batch.shared.fault("mbarrier", problem, place % batch.shared.stride, [party], advice)
        found = [self.live[place] for place in distinct.tolist()]
        common = batch.ordering.common(lanes)
        if any(each.made > common[each.maker] for each in found):
            times, makers = np.array([(each.made, each.maker) for each in found])[which].T
            if not (known := batch.ordering.knows(lanes, times, makers)).all():
                barrier = found[which[known.argmin()]]
                maker = batch.history.party(barrier.made, barrier.maker, "initializes it")
                user = batch.party(site, "uses it", lanes[known.argmin()])
                batch.launch.report(
                    barrier.fault("race", "race on", maker, user, advice="No barrier orders the two.")
                )
        return found, which

    def each(self, site: Instruction, address: Reader) -> Iterator[tuple[MBarrier, Array]]:
        batch = self.batch
        found, which = self.find(site, batch.active(address(batch)), batch.lanes)
        return ((barrier, batch.lanes[which == index]) for index, barrier in enumerate(found))


def _qualifiers(decoding: Decoding) -> None:
    decoding.choice(["b64"])
    decoding.flag("release", "acquire", "relaxed")
    decoding.flag("cta", "cluster")


@decodes("mbarrier.init", "mbarrier.inval")
def initialize(decoding: Decoding) -> Step:
    decoding.choice(["b64"])
    site, is_init = decoding.site, decoding.opcode.endswith("init")
    operands = decoding.operands(1 + is_init)
    address, count = (
        shared_address(decoding, operands[0]),
        decoding.reader(operands[1], "u32") if is_init else _ONE,
    )

    def step(batch: Batch) -> None:
        state, span = batch.part(MBarriers), batch.ordering.span
        places, counts = (
            state.places(site, batch.active(address(batch)), batch.lanes),
            batch.active(count(batch)),
        )
        for place, entry in zip(
            *(each.tolist() for each in np.unique(places, return_index=True)), strict=True
        ):
            lane, arrivals = int(batch.lanes[entry]), int(counts[entry])
            if not is_init:
                state.live.pop(place, None)
                continue
            slots = state.slots[lane // span]
            if not 0 < arrivals <= MAX_COUNT:
                raise batch.fault(
                    "mbarrier", f"an mbarrier counts 1 to {MAX_COUNT} arrivals, not {arrivals}", site, lane
                )
            if slots.setdefault(place, len(slots)) >= (most := (ROLES - MBARRIER) * span):
                raise batch.fault(
                    "mbarrier", f"the simulator follows {most} mbarriers at most here", site, lane
                )
            where = place % batch.shared.stride, slots[place], lane // span
            vectors = np.zeros((ROLES, span), np.int32), np.zeros((ROLES, span), np.int32)
            state.live[place] = MBarrier(batch, *where, arrivals, lane, batch.history.now, *vectors, arrivals)

    return step


def _arrive(barrier: MBarrier, site: Instruction, lanes: Array, arrivals: int, size: int) -> None:
    if arrivals > barrier.pending or abs(barrier.bytes + size) > MAX_COUNT:
        problem = (
            f"{barrier.count - barrier.pending + arrivals} arrivals, where {barrier.count} make a phase, at"
            if arrivals > barrier.pending
            else f"{barrier.bytes + size} expected bytes, where {MAX_COUNT} is the limit, at"
        )
        raise barrier.fault("mbarrier", problem, barrier.batch.party(site, "arrives", lanes[-1]))
    barrier.change(arrivals, size)


@decodes("mbarrier.arrive", "mbarrier.arrive_drop")
def arrive(decoding: Decoding) -> Step:
    expects, drops, site = decoding.flag("expect_tx"), decoding.opcode.endswith("drop"), decoding.site
    decoding.flag("noComplete")
    _qualifiers(decoding)
    target, place, number = decoding.operands(2 + expects, 3)
    write, address = decoding.writer(target, "b64"), shared_address(decoding, place)
    given = _ONE if number is None else decoding.reader(number, "u32")
    count, size = (_ONE, given) if expects else (given, _ZERO)

    def step(batch: Batch) -> None:
        counts, sizes, tokens = (
            batch.spread(count(batch)),
            batch.spread(size(batch)),
            np.zeros(batch.size, np.int64),
        )
        for barrier, lanes in batch.part(MBarriers).each(site, address):
            tokens[lanes], arrivals = barrier.phase << 32 | barrier.pending, int(counts[lanes].sum())
            np.maximum(barrier.gathered, batch.ordering.release(lanes), out=barrier.gathered)
            barrier.count -= drops * arrivals
            _arrive(barrier, site, lanes, arrivals, int(sizes[lanes].sum()))
        write(batch, tokens)

    return step


@decodes("mbarrier.expect_tx", "mbarrier.complete_tx")
def transactions(decoding: Decoding) -> Step:
    _qualifiers(decoding)
    (place, number), sign, site = (
        decoding.operands(2),
        1 if "expect" in decoding.opcode else -1,
        decoding.site,
    )
    address, size = shared_address(decoding, place), decoding.reader(number, "u32")

    def step(batch: Batch) -> None:
        for barrier, lanes in batch.part(MBarriers).each(site, address):
            _arrive(barrier, site, lanes, 0, sign * int(batch.spread(size(batch))[lanes].sum()))

    return step


@decodes("cp.async.mbarrier.arrive")
def arrive_after_copies(decoding: Decoding) -> Step:
    """It hands on the thread's copies, and nothing else. Only with .noinc does it count."""
    counts, site = decoding.flag("noinc"), decoding.site
    decoding.choice(["b64"])
    address = shared_address(decoding, decoding.operands(1)[0])

    def step(batch: Batch) -> None:
        for barrier, lanes in batch.part(MBarriers).each(site, address):
            barrier.gathered[COPY, batch.ordering.place[lanes]] = batch.history.now
            _arrive(barrier, site, lanes, counts * len(lanes), 0)

    return step


@decodes("mbarrier.pending_count")
def pending_count(decoding: Decoding) -> Step:
    return decoding.pure(lambda token: token.astype(np.uint32), "u32", decoding.choice(["b64"]))


@decodes("mbarrier.test_wait", "mbarrier.try_wait")
def wait(decoding: Decoding) -> Step:
    by_parity, blocks, site = decoding.flag("parity"), "try" in decoding.opcode, decoding.site
    _qualifiers(decoding)
    target, place, state, _ = decoding.operands(3, 4)
    write, address = decoding.writer(target, "pred"), shared_address(decoding, place)
    read = decoding.reader(state, "u32" if by_parity else "s64")

    def step(batch: Batch) -> None:
        lanes, given = batch.lanes, batch.active(read(batch))
        found, which = batch.part(MBarriers).find(site, batch.active(address(batch)), lanes)
        is_over = (
            np.array([each.phase & 1 for each in found])[which] != (given if by_parity else given >> 32) & 1
        )
        if not is_over.all():
            if blocks and not batch.gives_up:
                blocked = Blocked(
                    batch.mask_of(lanes[~is_over]),
                    lambda lane: found[which[lanes.searchsorted(lane)]].describe(),
                )
                blocked.may_give_up = True
                raise blocked
            batch.has_polled |= not blocks
        if is_over.any():
            batch.ordering.acquire(
                lanes[is_over], np.stack([each.published for each in found]), which[is_over]
            )
        write(batch, batch.scattered(is_over))

    return step
