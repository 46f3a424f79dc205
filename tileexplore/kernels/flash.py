# Kernels are in the tile language, which mypy cannot type.
# mypy: ignore-errors
"""Attention, forward."""

import math

import tileexplore as te
from tileexplore.kernels.tiles import attention_tiles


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
    A query that sees no key gives zeros.
    """
    assert Q.shape[3] <= BD, f"BD must be at least the dim, {Q.shape[3]}, got {BD}"
    assert K.shape[1] * (Q.shape[1] // K.shape[1]) == Q.shape[1], "K's heads must divide Q's"
    queries, keys = Q.shape[2], K.shape[2]
    scale = (math.log2(math.e) / te.sqrt(float(Q.shape[3]))).astype(te.float32)
    tiles = te.cdiv(queries, BM)
    for b, h, tile in te.grid(Q.shape[0], Q.shape[1], tiles):
        first = (tiles - 1 - tile) * BM  # the longest causal rows start first
        group = h * K.shape[1] // Q.shape[1]
        q = te.load(Q[b, h], (first, 0), (BM, BD))
        out = te.zeros((BM, BD), te.float32)
        top = te.full((BM,), -math.inf, te.float32)
        total = te.zeros((BM,), te.float32)
        for n in range(0, min(keys, first + BM) if causal else keys, BN):
            scores = te.dot(q, te.load(K[b, group], (n, 0), (BN, BD)).T)
            key = n + te.arange(BN)[None, :]
            seen = (key < keys) & (key <= first + te.arange(BM)[:, None]) if causal else key < keys
            scores = te.where(seen, scores, -math.inf)
            new_top = te.maximum(top, te.max(scores, axis=1))
            shift = te.where(new_top == -math.inf, 0, new_top * -scale)
            weights = te.exp2(te.fma(scores, scale, shift[:, None]))
            decay = te.exp2(te.fma(top, scale, shift))
            top, total = new_top, te.fma(total, decay, te.sum(weights, axis=1))
            v = te.load(V[b, group], (n, 0), (BN, BD))
            out = te.dot(weights.astype(V.dtype), v, out * decay[:, None])
        te.store(O[b, h], (first, 0), out * te.where(total == 0, 0, 1 / total)[:, None])
