"""The arguments, copied into a simulated address space. They are copied back only if all goes well.

Symmetric memory is not copied, since other ranks use it meanwhile.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tileexplore.ir.host import Placement
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.checked.memory import UNITS, Memory
from tileexplore.sim.checked.packing import Packing, distinct, is_thin
from tileexplore.sim.checked.shadow import POLLS, READS, UPDATES, Access, Shadow

if TYPE_CHECKING:
    from tileexplore.sim.concurrent.ledger import Ledger

SPACING_BITS = 44  # allocations lie so far apart that a stray address is still nearest to its own
ALIGNMENT = 256  # simulated and real addresses are equal modulo this


@dataclass(eq=False)
class Argument:
    name: str
    array: Array
    writable: bool = True
    offset: int = 0  # of its element at index 0, in its allocation

    def index_at(self, offset: int) -> tuple[int, ...] | None:
        """The element that holds a byte, if a greedy division by the strides finds one."""
        shape, strides = self.array.shape, self.array.strides
        rest = offset - self.offset - sum((n - 1) * s for n, s in zip(shape, strides, strict=True) if s < 0)
        index = [0] * len(shape)
        for axis in sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])):
            if strides[axis]:
                steps = max(0, min(rest // abs(strides[axis]), shape[axis] - 1))
                rest -= steps * abs(strides[axis])
                index[axis] = steps if strides[axis] > 0 else shape[axis] - 1 - steps
        return tuple(index) if self.array.size and 0 <= rest < self.array.itemsize else None


class Symmetric(NamedTuple):
    """One allocation, of which every rank has a copy."""

    arrays: Sequence[Array]
    copies: Sequence[Array]  # their bytes
    ledgers: Sequence[Ledger]

    def holds(self, rank: int, array: Array) -> bool:
        start = self.copies[rank].ctypes.data
        low, high = byte_bounds(array) if array.size else (array.ctypes.data,) * 2
        return array is self.arrays[rank] or start <= low <= high <= start + len(self.copies[rank])


class Allocation(Memory):
    """The bytes spanned by arguments that overlap or interleave."""

    space = "global"

    def __init__(
        self, base: int, arguments: Sequence[Argument], rank: int, storage: Array | None = None
    ) -> None:
        bounds = [byte_bounds(argument.array) for argument in arguments if argument.array.size]
        low, high = min((low for low, _ in bounds), default=0), max((high for _, high in bounds), default=0)
        origin = storage.ctypes.data if storage is not None and bounds else low - low % ALIGNMENT
        arrays = [argument.array for argument in arguments if argument.array.size]
        self.packing = Packing(arrays, origin) if storage is None and is_thin(arrays, high - low) else None
        size = self.packing.size if self.packing else high - origin
        super().__init__(
            base, size, np.zeros(-(-size // 16) * 16, np.uint8) if storage is None else storage, None
        )
        self.rank = rank  # whose memory it is
        self.is_symmetric = storage is not None
        self.ledger: Ledger | None = None  # if other blocks or ranks use it at the same time
        self.label = ""  # of symmetric memory, such as " on rank 1"
        self.peers = 0  # the address of its table of peers
        self.arguments = arguments
        self.start = 0 if self.packing else low - origin
        self.changed = False
        for argument in arguments:
            if argument.array.size:
                argument.offset = argument.array.ctypes.data - origin
        self.copy_in()
        writable = [argument for argument in arguments if argument.writable]
        self.has_writable = bool(writable)
        self.readable = self._mask(arguments)
        self.writable = self.readable if len(writable) == len(arguments) else self._mask(writable)

    def _mask(self, arguments: Sequence[Argument]) -> Array | None:
        """255 in each byte of these arguments; None if they fill the allocation."""
        if any(a.array.flags.forc and a.array.nbytes == self.size - self.start for a in arguments):
            return None
        mask = np.zeros(-(-len(self.data) // 16) * 16, np.uint8)
        for argument in arguments:
            if argument.array.size:
                elements, places = self.elements(argument, mask)
                elements[places] = np.iinfo(elements.dtype).max
        return mask

    def elements(self, argument: Argument, data: Array) -> tuple[Array, Any]:
        """A view of bytes such as `self.data`, and the index that gives an argument's distinct elements."""
        array, unit = distinct(argument.array), UNITS[argument.array.itemsize]
        if self.packing:
            return data.view(unit), self.packing.places(array)
        return np.ndarray(array.shape, unit, data, argument.offset, array.strides), ...

    def copy_in(self) -> None:
        for argument in self.arguments:
            if argument.array.size and not self.is_symmetric:
                elements, places = self.elements(argument, self.data)
                elements[places] = distinct(argument.array).view(elements.dtype)

    def translate(self, access: Access) -> None:
        """Makes its addresses those of the packed bytes."""
        if self.packing:
            offsets = access.addresses - self.base
            if not (held := self.packing.holds(offsets)).all():
                entry = int(held.argmin())
                name, address, phrase = self._named(int(offsets[entry]))
                party = access.party(entry, "is here")
                facts: dict[str, Any] = {"space": self.space, "buffer": name, "address": address}
                raise Fault(f"out of bounds: {phrase}", "bounds", [party], **facts)
            access.addresses = self.base + self.packing.packed(offsets)

    def of_rank(self, base: int, rank: int, symmetric: Symmetric) -> Allocation:
        """The same arguments, in one rank's copy of their memory."""
        twin = copy(self)
        twin.base, twin.rank, twin.ledger, twin.label = (
            base,
            rank,
            symmetric.ledgers[rank],
            f" on rank {rank}",
        )
        twin.hold(symmetric.copies[rank])
        return twin

    def check_elements(self, access: Access, action: str) -> None:
        if access.low < self.start:
            raise self.refusal("bounds", "out of bounds:", access, int(access.addresses.argmin()), action)
        if (entry := _first_outside(self.readable, access)) is not None:
            raise self.refusal("bounds", "out of bounds:", access, entry, action)
        if action not in (READS, POLLS):
            if (entry := _first_outside(self.writable, access)) is not None:
                raise self.refusal("read-only", "write to a read-only argument:", access, entry, action)
            self.changed = True

    def describe(self, offset: int) -> tuple[str | None, int, str]:
        name, address, phrase = self.element_at(offset)
        is_element = any(argument.index_at(self._real(offset)) is not None for argument in self.arguments)
        return name, address, f"{phrase} (byte {address} of the argument)" if is_element else phrase

    def _real(self, offset: int) -> int:
        return self.packing.real(offset) if self.packing else offset

    def element_at(self, offset: int) -> tuple[str | None, int, str]:
        return self._named(self._real(offset))

    def _named(self, offset: int) -> tuple[str | None, int, str]:
        for argument in self.arguments:
            if (index := argument.index_at(offset)) is not None:
                element, address = ", ".join(map(str, index)) or "()", offset - argument.offset
                return argument.name, address, f"{argument.name}[{element}]{self.label}"
        argument = min(self.arguments, key=lambda argument: abs(offset - argument.offset))
        array, address = argument.array, offset - argument.offset
        shape = f"{array.dtype}, shape {array.shape}, strides {array.strides} bytes"
        return argument.name, address, f"byte {address} of `{argument.name}`{self.label} ({shape})"


