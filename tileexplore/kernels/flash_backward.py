# Kernels are in the tile language, which mypy cannot type.
# mypy: ignore-errors
"""Attention, backward."""

import math

import tileexplore as te
from tileexplore.kernels.attention_tiles import backward_tiles
from tileexplore.kernels.flash import check_heads, exp2_scale, weights_dtype
from tileexplore.kernels.precision import expect_float, expect_float32_range

QUERIES, OUTPUTS = (te.spec(("B", "H", "M", dim), te.bfloat16) for dim in "DE")
KEYS, VALUES = (te.spec(("B", "G", "N", dim), te.bfloat16) for dim in "DE")
DELTA, SHIFT, TOP = range(3)  # the rows of R: sum(O * dO), what exp2 adds, and a huge head's top scores
HUGE = {2: 2.0**12, 4: 2.0**7}  # by the bytes of a weight: past it, the rounding of L would show
BLOCKS = 256  # that look for huge heads, at least
TILE = 4096  # elements, in the passes before and after the products


@te.kernel(choose=backward_tiles)
def attention_backward(
    Q: QUERIES,
    K: KEYS,
    V: VALUES,
    O: OUTPUTS,
    L: te.spec(("B", "H", "M"), te.float32),
    dO: OUTPUTS,
    R: te.spec(("B", "H", 3, "M"), te.float32),
    P: te.spec(("B", "H", "M", "D"), te.float32),
    dQ: QUERIES,
    dK: KEYS,
    dV: VALUES,
    *,
    causal=False,
    BM=64,
    BN=128,
    BD=128,
    BV=None,
):
    """The gradients of `attention`, from its O and L, and the gradient dO. R and P are scratch.

    A block owns BN keys and walks over the queries, so dK and dV stay in its registers. Its part of dQ is
    added to P atomically, in an order that varies. dQ may be P, if it is float32.
    """
    BV = BV or BD
    check_heads(Q, K, V, BD, BV)
    assert Q.dtype is K.dtype is V.dtype, (
        f"Q, K and V must have one dtype, got {Q.dtype}, {K.dtype} and {V.dtype}"
    )
    expect_float32_range(L, "L")
    for name, tensor in (("R", R), ("P", P)):
        assert tensor.dtype is te.float32, f"{name} must be float32, got {tensor.dtype}"
    for name, tensor in (("O", O), ("dO", dO), ("dQ", dQ), ("dK", dK), ("dV", dV)):
        expect_float(tensor, name)
    inputs = Q, K, V, O, L, dO
    te.assert_disjoint(R, *inputs)
    te.assert_disjoint(P, *inputs, R)
    te.assert_disjoint(dQ, *inputs, R, P, unless_same=P)
    te.assert_disjoint(dK, *inputs, R, P, dQ)
    te.assert_disjoint(dV, *inputs, R, P, dQ, dK)
    (batch, heads, queries, dim), (_, groups, keys, _) = Q.shape, K.shape
    operands, rows, sharing = weights_dtype(V), TILE // max(BD, BV), heads // groups
    rate, scale = exp2_scale(dim), (1 / te.sqrt(float(max(dim, 1)))).astype(te.float32)

    def masked(scores, n, m):
        """Scores are (keys, queries), so that what is made of them feeds dK and dV from registers."""
        key = n + te.arange(BN)[:, None]
        return te.where(
            (key < keys) & (key <= m + te.arange(BM)) if causal else key < keys, scores, -math.inf
        )

    for b, h, i in te.grid(batch, heads, te.cdiv(queries, rows)):
        o, do = (te.load(T[b, h], (i * rows, 0), (rows, BV)).astype(te.float32) for T in (O, dO))
        te.store(R[b, h, DELTA], i * rows, te.sum(o * do, axis=1))
        te.store(R[b, h, SHIFT], i * rows, te.load(L[b, h], i * rows, rows) * -math.log2(math.e))
        te.store(P[b, h], (i * rows, 0), te.zeros((rows, BD), te.float32))

    # The rounding of a huge L would scale a row's weights. Such a head finds its top scores and its sums
    # again, and keeps them apart. Any other is marked by a NaN.
    parts = min(te.cdiv(BLOCKS, batch * heads), te.cdiv(queries, BM))
    for b, h, part in te.grid(batch, heads, parts):
        largest = te.zeros(TILE, L.dtype)
        for m in range(0, queries, TILE):
            largest = te.maximum(largest, abs(te.load(L[b, h], m, TILE)))
        if te.max(largest) > HUGE[operands.itemsize]:
            for tile in range(part, te.cdiv(queries, BM), parts):
                m = tile * BM
                q = te.load(Q[b, h], (m, 0), (BM, BD)).astype(operands)
                top, total = -math.inf, 1
                for n in range(0, min(keys, m + BM) if causal else keys, BN):
                    k = te.load(K[b, h // sharing], (n, 0), (BN, BD)).astype(operands)
                    scores = masked(te.dot(k, q.T), n, m)
                    _, _, top, total = te.softmax_online(scores, top, total, axis=0, scale=scale)
                te.store(R[b, h, TOP], m, top[0])
                te.store(R[b, h, SHIFT], m, -te.log2(total[0]))
        elif part == 0:
            R[b, h, TOP, 0] = math.nan

    for b, g, j in te.grid(batch, groups, te.cdiv(keys, BN)):
        k = te.load(K[b, g], (j * BN, 0), (BN, BD)).astype(operands)
        v = te.load(V[b, g], (j * BN, 0), (BN, BV)).astype(operands)
        dk, dv = te.zeros((BN, BD), te.float32), te.zeros((BN, BV), te.float32)
        for h in range(g * sharing, (g + 1) * sharing):
            is_huge = not te.isnan(R[b, h, TOP, 0])
            for m in range(j * BN if causal else 0, queries, BM):
                q = te.load(Q[b, h], (m, 0), (BM, BD)).astype(operands)
                do = te.load(dO[b, h], (m, 0), (BM, BV)).astype(operands)
                scores, dweights = te.dot(k, q.T), te.dot(v, do.T)
                scores = masked(scores, j * BN, m)
                if is_huge:
                    scores = te.minimum(scores - te.load(R[b, h, TOP], m, BM, fill=math.inf), 0)
                weights = te.exp2(te.fma(scores, rate, te.load(R[b, h, SHIFT], m, BM)[None, :]))
                dv = te.dot(weights.astype(operands), do, dv)
                ds = (weights * (dweights - te.load(R[b, h, DELTA], m, BM))).astype(operands)
                dk = te.dot(ds, q, dk)
                te.atomic_add(P[b, h], (m, 0), te.dot(k.T, ds).T)  # measured quicker than ds.T @ k
        te.store(dK[b, g], (j * BN, 0), dk * scale)
        te.store(dV[b, g], (j * BN, 0), dv)

    for b, h, i in te.grid(batch, heads, te.cdiv(queries, rows)):
        te.store(dQ[b, h], (i * rows, 0), te.load(P[b, h], (i * rows, 0), (rows, BD)) * scale)
