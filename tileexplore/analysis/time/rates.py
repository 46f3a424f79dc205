"""The chip whose times are predicted, and how fast each of its units is.

benchmarks/tuning.py fits the rates to recorded times.
"""

from __future__ import annotations

from dataclasses import dataclass

from tileexplore.hardware.occupancy import PARTITIONS
from tileexplore.hardware.targets import DEFAULT_TARGET

MODEL_DEVICE, MODEL_SMS = DEFAULT_TARGET.example, DEFAULT_TARGET.sms
WARP_SIZE, WAVEFRONT_BYTES = DEFAULT_TARGET.lanes, DEFAULT_TARGET.banks.row_bytes
SCHEDULERS = PARTITIONS
L2_BYTES, HERTZ = 50e6, 1.7e9
# Not fitted. It is about the most that kernels bound by their float32 atomics have reached on an H200.
ATOMIC_BYTES_PER_SECOND = 2.5e12


@dataclass(frozen=True)
class Rates:
    """In cycles of one SM, unless the name says otherwise. The defaults are where the fit starts."""

    launch_seconds: float = 5e-6
    dram_bytes_per_second: float = 3e12
    l2_bytes_per_second: float = 7e12
    cached_share: float = 0.5  # of L2, that inputs can count on between waves
    bytes_per_cycle: float = 64  # between L2 and one SM
    copied_row: float = 1
    l2_rows_per_second: float = 8e10
    wgmma_flops_per_cycle: float = 4096
    mma_flops_per_cycle: float = 2600
    wavefront: float = 1
    operand_wavefront: float = 1
    instruction: float = 1  # of one scheduler, as are the next three
    special_instruction: float = 8
    global_instruction: float = 8
    spilled_register: float = 30
    dependence: float = 2  # by how much a scheduler's only warp is slowed by its own results
    latency: float = 900
    held_stages: float = 1.5  # iterations for which compute keeps a stage from being filled
    iteration: float = 30
    self_fed_iteration: float = 150
    barrier: float = 30
    drain: float = 80
    stored_byte: float = 0.03  # that a block waits, with its other work stopped
    block: float = 1000
    persistent_tile: float = 300
    block_start: float = 60  # the least time between two blocks' starts
    unit_norm: float = 4
    wave_norm: float = 3
    chip_norm: float = 4


RATES = Rates(
    launch_seconds=6.33e-06,
    dram_bytes_per_second=2.97e12,
    l2_bytes_per_second=1.74e13,
    cached_share=0.515,
    bytes_per_cycle=111,
    copied_row=1.31,
    l2_rows_per_second=1.52e11,
    wgmma_flops_per_cycle=4.95e03,
    mma_flops_per_cycle=2.66e03,
    wavefront=0.866,
    operand_wavefront=1.1,
    instruction=0.166,
    special_instruction=6.11,
    global_instruction=9.64,
    spilled_register=90.1,
    dependence=3.3,
    latency=541,
    held_stages=2.62,
    iteration=39.3,
    self_fed_iteration=152,
    barrier=27.3,
    drain=49.3,
    stored_byte=0.0234,
    block=1e03,
    persistent_tile=213,
    block_start=117,
    unit_norm=11,
    wave_norm=3.75,
    chip_norm=2.84,
)
