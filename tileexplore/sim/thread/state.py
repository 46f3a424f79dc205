"""The state of a running block, and of the warps that run it.

A warp batch is whole warps that step together, with each value held for all its lanes at once:
a scalar is a NumPy scalar if all lanes agree and has shape (lanes,) otherwise; an array of n
registers has shape (n, 1) or (n, lanes).
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op, Value
from tileexplore.sim.checked.clocks import BULK, COPY, THREAD, Array, Clocks, History, Knowledge
from tileexplore.sim.checked.faults import Fault, Kind, Party, numbered
from tileexplore.sim.checked.global_memory import GlobalMemory
from tileexplore.sim.checked.memory import SHARED_BASE, SharedMemory
from tileexplore.sim.checked.shadow import Access

if TYPE_CHECKING:
    from tileexplore.sim.concurrent.flags import Poll
    from tileexplore.sim.concurrent.memory import ActorMemory
    from tileexplore.sim.thread.intrinsics.barriers import Barrier
    from tileexplore.sim.thread.intrinsics.mbarriers import MBarrier


class SharedAccess(NamedTuple):
    """One warp's part in one shared-memory instruction, as `observe` sees it."""

    op: Op
    block: int
    warp: int
    instruction: int  # which of the op's addresses
    addresses: Array  # of its lanes, in bytes from the start of shared memory
    active: Array  # whether each lane's address is used
    size: int  # bytes at each address


@dataclass
class Run:
    """What the blocks of one launch have in common."""

    function: Op
    target: Target
    block_count: int
    memory: GlobalMemory | ActorMemory
    history: History
    group_depth: int  # how many cp.async or bulk groups a wait can look back over
    late: Callable[[], bool]  # whether to hold a TMA load back for as long as possible
    find_nan: bool
    observe: Callable[[SharedAccess], object] | None
    used: Container[Value] = ()  # if the function synchronises, the values that some op takes
    readings: Iterator[int] = field(default_factory=itertools.count)  # of a clock


class Member:
    """What each block of a cluster has to itself. Without clusters there is just one."""

    def __init__(self, function: Op, rank: int) -> None:
        self.rank = rank
        self.shared = SharedMemory(function.attrs["shared_bytes"], function.attrs["buffers"])
        self.batches: list[WarpBatch] = []
        self.barriers: dict[int, Barrier] = {}
        self.mbarriers: dict[int, MBarrier] = {}
        self.visits: dict[int, int] = {}  # when each thread of another block last touched `shared`


class Block:
    """One block; a cluster's blocks; or several that run as one because they share only global memory.

    Threads are numbered across them all.
    """

    def __init__(self, run: Run, ids: Sequence[int]) -> None:
        attrs = run.function.attrs
        self.run = run
        self.ids = ids
        self.history = run.history
        self.threads: int = attrs["threads"]
        self.clocks = Clocks(run.history, ids)
        self.members = [Member(run.function, rank) for rank in range(attrs.get("cluster") or 1)]
        self.batches: list[WarpBatch] = []
        self.cluster_barrier: Barrier | None = None
        self.last_stores: dict[int, int] = {}  # the time of each thread's latest TMA store

    @property
    def mbarriers(self) -> list[MBarrier]:
        return [barrier for member in self.members for barrier in member.mbarriers.values()]

    @property
    def uninitialized(self) -> Fault | None:
        for member in self.members:
            if member.shared.uninitialized is not None:
                return member.shared.uninitialized
        return None

    def release(self) -> None:
        """Drops a finished block's arrays now: they are in cycles, which Python is slow to collect."""
        for batch in self.batches:
            batch.values = []
        self.batches.clear()
        for member in self.members:
            member.batches.clear()
            member.mbarriers.clear()
            member.shared.shadow = None


class Wait(NamedTuple):
    """What a warp batch hands the scheduler when it cannot go on."""

    op: Op
    ready: Callable[[], bool]
    describe: Callable[[], str]
    polls: tuple[Poll, ...] = ()  # the flags, if it is for other blocks or ranks to end


PAUSE = Wait(Op(""), lambda: True, str)  # offers other blocks a turn

Steps = Iterator[Wait | None]  # None only offers the other batches a turn
Results = Generator[Wait | None, None, Sequence[Any]]


