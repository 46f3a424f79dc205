"""Predicts a GEMM's time on Hopper from its waves of tiles. Any field may be an array of many cases.

Rows and columns are wgmma's: those of C.T where the product is swapped.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

STEP_BYTES = 128  # along k
_LARGE_TILE = 128 * 256
_RING_BYTES, _MOST_STAGES = 194 * 1024, 8
_SHARE_OF_SMS = np.array([0, 1, 1, 0.89, 0.91, 0.83, 0.78, 0.79, 0.78])  # that clusters of each size can use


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
    cluster: Any
    split: Any


class Rates(NamedTuple):
    """Microseconds, or factors: geometric means of `benchmarks.waves`' fits on an H100 and on an H200."""

    launch: float = 5.7
    product: float = 0.457  # a step of a large tile, on an idle chip
    throttle: float = 0.248  # its rise when every SM is busy
    shared_row: float = 0.000358  # a row of a step, written to or read from shared memory
    l2_row: float = 0.000936  # the same, loaded while every SM loads
    outside_row: float = 0.00245  # the same, filled with zeros
    half_line: float = 1.61  # loads' cost where rows start at odd multiples of 32 bytes
    half_sector: float = 2.38  # and of 16
    narrow_box: float = 1.93  # and where a tile comes in 64-byte pieces
    multicast: float = 0.499  # the share of a tile's cost that a pair of blocks saves
    latency: float = 1.0  # of a load, which a ring's stages share
    dram_megabyte: float = 0.316
    store: float = 1.77  # of a large tile, when another follows
    last_store: float = 1.73
    ragged_store: float = 1.19  # where the result's rows start inside sectors
    cluster_step: float = 0.0158
    sum_block: float = 0.287
    sum_tile: float = 4.75


RATES = Rates()


def _soft_max(power: float, *times: Any) -> Any:
    """Limits that are close hold each other up."""
    return sum(time**power for time in times) ** (1 / power)


def predicted_time(case: Case, sms: int, rates: Rates = RATES) -> Any:
    height, width, cluster, split = case.tile_rows, case.tile_columns, case.cluster, case.split
    down, across = np.ceil(case.rows / height), np.ceil(case.columns / width)
    inside = case.rows / down, case.columns / across  # of an average tile
    # A cluster's blocks share the larger operand.
    left_blocks, right_blocks = np.where(width > height, 1, cluster), np.where(width > height, cluster, 1)
    blocks = np.ceil(down / right_blocks) * np.ceil(across / left_blocks) * cluster * split
    waves = np.ceil(blocks / (sms * _SHARE_OF_SMS[cluster * split]))
    busy, size = blocks / waves / sms, height * width / _LARGE_TILE

    def loaded(rows: Any, pitch: Any, sharing: Any) -> Any:
        straddling = np.select([pitch % 64 == 0, pitch % 32 == 0], [1, rates.half_line], rates.half_sector)
        return rows * straddling * (1 - rates.multicast * (sharing - 1))

    boxes = np.where(case.is_k_major | (width % 64 == 0), 1, rates.narrow_box)
    loads = loaded(inside[0], case.left_pitch, left_blocks)
    loads = loads + loaded(inside[1], case.right_pitch, right_blocks) * boxes
    ring = _RING_BYTES - 3 * np.minimum(height * width, _LARGE_TILE // 2) * (
        split > 1
    )  # less the sum's scratch
    stages = np.clip(ring // ((height + width) * case.tile_steps * STEP_BYTES), 2, _MOST_STAGES)
    step = _soft_max(
        6,
        rates.product * size * (1 + rates.throttle * busy),
        rates.shared_row * (height / 64 * (64 + width) + height + width),
        rates.l2_row * loads * np.sqrt(busy) + rates.outside_row * (height + width - sum(inside)),
        rates.latency / (stages - 1) / case.tile_steps,
    )
    turns = np.ceil(case.depth_bytes / (STEP_BYTES * case.tile_steps * split))
    loop = turns * (case.tile_steps * step + rates.cluster_step * (cluster - 1))
    stored = size * case.result_itemsize / 2 * np.where(case.result_pitch % 32, rates.ragged_store, 1)
    dram = rates.dram_megabyte * (case.rows + case.columns) * case.depth_bytes / 1e6
    return (
        rates.launch
        + _soft_max(2.3, waves * loop + (waves - 1) * rates.store * stored, dram)
        + rates.last_store * stored * (0.5 + busy)
        + (split > 1) * waves * (rates.sum_block * split + rates.sum_tile * size)
    )
