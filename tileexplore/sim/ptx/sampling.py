"""Chooses the blocks that stand for a large launch."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import prod

import numpy as np

from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.ptx.state import Extents

_GOLDEN = (5**0.5 - 1) / 2


def sample_grid(grid: Extents, wanted: int) -> tuple[Array, Array]:
    """Numbers in the grid, and how many each stands for. The weights add up to the grid's size.

    Blocks at the far end of an axis are often cut short, and block 0 often has work of its own. So those are
    sampled apart, which can take a few more blocks than were wanted. The rest are spread over the interior.
    """
    ends = [[range(n)] if n == 1 else [range(n - 1), range(n - 1, n)] for n in grid]
    strata = list(product(*ends))
    chosen = {0: 1.0}
    for stratum in strata:
        skipped = int(stratum is strata[0])
        size = prod(map(len, stratum)) - skipped
        count = min(size, max(1, wanted - len(strata)) if skipped else 1)
        for part in range(count):
            low, high = size * part // count, size * (part + 1) // count
            # An even stride could keep step with the kernel's own period.
            index, number, scale = skipped + low + int((0.5 + part * _GOLDEN) % 1 * (high - low)), 0, 1
            for axis, extent in zip(stratum, grid, strict=True):
                index, within = divmod(index, len(axis))
                number, scale = number + axis[within] * scale, scale * extent
            chosen[number] = float(high - low)
    numbers = sorted(chosen)
    return np.array(numbers), np.array([chosen[number] for number in numbers])


class Chosen:
    """The clusters that run: all, or a sample of about so many blocks."""

    def __init__(self, grid: Extents, cluster: Extents, sample: int | None) -> None:
        self.grid, self.cluster, self.size = grid, cluster, prod(cluster)
        self.counts = x, y, z = grid[0] // cluster[0], grid[1] // cluster[1], grid[2] // cluster[2]
        is_sampled = sample is not None and x * y * z > max(1, sample // self.size)
        self.sample = sample_grid(self.counts, (sample or 0) // self.size) if is_sampled else None
        self.clusters = len(self.sample[0]) if self.sample else x * y * z
        self.blocks = self.clusters * self.size

    def batches(self, blocks: int) -> Iterator[tuple[Array, Array]]:
        """The numbers and weights of up to so many blocks at a time, but of one whole cluster at least."""
        step = max(1, blocks // self.size)
        for start in range(0, self.clusters, step):
            run = np.arange(start, min(start + step, self.clusters))
            numbers, weights = (
                (each[run] for each in self.sample) if self.sample else (run, np.ones(len(run)))
            )
            yield self._blocks_of(numbers), weights.repeat(self.size)

    def _blocks_of(self, clusters: Array) -> Array:
        """In order of rank."""
        ranks, blocks = np.arange(self.size), np.zeros((len(clusters), 1), np.int64)
        for axis, extent in enumerate(self.cluster):
            outer = clusters[:, None] // prod(self.counts[:axis]) % self.counts[axis]
            inner = ranks // prod(self.cluster[:axis]) % extent
            blocks = blocks + (outer * extent + inner) * prod(self.grid[:axis])
        return blocks.ravel()
