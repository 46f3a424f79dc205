"""From one block's time to the whole chip's.

An SM runs its tiles in waves of as many blocks as it holds. They fill each other's waits, until a unit is
always busy. The chip is also held to the rates of L2 and of DRAM, and its clock falls under tensor-core work.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tileexplore.analysis.time.counts import Counts
from tileexplore.analysis.time.prices import (
    WAVEFRONT_BYTES,
    feed_cycles,
    longer,
    straddling_rows,
    unit_cycles,
)
from tileexplore.analysis.time.rates import FITTED_GPUS, RATES, UNIT_NORM, Rates
from tileexplore.hardware.gpus import Gpu

_SHARE_OF_SMS = np.array([0, 1, 1, 0.89, 0.91, 0.83, 0.78, 0.79, 0.91])  # that clusters of each size can use
_WARM_CYCLES = 2e5


@dataclass(frozen=True, kw_only=True)
class Work(Counts):
    """Of one launch. The counts are totals over its tiles, and times are in cycles."""

    tiles: float
    load: float  # on the busiest SM, in mean tiles
    longest: float = 1  # tile, in mean tiles
    blocks_per_sm: float
    persistent: bool
    cluster: float = 1  # blocks in each
    alone: float  # a mean tile's time, with the SM to itself
    start: float = 0  # what the first takes beyond that


class Times(NamedTuple):
    """Of one launch, in seconds."""

    seconds: Any
    fixed: Any  # launching, and the first blocks' start
    on_sms: Any  # were L2 and DRAM no limit
    units: dict[str, Any]  # for which each is busy, were the work spread evenly
    hertz: Any


def usable_sms(sms: int, cluster: Any) -> Any:
    """A cluster lies within one group of SMs, and those that are left over stay idle."""
    return np.maximum(sms * _SHARE_OF_SMS[cluster] // cluster, 1) * cluster


def times(work: Work, gpu: Gpu, rates: Rates = RATES) -> Times:
    units = unit_cycles(work, gpu, rates) | {"feed": feed_cycles(work, rates)}
    units["blocks"] = work.tiles * np.where(work.persistent, 0, rates.block_start)
    busy = longer(UNIT_NORM, *units.values()) / work.tiles
    alone, norm = np.maximum(work.alone, busy), rates.wave_norm

    def wave(blocks: Any) -> Any:
        shared = (alone**norm + np.maximum(blocks**norm - 1, 0) * busy**norm) ** (1 / norm)
        return np.minimum(blocks, 1) * np.minimum(shared, np.maximum(blocks, 1) * alone)

    waves, rest = np.divmod(work.load, work.blocks_per_sm)
    on_sms = np.maximum(waves * wave(work.blocks_per_sm) + wave(rest), work.longest * alone)
    units = {name: cycles / gpu.sms for name, cycles in units.items()}
    through_l2 = (
        work.loaded_bytes * np.where(work.cluster > 1, rates.cluster_load, 1)
        + straddling_rows(work, rates) * WAVEFRONT_BYTES
        + work.stored_bytes * rates.l2_store
        + work.wasted_bytes * rates.l2_wasted
        + work.partial_stores * rates.partial_store
    )
    # A flush leaves L2 full of lines to write back. The kernel's own last writes stay in their place.
    evicting = work.dram_reads - work.passing_reads * (1 - rates.passing_eviction)
    evicted = np.minimum(rates.dirty_share * gpu.l2_megabytes * 1e6 / (work.dram_bytes + 1), 1) * evicting
    at_random = work.random_bytes * rates.random_read
    in_dram = (work.dram_bytes + evicted + at_random) / (gpu.dram_bytes_per_second * rates.dram_share)
    on_chip = {
        "l2": through_l2 / rates.l2_bytes_per_cycle / gpu.sms / gpu.hertz,
        "atomics": longer(
            UNIT_NORM,
            work.atomic_bytes / rates.l2_atomic_bytes_per_cycle / gpu.sms,
            work.hot_atomics * rates.hot_atomic,
        )
        / gpu.hertz,
        "dram": in_dram,
    }

    def running(hertz: Any) -> Any:
        through_l2 = longer(rates.l2_norm, on_sms / hertz, on_chip["l2"])
        return longer(rates.chip_norm, through_l2, on_chip["atomics"], on_chip["dram"])

    cycles = running(gpu.hertz) * gpu.hertz
    hertz = _clock(units["tensor"], cycles + work.start + rates.cold_start, gpu, rates)
    fixed = rates.launch_seconds + (work.start + rates.cold_start) / hertz
    busy_for = {name: each / hertz for name, each in units.items()} | on_chip
    return Times(fixed + running(hertz), fixed, on_sms / hertz, busy_for, hertz)


def _clock(tensor_cycles: Any, cycles: Any, gpu: Gpu, rates: Rates) -> Any:
    if gpu.name not in FITTED_GPUS:
        return gpu.hertz
    heat = (tensor_cycles / cycles) ** 2 * (1 + rates.warming * np.log1p(cycles / _WARM_CYCLES))
    return gpu.hertz / (1 + rates.tensor_drop * (tensor_cycles > 0) + rates.throttle * heat)


def call_seconds(launches: Iterable[float], rates: Rates = RATES) -> float:
    """As CUDA events would time these launches' seconds, from a cold L2 cache."""
    total = float(sum(launches))
    return total and total + rates.call_seconds
