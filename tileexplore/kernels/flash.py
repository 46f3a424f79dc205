# Kernels are in the tile language, which mypy cannot type.
# mypy: ignore-errors
"""Attention, forward: on batches, and on packed sequences."""

import math

import numpy as np

import tileexplore as te
from tileexplore.kernels.attention_tiles import forward_tiles
from tileexplore.kernels.precision import expect_float, expect_float32_range
from tileexplore.kernels.ragged import count_slots, find_tile

LOWEST = float(np.finfo(np.float32).min)
# Past this, the rounding of `top * scale` could push the weights out of float16's range.
HUGE = 2.0**27


def check_heads(Q, K, V, BD, BV, heads_axis=1):
    assert Q.shape[-1] <= BD, f"BD must be at least the dim, {Q.shape[-1]}, got {BD}"
    assert V.shape[-1] <= BV, f"BV must be at least V's dim, {V.shape[-1]}, got {BV}"
    heads, groups = Q.shape[1], K.shape[heads_axis]
    assert groups * (heads // groups) == heads, "K's heads must divide Q's"
    for name, tensor in (("Q", Q), ("V", V)):
        assert tensor.dtype.is_float and tensor.dtype is not te.float64, (
            f"{name} must have a float dtype of up to 32 bits, got {tensor.dtype}"
        )


def weights_dtype(V):
    return te.float16 if V.dtype.itemsize == 1 else V.dtype  # 8 bits would lose the small weights


def exp2_scale(dim):
    """exp(score / sqrt(dim)) is exp2 of the score times this."""
    return (math.log2(math.e) / te.sqrt(float(max(dim, 1)))).astype(te.float32)


def _check(Q, K, V, O, L, BD, BV, *others):
    check_heads(Q, K, V, BD, BV)
    expect_float(O, "O")
    te.assert_disjoint(O, Q, unless_same=Q)
    te.assert_disjoint(O, K, V, *others)
    if L is not None:
        expect_float32_range(L, "L")
        assert L.ndim == Q.ndim - 1, f"L must have the rank {Q.ndim - 1}, got {L.ndim}"
        assert L.shape == Q.shape[:-1], f"L must have the shape {Q.shape[:-1]}, got {L.shape}"
        te.assert_disjoint(L, Q, K, V, O, *others)


def _attend(Q, K, V, O, L, first, scale, causal, BM, BN, BD, BV):
    """For the BM queries from `first`, of one head of one sequence."""
    operands, keys = weights_dtype(V), len(K)
    q = te.load(Q, (first, 0), (BM, BD))
    out = te.zeros((BM, BV), te.float32)
    top = te.full((BM,), LOWEST, te.float32)
    total = error = te.zeros((BM,), te.float32)
    for n in range(0, min(keys, first + BM) if causal else keys, BN):
        scores = te.dot(q, te.load(K, (n, 0), (BN, BD)).T)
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
        v = te.load(V, (n, 0), (BN, BV)).astype(operands)
        out = te.dot(weights.astype(operands), v, out * decay[:, None])
    te.store(O, (first, 0), out * te.where(total == 0, 0, 1 / total)[:, None])
    if L is not None:
        te.store(L, first, te.fma(top, scale, te.log2(total) - error) * math.log(2))


@te.kernel(choose=forward_tiles)
def attention(
    Q: te.spec(("B", "H", "M", "D"), te.bfloat16),
    K: te.spec(("B", "G", "N", "D"), te.bfloat16),
    V: te.spec(("B", "G", "N", "E"), te.bfloat16),
    O: te.spec(("B", "H", "M", "E"), te.bfloat16),
    L=None,
    *,
    causal=False,
    BM=128,
    BN=128,
    BD=128,
    BV=None,
):
    """O = softmax(Q @ K.T / sqrt(dim)) @ V, on tensors of (batch, heads, length, dim).

    K and V may have fewer heads than Q, each serving a run of Q's. If `causal`, query m sees keys 0 to m.
    A query that sees no key gives zeros. O may be Q. L, if given, gets each query's log-sum-exp.
    """
    BV = BV or BD
    _check(Q, K, V, O, L, BD, BV)
    scale, tiles = exp2_scale(Q.shape[3]), te.cdiv(Q.shape[2], BM)
    for b, h, tile in te.grid(Q.shape[0], Q.shape[1], tiles):
        first = (tiles - 1 - tile) * BM  # the longest causal rows start first
        g, sums = h * K.shape[1] // Q.shape[1], None if L is None else L[b, h]
        _attend(Q[b, h], K[b, g], V[b, g], O[b, h], sums, first, scale, causal, BM, BN, BD, BV)


@te.kernel(choose=forward_tiles)
def attention_packed(
    Q: te.spec(("T", "H", "D"), te.bfloat16),
    K: te.spec(("T", "G", "D"), te.bfloat16),
    V: te.spec(("T", "G", "E"), te.bfloat16),
    Starts: te.spec(("B+1",), te.int32),
    O: te.spec(("T", "H", "E"), te.bfloat16),
    L=None,
    *,
    causal=False,
    BM=128,
    BN=128,
    BD=128,
    BV=None,
):
    """`attention` within sequences that lie end to end, on tensors of (tokens, heads, dim).

    Sequence b has the tokens from Starts[b] up to Starts[b + 1]. A token that is in none is not written.
    """
    BV = BV or BD
    _check(Q, K, V, O, L, BD, BV, Starts)
    scale, slots = exp2_scale(Q.shape[2]), count_slots(Starts, len(Q), BM)
    for h, slot in te.grid(Q.shape[1], slots):
        _, start, end, tile = find_tile(Starts, slots - 1 - slot, BM)
        g, sums = h * K.shape[1] // Q.shape[1], None if L is None else L[start:end, h]
        if 0 <= tile * BM < end - start:
            own = Q[start:end, h], K[start:end, g], V[start:end, g], O[start:end, h]
            _attend(*own, sums, tile * BM, scale, causal, BM, BN, BD, BV)
