"""The addresses that each instruction used. Executions that differ only by whole cache lines count as one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tileexplore import records
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.global_memory import Argument, GlobalMemory, allocation_number
from tileexplore.sim.checked.memory import SHARED_BASE
from tileexplore.sim.ptx.memory import RANK_BITS, Buffers
from tileexplore.sim.ptx.text.syntax import Instruction

KEPT_LANES = 2**20  # for one instruction. Past that, ever fewer of its new patterns stand for the rest
_LINE = 128
_SECTOR = 32
_IDLE = np.iinfo(np.int64).min

What = tuple[Instruction, str, str, str, int]  # the site, space, kind, instruction, and bytes at each address


@dataclass
class _Patterns:
    weights: dict[bytes, float] = field(default_factory=dict)
    bases: dict[bytes, int] = field(default_factory=dict)  # of each one's first execution
    owed: float = 0  # the weight of those that were passed over since the last that was kept
    passed: int = 0

    def add(self, pattern: Array, base: int, weight: float) -> bool:
        """Whether it was counted as itself."""
        if (key := pattern.tobytes()) in self.weights:
            self.weights[key] += weight
            return True
        self.owed, self.passed = self.owed + weight, self.passed + 1
        if self.passed < 2 ** max(0, 4 * len(self.weights) * len(pattern) // KEPT_LANES - 3):
            return False
        self.weights[key], self.bases[key], self.owed, self.passed = self.owed, base, 0, 0
        return True


class Trace:
    def __init__(
        self, function: str, memory: GlobalMemory, buffers: Buffers, unguarded: Container[int]
    ) -> None:
        self.function, self.memory, self.buffers = function, memory, sorted(buffers, key=lambda each: each[1])
        self.patterns: dict[tuple[What, int], _Patterns] = defaultdict(_Patterns)
        self.is_thinned = False
        self.unguarded = unguarded
        self.runs: dict[tuple[int, int, int], tuple[Sequence[Instruction], list[float]]] = {}

    def count(
        self, key: tuple[int, int, int], sites: Callable[[], Sequence[Instruction]], warps: float
    ) -> None:
        """So many warps have run a stretch of instructions."""
        if key not in self.runs:
            self.runs[key] = sites(), [0.0]
        self.runs[key][1][0] += warps

    def executed(self) -> dict[int, float]:
        totals: dict[int, float] = defaultdict(float)
        for sites, (warps,) in self.runs.values():
            for site in sites:
                totals[site.id] += warps
        return dict(totals)

    def add(self, what: What, addresses: Array, lanes: Array, weights: Array, threads: int) -> None:
        is_global = what[1] == "global"
        if is_global:
            homes = [allocation_number(int(each)) for each in (addresses.min(), addresses.max())]
            if homes[0] != homes[1]:
                numbers = allocation_number(addresses)
                for number in np.unique(numbers):
                    self.add(what, addresses[numbers == number], lanes[numbers == number], weights, threads)
                return
        patterns = self.patterns[what, homes[0] if is_global else 0]
        is_whole = len(lanes) == threads * len(weights)
        rows = addresses
        if not is_whole:
            rows = np.full(threads * len(weights), _IDLE)
            rows[lanes] = addresses
        rows = rows.reshape(-1, threads)
        bases = np.zeros(len(rows), np.int64)
        if is_global:
            bases = rows.max(axis=1) & -_LINE
            rows = (
                rows - bases[:, None] if is_whole else np.where(rows == _IDLE, _IDLE, rows - bases[:, None])
            )
        if len(rows) == 1 or (rows == rows[0]).all():
            self.is_thinned |= not patterns.add(rows[0], int(bases[0]), float(weights.sum()))
            return
        for block in range(len(rows)) if is_whole else np.flatnonzero(np.bincount(lanes // threads)).tolist():
            self.is_thinned |= not patterns.add(rows[block], int(bases[block]), float(weights[block]))

    def add_rows(self, what: What, starts: Array, weight: float) -> None:
        """One TMA copy, by the address of each row."""
        base = int(starts[0]) & -_LINE
        self.is_thinned |= not self.patterns[what, allocation_number(base)].add(starts - base, base, weight)

    def accesses(self) -> list[records.Access]:
        found: list[records.Access] = []
        for (what, home), patterns in sorted(self.patterns.items(), key=lambda item: item[0][0][0].id):
            patterns.weights[next(reversed(patterns.weights))] += patterns.owed
            alike = defaultdict(list)
            for key, weight in patterns.weights.items():
                row = np.frombuffer(key, np.int64)
                row = np.where(row == _IDLE, _IDLE, row + patterns.bases[key])
                alike[weight, key if what[3] == "tma" else None].append(row)
            for (weight, _), rows in alike.items():
                lanes = len(rows[0]) if what[3] == "tma" else 32
                addresses = np.stack(rows).reshape(len(rows), -1, lanes).swapaxes(0, 1)
                if what[1] == "shared":
                    found += self._shared(what, addresses, weight)
                elif 0 <= home < len(self.memory.allocations):
                    found.append(self._global(what, home, addresses, weight))
        return found

    def _record(self, what: What, buffer: records.Buffer, *rest: object, **more: object) -> records.Access:
        site, _, kind, name, size = what
        place = records.Site(site.id, self.function, site.loc)
        return records.Access(place, buffer, kind, name, 16 if name == "tma" else size, *rest, **more)  # type: ignore[arg-type]

    def _shared(self, what: What, addresses: Array, weight: float) -> Iterator[records.Access]:
        """A warp's instruction stays whole, and counts for the array of its lowest address."""
        active = addresses != _IDLE
        offsets = np.where(active, addresses % 2**RANK_BITS - SHARED_BASE, 0)
        lowest = offsets.min(axis=2, where=active, initial=2**31)
        buffers = self.buffers or [("shared", 0, 0)]
        numbers = (np.searchsorted([start for _, start, _ in buffers], lowest, "right") - 1).clip(0)
        for number in np.unique(numbers[active.any(axis=2)]).tolist():
            name, start, size = buffers[number]
            buffer = records.Buffer(number, "shared", name, name, (size,))
            chosen = active & (numbers == number)[..., None]
            yield self._record(what, buffer, offsets, chosen, weight, (offsets - start,))

    def _global(self, what: What, home: int, addresses: Array, weight: float) -> records.Access:
        allocation, active = self.memory.allocations[home], addresses != _IDLE
        first = int(addresses[active][0]) - allocation.base
        inside = (each for each in allocation.arguments if each.index_at(first) is not None)
        argument = next(inside, allocation.arguments[0])
        array = argument.array
        number = len(self.buffers) + 1 + home
        axis = int(np.argmin(np.abs(array.strides))) if array.ndim else 0
        buffer = records.Buffer(
            number, "global", argument.name, argument.name, array.shape, array.itemsize, axis
        )
        offsets = np.where(active, addresses - allocation.base - argument.offset, 0)
        row_bytes = what[4] if what[3] == "tma" else None
        elements = () if row_bytes else _indices(argument, offsets)
        shifted = offsets + argument.offset % _SECTOR
        return self._record(what, buffer, shifted, active, weight, elements, row_bytes=row_bytes)


def _indices(argument: Argument, offsets: Array) -> Sequence[Array]:
    """As `Argument.index_at`, for an array of offsets from the element at index 0."""
    shape, strides = argument.array.shape, argument.array.strides
    rest = offsets - sum((n - 1) * s for n, s in zip(shape, strides, strict=True) if s < 0)
    indices = [np.zeros_like(offsets)] * len(shape)
    for axis in sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])):
        if strides[axis] and shape[axis] > 1:
            steps = np.minimum(rest // abs(strides[axis]), shape[axis] - 1)
            rest = rest - steps * abs(strides[axis])
            indices[axis] = steps if strides[axis] > 0 else shape[axis] - 1 - steps
    return indices
