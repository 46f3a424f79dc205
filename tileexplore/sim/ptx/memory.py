"""The state spaces of a batch, and how a generic address names them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.checked.memory import POISON, UNITS, Memory, SharedMemory
from tileexplore.sim.checked.shadow import Access, Conflict
from tileexplore.sim.ptx.shadows import SharedWatch

WINDOW_BITS = 40
# Where each space lies among generic addresses. Global memory is all the rest.
WINDOWS = {name: n << WINDOW_BITS for n, name in enumerate(("shared", "local", "const", "code"), 1)}
RANK_BITS = 24  # above these, a shared address that mapa made has its block's rank in the cluster, plus 1
MAX_LOCAL = 2**19  # bytes for each thread

Buffers = Sequence[tuple[str, int, int]]  # the name, offset and size of each
Report = Callable[[Fault], None]

_ADVICE = {
    "cp.async.bulk": "TMA is in flight until a wait on its mbarrier or bulk group. Others need a barrier.",
    "cp.async": "A copy is in flight until its thread waits for it. Others need a barrier after that.",
    "wgmma": "A wgmma reads its buffers until wgmma.wait_group, and other warps need a barrier after that.",
}


def by_space(addresses: Array) -> Iterator[tuple[str, Any, Array]]:
    """Generic addresses, as each space's name, its entries and its own addresses."""
    windows = addresses >> WINDOW_BITS
    windows[(windows < 0) | (windows > 3)] = 0
    is_whole = (windows == windows[0]).all()
    for window in [windows[0]] if is_whole else np.unique(windows):
        entries = slice(None) if is_whole else windows == window
        yield ("global", *WINDOWS)[window], entries, addresses[entries] - (window << WINDOW_BITS)


def reporter(memory: Memory, report: Report, stride: int = 2**62) -> Callable[[Access, str, Conflict], None]:
    def found(access: Access, action: str, conflict: Conflict) -> None:
        conflict.address %= stride
        fault = memory.race(access, action, conflict)
        if fault.kind == "race":
            first = fault.parties[0].op
            fault.advice = next((text for op, text in _ADVICE.items() if first.startswith(op)), fault.advice)
        report(fault)

    return found


class BatchShared(SharedMemory):
    """The shared memory of each block of a batch, one after another."""

    def __init__(
        self, size: int, buffers: Buffers, block_of: Array, blocks: int, cluster: int, report: Report
    ) -> None:
        self.stride = max(128, -(-size // 128) * 128)
        super().__init__(self.stride * blocks, buffers)
        self.size, self.cluster = size, cluster
        self.starts = block_of * self.stride  # for each lane
        self.shadow = self.watch = SharedWatch(self.stride * blocks, reporter(self, report, self.stride))

    def owned(self, addresses: Array, lanes: Array) -> tuple[Array, Array]:
        """Addresses within a block, and where that block's memory starts. A wrong rank is out of bounds."""
        starts = self.starts.take(lanes)
        if self.cluster == 1 and addresses.max() < 2**RANK_BITS:
            return addresses, starts
        ranks = addresses >> RANK_BITS
        is_mapped = (ranks > 0) & (ranks <= self.cluster)
        mapped = starts - starts % (self.stride * self.cluster) + (ranks - 1) * self.stride
        return addresses - (ranks * is_mapped << RANK_BITS), np.where(is_mapped, mapped, starts)

    def admit(self, access: Access, action: str) -> None:
        """`low` and `high` stay within one block, where they tell most about what can overlap."""
        access.addresses, starts = self.owned(access.addresses, access.lanes)
        super().admit(access, action)
        access.addresses += starts

    def unwritten(self, access: Access, entry: int, offset: int) -> None:
        super().unwritten(access, entry, offset % self.stride)


class Constants(Memory):
    """The kernel's parameters, and then its .const variables."""

    space = "const"

    def __init__(self, data: Array, buffers: Buffers) -> None:
        super().__init__(0, len(data), data, None)
        self.buffers = buffers

    def describe(self, offset: int) -> tuple[str | None, int, str]:
        for name, start, size in self.buffers:
            if start <= offset < start + size:
                return name, offset - start, f"byte {offset - start} of `{name}`"
        return None, offset, f"byte {offset} of the parameters and constants, which have {self.size} bytes"


class Stacks(Memory):
    """Each lane's local memory, which also holds the arguments and results of calls."""

    space = "local"

    def __init__(self, lanes: int, report: Report) -> None:
        super().__init__(0, 0, np.zeros(0, np.uint8), None)
        self.report = report
        self.bytes = self.is_set = np.zeros((lanes, 0), np.uint8)

    def reach(self, top: int) -> None:
        """The running function's frame ends here."""
        self.size = top
        if (more := top - self.bytes.shape[1]) > 0:
            padding = (0, 0), (0, max(more, self.bytes.shape[1]) + 15 & ~15)
            self.bytes = np.pad(self.bytes, padding, constant_values=POISON)
            self.is_set = np.pad(self.is_set, padding)
            self.hold(self.bytes.reshape(-1))

    def describe(self, offset: int) -> tuple[str | None, int, str]:
        return None, offset, f"byte {offset} of the thread's local memory, which has {self.size} bytes"

    def _places(self, access: Access, action: str) -> Array:
        self.admit(access, action)
        return (access.lanes * self.bytes.shape[1] + access.addresses) // access.size

    def read(self, access: Access) -> Array:
        places = self._places(access, "reads")
        is_set = self.is_set.reshape(-1).view(UNITS[access.size]).take(places) != 0
        if not is_set.all() and not access.clocks.history.sites[access.time].name.startswith("ld.param"):
            problem = "uninitialized read: nothing has written"
            self.report(self.refusal("uninitialized", problem, access, int(is_set.argmin()), "reads"))
        return self.units[access.size].take(places)

    def write(self, access: Access, data: Array) -> None:
        places = self._places(access, "writes")
        self.units[access.size][places] = data
        self.is_set.reshape(-1, access.size)[places] = 1