def _first_outside(mask: Array | None, access: Access) -> int | None:
    if mask is None:
        return None
    inside = mask.view(UNITS[access.size]).take(access.addresses // access.size).view(np.uint8)
    return None if inside.all() else int(inside.argmin()) // access.size


def allocation_number(addresses: Any) -> Any:
    """Of the allocation that is nearest."""
    return (addresses - (1 << SPACING_BITS - 1)) >> SPACING_BITS


class GlobalMemory:
    def __init__(self, arguments: Sequence[Argument], rank: int = 0, symmetric: Sequence[Symmetric] = ()):
        self.rank = rank
        self.allocations: list[Allocation] = []
        self.is_symmetric = False  # whether any argument is
        for each in symmetric:
            if group := [argument for argument in arguments if each.holds(rank, argument.array)]:
                self._add_symmetric(group, each)
                arguments = [argument for argument in arguments if argument not in group]
        for group in list(_overlapping(arguments)) or [[Argument("no argument", np.empty(0), False)]]:
            self.allocations.append(Allocation(self._base(), group, rank))

    def _base(self, ahead: int = 0) -> int:
        return (len(self.allocations) + 1 + ahead) << SPACING_BITS

    def _add_symmetric(self, group: Sequence[Argument], symmetric: Symmetric) -> None:
        """Every rank's copy, and then the table that leads from this rank's to each."""
        ranks, self.is_symmetric = len(symmetric.copies), True
        steps = (np.arange(ranks, dtype=np.int64) - self.rank) << SPACING_BITS
        table = Argument(f"peers({group[0].name})", steps, False)
        last = Allocation(self._base(ranks), [table], self.rank)
        own = Allocation(0, group, self.rank, symmetric.copies[self.rank])
        own.peers = last.base + table.offset
        self.allocations += [*(own.of_rank(self._base(r), r, symmetric) for r in range(ranks)), last]

    def placement(self, argument: Argument) -> Placement:
        (home,) = (each for each in self.allocations if argument in each.arguments and each.rank == self.rank)
        strides = tuple(stride // argument.array.itemsize for stride in argument.array.strides)
        return Placement(home.base + argument.offset, argument.array.shape, strides, home.peers)

    def begin_launch(self, ledger: Callable[[int, int], Ledger] | None = None) -> None:
        """`ledger` makes one from a size and a rank, for a launch that synchronises."""
        for each in self.allocations:
            each.shadow = Shadow(each.size) if each.has_writable else None
            if not each.is_symmetric:
                each.ledger = ledger and ledger(each.size, self.rank)

    def outputs(self) -> list[Argument]:
        """The copied arguments that may be written."""
        return [a for each in self.allocations if not each.is_symmetric for a in each.arguments if a.writable]

    def copy_in(self) -> None:
        for allocation in self.allocations:
            allocation.copy_in()

    def copy_back(self) -> None:
        for each in self.allocations:
            for argument in each.arguments:
                if each.changed and not each.is_symmetric and argument.writable and argument.array.size:
                    elements, places = each.elements(argument, each.data)
                    distinct(argument.array).view(elements.dtype)[...] = elements[places]

    def parts(self, access: Access) -> Iterator[tuple[Allocation, Access, Any]]:
        """The access cut up by allocation, each part with its entries. Nearly always there is one."""
        first, last = (
            allocation_number(int(end)) for end in (access.addresses.min(), access.addresses.max())
        )
        nearest = first if (whole := first == last) else allocation_number(access.addresses)
        for number in (first,) if whole else np.unique(nearest):
            allocation = self.allocations[max(0, min(number, len(self.allocations) - 1))]
            entries: Any = slice(None) if whole else nearest == number
            allocation.translate(part := access if whole else access.only(entries))
            yield allocation, part, entries

    def read(self, access: Access) -> Array:
        data = np.empty(len(access.addresses), UNITS[access.size])
        for allocation, part, entries in self.parts(access):
            data[entries] = allocation.read(part)
        return data

    def write(self, access: Access, data: Array) -> None:
        for allocation, part, entries in self.parts(access):
            allocation.write(part, data[entries])

    def combine(self, access: Access, data: Array, how: str) -> None:
        for allocation, part, entries in self.parts(access):
            allocation.combine(part, data[entries], how)

    def fetch(self, access: Access, data: Array, expected: Array, how: str) -> Array:
        old = np.empty_like(data)
        for allocation, part, entries in self.parts(access):
            allocation.admit(part, UPDATES)
            allocation.record_read(part, UPDATES)
            old[entries] = allocation.swap(part.addresses, data[entries], expected[entries], how)
        return old


def _overlapping(arguments: Sequence[Argument]) -> Iterator[list[Argument]]:
    """Groups whose spans of real memory overlap, in the order of the arguments."""
    groups = [[argument] for argument in arguments if not argument.array.size]
    end = 0
    for argument in sorted((a for a in arguments if a.array.size), key=lambda a: byte_bounds(a.array)):
        low, high = byte_bounds(argument.array)
        if low >= end:
            groups.append([])
        groups[-1].append(argument)
        end = max(end, high)
    for group in groups:
        group.sort(key=arguments.index)
    yield from sorted(groups, key=lambda group: arguments.index(group[0]))
