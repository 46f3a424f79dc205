# Kernels are in the tile language, which mypy cannot type.
# mypy: ignore-errors
"""Relatives of the GEMM: with a vector, with a split sum, in batches or groups, and as a convolution."""

import numpy as np

import tileexplore as te
from tileexplore.kernels.precision import dot_dtype, expect_holds_sums, expect_int32_sums, widened
from tileexplore.kernels.ragged import count_slots, find_tile
from tileexplore.kernels.tiles import grouped_tiles


def _bf16(*extents):
    return te.spec(extents, te.bfloat16)


def _product(A, B, i, j, steps, BM, BN, BK):
    acc = 0
    for k in steps:
        acc = te.dot(te.load(A, (i * BM, k * BK), (BM, BK)), te.load(B, (k * BK, j * BN), (BK, BN)), acc)
    return acc


@te.kernel
def gemv(A: _bf16("M", "K"), X: _bf16("K"), Y: _bf16("M"), *, BM=2, BK=2048):
    """Y = A @ X. Each thread keeps its own sums, and they meet only at the end."""
    te.assert_disjoint(Y, A, X)
    expect_holds_sums(Y, "Y", A, X)
    if Y.dtype in (te.int32, te.uint32):
        expect_int32_sums(A, X, A.shape[1])
    is_exact = not (A.dtype.is_float or X.dtype.is_float)
    exact = te.float64 if Y.dtype.is_float else Y.dtype
    for i in te.grid(te.cdiv(A.shape[0], BM)):
        sums = 0
        for k in range(0, A.shape[1], BK):
            a, x = te.load(A, (i * BM, k), (BM, BK)), te.load(X, k, BK)
            sums += a.astype(exact) * x.astype(exact) if is_exact else widened(a) * x
        te.store(Y, i * BM, te.sum(sums, axis=1))


@te.kernel
def gemm_batched(
    A: _bf16("B", "M", "K"), B: _bf16("B", "K", "N"), C: _bf16("B", "M", "N"), *, BM=128, BN=128, BK=64
):
    """C[b] = A[b] @ B[b]."""
    te.assert_disjoint(C, A, B)
    expect_holds_sums(C, "C", A)
    expect_int32_sums(A, B, A.shape[2])
    for b, i, j in te.grid(C.shape[0], te.cdiv(C.shape[1], BM), te.cdiv(C.shape[2], BN)):
        te.store(
            C[b], (i * BM, j * BN), _product(A[b], B[b], i, j, range(te.cdiv(A.shape[2], BK)), BM, BN, BK)
        )


@te.kernel(choose=grouped_tiles)
def gemm_grouped(
    A: _bf16("M", "K"),
    B: _bf16("G", "K", "N"),
    Starts: te.spec(("G+1",), te.int32),
    C: _bf16("M", "N"),
    *,
    BM=128,
    BN=128,
    BK=64,
):
    """C[rows] = A[rows] @ B[g], for the rows from Starts[g] up to Starts[g + 1]. No other row is written."""
    assert len(Starts) == len(B) + 1, f"Starts must have {len(B) + 1} items, got {len(Starts)}"
    te.assert_disjoint(C, A, B, Starts)
    expect_holds_sums(C, "C", A)
    expect_int32_sums(A, B, A.shape[1])
    for slot, j in te.grid(count_slots(Starts, len(A), BM), te.cdiv(C.shape[1], BN)):
        g, start, end, i = find_tile(Starts, slot, BM)
        if 0 <= i * BM < end - start:
            acc = _product(A[start:end], B[g], i, j, range(te.cdiv(A.shape[1], BK)), BM, BN, BK)
            te.store(C[start:end], (i * BM, j * BN), acc)


@te.kernel
def gemm_split_k(
    A: _bf16("M", "K"),
    B: _bf16("K", "N"),
    P: te.spec(("S", "M", "N"), te.float32),
    C: _bf16("M", "N"),
    *,
    BM=128,
    BN=128,
    BK=64,
):
    """C = A @ B, for a C with too few tiles to fill the GPU. S blocks share each tile's sum.

    Their parts go to the scratch tensor P, and are added in a fixed order: with no atomics, runs repeat.
    """
    splits, steps = P.shape[0], te.cdiv(A.shape[1], BK)
    assert splits > 0, f"P must have room for 1 part or more, got the shape {P.shape}"
    te.assert_disjoint(P, A, B)
    te.assert_disjoint(C, P, unless_same=P[0])
    parts = dot_dtype(A.dtype)
    assert np.can_cast(parts, P.dtype), f"P must hold sums of {A.dtype}, which are {parts}, got {P.dtype}"
    expect_holds_sums(C, "C", A)
    expect_int32_sums(A, B, A.shape[1])
    for s, i, j in te.grid(splits, te.cdiv(C.shape[0], BM), te.cdiv(C.shape[1], BN)):
        own = range(steps * s // splits, steps * (s + 1) // splits)
        te.store(P[s], (i * BM, j * BN), _product(A, B, i, j, own, BM, BN, BK))
    for i, j in te.grid(te.cdiv(C.shape[0], 4), te.cdiv(C.shape[1], 128)):
        total = 0
        for s in range(0, splits, 8):  # so that the loads' waits overlap
            total += te.sum(te.load(P, (s, i * 4, j * 128), (8, 4, 128)), axis=0)
        te.store(C, (i * 4, j * 128), total)


@te.kernel
def conv2d(
    X: _bf16("N", "H", "W", "C"),
    F: _bf16("R", "S", "C", "K"),
    Y: _bf16("N", "P", "Q", "K"),
    *,
    stride=1,
    padding=None,
    BQ=64,
    BK=256,
    BC=64,
):
    """Correlates images X with filters F, channels last. By default, odd filters keep the image's size.

    A block makes BQ neighbouring pixels. Each tap of the filter is a product over channels, and a load
    outside X gives the zeros of the padding.
    """
    assert stride >= 1 and (padding or 0) >= 0, (
        f"expected stride >= 1 and padding >= 0, got {stride} and {padding}"
    )
    (_, H, W, C), (R, S, _, K) = X.shape, F.shape
    top, left = ((R - 1) // 2, (S - 1) // 2) if padding is None else (padding, padding)
    P, Q = (H + 2 * top - R) // stride + 1, (W + 2 * left - S) // stride + 1
    assert Y.shape[1:3] == (P, Q), f"Y must have {P} x {Q} pixels, got the shape {Y.shape}"
    te.assert_disjoint(Y, X, F)
    expect_holds_sums(Y, "Y", X)
    expect_int32_sums(X, F, R * S * C)
    for row, q, k in te.grid(Y.shape[0] * P, te.cdiv(Q, BQ), te.cdiv(K, BK)):
        n, p = divmod(row, P)
        acc = 0
        for r in range(R):
            for s in range(S):
                h, w = p * stride + r - top, q * BQ * stride + s - left
                for c in range(0, C, BC):
                    x = te.load(X[n, h], (w, c), (BQ * stride, BC))
                    acc = te.dot(x[::stride], te.load(F[r, s], (c, k * BK), (BC, BK)), acc)
        te.store(Y[n, p], (q * BQ, k * BK), acc)
