"""The arguments, copied into a simulated address space. They are copied back only if all goes well."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tileexplore.ir.host import Placement
from tileexplore.sim.clocks import Array
from tileexplore.sim.memory import UNITS, Memory
from tileexplore.sim.shadow import Access, Shadow

SPACING_BITS = 44  # allocations lie so far apart that a stray address is still nearest to its own
ALIGNMENT = 256  # simulated and real addresses are equal modulo this


@dataclass(eq=False)
class Argument:
    name: str
    array: Array
    writable: bool
    offset: int = 0  # of its element at index 0, in its allocation

    def over(self, data: Array) -> Array:
        """The argument's cells within an allocation's bytes, each with one more axis for its bytes."""
        shape, strides = (*self.array.shape, self.array.itemsize), (*self.array.strides, 1)
        return np.ndarray(shape, data.dtype, data, self.offset, strides)

    def cells(self, data: Array) -> Array:
        return np.ndarray(self.array.shape, self.array.dtype, data, self.offset, self.array.strides)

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


class Allocation(Memory):
    """The bytes spanned by arguments that overlap or interleave."""

    space = "global"

    def __init__(self, base: int, arguments: Sequence[Argument]) -> None:
        bounds = [byte_bounds(argument.array) for argument in arguments if argument.array.size]
        low, high = min((low for low, _ in bounds), default=0), max((high for _, high in bounds), default=0)
        origin = low - low % ALIGNMENT
        super().__init__(base, high - origin, np.zeros(-(-(high - origin) // 16) * 16, np.uint8), None)
        self.arguments = arguments
        self.start = low - origin
        self.changed = False
        for argument in arguments:
            if argument.array.size:
                argument.offset = argument.array.ctypes.data - origin
                argument.cells(self.data)[...] = argument.array
        writable = [argument for argument in arguments if argument.writable]
        self.has_writable = bool(writable)
        self.readable = self._mask(arguments)
        self.writable = self.readable if len(writable) == len(arguments) else self._mask(writable)

    def _mask(self, arguments: Sequence[Argument]) -> Array | None:
        """255 in each byte of these arguments; None if they fill the allocation."""
        if any(a.array.flags.forc and a.array.nbytes == self.size - self.start for a in arguments):
            return None
        mask = np.zeros(len(self.data), np.uint8)
        for argument in arguments:
            argument.over(mask)[...] = 255
        return mask

    def begin_launch(self) -> None:
        self.shadow = Shadow(self.size) if self.has_writable else None

    def check_cells(self, access: Access, action: str) -> None:
        if access.low < self.start:
            raise self.refusal("bounds", "out of bounds:", access, int(access.addresses.argmin()), action)
        if (entry := _first_outside(self.readable, access)) is not None:
            raise self.refusal("bounds", "out of bounds:", access, entry, action)
        if action != "reads":
            if (entry := _first_outside(self.writable, access)) is not None:
                raise self.refusal("read-only", "write to a read-only argument:", access, entry, action)
            self.changed = True

    def describe(self, offset: int) -> tuple[str | None, int, str]:
        for argument in self.arguments:
            if (index := argument.index_at(offset)) is not None:
                cell, address = ", ".join(map(str, index)) or "()", offset - argument.offset
                return argument.name, address, f"{argument.name}[{cell}] (byte {address} of the argument)"
        argument = min(self.arguments, key=lambda argument: abs(offset - argument.offset))
        array, address = argument.array, offset - argument.offset
        shape = f"{array.dtype}, shape {array.shape}, strides {array.strides} bytes"
        return argument.name, address, f"byte {address} of `{argument.name}` ({shape})"


def _first_outside(mask: Array | None, access: Access) -> int | None:
    if mask is None:
        return None
    inside = mask.view(UNITS[access.size]).take(access.addresses // access.size).view(np.uint8)
    return None if inside.all() else int(inside.argmin()) // access.size


class GlobalMemory:
    def __init__(self, arguments: Sequence[Argument]) -> None:
        groups = list(_overlapping(arguments)) or [[Argument("no argument", np.empty(0), False)]]
        self.allocations = [Allocation((n + 1) << SPACING_BITS, group) for n, group in enumerate(groups)]

    def placement(self, argument: Argument) -> Placement:
        (base,) = (each.base for each in self.allocations if argument in each.arguments)
        strides = tuple(stride // argument.array.itemsize for stride in argument.array.strides)
        return Placement(base + argument.offset, argument.array.shape, strides)

    def begin_launch(self) -> None:
        for allocation in self.allocations:
            allocation.begin_launch()

    def copy_back(self) -> None:
        for allocation in self.allocations:
            for argument in allocation.arguments:
                if allocation.changed and argument.writable and argument.array.size:
                    argument.array[...] = argument.cells(allocation.data)

    def _parts(self, access: Access) -> Iterator[tuple[Allocation, Access, Any]]:
        """The access cut up by allocation, each part with its entries. Nearly always there is one."""
        nearest = (access.addresses - (1 << SPACING_BITS - 1)) >> SPACING_BITS
        for number in (nearest[0],) if (whole := (nearest == nearest[0]).all()) else np.unique(nearest):
            allocation = self.allocations[max(0, min(number, len(self.allocations) - 1))]
            entries: Any = slice(None) if whole else nearest == number
            yield allocation, access if whole else access.only(entries), entries

    def read(self, access: Access) -> Array:
        data = np.empty(len(access.addresses), UNITS[access.size])
        for allocation, part, entries in self._parts(access):
            data[entries] = allocation.read(part)
        return data

    def write(self, access: Access, data: Array) -> None:
        for allocation, part, entries in self._parts(access):
            allocation.write(part, data[entries])

    def combine(self, access: Access, data: Array, how: str) -> None:
        for allocation, part, entries in self._parts(access):
            allocation.combine(part, data[entries], how)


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
