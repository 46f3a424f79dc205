"""The library: ordinary kernels in the public language, open to `inspect_ir` and `explore`."""

from tileexplore.kernels.matmul import gemm

__all__ = ["gemm"]
