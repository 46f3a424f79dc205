"""The cycles that each unit of an SM takes over some counts. Every prediction prices work here."""

from __future__ import annotations

from typing import Any

import numpy as np

from tileexplore.analysis.time.counts import WARP_SIZE, Counts
from tileexplore.analysis.time.rates import (
    INTEGER_CYCLES,
    MMA_FLOPS,
    SCHEDULERS,
    SPECIAL_CYCLES,
    UNIT_NORM,
    Rates,
)
from tileexplore.hardware.gpus import Gpu

WAVEFRONT_BYTES = 128
_OWN_UNITS = ("issue", "integer", "special", "double")  # each scheduler has a quarter of these


def longer(norm: float, *times: Any) -> Any:
    """A little more than the longest, since units never overlap perfectly."""
    return sum((1.0 * time) ** norm for time in times) ** (1 / norm)


def tensor_cycles(counts: Counts, gpu: Gpu) -> Any:
    by_warps = counts.mma_flops / min(gpu.tensor_flops, MMA_FLOPS)
    return counts.wgmma_flops / gpu.tensor_flops + by_warps


def unit_cycles(counts: Counts, gpu: Gpu, rates: Rates) -> dict[str, Any]:
    """With the work spread over the whole SM."""
    by_engines = counts.operand_bytes * rates.operand_wavefront + counts.copied_bytes * rates.copied_wavefront
    per_flop = 2 * WARP_SIZE
    return {
        "tensor": tensor_cycles(counts, gpu),
        "issue": counts.instructions * rates.instruction * max(per_flop / gpu.float32_flops, 1 / SCHEDULERS),
        "integer": counts.integer_instructions * INTEGER_CYCLES / SCHEDULERS,
        "special": counts.special_instructions * SPECIAL_CYCLES / SCHEDULERS,
        "double": counts.double_instructions * per_flop / gpu.float64_flops,
        "shared": counts.wavefronts
        + by_engines / WAVEFRONT_BYTES
        + longer(
            UNIT_NORM, counts.global_instructions * rates.global_instruction, counts.sectors * rates.sector
        )
        + counts.narrow_copies * rates.narrow_copy
        + counts.wasted_bytes * rates.wasted_byte
        + counts.spilled_registers * rates.spilled_register,
    }


def feed_cycles(counts: Counts, rates: Rates) -> Any:
    """For which loads and stores keep the SM's path to L2 busy."""
    loaded = counts.loaded_bytes / rates.bytes_per_cycle
    rows = (counts.copied_rows + straddling_rows(counts, rates)) * rates.copied_row
    rows += counts.outside_rows * rates.outside_row
    own = longer(UNIT_NORM, loaded, rows, counts.stored_bytes / rates.stored_bytes_per_cycle)
    return own + counts.received_rows * rates.received_row


def straddling_rows(counts: Counts, rates: Rates) -> Any:
    return counts.half_line_rows * rates.half_line_row + counts.half_sector_rows * rates.half_sector_row


def work_cycles(counts: Counts, warps: Any, groups: Any, gpu: Gpu, rates: Rates) -> tuple[Any, Any]:
    """For one of the warps' `groups`: how long it holds the units, and how long it takes alone."""
    crowding = SCHEDULERS / np.minimum(warps, SCHEDULERS)  # too few warps leave schedulers idle
    units = unit_cycles(counts, gpu, rates)
    others = longer(rates.work_norm, units["shared"], *(units[name] * crowding for name in _OWN_UNITS))
    busy = longer(UNIT_NORM, units["tensor"] * crowding, others) / groups  # the warps go on under mma.sync
    chained = (counts.instructions - counts.fma_instructions) / warps * rates.dependence
    alone = longer(rates.work_norm, busy, abs(chained))
    return busy, alone + counts.hops * rates.hop + counts.fences * rates.fence


def load_latency(counts: Counts, rates: Rates) -> Any:
    """Tiles that share a line all wait for the one that misses it."""
    missed = counts.dram_bytes / (counts.loaded_bytes + counts.stored_bytes + 1)
    return rates.latency + rates.dram_latency * missed**0.5


def sum_cycles(size: Any, blocks: Any, rates: Rates) -> Any:
    """For a split dot's parts, of `size` bytes each. Every block sums a slice, and the first collects."""
    meetings = np.where(blocks > 2, 3, 2 * (blocks - 1))
    return meetings * rates.sum_meeting + 2 * size * (1 - 1 / blocks) * rates.sum_byte


def ring_cycles(counts: Counts, stages: Any, gpu: Gpu, rates: Rates) -> Any:
    """One iteration of a steady loop of copies and one dot: what that loop's timeline comes to.

    A stage is held until its dot has ended and the next has begun, and then takes a load's time to fill.
    """
    feed, own = feed_cycles(counts, rates), longer(UNIT_NORM, *unit_cycles(counts, gpu, rates).values())
    own = np.maximum(own, rates.wait + rates.wgmma_issue + rates.release)
    filling = rates.wait + rates.copy_issue + feed + load_latency(counts, rates) + rates.copy_latency
    lap = rates.wait + own + rates.wgmma_latency + rates.release + filling
    return np.maximum(np.maximum(own, feed), lap / stages)
