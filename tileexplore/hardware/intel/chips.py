"""Intel's chips. The limits are from its oneAPI GPU Optimization Guide and its GPU Occupancy Calculator.

An Xe-core stands for an SM, a sub-group for a warp, a work-group for a block, and SLM for shared memory.
A sub-group is one hardware thread. With 16 lanes, each of its 64-byte registers is one word for every lane.
"""

from __future__ import annotations

from tileexplore.hardware.banks import BankRule
from tileexplore.hardware.intel.instructions import DPAS, LANES
from tileexplore.hardware.target import KIB, Target

# The guide gives the banks, and not the order in which a wide access is served: runs of lanes are assumed.
XE_BANKS = BankRule(count=16, word=4, source="Intel's published banks and assumed phases")

PVC = Target(
    name="pvc",
    family="intel",
    example="Max 1550",
    sms=128,  # in its two stacks
    lanes=LANES,
    shared_bytes_per_sm=128 * KIB,
    threads_per_sm=8 * 8 * LANES,  # 8 sub-groups on each of 8 vector engines
    max_blocks_per_sm=64,
    banks=XE_BANKS,
    mma=(DPAS,),
    registers_per_sm=8 * 8 * 128 * LANES,
    max_registers_per_thread=256,
    accumulator_registers=64,  # with 128, IGC spills a GEMM's loop
    register_step=128,  # a kernel has 128 or 256, whatever it uses
    shared_sizes=tuple(size * KIB for size in (1, 2, 4, 8, 16, 32, 48, 64, 96, 128)),
    sm_name="Xe-core",
)
TARGETS = (PVC,)
