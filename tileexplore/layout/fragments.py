"""Which lane and register hold which element, for NVIDIA's matrix instructions (from the PTX manual).

`reg` counts elements, not 32-bit registers: two 16-bit elements share one.
"""

from __future__ import annotations

from tileexplore.layout.digits import LANE, REG, WARP, Digit, Layout

# An 8x8 matrix of 16-bit elements, as ldmatrix delivers it: four lanes share a row.
MATRIX_8X8 = Layout([Digit(REG, 2, 1, 1), Digit(LANE, 4, 1, 2), Digit(LANE, 8, 0, 1)])
MATRIX_8X8_TRANSPOSED = MATRIX_8X8.renamed({0: 1, 1: 0})

# mma.sync.m16n8k16 on 16-bit operands: A is 16x16 (m, k), B is 16x8 (k, n), C is 16x8 (m, n).
MMA_A = Layout([*MATRIX_8X8.digits, Digit(REG, 2, 0, 8), Digit(REG, 2, 1, 8)])
MMA_B = Layout([*MATRIX_8X8_TRANSPOSED.digits, Digit(REG, 2, 0, 8)])
MMA_C = Layout([*MATRIX_8X8.digits, Digit(REG, 2, 0, 8)])


def wgmma_accumulator(n: int) -> Layout:
    """The 64 x n accumulator of one warpgroup: each warp holds 16 rows, as n / 8 mma.sync tiles."""
    return Layout([*MMA_C.digits, Digit(REG, n // 8, 1, 8), Digit(WARP, 4, 0, 16)])
