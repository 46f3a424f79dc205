"""NVIDIA's tensor-core instructions, from the PTX manual."""

from __future__ import annotations

from tileexplore import dtypes
from tileexplore.hardware.mma import Mma
from tileexplore.hardware.nvidia.fragments import MMA_C, mma_operand

WARPGROUP = 4  # warps
_FLOAT8 = (dtypes.float8_e4m3fn, dtypes.float8_e5m2)
_DTYPES = (dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.int8, dtypes.uint8)

MMA_SYNC = Mma(
    name="mma.sync",
    warps=1,
    accumulator=MMA_C,
    operand=mma_operand,
    depth_bytes=32,
    dtypes=_DTYPES,
    widened=dict.fromkeys(_FLOAT8, dtypes.float16),  # not every chip's takes float8
)
WGMMA = Mma(
    name="wgmma",
    warps=WARPGROUP,
    accumulator=MMA_C,
    operand=mma_operand,
    depth_bytes=32,
    dtypes=(*_DTYPES, *_FLOAT8),
    coarse=_FLOAT8,  # about 14 bits
    most_columns=256,
    integer_columns=16,
    a_from=("reg", "shared"),
    b_from=("shared",),
    transposes=(2,),
    is_async=True,
)
