"""Chooses the blocks that stand for a large launch."""

from __future__ import annotations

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


def blocks_of(clusters: Array, grid: Extents, cluster: Extents) -> Array:
    """The numbers of these clusters' blocks, in order of rank."""
    counts = [extent // size for extent, size in zip(grid, cluster, strict=True)]
    ranks, blocks = np.arange(prod(cluster)), np.zeros((len(clusters), 1), np.int64)
    for axis in range(3):
        outer = clusters[:, None] // prod(counts[:axis]) % counts[axis]
        inner = ranks // prod(cluster[:axis]) % cluster[axis]
        blocks = blocks + (outer * cluster[axis] + inner) * prod(grid[:axis])
    return blocks.ravel()
