"""Kernels that span ranks, built on the public language and `kernels`. Every rank calls one at once.

Where a kernel takes `flags`, give it a symmetric integer vector with 4 or more elements a rank. One will
do for any number of calls. When a kernel ends, its results are complete and its arguments may be reused.
"""

from tileexplore.distributed.kernels.collectives import (
    all_gather,
    all_reduce,
    all_to_all,
    reduce_scatter,
    ring_shift,
)
from tileexplore.distributed.kernels.overlapped import all_gather_gemm, gemm_reduce_scatter
from tileexplore.distributed.kernels.square import cannon, summa

__all__ = [
    "all_gather",
    "all_gather_gemm",
    "all_reduce",
    "all_to_all",
    "cannon",
    "gemm_reduce_scatter",
    "reduce_scatter",
    "ring_shift",
    "summa",
]
