"""Special registers, such as %tid.x."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any

import numpy as np

from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.ptx.state import Batch, Extents

MULTIPROCESSORS = 132


def _along(numbers: Array, extents: Extents, axis: int) -> Any:
    return numbers // prod(extents[:axis]) % extents[axis] if extents[axis] > 1 else 0


def _block(batch: Batch, axis: int) -> Any:
    return _along(batch.blocks[batch.block_of], batch.launch.grid, axis)


_BY_AXIS: dict[str, Callable[[Batch, int], Any]] = {
    "tid": lambda batch, axis: _along(batch.thread_of, batch.launch.block, axis),
    "ntid": lambda batch, axis: batch.launch.block[axis],
    "ctaid": _block,
    "nctaid": lambda batch, axis: batch.launch.grid[axis],
    "clusterid": lambda batch, axis: _block(batch, axis) // batch.launch.cluster[axis],
    "nclusterid": lambda batch, axis: batch.launch.grid[axis] // batch.launch.cluster[axis],
    "cluster_ctaid": lambda batch, axis: _block(batch, axis) % batch.launch.cluster[axis],
    "cluster_nctaid": lambda batch, axis: batch.launch.cluster[axis],
}
_FIXED: dict[str, Callable[[Batch], Any]] = {
    "laneid": lambda batch: batch.all_lanes % 32,
    "warpid": lambda batch: batch.thread_of // 32,
    "nwarpid": lambda batch: 64,
    "smid": lambda batch: batch.blocks[batch.block_of] % MULTIPROCESSORS,
    "nsmid": lambda batch: MULTIPROCESSORS,
    "gridid": lambda batch: 1,
    "cluster_ctarank": lambda batch: batch.block_of % batch.cluster,
    "cluster_nctarank": lambda batch: batch.cluster,
    "is_explicit_cluster": lambda batch: batch.cluster > 1,
    "lanemask_eq": lambda batch: 1 << batch.all_lanes % 32,
    "lanemask_lt": lambda batch: (1 << batch.all_lanes % 32) - 1,
    "lanemask_le": lambda batch: (2 << batch.all_lanes % 32) - 1,
    "lanemask_ge": lambda batch: -(1 << batch.all_lanes % 32),
    "lanemask_gt": lambda batch: -(2 << batch.all_lanes % 32),
    "dynamic_smem_size": lambda batch: batch.launch.dynamic_bytes,
    "total_smem_size": lambda batch: batch.launch.shared_bytes,
    "envreg1": lambda batch: batch.launch.binding.workspace >> 32,
    "envreg2": lambda batch: batch.launch.binding.workspace % 2**32,
}
# Time is not modelled: clocks count the instructions that have run.
_CLOCKS = {
    "clock": 0,
    "clock64": 0,
    "globaltimer": 0,
    "globaltimer_lo": 0,
    "clock_hi": 32,
    "globaltimer_hi": 32,
}


@cache
def special(name: str) -> Callable[[Batch], Array] | None:
    stem, _, axis = name[1:].partition(".")
    if stem in _CLOCKS:
        return lambda batch: np.array([batch.launch.steps >> _CLOCKS[stem]])
    if stem not in _BY_AXIS and stem not in _FIXED:
        return None

    def make(batch: Batch) -> Array:
        return np.atleast_1d(_BY_AXIS[stem](batch, "xyz".index(axis)) if axis else _FIXED[stem](batch))

    return lambda batch: batch.part(make)
