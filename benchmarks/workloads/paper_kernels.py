"""Eight kernels from papers and from inference and training libraries, as first written.

They take the default options. Make them faster by changing the compiler, and leave them as they are.
"""

import math

import tileexplore as te


@te.kernel
def mla_decode(Q, Cache, Lengths, O, scale, *, BH=64, BN=64, LATENT=512, ROPE=64):
    """DeepSeek's multi-head latent attention. All heads share one cache, whose latent part is K and V."""
    for b, i in te.grid(Q.shape[0], te.cdiv(Q.shape[1], BH)):
        q = te.load(Q[b], (i * BH, 0), (BH, LATENT))
        q_rope = te.load(Q[b], (i * BH, LATENT), (BH, ROPE))
        length = Lengths[b]
        top, total, acc = -math.inf, 0, te.zeros((BH, LATENT), te.float32)
        for n in range(0, length, BN):
            latent = te.load(Cache[b], (n, 0), (BN, LATENT))
            k_rope = te.load(Cache[b], (n, LATENT), (BN, ROPE))
            scores = te.dot(q_rope, k_rope.T, te.dot(q, latent.T))
            scores = te.where(n + te.arange(BN)[None, :] < length, scores * scale, -math.inf)
            p, rescale, top, total = te.softmax_online(scores, top, total)
            acc = te.dot(p.astype(Cache.dtype), latent, acc * rescale)
        te.store(O[b], (i * BH, 0), acc / total)


@te.kernel
def conv2d(X, W, Y, *, PAD=1, BM=128, BN=128, BK=64):
    """An implicit GEMM. X is NHWC, W is (filter, row, column, channel), and Y is (pixel, filter)."""
    images, height, width, channels = X.shape
    filters, rows, columns, _ = W.shape
    out_height, out_width = height + 2 * PAD - rows + 1, width + 2 * PAD - columns + 1
    steps = te.cdiv(channels, BK)
    for i, j in te.grid(te.cdiv(images * out_height * out_width, BM), te.cdiv(filters, BN)):
        pixel = i * BM + te.arange(BM)[:, None]
        image, p, q = pixel // (out_height * out_width), pixel // out_width % out_height, pixel % out_width
        acc = te.zeros((BM, BN), te.float32)
        for k in range(rows * columns * steps):
            r, s, c = k // steps // columns, k // steps % columns, k % steps * BK
            y, x = p + r - PAD, q + s - PAD
            inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
            patch = te.gather(X, (image, y, x, c + te.arange(BK)[None, :]), mask=inside)
            acc = te.dot(patch, te.load(W[:, r, s], (j * BN, c), (BN, BK)).T, acc)
        te.store(Y, (i * BM, j * BN), acc)


@te.kernel
def mamba_chunk_scan(X, B, C, Dt, Decay, States, Skip, Y, *, CHUNK=256, BM=64, BK=64, P=64, N=128):
    """Mamba-2's outputs, from each chunk's first state. Decay is the running sum of A * dt in a chunk."""
    for b, h, i in te.grid(X.shape[0], X.shape[2], te.cdiv(X.shape[1], BM)):
        m = i * BM
        chunk = m // CHUNK
        c = te.load(C[b], (m, 0), (BM, N))
        decay = te.load(Decay[b, h], (m,), (BM,))[:, None]
        state = te.load(States[b, chunk, h], (0, 0), (P, N))
        acc = te.dot(c, state.T) * te.exp(decay)
        for k in range(chunk * CHUNK, m + BM, BK):
            scores = te.dot(c, te.load(B[b], (k, 0), (BK, N)).T)
            scores *= te.exp(decay - te.load(Decay[b, h], (k,), (BK,))[None, :])
            scores *= te.load(Dt[b, h], (k,), (BK,))[None, :]
            scores = te.where(m + te.arange(BM)[:, None] >= k + te.arange(BK)[None, :], scores, 0.0)
            acc = te.dot(scores.astype(X.dtype), te.load(X[b, :, h], (k, 0), (BK, P)), acc)
        x = te.load(X[b, :, h], (m, 0), (BM, P))
        te.store(Y[b, :, h], (m, 0), acc + x.astype(te.float32) * Skip[h])


@te.kernel
def threshold_attention(Q, K, V, O, scale, threshold, *, BM=128, BN=128, D=128):
    """Attention that skips a block of keys if, in each row, it lies `threshold` under the maximum so far."""
    for h, i in te.grid(Q.shape[0], te.cdiv(Q.shape[1], BM)):
        q = te.load(Q[h], (i * BM, 0), (BM, D))
        top = te.full((BM, 1), -math.inf, te.float32)
        total = te.zeros((BM, 1), te.float32)
        acc = te.zeros((BM, D), te.float32)
        for n in range(0, K.shape[1], BN):
            scores = te.dot(q, te.load(K[h], (n, 0), (BN, D)).T) * scale
            scores = te.where(n + te.arange(BN)[None, :] < K.shape[1], scores, -math.inf)
            peak = te.max(scores, axis=1, keepdims=True)
            if te.max(peak - top) > -threshold:
                new_top = te.maximum(top, peak)
                p, rescale = te.exp(scores - new_top), te.exp(top - new_top)
                total = total * rescale + te.sum(p, axis=1, keepdims=True)
                acc = te.dot(p.astype(V.dtype), te.load(V[h], (n, 0), (BN, D)), acc * rescale)
                top = new_top
        te.store(O[h], (i * BM, 0), acc / total)


