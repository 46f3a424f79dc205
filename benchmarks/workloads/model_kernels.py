"""Ten staples of a language model's training and serving, as first written.

They take the default options. Make them faster by changing the compiler, and leave them as they are.
"""

import math

import tileexplore as te


@te.kernel
def row_dots(A, B, Dots, *, BM=128, D=128):
    for h, i in te.grid(A.shape[0], te.cdiv(A.shape[1], BM)):
        a, b = [te.load(T[h], (i * BM, 0), (BM, D)).astype(te.float32) for T in (A, B)]
        te.store(Dots[h], (i * BM,), (a * b).sum(axis=1))


@te.kernel
def attention_backward(Q, K, V, dO, Lse, Delta, dQ, dK, dV, scale, *, BQ=64, BK=128, D=128):
    """Causal attention's gradients. Scores are (key, query), so only dQ is shared between blocks."""
    heads, length, _ = Q.shape
    for h, j in te.grid(heads, te.cdiv(length, BK)):
        first = j * BK
        k, v = te.load(K[h], (first, 0), (BK, D)), te.load(V[h], (first, 0), (BK, D))
        dk = dv = te.zeros((BK, D), te.float32)
        for row in range(first, length, BQ):
            q, do = te.load(Q[h], (row, 0), (BQ, D)), te.load(dO[h], (row, 0), (BQ, D))
            seen = row + te.arange(BQ)[None, :] >= first + te.arange(BK)[:, None]
            p = te.where(seen, te.exp(scale * te.dot(k, q.T) - te.load(Lse[h], (row,), (BQ,))[None, :]), 0.0)
            dp = te.dot(v, do.T) - te.load(Delta[h], (row,), (BQ,))[None, :]
            ds = (scale * p * dp).astype(Q.dtype)
            dv = te.dot(p.astype(Q.dtype), do, dv)
            dk = te.dot(ds, q, dk)
            te.atomic_add(dQ[h], (row, 0), te.dot(ds.T, k))
        te.store(dK[h], (first, 0), dk)
        te.store(dV[h], (first, 0), dv)


