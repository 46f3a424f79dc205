"""How fast an SM's units are, where no published figure says. `python -m benchmarks.timing fit` fits them."""

from __future__ import annotations

from dataclasses import dataclass

FITTED_GPUS = ("H100", "H200")
SCHEDULERS = 4
MMA_FLOPS = 2700  # a cycle: the most that mma.sync reaches, where the tensor cores could do more
UNIT_NORM = 12  # an SM's units overlap almost perfectly, given enough warps
INTEGER_CYCLES, SPECIAL_CYCLES = 2, 8  # of a scheduler's unit, for a warp's instruction: as published
CACHED_SHARE = 0.5  # of L2, that tiles can count on: each half of the chip keeps its own copy


@dataclass(frozen=True)
class Rates:
    """In cycles of one SM, unless the name says otherwise. The defaults are where the fit starts."""

    # Starting
    call_seconds: float = 3e-6  # that CUDA events show beyond the launches
    launch_seconds: float = 1e-6
    cold_start: float = 1000  # a launch's first blocks miss in the instruction cache and the TLB
    block: float = 250
    ring_start: float = 400  # setting up mbarriers, and fetching tensor maps
    cluster_start: float = 700
    block_start: float = 130  # the least time between two blocks' starts
    # Memory
    dram_share: float = 0.87  # of the published bandwidth
    dirty_share: float = 0.2  # of L2, at a cold start
    passing_eviction: float = 0.5  # of those lines, that evict-first loads still push out
    l2_bytes_per_cycle: float = 78  # for each SM, when all ask
    l2_atomic_bytes_per_cycle: float = 8.5
    random_read: float = 2  # what a byte costs DRAM on top, if data picks its sector
    partial_store: float = 400  # what a sector that is written in part costs L2, in bytes
    hot_atomic: float = 4
    l2_wasted: float = 1.5  # what the unused bytes of such a sector cost L2, on top
    cluster_load: float = 1.5  # what a byte costs L2 if a cluster loads it: its SMs ask for different lines
    l2_store: float = 1  # what a stored byte costs L2, beside a loaded one
    half_line_row: float = 0.5  # what such a row costs beyond an aligned one
    half_sector_row: float = 1.2
    bytes_per_cycle: float = 80  # from L2 to one SM
    stored_bytes_per_cycle: float = 30
    copied_row: float = 1.3
    outside_row: float = 3  # on top, if it lies outside its tensor
    received_row: float = 1.6
    latency: float = 300  # of L2
    dram_latency: float = 550  # on top
    further_load: float = 0.35  # of a latency, for each load that is held back
    copy_latency: float = 280  # what TMA or cp.async adds
    store_latency: float = 350  # until TMA has read its buffer
    # Tensor cores
    wgmma_issue: float = 35
    wgmma_latency: float = 90
    # Shared memory and L1
    operand_wavefront: float = 1.1
    copied_wavefront: float = 0.25
    global_instruction: float = 2
    narrow_copy: float = 2  # on top
    sector: float = 0.2
    wasted_byte: float = 0.015  # on top: a sector that is used in part is a request of its own
    spilled_register: float = 7
    # One scheduler
    instruction: float = 1
    dependence: float = 2.2  # between two instructions of one warp
    hop: float = 15
    fence: float = 100
    # Waits that find all ready
    wait: float = 110
    release: float = 45
    copy_issue: float = 85
    barrier: float = 22
    sum_meeting: float = 450  # of a cluster's blocks, as they add up a split dot
    sum_byte: float = 0.1  # that one reads from the others
    # By how much the clock falls under tensor-core work: at once, with its share, and as the chip warms
    tensor_drop: float = 0.05
    throttle: float = 0.26
    warming: float = 0.2
    # Limits that are close hold each other up. The larger a norm, the nearer it is to their maximum.
    work_norm: float = 3  # the units that one stretch of a warp's work needs
    wave_norm: float = 2.2
    l2_norm: float = 3.5
    chip_norm: float = 4


RATES = Rates(
    call_seconds=2.15e-06,
    launch_seconds=1.35e-06,
    cold_start=1160,
    block=235,
    ring_start=370,
    cluster_start=667,
    block_start=139,
    dram_share=0.872,
    dirty_share=0.287,
    passing_eviction=0.417,
    l2_bytes_per_cycle=67.8,
    l2_atomic_bytes_per_cycle=8.59,
    random_read=2.01,
    partial_store=358,
    hot_atomic=5.48,
    l2_wasted=2.98,
    cluster_load=1.28,
    l2_store=1.01,
    half_line_row=0.461,
    half_sector_row=1.12,
    bytes_per_cycle=92.1,
    stored_bytes_per_cycle=21.1,
    copied_row=1.22,
    outside_row=2.22,
    received_row=1.66,
    latency=515,
    dram_latency=334,
    further_load=0.49,
    copy_latency=217,
    store_latency=268,
    wgmma_issue=34.7,
    wgmma_latency=83.5,
    operand_wavefront=1.06,
    copied_wavefront=0.246,
    global_instruction=1.9,
    narrow_copy=2.43,
    sector=0.185,
    wasted_byte=0.0152,
    spilled_register=7.67,
    instruction=1.02,
    dependence=2.75,
    hop=10.1,
    fence=59.5,
    wait=132,
    release=34.6,
    copy_issue=98.1,
    barrier=23.6,
    sum_meeting=452,
    sum_byte=0.1,
    tensor_drop=0.0673,
    throttle=0.205,
    warming=0.174,
    work_norm=2.74,
    wave_norm=2.23,
    l2_norm=4.99,
    chip_norm=4.01,
)
