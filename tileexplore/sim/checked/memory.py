"""Checked memory: bounds, alignment and races, with reports that name what was touched."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tileexplore.ir.elementwise import combine_at, fetch_at
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.faults import Fault, Kind, Party
from tileexplore.sim.checked.shadow import READS, UPDATES, WRITES, Access, Conflict, Shadow

SHARED_BASE = 1024  # the driver keeps the first KiB
POISON = 0xFF  # NaN in every float type

# Bytes are moved, never computed on, so any dtype of the right size will do.
UNITS: dict[int, Any] = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64, 16: np.complex128}

_ADVICE = {
    "cp.async": "A copy is in flight until its thread waits for it. Others need a barrier after that.",
    **dict.fromkeys(
        ("cp.bulk.load", "cp.bulk.multicast"),
        "A TMA load is in flight for every thread that has not waited on its mbarrier.",
    ),
    "cp.bulk.store": "A TMA store reads its buffer until its thread waits for it, and other threads need a "
    "barrier after that. Nothing in the launch can wait for its writes.",
    "wgmma.mma": "A wgmma reads its buffers until wgmma.wait, and other warps need a barrier after that.",
    "mbarrier.init": "These bytes hold an mbarrier.",
}


class Memory:
    """Bytes from address `base` on. `shadow` is None where nothing can be written."""

    space: str

    def __init__(self, base: int, size: int, data: Array, shadow: Shadow | None) -> None:
        self.base = base
        self.size = size
        self.shadow = shadow
        self.hold(data)

    def hold(self, data: Array) -> None:
        self.data = data
        self.units = {size: data[: len(data) // size * size].view(unit) for size, unit in UNITS.items()}

    def describe(self, offset: int) -> tuple[str | None, int, str]:
        """The buffer's name, the address as users count it, and a phrase for both."""
        raise NotImplementedError

    def check_elements(self, access: Access, action: str) -> None:
        """A hook for memory that has holes, or parts that are read-only."""

    def unwritten(self, access: Access, entry: int, offset: int) -> None:
        """A hook for memory that starts with no value."""

    def read(self, access: Access) -> Array:
        self.admit(access, READS)
        self.record_read(access, READS)
        return self.units[access.size].take(access.addresses // access.size)

    def write(self, access: Access, data: Array) -> None:
        self.admit(access, WRITES)
        assert self.shadow is not None
        try:
            self.shadow.write(access, self.units[access.size], data)
        except Conflict as conflict:
            raise self.race(access, WRITES, conflict) from None

    def combine(self, access: Access, data: Array, how: str) -> None:
        self.admit(access, UPDATES)
        self.record_read(access, UPDATES)
        self.apply(access.addresses, data, how)

    def apply(self, offsets: Array, data: Array, how: str) -> None:
        elements = self.units[data.itemsize].view(data.dtype)
        combine_at(how, elements, (offsets // data.itemsize,), data, self.space == "global")

    def swap(self, offsets: Array, data: Array, expected: Array, how: str) -> Array:
        """An `apply` that gives what it found."""
        elements = self.units[data.itemsize].view(data.dtype)
        return fetch_at(how, elements, (offsets // data.itemsize,), data, expected)

    def record_read(self, access: Access, action: str) -> None:
        try:
            if self.shadow and (blank := self.shadow.read(access, action)):
                self.unwritten(access, *blank)
        except Conflict as conflict:
            raise self.race(access, action, conflict) from None

    def admit(self, access: Access, action: str) -> None:
        """Makes the addresses relative to this memory, and checks them."""
        access.addresses = offsets = access.addresses - self.base
        access.low, access.high = int(offsets.min()), int(offsets.max()) + access.size
        if access.low < 0 or access.high > self.size:
            outside = (offsets < 0) | (offsets + access.size > self.size)
            raise self.refusal("bounds", "out of bounds:", access, int(outside.argmax()), action)
        if np.bitwise_or.reduce(offsets) % access.size:
            entry = int((offsets % access.size != 0).argmax())
            problem = (
                f"misaligned: an access of {access.size} bytes needs a multiple of {access.size}, but is at"
            )
            raise self.refusal("alignment", problem, access, entry, action)
        self.check_elements(access, action)

    def fault(
        self, kind: Kind, problem: str, offset: int, parties: Sequence[Party], advice: str = ""
    ) -> Fault:
        name, address, phrase = self.describe(offset)
        message = f"{problem} {phrase}"
        return Fault(message, kind, parties, space=self.space, buffer=name, address=address, advice=advice)

    def refusal(self, kind: Kind, problem: str, access: Access, entry: int, action: str) -> Fault:
        action = f"{action} {access.size} byte{'s' * (access.size > 1)}"
        party = access.party(entry, action)
        return self.fault(kind, problem, int(access.addresses[entry]), [party])

    def race(self, access: Access, action: str, conflict: Conflict) -> Fault:
        history = access.clocks.history
        first = history.party(conflict.earlier_time, conflict.earlier_agent, conflict.earlier_action)
        second = history.party(access.time, conflict.agent, action)
        if conflict.unfenced:
            advice = (
                "TMA or wgmma can overtake a thread's own access, unless that thread runs fence.proxy.async "
                "before the barrier or mbarrier that orders the two."
            )
            return self.fault(
                "proxy-fence", "missing proxy fence for", conflict.address, [first, second], advice
            )
        if first.block != second.block and self.space == "shared":
            advice = "Nothing orders these two blocks of a cluster: one must arrive where the other waits."
        elif first.block != second.block:
            advice = "Blocks run in any order, so they may share an element only to read it, or by atomics."
        elif conflict.earlier_time == access.time:
            advice = "They write different values at once, so either may be left."
        else:
            advice = _ADVICE.get(first.op, "No barrier orders the two, so either may come first.")
        return self.fault("race", "race on", conflict.address, [first, second], advice)


class SharedMemory(Memory):
    space = "shared"

    def __init__(self, size: int, buffers: Sequence[tuple[str, int, int]]) -> None:
        super().__init__(SHARED_BASE, size, np.full(-(-size // 16) * 16, POISON, np.uint8), Shadow(size))
        self.buffers = buffers
        # Held back for a while: if the write turns up with no barrier between, a race is the better report.
        self.uninitialized: Fault | None = None

    def describe(self, offset: int) -> tuple[str | None, int, str]:
        inside = [(name, start) for name, start, size in self.buffers if start <= offset < start + size]
        if not inside:
            return None, offset, f"byte {offset} of shared memory, which has {self.size} bytes"
        places = " or ".join(f"byte {offset - start} of `{name}`" for name, start in inside)
        return " or ".join(name for name, _ in inside), offset, f"{places} (shared address {offset})"

    def unwritten(self, access: Access, entry: int, offset: int) -> None:
        if self.uninitialized is None:
            party = access.party(entry, "reads")
            problem = "uninitialized read: nothing has written"
            self.uninitialized = self.fault("uninitialized", problem, offset, [party])
