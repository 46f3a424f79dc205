"""Attention as a user might vary it, and the NumPy that says what attention computes."""

import math

import numpy as np

import tileexplore as te


@te.kernel
def windowed_attention(Q, K, V, O, window, sinks, *, BM=128, BN=128, BD=128):
    """Each query sees the `window` keys up to itself, and the first `sinks` keys."""
    assert Q.shape == K.shape == V.shape == O.shape and Q.shape[3] == BD
    scale = math.log2(math.e) / math.sqrt(BD)
    for b, h, i in te.grid(Q.shape[0], Q.shape[1], te.cdiv(Q.shape[2], BM)):
        q = te.load(Q[b, h], (i * BM, 0), (BM, BD))
        query = i * BM + te.arange(BM)[:, None]
        out = te.zeros((BM, BD), te.float32)
        top, total = te.full((BM,), -1e30, te.float32), te.zeros((BM,), te.float32)
        sink_blocks = te.cdiv(sinks, BN)
        skipped = max((i * BM - window + 1) // BN - sink_blocks, 0)
        for block in range(te.cdiv((i + 1) * BM, BN) - skipped):
            n = (block if block < sink_blocks else block + skipped) * BN
            key = n + te.arange(BN)[None, :]
            scores = te.dot(q, te.load(K[b, h], (n, 0), (BN, BD)).T) * scale
            scores = te.where((key <= query) & ((key > query - window) | (key < sinks)), scores, -math.inf)
            new_top = te.maximum(top, te.max(scores, axis=1))
            weights, decay = te.exp2(scores - new_top[:, None]), te.exp2(top - new_top)
            top, total = new_top, total * decay + te.sum(weights, axis=1)
            out = te.dot(weights.astype(V.dtype), te.load(V[b, h], (n, 0), (BN, BD)), out * decay[:, None])
        te.store(O[b, h], (i * BM, 0), out / total[:, None])


def expected_attention(q, k, v, seen=True):
    q, k, v = (np.repeat(x.astype(np.float64), q.shape[1] // x.shape[1], 1) for x in (q, k, v))
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])) * seen
    return weights @ v / np.maximum(weights.sum(3, keepdims=True), 1e-300)
