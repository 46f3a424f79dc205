"""A kernel's outputs, computed a budget of blocks at a time, with the block that wrote each element."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from math import gcd, inf
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tileexplore.ir.core import Op
from tileexplore.sim.blocks import BlockRunner, GridRun, Write, is_plain_write, is_write

Place = tuple[int, tuple[int, ...]]  # a launch's number, and a block of it


def spread(extents: Sequence[int], count: int) -> Iterator[tuple[int, ...]]:
    """Every block once: the corners, where masks matter most, and then the others scattered evenly."""
    corners = dict.fromkeys(itertools.product(*((n - 1, 0) for n in extents)))
    yield from corners
    step = next(n for n in itertools.count(round(count * 0.618)) if gcd(n, count) == 1)
    for k in range(count):
        if (block := tuple(map(int, np.unravel_index(k * step % count, extents)))) not in corners:
            yield block


class Survey:
    def __init__(
        self, function: Op, launches: list[GridRun], arrays: list[Any], outputs: Sequence[int]
    ) -> None:
        self.launches, self.arrays = launches, arrays
        self.total = sum(launch.count for launch in launches)
        self.ran: list[Place] = []
        self._waiting = (
            (k, block) for k, each in enumerate(launches) for block in spread(each.extents, each.count)
        )
        self._runner = BlockRunner(tensors_of(function, arrays), self._mark)
        # For each element that an output spans, how many blocks had started when it was last written.
        self._bounds = {p: byte_bounds(arrays[p]) for p in outputs if arrays[p].size}
        self._marks = {
            p: np.zeros((high - low) // arrays[p].itemsize, np.int32)
            for p, (low, high) in self._bounds.items()
        }

    @property
    def is_complete(self) -> bool:
        return len(self.ran) == self.total

    def advance(self, work: float = inf, on_block: Callable[[int], object] = lambda count: None) -> None:
        limit = self._runner.work + work
        for launch, block in self._waiting:
            self.ran.append((launch, block))
            self._runner.run_block(self.launches[launch], block)
            on_block(1)
            if self._runner.work >= limit:
                break

    def _mark(self, write: Write) -> None:
        first, last = byte_bounds(write.view)
        for p, (low, high) in self._bounds.items():
            if first < high and low < last:
                addresses = write.addresses
                inside = addresses[(low <= addresses) & (addresses < high)]
                self._marks[p][(inside - low) // self.arrays[p].itemsize] = len(self.ran)

    def writers(self, output: int) -> Any:
        """For each element, 1 + its last writer's place in `ran`, or 0."""
        array = self.arrays[output]
        if not array.size:
            return np.zeros(array.shape, np.int32)
        marks, offset = self._marks[output], array.ctypes.data - self._bounds[output][0]
        scaled = [n // array.itemsize * marks.itemsize for n in (offset, *array.strides)]
        return np.ndarray(array.shape, marks.dtype, marks, scaled[0], scaled[1:])

    def final(self, output: int) -> Any:
        """Which elements no block that has yet to run can change."""
        writers = self.writers(output)
        if self.is_complete:
            return np.ones(writers.shape, bool)
        last = self.launches[-1]
        # What a block stores is its alone, or else the kernel races. What it adds, others may add to.
        is_stored = all(is_plain_write(op) for op in last.op.walk() if is_write(op))
        return (writers > self.total - last.count) & is_stored


def tensors_of(function: Op, arrays: Sequence[Any]) -> dict[Any, Any]:
    return {p: array for p, array in zip(function.region.params, arrays, strict=True) if not p.is_scalar}
