# Kernels are in the tile language, which mypy cannot type.
# mypy: ignore-errors
"""Attention of one new token in each sequence, over a paged cache of keys and values."""

import math

import tileexplore as te
from tileexplore.kernels.attention_tiles import decode_tiles
from tileexplore.kernels.flash import check_heads, weights_dtype
from tileexplore.kernels.precision import expect_float
from tileexplore.kernels.ragged import expect_indices

MERGED_PARTS = 32  # at a time


@te.kernel(choose=decode_tiles)
def paged_decode(
    Q: te.spec(("B", "H", "D"), te.bfloat16),
    K: te.spec(("PAGES", "PAGE", "G", "D"), te.bfloat16),
    V: te.spec(("PAGES", "PAGE", "G", "E"), te.bfloat16),
    Table: te.spec(("B", "N/PAGE"), te.int32),
    Lengths: te.spec(("B",), te.int32),
    P: te.spec(("B", "H", "S", "E+2"), te.float32),
    O: te.spec(("B", "H", "E"), te.bfloat16),
    *,
    BM=16,
    BN=64,
    BD=128,
    BV=None,
    BLOCKS=264,
    PAGE=16,
):
    """O[b] is the attention of Q[b] to Lengths[b] keys. Key n is K[Table[b, n // PAGE], n % PAGE].

    A block takes BM of the heads that share their keys. If that makes too few of BLOCKS, up to S blocks
    share a sequence. Their parts go to the scratch tensor P, and are merged in a fixed order. O may be Q.
    """
    BV = BV or BD
    check_heads(Q, K, V, BD, BV, heads_axis=2)
    expect_indices(Table, "Table")
    expect_indices(Lengths, "Lengths")
    expect_float(O, "O")
    (batch, heads, dim), (_, page, groups, width) = Q.shape, V.shape
    assert P.dtype is te.float32, f"P must be float32, got {P.dtype}"
    assert P.shape[3] == width + 2, f"P must have {width + 2} columns, got {P.shape[3]}"
    assert Table.shape[1] * PAGE <= 2**30, "a row of Table may cover at most 2**30 keys"
    te.assert_disjoint(P, Q, K, V, Table, Lengths)
    te.assert_disjoint(O, Q, K, V, Table, Lengths, P, unless_same=Q)
    assert page == PAGE, f"PAGE must be the size of K's pages, {page}, got {PAGE}"
    operands, scale = weights_dtype(V), (1 / te.sqrt(float(max(dim, 1)))).astype(te.float32)
    sharing, room = heads // groups, Table.shape[1] * page
    tiles = te.cdiv(sharing, BM)
    parts = max(min(BLOCKS // (batch * groups * tiles), P.shape[2], room // (2 * BN)), 1)

    for b, part, tile in te.grid(batch, parts, groups * tiles):
        g, first = tile // tiles, tile // tiles * sharing + tile % tiles * BM
        last, length = (g + 1) * sharing, min(max(int(Lengths[b]), 0), room)
        share = te.cdiv(length, parts * BN) * BN
        q = te.load(Q[b, :last], (first, 0), (BM, BD))
        top, total = te.full((BM, 1), -math.inf, te.float32), te.zeros((BM, 1), te.float32)
        out = te.zeros((BM, BV), te.float32)
        for n in range(part * share, min((part + 1) * share, length), BN):
            keys = te.int32(n) + te.arange(BN)
            live = keys < te.int32(length)
            pages = te.gather(Table, (b, keys // PAGE), mask=live)
            rows = pages[:, None], (keys % PAGE)[:, None], g
            k = te.gather(K, (*rows, te.arange(BD)[None, :]), mask=live[:, None])
            v = te.gather(V, (*rows, te.arange(BV)[None, :]), mask=live[:, None])
            scores = te.where(live[None, :], te.dot(q, k.T) * scale, -math.inf)
            weights, rescale, top, total = te.softmax_online(scores, top, total)
            out = te.dot(weights.astype(operands), v.astype(operands), out * rescale)
        if parts == 1:
            te.store(O[b, :last], (first, 0), out * te.where(total == 0, 0, 1 / total))
        else:
            te.store(P[b, :last, part, :width], (first, 0), out)
            te.store(P[b, :last, part], (first, width), top)
            te.store(P[b, :last, part], (first, width + 1), total)

    for b, h in te.grid(batch if parts > 1 else 0, heads):
        own = P[b, h, :parts]
        top, total, out = -math.inf, 0, te.zeros((1, BV), te.float32)
        for s in range(0, parts, MERGED_PARTS):
            tops = te.load(own, (s, width), (MERGED_PARTS, 1), fill=-math.inf)
            weights, rescale, top, _ = te.softmax_online(tops, top, axis=0)
            totals, outs = (te.load(own, (s, at), (MERGED_PARTS, n)) for at, n in ((width + 1, 1), (0, BV)))
            total = total * rescale + te.sum(weights * totals, axis=0, keepdims=True)
            out = out * rescale + te.sum(weights * outs, axis=0, keepdims=True)
        te.store(O[b], (h, 0), out * te.where(total == 0, 0, 1 / total))
