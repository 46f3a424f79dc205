"""How fast an SM's units are, where no published figure says. `python -m benchmarks.timing fit` fits them."""

from __future__ import annotations

from dataclasses import dataclass

FITTED_GPUS = ("H100", "H200")
SCHEDULERS = 4
UNIT_NORM = 12  # an SM's units overlap almost perfectly, given enough warps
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
    dirty_share: float = 0.3  # of L2, at a cold start
    l2_bytes_per_cycle: float = 45  # for each SM, when all ask
    l2_atomic_bytes_per_cycle: float = 10
    hot_atomic: float = 4
    l2_wasted: float = 0.7  # what the unused bytes of such a sector cost L2, on top
    l2_store: float = 1.5  # what a stored byte costs L2, beside a loaded one
    half_line_row: float = 0.5  # what such a row costs beyond an aligned one
    half_sector_row: float = 1.2
    bytes_per_cycle: float = 64  # from L2 to one SM
    stored_bytes_per_cycle: float = 40
    copied_row: float = 1.3
    outside_row: float = 2  # on top, if it lies outside its tensor
    latency: float = 350  # of L2
    dram_latency: float = 500  # on top
    further_load: float = 0.15  # of a latency, for each load that is held back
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
    wasted_byte: float = 0.015  # on top: a sector that is used in part is a request of its own
    spilled_register: float = 15
    # One scheduler
    instruction: float = 1.1
    dependence: float = 1.8  # between two instructions of one warp
    hop: float = 30
    fence: float = 100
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
    wave_norm: float = 3
    l2_norm: float = 3
    chip_norm: float = 5


RATES = Rates(
    call_seconds=3.16e-06,
    launch_seconds=6.37e-07,
    cold_start=774,
    block=97.4,
    ring_start=244,
    cluster_start=795,
    block_start=71.6,
    dram_share=0.866,
    dirty_share=0.21,
    l2_bytes_per_cycle=78.8,
    l2_atomic_bytes_per_cycle=8.28,
    l2_store=1.25,
    half_line_row=0.494,
    half_sector_row=1.24,
    bytes_per_cycle=82.9,
    stored_bytes_per_cycle=26,
    copied_row=1.37,
    outside_row=2.99,
    latency=240,
    dram_latency=632,
    further_load=0.448,
    copy_latency=269,
    store_latency=269,
    mma_flops_per_cycle=2480,
    wgmma_issue=33.8,
    wgmma_latency=94.9,
    operand_wavefront=1.15,
    copied_wavefront=0.245,
    global_instruction=2.32,
    sector=0.181,
    spilled_register=14.7,
    instruction=0.922,
    dependence=2.61,
    hop=6.69,
    wait=123,
    release=31.2,
    copy_issue=96.3,
    barrier=20.6,
    sum_block=848,
    sum_byte=0.0533,
    tensor_drop=0.0523,
    throttle=0.252,
    warming=0.192,
    work_norm=2.83,
    wave_norm=1.62,
    l2_norm=3.46,
    chip_norm=3.97,
)
