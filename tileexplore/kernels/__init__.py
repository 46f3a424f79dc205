"""The library: ordinary kernels in the public language. They import `runtime` and below, and no view."""

from tileexplore.kernels.elementwise import add, transpose
from tileexplore.kernels.flash import attention, attention_packed
from tileexplore.kernels.flash_backward import attention_backward
from tileexplore.kernels.int4 import gemm_int4, gemv_int4
from tileexplore.kernels.matmul import gemm
from tileexplore.kernels.norms import add_rmsnorm, cast_fp8, layernorm, rmsnorm, softmax
from tileexplore.kernels.paged import paged_decode
from tileexplore.kernels.products import conv2d, gemm_batched, gemm_grouped, gemm_split_k, gemv
from tileexplore.kernels.scans import cumsum, topk

__all__ = [
    "add",
    "add_rmsnorm",
    "attention",
    "attention_backward",
    "attention_packed",
    "cast_fp8",
    "conv2d",
    "cumsum",
    "gemm",
    "gemm_batched",
    "gemm_grouped",
    "gemm_int4",
    "gemm_split_k",
    "gemv",
    "gemv_int4",
    "layernorm",
    "paged_decode",
    "rmsnorm",
    "softmax",
    "topk",
    "transpose",
]
