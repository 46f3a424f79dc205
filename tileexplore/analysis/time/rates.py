"""How fast an SM's units are, where no published figure says. `python -m benchmarks.timing fit` fits them."""

from __future__ import annotations

from dataclasses import dataclass

FITTED_GPUS = ("H100", "H200")
SCHEDULERS = 4
INTEGER_CYCLES, SPECIAL_CYCLES = 2, 8  # of a scheduler's unit, for a warp's instruction: as published
CACHED_SHARE = 0.5  # of L2, that tiles can count on: each half of the chip keeps its own copy


@dataclass(frozen=True)
class Rates:
    """In cycles of one SM, unless the name says otherwise. The defaults are where the fit starts."""

    # Starting
    call_seconds: float = 1.3e-6  # that CUDA events show beyond the launches
    launch_seconds: float = 1.9e-6
    cold_start: float = 1500  # a launch's first blocks miss in the instruction cache and the TLB
    block: float = 400
    ring_start: float = 600  # setting up mbarriers, and fetching tensor maps
    cluster_start: float = 400
    block_start: float = 120  # the least time between two blocks' starts
    # Memory
    dram_share: float = 0.9  # of the published bandwidth
    l2_bytes_per_cycle: float = 45  # for each SM, when all ask
    l2_atomic_bytes_per_cycle: float = 10
    l2_store: float = 1.5  # what a stored byte costs L2, beside a loaded one
    half_line_row: float = 0.5  # what such a row costs beyond an aligned one
    half_sector_row: float = 1.2
    bytes_per_cycle: float = 64  # from L2 to one SM
    stored_bytes_per_cycle: float = 40
    copied_row: float = 1.3
    latency: float = 350  # of L2
    dram_latency: float = 500  # on top
    further_load: float = 0.05  # of a latency: ptxas holds some of a thread's loads back, to save registers
    copy_latency: float = 400  # what TMA or cp.async adds
    store_latency: float = 500  # until TMA has read its buffer
    # Tensor cores
    mma_flops_per_cycle: float = 2600  # the most that mma.sync reaches
    wgmma_issue: float = 60
    wgmma_latency: float = 90
    # Shared memory and L1
    operand_wavefront: float = 1
    copied_wavefront: float = 0.3
    global_instruction: float = 2
    sector: float = 0.3
    spilled_register: float = 15
    # One scheduler
    instruction: float = 1.1
    dependence: float = 1.8  # between two instructions of one warp
    hop: float = 30
    # Waits that find all ready
    wait: float = 60
    release: float = 60
    copy_issue: float = 60
    barrier: float = 30
    sum_block: float = 500  # adding up a split dot, for each block
    sum_byte: float = 0.03  # and each byte of each
    # By how much the clock falls under tensor-core work: at once, with its share, and as the chip warms
    tensor_drop: float = 0.1
    throttle: float = 0.1
    warming: float = 0.8
    # Limits that are close hold each other up. The larger a norm, the nearer it is to their maximum.
    work_norm: float = 3  # the units that one stretch of a warp's work needs
    unit_norm: float = 8  # those of an SM
    wave_norm: float = 3
    chip_norm: float = 5


RATES = Rates(
    call_seconds=4.17e-06,
    launch_seconds=9.77e-07,
    cold_start=1130,
    block=219,
    ring_start=347,
    cluster_start=445,
    block_start=144,
    dram_share=0.848,
    l2_bytes_per_cycle=56.4,
    l2_atomic_bytes_per_cycle=8.11,
    l2_store=1.05,
    half_line_row=0.499,
    half_sector_row=1.1,
    bytes_per_cycle=77.7,
    stored_bytes_per_cycle=49.4,
    copied_row=1.32,
    latency=174,
    dram_latency=971,
    further_load=0.0177,
    copy_latency=270,
    store_latency=348,
    mma_flops_per_cycle=3320,
    wgmma_issue=29,
    wgmma_latency=60.6,
    operand_wavefront=1.09,
    copied_wavefront=0.287,
    global_instruction=2.44,
    sector=0.14,
    spilled_register=14.3,
    instruction=1.15,
    dependence=2.2,
    hop=20,
    wait=101,
    release=32.4,
    copy_issue=106,
    barrier=29.9,
    sum_block=793,
    sum_byte=0.0626,
    tensor_drop=0.0507,
    throttle=0.273,
    warming=0.328,
    unit_norm=13,
    wave_norm=4.92,
    chip_norm=4.45,
)