class WarpBatch:
    def __init__(self, block: Block, first: int, width: int) -> None:
        self.block = block
        self.first = first
        self.width = width
        self.home = block.members[first // block.threads]
        self.warp_size = block.run.target.lanes
        self.warp = first % block.threads // self.warp_size  # its first, counted within its own block
        self.all_lanes = np.arange(width)
        self.values: list[Any] = []
        self.active: Array | None = None  # None: every lane
        self.lanes = self.all_lanes  # the active ones
        self.knowledge = Knowledge(block.clocks, first, width)
        self.threads = self.knowledge.threads
        # The times of each lane's latest commits, newest first.
        self.groups = {role: np.zeros((block.run.group_depth, width), np.int32) for role in (COPY, BULK)}
        self.wgmma_commits: list[int] = []
        self.wgmma_issued = self.wgmma_finished = 0
        self.register_counts: list[int] = []  # from each setmaxnreg
        self.register_op: Op | None = None
        self.polls: list[Poll] = []  # its atomic reads

    def activate(self, mask: Array | None) -> None:
        self.active = None if mask is None or mask.all() else mask
        self.lanes = self.all_lanes if self.active is None else self.active.nonzero()[0]

    def spread(self, value: Any, length: int = 1) -> Array:
        """A value with the full shape (length, lanes)."""
        if value.shape == (length, self.width):
            return value
        full = np.empty((length, self.width), value.dtype)
        full[...] = value
        return full

    def at(self, value: Any, lane: int) -> int:
        """One lane's value of an integer scalar."""
        return int(value[lane] if value.ndim else value)

    def by_value(self, *scalars: Any) -> list[tuple[tuple[int, ...], Array]]:
        """The active lanes, grouped by their values of some integer scalars."""
        if len(self.lanes) == 1 or not any(scalar.ndim for scalar in scalars):
            return [(tuple(self.at(scalar, self.lanes[0]) for scalar in scalars), self.lanes)]
        columns = [self.spread(scalar)[0, self.lanes].tolist() for scalar in scalars]
        groups: dict[tuple[int, ...], list[int]] = {}
        for lane, key in zip(self.lanes.tolist(), zip(*columns, strict=True), strict=True):
            groups.setdefault(key, []).append(lane)
        return [(key, np.array(lanes)) for key, lanes in groups.items()]

    def access(self, op: Op, addresses: Array, size: int, lanes: Array, role: int = THREAD) -> Access:
        return Access.issue(op, self.knowledge, lanes, addresses, size, role)

    def party(self, op: Op, action: str, lane: int | None = None) -> Party:
        block, thread = divmod(self.first + int(self.lanes[0] if lane is None else lane), self.block.threads)
        where = int(self.block.ids[block]), thread
        return Party(*where, action, op.name, op.loc, self.block.history.rank, warp_size=self.warp_size)

    def fault(self, kind: Kind, message: str, op: Op, lane: int | None = None, **facts: Any) -> Fault:
        return Fault(message, kind, [self.party(op, "is here", lane)], **facts)

    def need_whole_warps(self, op: Op) -> None:
        if self.active is None:
            return
        warps = self.active.reshape(-1, self.warp_size)
        if (partial := warps.any(axis=1) & ~warps.all(axis=1)).any():
            warp = int(partial.argmax())
            lanes = warps[warp].nonzero()[0].tolist()
            what = "divergent barrier" if op.name.startswith("bar.") else "divergent warp"
            some = numbered("lane", lanes)
            message = f"{what}: {op.name} needs all {self.warp_size} lanes, but is reached by only {some}"
            raise self.fault("divergence", message, op, self.warp_size * warp + lanes[0])

    def show(self, op: Op, addresses: Array, used: Array | None, size: int) -> None:
        """Tells the observer of a shared-memory op. `used` is like `addresses`, or None for all."""
        if (observe := self.block.run.observe) is None:
            return
        offsets = addresses.reshape(len(addresses), -1, self.warp_size) - SHARED_BASE
        active = np.ones(offsets.shape, bool) if used is None else used.reshape(offsets.shape)
        for warp, index in np.argwhere(active.any(axis=2).T).tolist():
            who = int(self.block.ids[self.home.rank]), self.warp + warp
            observe(SharedAccess(op, *who, index, offsets[index, warp], active[index, warp].copy(), size))
