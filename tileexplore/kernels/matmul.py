# Kernels are in the tile language, which mypy cannot type.
# mypy: ignore-errors
"""Matrix products."""

import tileexplore as te
from tileexplore.kernels.precision import dot_dtype, expect_holds_sums, expect_int32_sums
from tileexplore.kernels.tiles import gemm_tiles


@te.kernel(choose=gemm_tiles)
def gemm(
    A: te.spec(("M", "K"), te.bfloat16),
    B: te.spec(("K", "N"), te.bfloat16),
    C: te.spec(("M", "N"), te.bfloat16),
    *,
    BM=128,
    BN=128,
    BK=64,
    precision="full",
    swap=False,
):
    """C = A @ B, summed as `te.dot` sums. The tensors may have any strides."""
    te.assert_disjoint(C, A, B)
    expect_holds_sums(C, "C", A)
    expect_int32_sums(A, B, A.shape[1])
    if swap:  # wgmma takes rows by the 64 but columns by the 8, so C.T = B.T @ A.T allows other tiles
        A, B, C, BM, BN = B.T, A.T, C.T, BN, BM
    for i, j in te.grid(te.cdiv(C.shape[0], BM), te.cdiv(C.shape[1], BN)):
        acc = te.zeros((BM, BN), dot_dtype(A.dtype))
        for k in range(te.cdiv(A.shape[1], BK)):
            a = te.load(A, (i * BM, k * BK), (BM, BK))
            b = te.load(B, (k * BK, j * BN), (BK, BN))
            acc = te.dot(a, b, acc, precision=precision)
        te.store(C, (i * BM, j * BN), acc)
