# Kernels are in the tile language, which mypy cannot type.
# mypy: ignore-errors
"""Products with 4-bit weights W, of shape (N, K), which are unpacked on their way through the registers.

Byte Q[n, k // 2] holds W[n, k] + 8, the even k in its low half. GROUP neighbours in a row share a scale.
"""

import math

import tileexplore as te
from tileexplore.kernels.precision import dot_dtype, expect_float
from tileexplore.kernels.tiles import int4_tiles

PACKED = te.spec(("N", "K/2"), te.uint8)
SCALES = te.spec(("N", "K/GROUP"), te.bfloat16)


def _check(Q, S, length, BK, GROUP):
    assert Q.dtype is te.uint8, f"Q must be uint8, got {Q.dtype}"
    assert BK % 2 == 0, f"BK must be even, got {BK}"
    assert BK % GROUP == 0 or GROUP % BK == 0, f"BK and GROUP must nest, got {BK} and {GROUP}"
    wanted, given = (te.cdiv(length, 2), te.cdiv(length, GROUP)), (Q.shape[1], S.shape[1])
    assert given == wanted, f"with K = {length}, Q and S must have {wanted} columns, got {given}"


def _unpacked(Q, n, k, BN, BK):
    """W[n : n + BN, k : k + BK] before its scales, in float32."""
    packed = te.load(Q, (n, k // 2), (BN, BK // 2)).astype(te.uint32)
    codes = te.concatenate([packed & 15, packed >> 4]).reshape(2, BN, -1).transpose(1, 2, 0).reshape(BN, BK)
    # A small integer in the last bits of 2.0 ** 23 is a float already, and conversions are slow.
    return (codes | 0x4B000000).view(te.float32) - (2**23 + 8)


def _scaled(tile, S, n, k, BK, GROUP):
    """The tile's columns stand, in equal shares, for the BK weights from k."""
    scales = te.load(S, (n, k // GROUP), (len(tile), te.cdiv(BK, GROUP)))
    return (tile.reshape(*scales.shape, -1) * scales[:, :, None]).reshape(tile.shape)


@te.kernel(warps=2)
def gemv_int4(
    Q: PACKED,
    S: SCALES,
    X: te.spec(("K",), te.bfloat16),
    Y: te.spec(("N",), te.bfloat16),
    *,
    GROUP=128,
    BN=8,
    BK=1024,
):
    """Y = W @ X."""
    _check(Q, S, X.shape[0], BK, GROUP)
    te.assert_disjoint(Y, Q, S, X)
    expect_float(Y, "Y")
    for i in te.grid(te.cdiv(Y.shape[0], BN)):
        sums = 0
        for k in range(0, X.shape[0], BK):
            products = _unpacked(Q, i * BN, k, BN, BK) * te.load(X, k, BK)
            runs = products.reshape(BN, -1, math.gcd(GROUP, BK, 32))  # a thread loads 32 weights at once
            sums += _scaled(te.sum(runs, axis=2), S, i * BN, k, BK, GROUP)
        te.store(Y, i * BN, te.sum(sums, axis=1))


@te.kernel(choose=int4_tiles)
def gemm_int4(
    A: te.spec(("M", "K"), te.bfloat16),
    Q: PACKED,
    S: SCALES,
    C: te.spec(("M", "N"), te.bfloat16),
    *,
    GROUP=128,
    BM=128,
    BN=128,
    BK=64,
):
    """C = A @ W.T, with W rounded to A's dtype, or to bfloat16 if that has 8 bits."""
    _check(Q, S, A.shape[1], BK, GROUP)
    te.assert_disjoint(C, A, Q, S)
    expect_float(A, "A")
    expect_float(C, "C")
    operands = te.bfloat16 if A.dtype.itemsize == 1 else A.dtype
    for i, j in te.grid(te.cdiv(C.shape[0], BM), te.cdiv(C.shape[1], BN)):
        acc = te.zeros((BN, BM), dot_dtype(operands))  # wgmma takes only its first operand from registers
        for k in range(0, A.shape[1], BK):
            w = _scaled(_unpacked(Q, j * BN, k, BN, BK), S, j * BN, k, BK, GROUP).astype(operands)
            acc = te.dot(w, te.load(A, (i * BM, k), (BM, BK)).astype(operands).T, acc)
        te.store(C, (i * BM, j * BN), acc.T)