@te.kernel
def paged_decode(Q, Keys, Values, Pages, Lengths, O, scale, *, BQ=16, BK=64, PAGE=16, D=128):
    """One new token of each sequence. A group of queries shares a head of the (page, slot, head) caches."""
    for s, h in te.grid(Lengths.shape[0], Keys.shape[2]):
        q, end = te.load(Q[s, h], (0, 0), (BQ, D)), Lengths[s]
        top, total, out = -math.inf, 1, te.zeros((BQ, D), te.float32)
        for first in range(0, end, BK):
            token = first + te.arange(BK)[:, None]
            page = te.gather(Pages[s], (token // PAGE,))
            place = (page, token % PAGE, te.arange(D)[None, :])
            k = te.gather(Keys[:, :, h], place, mask=token < end)
            v = te.gather(Values[:, :, h], place, mask=token < end)
            scores = te.where(end > token.T, te.dot(q, k.T), -math.inf)
            p, rescale, top, total = te.softmax_online(scores, top, total, scale=scale)
            out = te.dot(p.astype(Q.dtype), v, out * rescale)
        te.store(O[s, h], (0, 0), out / total)


@te.kernel
def moe_gemm(X, W, Routes, Owners, Y, *, CHOICES=2, BM=128, BN=128, BK=64):
    """Each BM routes go to one expert, their owner. Route r is a choice of token r // CHOICES; -1 pads."""
    for i, j in te.grid(len(Owners), te.cdiv(W.shape[1], BN)):
        route = te.load(Routes, (i * BM,), (BM,))[:, None]
        Expert = W[Owners[i]]
        y = te.zeros((BM, BN), te.float32)
        for k in range(0, W.shape[2], BK):
            x = te.gather(X, (route // CHOICES, te.arange(BK)[None, :] + k), mask=route >= 0)
            y = te.dot(x, te.load(Expert, (j * BN, k), (BN, BK)).T, y)
        te.scatter(Y, (route, te.arange(BN)[None, :] + j * BN), y, mask=route >= 0)


@te.kernel
def fp8_blockwise(X, W, XScales, WScales, Y, *, B=128):
    """X @ W.T as in DeepSeek-V3: X is scaled in strips of 1 x B, and W in squares of B x B."""
    for i, j in te.grid(te.cdiv(len(X), B), te.cdiv(len(W), B)):
        y = te.zeros((B, B), te.float32)
        for step in range(WScales.shape[1]):
            scales = WScales[j, step] * te.load(XScales[:, step], (i * B,), (B,))
            x, w = te.load(X, (i * B, step * B), (B, B)), te.load(W, (j * B, step * B), (B, B))
            y += scales[:, None] * te.dot(x, w.T)
        te.store(Y, (i * B, j * B), y)


@te.kernel
def swiglu(X, Gate, Up, Y, *, BM=128, BN=128, BK=64):
    """A gated MLP's first half, whose two products share each tile of X."""
    for i, j in te.grid(te.cdiv(len(X), BM), te.cdiv(Up.shape[1], BN)):
        g = u = te.zeros((BM, BN), te.float32)
        for k in range(0, len(Up), BK):
            x = te.load(X, (i * BM, k), (BM, BK))
            gate, up = [te.load(W, (k, j * BN), (BK, BN)) for W in (Gate, Up)]
            g, u = te.dot(x, gate, g), te.dot(x, up, u)
        te.store(Y, (i * BM, j * BN), u * g * te.sigmoid(g))


@te.kernel
def cross_entropy(Logits, Targets, Losses, *, BN=4096):
    """Two passes over a row: one for its loss, and one that replaces it by its gradient."""
    rows, classes = Logits.shape
    for i in te.grid(rows):
        Row, target = Logits[i], Targets[i]
        top, total = -math.inf, 0
        for first in range(0, classes, BN):
            z = te.load(Row, (first,), (BN,), fill=-math.inf).astype(te.float32)
            _, _, top, total = te.softmax_online(z, top, total)
        lse = te.log(total) + top
        te.store(Losses, (i,), lse - te.float32(Row[target]))
        for first in range(0, classes, BN):
            z = te.load(Row, (first,), (BN,)).astype(te.float32)
            te.store(Row, (first,), te.exp(z - lse) - (first + te.arange(BN) == target).astype(te.float32))


@te.kernel
def rmsnorm_backward(X, Gain, InverseRms, dY, dX, Shares, *, ROWS=64, BN=4096):
    """A block takes ROWS rows in turn, and leaves its share of the gain's gradient."""
    rows, width = X.shape
    for i in te.grid(len(Shares)):
        gain, share = te.load(Gain, (0,), (BN,)), te.zeros((BN,), te.float32)
        for r in range(i * ROWS, min(rows, i * ROWS + ROWS)):
            x, dy = [te.load(T[r], (0,), (BN,)).astype(te.float32) for T in (X, dY)]
            inverse = InverseRms[r]
            unit, dunit = x * inverse, dy * gain
            share += unit * dy
            te.store(dX[r], (0,), inverse * (dunit - te.sum(unit * dunit) / width * unit))
        te.store(Shares[i], (0,), share)


@te.kernel
def add_rows(X, Sums, *, BM=32, BN=128):
    for j in te.grid(te.cdiv(len(Sums), BN)):
        sums = te.zeros((BN,), te.float32)
        for row in range(0, len(X), BM):
            sums += te.load(X, (row, j * BN), (BM, BN)).sum(axis=0)
        te.store(Sums, (j * BN,), sums)


def philox(counters, seed):
    """The four words of Philox4x32-10 (Salmon et al., 2011) for each uint32 counter."""
    zero = te.zeros(counters.shape, te.uint32)
    words, keys = [counters, zero, zero, zero], [te.uint32(seed), te.uint32(seed >> 32)]
    for _ in [None] * 10:
        left, right = words[2].astype(te.uint64) * 0xCD9E8D57, words[0].astype(te.uint64) * 0xD2511F53
        words = [
            (left >> 32).astype(te.uint32) ^ words[1] ^ keys[0],
            left.astype(te.uint32),
            (right >> 32).astype(te.uint32) ^ words[3] ^ keys[1],
            right.astype(te.uint32),
        ]
        keys = [keys[0] + 0x9E3779B9, keys[1] + 0xBB67AE85]
    return words


@te.kernel
def dropout_residual(X, Skip, Y, rate, seed, *, BN=1024):
    """Dropout of X, plus Skip. Four neighbours share a counter."""
    for i in te.grid(te.cdiv(len(X), BN)):
        words = philox((te.arange(BN // 4) + i * (BN // 4)).astype(te.uint32), seed)
        uniform = (te.stack(words, axis=1).reshape((BN,)) >> 8).astype(te.float32) * (1 / 2**24)
        x, skip = [te.load(T, (i * BN,), (BN,)).astype(te.float32) for T in (X, Skip)]
        te.store(Y, (i * BN,), skip + te.where(uniform < rate, 0.0, x * (1 / (1 - rate))))


@te.kernel
def varlen_attention(Q, K, V, Starts, O, longest, scale, *, BQ=128, BK=128, D=128):
    """Causal attention within each of the sequences that lie end to end in (token, head, D)."""
    for s, h, i in te.grid(len(Starts) - 1, Q.shape[1], te.cdiv(longest, BQ)):
        begin, end = Starts[s], Starts[s + 1]
        row = begin + i * BQ
        if row < end:
            q, token = te.load(Q[:, h], (row, 0), (BQ, D)), row + te.arange(BQ)[:, None]
            top, total, out = -math.inf, 1, te.zeros((BQ, D), te.float32)
            for first in range(begin, min(end, row + BQ), BK):
                scores = te.dot(q, te.load(K[:, h], (first, 0), (BK, D)).T)
                scores = te.where(token >= first + te.arange(BK)[None, :], scores, -math.inf)
                p, rescale, top, total = te.softmax_online(scores, top, total, scale=scale)
                out = te.dot(p.astype(Q.dtype), te.load(V[:, h], (first, 0), (BK, D)), out * rescale)
            te.scatter(O[:, h], (token, te.arange(D)[None, :]), out / total, mask=token < end)


@te.kernel
def linear_attention(Q, K, V, O, scale, *, BT=64, D=128):
    """Causal attention with no softmax: pairwise within a chunk, and through a state from earlier ones."""
    for h in te.grid(len(Q)):
        state = te.zeros((D, D), te.float32)
        for first in range(0, Q.shape[1], BT):
            q, k, v = [te.load(T[h], (first, 0), (BT, D)) for T in (Q, K, V)]
            pairs = te.where(te.arange(BT)[None, :] > te.arange(BT)[:, None], 0.0, te.dot(q, k.T))
            out = te.dot(pairs.astype(Q.dtype), v, te.dot(q, state.astype(Q.dtype)))
            state = te.dot(k.T, v, state)
            te.store(O[h], (first, 0), scale * out)
