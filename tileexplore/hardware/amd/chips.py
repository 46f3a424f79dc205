"""AMD's chips. The limits are from the CDNA3 ISA guide.

A compute unit stands for an SM, a wave for a warp, a workgroup for a block, and the LDS for shared memory.
"""

from __future__ import annotations

from tileexplore.hardware.amd.instructions import LANES, MFMA_16, MFMA_32, MFMA_F32
from tileexplore.hardware.banks import BankRule
from tileexplore.hardware.target import KIB, Target

# Composable Kernel's manual gives the phases of ds_write_b128 (runs of 8 lanes) and of ds_read_b128 (0-3 with
# 20-23, 4-7 with 16-19, ...). Narrower accesses are taken to go by runs of lanes that fill the banks.
_READ_B128 = [
    [lane ^ other for other in (0, 20) for lane in range(first, first + 4)]
    for first in (0, 4, 8, 12, 32, 36, 40, 44)
]
CDNA3_BANKS = BankRule(count=32, word=4, phases={"ld.b128": _READ_B128}, source="AMD's published phases")

GFX942 = Target(
    name="gfx942",
    family="amd",
    example="MI300X",
    sms=304,
    lanes=LANES,
    shared_bytes_per_sm=64 * KIB,
    threads_per_sm=4 * 8 * LANES,  # 8 waves on each of 4 SIMDs
    max_blocks_per_sm=32,
    banks=CDNA3_BANKS,
    features=frozenset({"mfma"}),
    mma=(MFMA_32, MFMA_16, MFMA_F32),
    registers_per_sm=4 * 512 * LANES,
    max_registers_per_thread=512,  # 256 VGPRs and 256 AGPRs
    shared_step=512,
    sm_name="CU",
)
TARGETS = (GFX942,)
