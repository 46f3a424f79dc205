"""What the time model would count in `gemm`, worked out from its shape and tile with nothing compiled.

Any field may be an array of many cases. Rows and columns are wgmma's: those of C.T, if it is swapped.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tileexplore.analysis.time.cost import Work, times, usable_sms
from tileexplore.analysis.time.counts import WARP_SIZE, Counts
from tileexplore.analysis.time.prices import feed_cycles, load_latency, ring_cycles, sum_cycles, work_cycles
from tileexplore.analysis.time.rates import RATES, Rates
from tileexplore.hardware.gpus import Gpu
from tileexplore.passes.multiblock.split_k import MOST_SCRATCH_BYTES
from tileexplore.passes.schedule.schedule import STORE_BUFFER_BYTES

STEP_BYTES = 128  # along k
_SHARED_BYTES = 226 * 1024
_STORE_PIECE = 128 * 64  # elements that go through shared memory at a time, between two barriers


class Case(NamedTuple):
    rows: Any
    columns: Any
    depth_bytes: Any
    left_pitch: Any  # in bytes
    right_pitch: Any
    result_pitch: Any
    result_itemsize: Any
    is_k_major: Any  # the right operand
    tile_rows: Any
    tile_columns: Any
    tile_steps: Any  # in one iteration of the loop
    blocks_down: Any  # of a cluster: they share the right operand
    blocks_across: Any
    split: Any
    evict_first: Any


def blocks_of(case: Case) -> Any:
    """With the spare ones that fill its clusters."""
    down = np.ceil(case.rows / (case.tile_rows * case.blocks_down)) * case.blocks_down
    across = np.ceil(case.columns / (case.tile_columns * case.blocks_across)) * case.blocks_across
    return down * across * case.split


def waves_of(case: Case, gpu: Gpu) -> Any:
    return np.ceil(blocks_of(case) / usable_sms(gpu.sms, case.blocks_down * case.blocks_across * case.split))


def predicted_time(case: Case, gpu: Gpu, rates: Rates = RATES) -> Any:
    """In seconds."""
    height, width, split = case.tile_rows, case.tile_columns, case.split
    down, across = np.ceil(case.rows / height), np.ceil(case.columns / width)
    left_blocks, right_blocks = case.blocks_across, case.blocks_down
    cluster = left_blocks * right_blocks
    tiles = blocks_of(case)
    iterations = np.ceil(case.depth_bytes / (STEP_BYTES * case.tile_steps * split))
    read = (case.rows + case.columns) * (1.0 * case.depth_bytes)
    step = _step(case, (case.rows / down, case.columns / across), (left_blocks, right_blocks))
    read /= tiles * iterations
    step = replace(step, dram_bytes=read, dram_reads=read, passing_reads=read * case.evict_first)
    store = _store(case, case.rows / tiles * case.columns * case.result_itemsize)

    # The tiles at an edge, which TMA fills with zeros, are the slowest. They do not hold up every SM.
    corner = (case.rows - (down - 1) * height, case.columns - (across - 1) * width)
    outside = _step(case, corner, (left_blocks, right_blocks)).outside_rows
    slow = replace(step, outside_rows=(step.outside_rows + outside) / 2)
    stages = _stages(case, step.copied_bytes)
    storing = work_cycles(store, height // 16, 1, gpu, rates)[1] + rates.wgmma_latency
    storing += np.ceil(height * width / _STORE_PIECE) * (2 * rates.barrier + rates.fence + rates.copy_issue)
    summing = sum_cycles(4 * height * width, split, rates)
    start = rates.block + rates.ring_start + rates.cluster_start * (cluster * split > 1)
    first_load = rates.copy_issue + feed_cycles(step, rates) + load_latency(step, rates) + rates.copy_latency
    totals = {name: tiles * (iterations * each + getattr(store, name)) for name, each in vars(step).items()}
    work = Work(
        tiles=tiles,
        load=waves_of(case, gpu),
        blocks_per_sm=1,
        persistent=True,
        cluster=cluster * split,
        alone=iterations * ring_cycles(slow, stages, gpu, rates) + storing + summing,
        start=start + first_load + feed_cycles(store, rates) + rates.store_latency,
        **totals,
    )
    return rates.call_seconds + times(work, gpu, rates).seconds


def _stages(case: Case, size: Any) -> Any:
    """As the schedule gives them: what the store's buffer and a split's scratch leave."""
    elements = case.tile_rows * case.tile_columns
    scratch = np.where(4 * elements > MOST_SCRATCH_BYTES, 2, 4) * elements
    stored = np.minimum(elements * case.result_itemsize, 2 * STORE_BUFFER_BYTES)
    taken = np.where(case.split > 1, scratch + STORE_BUFFER_BYTES, stored)
    return np.maximum((_SHARED_BYTES - taken) // size, 2)


def _step(case: Case, inside: tuple[Any, Any], sharing: tuple[Any, Any]) -> Counts:
    """One iteration. `inside` are the rows of each operand's tile that lie within it, on average."""
    height, width, steps = case.tile_rows, case.tile_columns, case.tile_steps
    whole = [steps * rows / blocks for rows, blocks in zip((height, width), sharing, strict=True)]
    loaded = [steps * rows / blocks for rows, blocks in zip(inside, sharing, strict=True)]
    pitches = list(zip(loaded, (case.left_pitch, case.right_pitch), strict=True))
    pieces = np.where(case.is_k_major, 1, 64 / np.gcd(width, 64))  # of each 128 bytes of the right operand
    return Counts(
        wgmma_flops=height * width * steps * STEP_BYTES,
        operand_bytes=(height / 64 * width + height) * steps * STEP_BYTES,
        copied_bytes=(height + width) * steps * STEP_BYTES,
        copied_rows=whole[0] + whole[1] * pieces,
        half_line_rows=sum(rows * (pitch % 64 == 32) for rows, pitch in pitches),
        half_sector_rows=sum(rows * (pitch % 32 != 0) for rows, pitch in pitches),
        outside_rows=sum(whole) - sum(loaded),
        received_rows=steps * (height + width) - sum(whole),
        loaded_bytes=sum(loaded) * STEP_BYTES,
    )


def _store(case: Case, stored: Any) -> Counts:
    elements = case.tile_rows * case.tile_columns
    rows = elements * case.result_itemsize / STEP_BYTES
    return Counts(
        instructions=elements / WARP_SIZE,
        integer_instructions=elements / WARP_SIZE / 2,
        wavefronts=rows,
        copied_rows=rows,
        stored_bytes=stored,
        dram_bytes=stored,
    )
