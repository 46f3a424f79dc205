"""Predicts a kernel's time on an H100, from the work that its Tile IR does on given arguments.

An SM runs its tiles in waves of as many blocks as it holds. A wave takes as long as its busiest unit is
busy, or as long as one block takes alone with all its waits, whichever is longer. The whole chip is also
held to the rates of L2 and of DRAM. Each "longer" is a p-norm, since units never overlap perfectly.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tileexplore.analysis.time.prices import issue_cycles, shared_cycles, tensor_cycles
from tileexplore.analysis.time.rates import (
    ATOMIC_BYTES_PER_SECOND,
    HERTZ,
    L2_BYTES,
    MODEL_SMS,
    RATES,
    SCHEDULERS,
    Rates,
)
from tileexplore.analysis.time.work import Work


def predict(works: Sequence[Work], rates: Rates = RATES) -> float:
    """Seconds, from a cold L2 cache."""
    return float(sum(seconds(work, rates) for work in works))


def seconds(work: Any, rates: Rates) -> Any:
    """`work` has the fields of Work, as numbers or as arrays of them."""
    busy, alone = _tile_cycles(work, rates)
    tiles = np.ceil(work.tiles / work.launches / MODEL_SMS)  # of the busiest SM
    waves, rest = np.divmod(tiles, work.blocks_per_sm)
    full, last = (_longer(rates.wave_norm, blocks * busy, alone) for blocks in (work.blocks_per_sm, rest))
    on_sms = work.launches * (waves * full + (rest > 0) * last) / HERTZ
    in_l2 = (work.loaded_bytes + work.stored_bytes) / rates.l2_bytes_per_second
    in_l2 = _longer(rates.chip_norm, in_l2, work.copied_rows / rates.l2_rows_per_second)
    in_dram = _dram_bytes(work, rates) / rates.dram_bytes_per_second
    running = _longer(rates.chip_norm, on_sms, in_l2, in_dram)
    in_atomics = work.atomic_bytes / ATOMIC_BYTES_PER_SECOND  # nothing waits for them, so they overlap fully
    return work.launches * rates.launch_seconds + np.maximum(running, in_atomics)


def _longer(norm: float, *times: Any) -> Any:
    longest = np.maximum.reduce(np.broadcast_arrays(*times, 1e-30))
    return longest * sum((time / longest) ** norm for time in times) ** (1 / norm)


def _tile_cycles(work: Any, rates: Rates) -> tuple[Any, Any]:
    """How long one tile keeps the SM's busiest unit busy, and how long it takes with the SM to itself."""
    tensor, shared, issued = tensor_cycles(work, rates), shared_cycles(work, rates), issue_cycles(work, rates)
    feed = (work.loaded_bytes + work.stored_bytes) / rates.bytes_per_cycle
    feed = _longer(rates.unit_norm, feed, work.copied_rows * rates.copied_row)
    special = work.special_instructions * rates.special_instruction / SCHEDULERS  # a unit of their own
    starts = work.tiles * np.where(work.persistent, 0, rates.block_start)
    busy = _longer(rates.unit_norm, tensor, shared, feed, issued / SCHEDULERS, special, starts)

    # Alone, a block's warps move in step, so their instructions do not hide behind their products.
    compute = (
        _longer(rates.unit_norm, tensor * np.maximum(SCHEDULERS / work.warps, 1), shared, special)
        + issued * np.maximum(1 / SCHEDULERS, rates.dependence / work.warps)
        + work.iterations * rates.iteration
        + work.self_fed_iterations * rates.self_fed_iteration
        + work.barriers * rates.barrier
        + work.drains * rates.drain
    )
    iterations = work.iterations + work.self_fed_iterations
    held = np.minimum(rates.held_stages, work.stages) * compute
    refill = (iterations > 0) * (iterations * rates.latency + feed + held) / work.stages
    from_dram = work.input_bytes / np.maximum(work.loaded_bytes, 1) * MODEL_SMS * HERTZ
    alone = (
        _longer(rates.unit_norm, compute, refill, feed, work.producer_instructions * rates.dependence)
        + work.round_trips * rates.latency
        + work.awaited_bytes * (1 / rates.bytes_per_cycle + from_dram / rates.dram_bytes_per_second)
        + work.stored_bytes * rates.stored_byte
        + work.tiles * np.where(work.persistent, rates.persistent_tile, rates.block)
    )
    return busy / work.tiles, alone / work.tiles


def _dram_bytes(work: Any, rates: Rates) -> Any:
    """Inputs that outgrow L2 are read again by each wave, whose tiles share them along rows and columns."""
    wave = np.minimum(work.blocks_per_sm * MODEL_SMS, work.tiles)
    rows = np.clip(wave / np.maximum(work.grid_columns, 1), work.wave_rows, wave)
    by_waves = work.loaded_bytes * (1 / rows + rows / wave) / 2
    missed = np.clip(1 - rates.cached_share * L2_BYTES / np.maximum(work.input_bytes, 1), 0, 1)
    return work.input_bytes + missed * np.maximum(by_waves - work.input_bytes, 0) + work.output_bytes
