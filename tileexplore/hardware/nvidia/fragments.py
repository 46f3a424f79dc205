"""Which lane and register hold which element, for NVIDIA's matrix instructions (from the PTX manual).

`reg` counts elements, not 32-bit registers: two 16-bit elements share one.
"""

from __future__ import annotations

from tileexplore.linear.digits import LANE, REG, WARP, Digit, Layout

# An 8x8 matrix of 16-bit elements, as ldmatrix delivers it: four lanes share a row.
MATRIX_8X8 = Layout([Digit(REG, 2, 1, 1), Digit(LANE, 4, 1, 2), Digit(LANE, 8, 0, 1)])
MATRIX_8X8_TRANSPOSED = MATRIX_8X8.renamed({0: 1, 1: 0})


def mma_operand(operand: int, itemsize: int) -> Layout:
    """A (0) or B (1) of one mma.sync, which is 32 bytes deep along k. A is (16, k) and B is (k, 8)."""
    word, k = 4 // itemsize, 1 - operand
    matrix = [Digit(REG, word, k, 1), Digit(LANE, 4, k, word), Digit(LANE, 8, operand, 1)]
    return Layout([*matrix, Digit(REG, 1 if operand else 2, 0, 8), Digit(REG, 2, k, 4 * word)])


# mma.sync.m16n8k16, on 16-bit operands. C is 16x8 for every dtype.
MMA_A, MMA_B = mma_operand(0, 2), mma_operand(1, 2)
MMA_C = Layout([*MATRIX_8X8.digits, Digit(REG, 2, 0, 8)])


def wgmma_accumulator(n: int) -> Layout:
    """The 64 x n accumulator of one warpgroup: each warp holds 16 rows, as n / 8 mma.sync tiles."""
    return Layout([*MMA_C.digits, Digit(REG, n // 8, 1, 8), Digit(WARP, 4, 0, 16)])