@te.kernel
def lora_sgmv(X, A, B, Order, Segments, Y, scale, *, BM=64, BN=128, BK=128, RANK=16):
    """Y[t] += scale * X[t] @ A[a].T @ B[a].T. A segment is (a, start, end): up to BM tokens t of Order."""
    for i in te.grid(Segments.shape[0]):
        adapter, start, end = Segments[i, 0], Segments[i, 1], Segments[i, 2]
        tokens = te.load(Order, (start,), (BM,))[:, None]
        live = start + te.arange(BM)[:, None] < end
        low = te.zeros((BM, RANK), te.float32)
        for k in range(0, X.shape[1], BK):
            x = te.gather(X, (tokens, k + te.arange(BK)[None, :]), mask=live)
            low = te.dot(x, te.load(A[adapter], (0, k), (RANK, BK)).T, low)
        shrunk = (low * scale).astype(X.dtype)
        for n in range(0, Y.shape[1], BN):
            where = (tokens, n + te.arange(BN)[None, :])
            update = te.dot(shrunk, te.load(B[adapter], (n, 0), (BN, RANK)).T)
            te.scatter(Y, where, te.gather(Y, where, mask=live) + update, mask=live)


@te.kernel
def linear_cross_entropy_backward(X, W, Labels, Lse, dX, dW, *, BM=128, BN=128, BK=64):
    """Cut Cross-Entropy's backward pass: a tile of logits is made again, used twice and never stored."""
    for j, i in te.grid(te.cdiv(W.shape[0], BN), te.cdiv(X.shape[0], BM)):
        logits = te.zeros((BM, BN), te.float32)
        for k in range(0, X.shape[1], BK):
            logits = te.dot(te.load(X, (i * BM, k), (BM, BK)), te.load(W, (j * BN, k), (BN, BK)).T, logits)
        p = te.exp(logits - te.load(Lse, (i * BM,), (BM,))[:, None])
        hit = te.load(Labels, (i * BM,), (BM,))[:, None] == j * BN + te.arange(BN)[None, :]
        grad = te.where(hit, p - 1, p).astype(X.dtype)
        for k in range(0, X.shape[1], BK):
            te.atomic_add(dX, (i * BM, k), te.dot(grad, te.load(W, (j * BN, k), (BN, BK))))
            te.atomic_add(dW, (j * BN, k), te.dot(grad.T, te.load(X, (i * BM, k), (BM, BK))))


def rotated(x, cos, sin):
    """Rotates each element of a head's first half with its partner in the second."""
    half = x.shape[1] // 2
    first, second = x[:, :half].astype(te.float32), x[:, half:].astype(te.float32)
    return te.concatenate([first * cos - second * sin, second * cos + first * sin], axis=1)


@te.kernel
def rope_append(QKV, CosSin, Positions, Slots, Q, KCache, VCache, *, HEADS=32, KV_HEADS=8, D=128):
    """Rotates a token's Q and K, and puts K and V in its slot of a paged cache. Padding has the slot -1."""
    page = KCache.shape[1]
    for t in te.grid(QKV.shape[0]):
        position, slot = Positions[t], Slots[t]
        cos = te.load(CosSin, (position, 0), (1, D // 2))
        sin = te.load(CosSin, (position, D // 2), (1, D // 2))
        te.store(Q[t], (0, 0), rotated(te.load(QKV[t], (0, 0), (HEADS, D)), cos, sin))
        if slot >= 0:
            k = te.load(QKV[t], (HEADS, 0), (KV_HEADS, D))
            v = te.load(QKV[t], (HEADS + KV_HEADS, 0), (KV_HEADS, D))
            te.store(KCache[slot // page, slot % page], (0, 0), rotated(k, cos, sin))
            te.store(VCache[slot // page, slot % page], (0, 0), v)


@te.kernel
def embedding_backward(dY, Tokens, dTable, padding, *, BM=32, BN=256):
    """Adds each token's gradient to its row of the table's, unless the token is padding."""
    for i, j in te.grid(te.cdiv(dY.shape[0], BM), te.cdiv(dY.shape[1], BN)):
        tokens = te.load(Tokens, (i * BM,), (BM,), fill=padding)[:, None]
        dy = te.load(dY, (i * BM, j * BN), (BM, BN)).astype(te.float32)
        te.scatter(
            dTable, (tokens, j * BN + te.arange(BN)[None, :]), dy, mask=tokens != padding, combine="add"
        )
