"""The library: ordinary kernels in the public language, open to `inspect_ir` and `explore`."""

from tileexplore.kernels.elementwise import add, transpose
from tileexplore.kernels.matmul import gemm
from tileexplore.kernels.norms import add_rmsnorm, cast_fp8, layernorm, rmsnorm, softmax

__all__ = ["add", "add_rmsnorm", "cast_fp8", "gemm", "layernorm", "rmsnorm", "softmax", "transpose"]
