"""CDNA3's matrix instructions (MFMA), from its ISA guide and AMD's Matrix Instruction Calculator.

The hardware leaves a column of the result in each lane. So we give it b as its A and a as its B, which makes
it compute the transpose. A lane then holds a part of one row, ready to be reduced, stored, or taken as the a
of the next dot.
"""

from __future__ import annotations

from functools import partial

from tileexplore import dtypes
from tileexplore.hardware.mma import Mma
from tileexplore.linear.digits import LANE, REG, Digit, Layout

LANES = 64


def _operand(extent: int, lane_bytes: int, operand: int, itemsize: int) -> Layout:
    """Lanes go along m or n, then along k. Each holds a run along k."""
    run, k = lane_bytes // itemsize, 1 - operand
    return Layout(
        [Digit(REG, run, k, 1), Digit(LANE, extent, operand, 1), Digit(LANE, LANES // extent, k, run)]
    )


def _accumulator(extent: int) -> Layout:
    groups = LANES // extent
    lanes = [Digit(LANE, extent, 0, 1), Digit(LANE, groups, 1, 4)]
    return Layout([Digit(REG, 4, 1, 1), *lanes, Digit(REG, extent // (4 * groups), 1, 4 * groups)])


def _mfma(extent: int) -> Mma:
    return Mma(
        name=f"mfma.{extent}x{extent}",
        warps=1,
        accumulator=_accumulator(extent),
        operand=partial(_operand, extent, 8),
        depth_bytes=8 * LANES // extent,
        dtypes=(dtypes.float16, dtypes.bfloat16, dtypes.int8),
        # Its own 8-bit floats are the FNUZ formats, in which the same bits mean half as much.
        widened=dict.fromkeys((dtypes.float8_e4m3fn, dtypes.float8_e5m2), dtypes.float16),
    )


MFMA_32, MFMA_16 = _mfma(32), _mfma(16)
MFMA_F32 = Mma(
    name="mfma.16x16.f32",
    warps=1,
    accumulator=_accumulator(16),
    operand=partial(_operand, 16, 4),
    depth_bytes=16,
    dtypes=(dtypes.float32,),
    is_exact=True,
)
