"""A batch: blocks that step together. Each has whole warps of lanes, of which the last few may be unused.

A value has shape (lanes,), or (1,) if it is the same in all. It is never changed in place, and what it holds
in lanes that have exited means nothing. Its dtype is any of the register's width: readers view it as theirs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from tileexplore.sim.checked.clocks import THREAD, Array
from tileexplore.sim.checked.faults import Fault, Kind, Party, numbered
from tileexplore.sim.checked.shadow import Access
from tileexplore.sim.ptx.memory import BatchShared, Buffers, Stacks, by_space
from tileexplore.sim.ptx.ordering import AcrossClusters, History, Ordering
from tileexplore.sim.ptx.shadows import LaneAccess
from tileexplore.sim.ptx.text.syntax import Instruction
from tileexplore.sim.ptx.trace import Trace

if TYPE_CHECKING:
    from tileexplore.sim.ptx.arguments import Binding
    from tileexplore.sim.ptx.programs import Code

Extents = tuple[int, int, int]
_NULL_PAGE = 2**20


@dataclass
class Launch:
    """What the batches of one launch have in common."""

    grid: Extents
    block: Extents
    cluster: Extents
    shared_bytes: int  # static and dynamic
    dynamic_bytes: int
    buffers: Buffers
    binding: Binding
    is_replicated: bool
    keep_going: bool
    write: Callable[[str], object]
    trace: Trace | None
    deadline: float | None
    faults: list[Fault] = field(default_factory=list)
    releases: dict[int, int] = field(default_factory=dict)  # when each flag was last released
    steps: int = 0
    has_printed: bool = False

    @cached_property
    def history(self) -> History:
        return History(-(-prod(self.block) // 32) * 32, 32)

    def report(self, fault: Fault) -> None:
        """Of a fault that the run can survive. One is kept for each set of lines."""
        if not self.keep_going:
            raise fault from None
        if all(_lines(fault) != _lines(each) for each in self.faults):
            self.faults.append(fault)


def _lines(fault: Fault) -> tuple[object, ...]:
    return fault.kind, {party.loc for party in fault.parties}


class Frame:
    """One call of a function, for all the lanes that make it by the same chain of call sites."""

    def __init__(self, code: Code, caller: Frame | None = None, path: tuple[int, ...] = ()) -> None:
        self.code = code
        self.caller = caller
        self.path = path  # each call's basic block, and then its callee
        self.registers = list(code.registers)
        self.base: int = caller.top if caller else 0  # of its local memory
        self.top: int = self.base + code.frame_bytes
        self.callees: WeakValueDictionary[tuple[int, ...], Frame] = WeakValueDictionary()


class Blocked(Exception):
    """Raised by a step, before it has any effect, if some lanes must wait."""

    def __init__(self, lanes: Array, describe: Callable[[int], str], kind: Kind = "deadlock") -> None:
        self.lanes = lanes  # as a mask
        self.describe = describe  # what one of them waits for
        self.kind = kind  # of the fault, if they wait for ever
        self.may_give_up = False


class Batch:
    frame: Frame
    registers: list[Any]

    def __init__(self, launch: Launch, blocks: Array, weights: Array) -> None:
        self.launch = launch
        self.blocks = blocks  # their numbers in the grid, each cluster's together
        self.weights = weights  # how many blocks each stands for
        self.history = launch.history
        self.threads = self.history.threads
        self.size = self.threads * len(blocks)
        self.cluster = prod(launch.cluster)
        self.all_lanes = np.arange(self.size)
        self.block_of, self.thread_of = np.divmod(self.all_lanes, self.threads)
        self.live = self.thread_of < prod(launch.block)
        self.live_count = int(np.count_nonzero(self.live))
        self.ordering = Ordering(self.history, blocks, self.cluster)
        self.across = AcrossClusters(self.ordering)
        self.shared = BatchShared(
            launch.shared_bytes, launch.buffers, self.block_of, len(blocks), self.cluster, launch.report
        )
        self.stacks = Stacks(self.size, launch.report)
        self.spaces: dict[str, Any] = {"global": launch.binding.memory, "const": launch.binding.constants}
        self.spaces |= {"shared": self.shared, "local": self.stacks}
        self.parts: dict[Any, Any] = {}
        self.mask, self.count = self.live, self.live_count  # the lanes that run now
        self._lanes: Array | None = None
        self.keeps = False  # whether other lanes need what is in the registers
        self.keeps_temporaries = False  # and in those that live within one basic block
        self.has_polled = False  # since a loop last went round
        self.changes = 0  # of flags and mbarriers
        self.gives_up = False  # whether a wait with a time limit ends, as nothing else can run

    def part(self, make: Callable[[Batch], Any]) -> Any:
        """State that one family of instructions keeps, made when it is first needed."""
        if make not in self.parts:
            self.parts[make] = make(self)
        return self.parts[make]

    def activate(self, mask: Array, count: int) -> None:
        if mask is not self.mask:
            self.mask, self.count, self._lanes = mask, count, None
        self.keeps = count != self.live_count

    @property
    def lanes(self) -> Array:
        if self._lanes is None:
            self._lanes = self.all_lanes if self.count == self.size else self.mask.nonzero()[0]
        return self._lanes

    def spread(self, value: Array) -> Array:
        return value if len(value) == self.size else value.repeat(self.size)

    def active(self, value: Array) -> Array:
        """A value's entries for the running lanes."""
        if len(value) == 1:
            return value.repeat(self.count)
        return value if self.count == self.size else value.take(self.lanes)

    def scattered(self, entries: Array) -> Array:
        """The inverse of `active`, along the last axis."""
        if self.count == self.size:
            return entries
        full = np.zeros((*entries.shape[:-1], self.size), entries.dtype)
        full[..., self.lanes] = entries
        return full

    def mask_of(self, lanes: Array) -> Array:
        mask = np.zeros(self.size, bool)
        mask[lanes] = True
        return mask

    def access(
        self, site: Instruction, space: str, addresses: Array, size: int, lanes: Array, role: int = THREAD
    ) -> LaneAccess:
        knowledge: Any = self.across if space == "global" else self.ordering
        agents = lanes + role * self.size if role else lanes
        access = LaneAccess(knowledge, self.history.tick(site), role, addresses, size, lanes, agents)
        access.is_replicated, access.is_global = self.launch.is_replicated, space == "global"
        return access

    def accesses(
        self, site: Instruction, space: str | None, addresses: Array, size: int, role: int = THREAD
    ) -> Iterator[tuple[str, Any, LaneAccess]]:
        """The running lanes' access to each space, with its entries. None is for generic addresses."""
        for name, entries, own in [(space, slice(None), addresses)] if space else by_space(addresses):
            lanes = self.lanes if isinstance(entries, slice) else self.lanes[entries]
            if name == "global" and own.min() < _NULL_PAGE:
                entry = own.argmin()
                message = f"out of bounds: address {own[entry]} is a null pointer, or near one"
                raise self.fault("bounds", message, site, lanes[entry], space=name)
            yield name, entries, self.access(site, name, own, size, lanes, role)

    def record(self, site: Instruction, space: str, kind: str, name: str, access: Access) -> None:
        """For the trace. It must come before the memory admits the access, which changes its addresses."""
        if self.launch.trace and space in ("shared", "global"):
            what = site, space, kind, name, access.size
            self.launch.trace.add(what, access.addresses, access.lanes, self.weights, self.threads)

    def party(self, site: Instruction, action: str, lane: Any = None) -> Party:
        block, thread = divmod(int(self.lanes[0] if lane is None else lane), self.threads)
        return Party(int(self.blocks[block]), thread, action, site.name, site.loc, warp_size=32)

    def fault(self, kind: Kind, message: str, site: Instruction, lane: Any = None, **facts: Any) -> Fault:
        return Fault(message, kind, [self.party(site, "is here", lane)], **facts)

    def converge(self, lanes: int = 32) -> None:
        """Waits until each running warp, or warpgroup, is all here but for lanes that have exited."""
        if not self.keeps:
            return
        missing = self.live & ~self.mask
        if lanes == 32:
            waiting = missing.reshape(-1, 32).any(axis=1).repeat(32) & self.mask
        else:
            waiting = self.mask_of(self.ordering.leader[missing])[self.ordering.leader] & self.mask
        if waiting.any():

            def describe(lane: int) -> str:
                start = lane // 32 * 32 if lanes == 32 else self.ordering.leader[lane]
                absent = missing[start : start + lanes].nonzero()[0].tolist()
                return f"waits for {numbered('lane', absent)} of its {'warp' if lanes == 32 else 'warpgroup'}"

            raise Blocked(waiting, describe, "divergence")

    def whole_warps(self, site: Instruction, lanes: int = 32) -> None:
        """As `converge`, for an instruction that takes data from every lane."""
        if self.count != self.size or self.threads % lanes:
            self.converge(lanes)
            running = self.lanes
            leaders = running & ~31 if lanes == 32 else self.ordering.leader[running]
            if (short := np.bincount(leaders)[leaders] != lanes).any():
                message = (
                    f"divergent warp: {site.opcode} needs {lanes} lanes, but some are missing or have exited"
                )
                raise self.fault("divergence", message, site, running[short.argmax()])
        self.note_convergence()

    def note_convergence(self) -> None:
        warps = slice(None) if self.count == self.size else self.lanes >> 5
        self.ordering.converged[warps] = self.history.now
