# Kernels are in the tile language, which mypy cannot type.
# mypy: ignore-errors
"""Attention, forward."""

import math

import numpy as np

import tileexplore as te
from tileexplore.kernels.precision import expect_float
from tileexplore.kernels.tiles import attention_tiles

LOWEST = float(np.finfo(np.float32).min)
# Past this, the rounding of `top * scale` could push the weights out of float16's range.
HUGE = 2.0**27


@te.kernel(choose=attention_tiles)
def attention(
    Q: te.spec(("B", "H", "M", "D"), te.bfloat16),
    K: te.spec(("B", "G", "N", "D"), te.bfloat16),
    V: te.spec(("B", "G", "N", "D"), te.bfloat16),
    O: te.spec(("B", "H", "M", "D"), te.bfloat16),
    *,
    causal=False,
    BM=128,
    BN=128,
    BD=128,
):
    """O = softmax(Q @ K.T / sqrt(dim)) @ V, on tensors of (batch, heads, length, dim).

    K and V may have fewer heads than Q, each serving a run of Q's. If `causal`, query m sees keys 0 to m.
    A query that sees no key gives zeros. O may be Q.
    """
    assert Q.shape[3] <= BD, f"BD must be at least the dim, {Q.shape[3]}, got {BD}"
    assert K.shape[1] * (Q.shape[1] // K.shape[1]) == Q.shape[1], "K's heads must divide Q's"
    for name, tensor in (("Q", Q), ("V", V)):
        assert tensor.dtype.is_float and tensor.dtype is not te.float64, (
            f"{name} must have a float dtype of up to 32 bits, got {tensor.dtype}"
        )
    expect_float(O, "O")
    te.assert_disjoint(O, Q, unless_same=Q)
    te.assert_disjoint(O, K, V)
    operands = te.float16 if V.dtype.itemsize == 1 else V.dtype  # 8 bits would lose the small weights
    queries, keys = Q.shape[2], K.shape[2]
    scale = (math.log2(math.e) / te.sqrt(float(Q.shape[3]))).astype(te.float32)
    tiles = te.cdiv(queries, BM)
    for b, h, tile in te.grid(Q.shape[0], Q.shape[1], tiles):
        first = (tiles - 1 - tile) * BM  # the longest causal rows start first
        group = h * K.shape[1] // Q.shape[1]
        q = te.load(Q[b, h], (first, 0), (BM, BD))
        out = te.zeros((BM, BD), te.float32)
        top = te.full((BM,), LOWEST, te.float32)
        total = error = te.zeros((BM,), te.float32)
        for n in range(0, min(keys, first + BM) if causal else keys, BN):
            scores = te.dot(q, te.load(K[b, group], (n, 0), (BN, BD)).T)
            key = n + te.arange(BN)[None, :]
            seen = (key < keys) & (key <= first + te.arange(BM)[:, None]) if causal else key < keys
            scores = te.where(seen, scores, -math.inf)
            new_top = te.maximum(top, te.max(scores, axis=1))
            # One fma a score, in place of (score - top) * scale. The rounding of `shift` puts a factor of
            # 2 ** error on the whole row, which cancels at the end. Huge scores lie so far apart that
            # only the top one has weight at any scale, so they take one that does not round.
            rate = te.where(abs(new_top * scale) < HUGE, scale, 1)
            shift = new_top * -rate
            new_error = te.fma(new_top, rate, shift)
            weights = te.exp2(te.fma(scores, rate[:, None], shift[:, None]))
            decay = te.exp2(te.fma(top - new_top, scale, new_error - error))
            top, error, total = new_top, new_error, te.fma(total, decay, te.sum(weights, axis=1))
            v = te.load(V[b, group], (n, 0), (BN, BD)).astype(operands)
            out = te.dot(weights.astype(operands), v, out * decay[:, None])
        te.store(O[b, h], (first, 0), out * te.where(total == 0, 0, 1 / total)[:, None])
