"""Xe's matrix instruction (DPAS), from the OpenCL extension cl_intel_subgroup_matrix_multiply_accumulate.

It multiplies 8 rows by 16 columns, and leaves a column in each lane. So we give it b as its A and a as its B,
which makes it compute the transpose. A lane then holds a part of one row, ready to be reduced or taken as the
a of the next dot, and both operands of a row-major product are read from shared memory along their rows.
"""

from __future__ import annotations

from tileexplore import dtypes
from tileexplore.hardware.mma import Mma
from tileexplore.linear.digits import LANE, REG, Digit, Layout

LANES = 16
REPEATS = 8  # the rows of its A
DEPTH_BYTES = 32


def _operand(operand: int, itemsize: int) -> Layout:
    """A lane holds a whole row of a, and two bytes of each column of b."""
    if operand == 0:
        return Layout([Digit(REG, DEPTH_BYTES // itemsize, 1, 1), Digit(LANE, LANES, 0, 1)])
    run = DEPTH_BYTES // LANES // itemsize
    return Layout([Digit(REG, run, 0, 1), Digit(REG, REPEATS, 1, 1), Digit(LANE, LANES, 0, run)])


DPAS = Mma(
    name="dpas",
    warps=1,
    accumulator=Layout([Digit(REG, REPEATS, 1, 1), Digit(LANE, LANES, 0, 1)]),
    operand=_operand,
    depth_bytes=DEPTH_BYTES,
    dtypes=(dtypes.float16, dtypes.bfloat16, dtypes.int8, dtypes.uint8),
    widened=dict.fromkeys((dtypes.float8_e4m3fn, dtypes.float8_e5m2), dtypes.float16),
)
