"""`paper_kernels` in Triton 3.6, for contiguous tensors. Each launcher takes our kernel's arguments."""

from collections.abc import Callable
from functools import partial

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from .case import Run

LOG2E = tl.constexpr(1.4426950408889634)


def configured(launcher: Callable[..., Run], *configurations: dict[str, int]) -> dict[str, Run]:
    return {f"Triton {'/'.join(map(str, one.values()))}": launcher(**one) for one in configurations}


@triton.jit
def _mla(Q, Cache, Lengths, O, scale, heads, longest, BH: tl.constexpr, BN: tl.constexpr):
    b, h = tl.program_id(1), tl.program_id(0) * BH + tl.arange(0, BH)[:, None]
    dims, rope, keys = tl.arange(0, 512)[None, :], 512 + tl.arange(0, 64)[None, :], tl.arange(0, BN)
    q = tl.load(Q + (b * heads + h) * 576 + dims, h < heads, 0.0)
    q_rope = tl.load(Q + (b * heads + h) * 576 + rope, h < heads, 0.0)
    length = tl.load(Lengths + b)
    top, total = tl.full((BH,), -float("inf"), tl.float32), tl.zeros((BH,), tl.float32)
    acc = tl.zeros((BH, 512), tl.float32)
    for n in range(0, length, BN):
        rows, live = Cache + (b * longest + n + keys[:, None]) * 576, n + keys < length
        latent, k_rope = tl.load(rows + dims, live[:, None], 0.0), tl.load(rows + rope, live[:, None], 0.0)
        scores = tl.dot(q_rope, k_rope.T, tl.dot(q, latent.T))
        scores = tl.where(live[None, :], scores * (scale * LOG2E), -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        p, rescale = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        total, top = total * rescale + tl.sum(p, 1), new_top
        acc = tl.dot(p.to(latent.dtype), latent, acc * rescale[:, None])
    tl.store(O + (b * heads + h) * 512 + dims, acc / total[:, None], h < heads)


def mla_decode(q, cache, lengths, o, scale) -> dict[str, Run]:
    def launcher(BH: int, **options: int) -> Run:
        kernel = _mla[triton.cdiv(q.shape[1], BH), len(q)]
        return partial(kernel, q, cache, lengths, o, scale, q.shape[1], cache.shape[1], BH, **options)

    return configured(
        launcher, dict(BH=64, BN=64, num_warps=8, num_stages=2), dict(BH=32, BN=64, num_warps=8, num_stages=3)
    )


@triton.jit
def _conv(
    X, W, Y, pixels, SIDE: tl.constexpr, C: tl.constexpr, K: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    pixel = tl.program_id(0) // tl.cdiv(K, BN) * BM + tl.arange(0, BM)[:, None]
    f = tl.program_id(0) % tl.cdiv(K, BN) * BN + tl.arange(0, BN)
    p, q = pixel // SIDE % SIDE, pixel % SIDE
    steps: tl.constexpr = (C + 63) // 64
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(9 * steps):
        tap, c = k // steps, k % steps * 64 + tl.arange(0, 64)[None, :]
        r, s = tap // 3 - 1, tap % 3 - 1
        inside = (pixel < pixels) & (p + r >= 0) & (p + r < SIDE) & (q + s >= 0) & (q + s < SIDE)
        patch = tl.load(X + (pixel + r * SIDE + s) * C + c, inside & (c < C), 0.0)
        w = tl.load(W + (f[:, None] * 9 + tap) * C + c, (f[:, None] < K) & (c < C), 0.0)
        acc = tl.dot(patch, w.T, acc)
    tl.store(Y + pixel * K + f[None, :], acc, (pixel < pixels) & (f[None, :] < K))


def conv2d(x, w, y) -> dict[str, Run]:
    """For square images and 3 x 3 filters."""

    def launcher(BM: int, BN: int, **options: int) -> Run:
        kernel = _conv[(triton.cdiv(len(y), BM) * triton.cdiv(len(w), BN),)]
        return partial(kernel, x, w, y, len(y), x.shape[1], x.shape[3], len(w), BM, BN, **options)

    return configured(
        launcher,
        dict(BM=128, BN=256, num_warps=8, num_stages=4),
        dict(BM=128, BN=128, num_warps=4, num_stages=3),
    )


@triton.jit
def _scan(X, B, C, Dt, Decay, States, Skip, Y, length, HEADS: tl.constexpr, BM: tl.constexpr):
    m, h, b = tl.program_id(0) * BM, tl.program_id(1), tl.program_id(2)
    rows, p, n = m + tl.arange(0, BM)[:, None], tl.arange(0, 64), tl.arange(0, 128)[None, :]
    line = (b * HEADS + h) * length
    c = tl.load(C + (b * length + rows) * 128 + n, rows < length, 0.0)
    decay = tl.load(Decay + line + rows, rows < length, 0.0) * LOG2E
    state = tl.load(
        States + (((b * tl.cdiv(length, 256) + m // 256) * HEADS + h) * 64 + p[:, None]) * 128 + n
    )
    acc = tl.dot(c, state.T) * tl.exp2(decay)
    for k in range(m // 256 * 256, m + BM, 64):
        keys = tl.multiple_of(k, 64) + tl.arange(0, 64)
        live, tokens = keys < length, b * length + keys[:, None]
        scores = tl.dot(c, tl.load(B + tokens * 128 + n, live[:, None], 0.0).T)
        scores *= tl.exp2(decay - tl.load(Decay + line + keys, live, 0.0)[None, :] * LOG2E)
        scores = tl.where(rows >= keys[None, :], scores * tl.load(Dt + line + keys, live, 0.0)[None, :], 0.0)
        x = tl.load(X + (tokens * HEADS + h) * 64 + p[None, :], live[:, None], 0.0)
        acc = tl.dot(scores.to(x.dtype), x, acc)
    own = ((b * length + rows) * HEADS + h) * 64 + p[None, :]
    tl.store(Y + own, acc + tl.load(X + own, rows < length).to(tl.float32) * tl.load(Skip + h), rows < length)


def mamba_chunk_scan(x, *rest) -> dict[str, Run]:
    batch, length, heads, _ = x.shape

    def launcher(BM: int, **options: int) -> Run:
        return partial(_scan[triton.cdiv(length, BM), heads, batch], x, *rest, length, heads, BM, **options)

    return configured(
        launcher, dict(BM=64, num_warps=4, num_stages=2), dict(BM=64, num_warps=4, num_stages=1)
    )


@triton.jit
def _threshold(Q, K, V, O, scale, threshold, KEYS: tl.constexpr, BM: tl.constexpr):
    m, h = tl.program_id(0) * BM, tl.program_id(1)
    q = Q.load([h, m, 0]).reshape(BM, 128)
    top, total = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, 128), tl.float32)
    scale *= LOG2E
    for n in range(0, KEYS, 128):
        scores = tl.dot(q, K.load([h, n, 0]).reshape(128, 128).T)
        if KEYS % 128 != 0:
            scores = tl.where(n + tl.arange(0, 128)[None, :] < KEYS, scores, -float("inf"))
        peak = tl.max(scores, 1) * scale
        if tl.max(peak - top) > -threshold * LOG2E:
            new_top = tl.maximum(top, peak)
            p, rescale = tl.exp2(scores * scale - new_top[:, None]), tl.exp2(top - new_top)
            total, top = total * rescale + tl.sum(p, 1), new_top
            acc = tl.dot(p.to(q.dtype), V.load([h, n, 0]).reshape(128, 128), acc * rescale[:, None])
    O.store([h, m, 0], (acc / total[:, None]).to(q.dtype).reshape(1, BM, 128))


def threshold_attention(q, k, v, o, scale, threshold) -> dict[str, Run]:
    def launcher(BM: int, **options: int) -> Run:
        tiles = [
            TensorDescriptor.from_tensor(x, [1, rows, 128])
            for x, rows in [(q, BM), (k, 128), (v, 128), (o, BM)]
        ]
        kernel = _threshold[triton.cdiv(q.shape[1], BM), len(q)]
        return partial(kernel, *tiles, scale, threshold, k.shape[1], BM, **options)

    return configured(
        launcher, dict(BM=128, num_warps=8, num_stages=3), dict(BM=64, num_warps=4, num_stages=2)
    )


@triton.jit
def _sgmv(X, A, B, Order, Segments, Y, scale, WIDTH: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr):
    segment = Segments + 3 * tl.program_id(1)
    adapter, places = (
        tl.load(segment),
        tl.load(segment + 1) + tl.program_id(0) * BM + tl.arange(0, BM)[:, None],
    )
    live, rank = places < tl.load(segment + 2), tl.arange(0, 16)
    rows = tl.load(Order + places, live, 0) * WIDTH
    low = tl.zeros((BM, 16), tl.float32)
    for k in range(0, WIDTH, BK):
        columns = k + tl.arange(0, BK)[None, :]
        a = tl.load(A + (adapter * 16 + rank[:, None]) * WIDTH + columns, columns < WIDTH, 0.0)
        low = tl.dot(tl.load(X + rows + columns, live & (columns < WIDTH), 0.0), a.T, low)
    shrunk = (low * scale).to(X.dtype.element_ty)
    for n in tl.range(0, WIDTH, BK, num_stages=3):  # naming the stages pipelines the loads of Y too
        columns = n + tl.arange(0, BK)[None, :]
        b = tl.load(B + (adapter * WIDTH + columns) * 16 + rank[:, None], columns < WIDTH, 0.0)
        mask = live & (columns < WIDTH)
        tl.store(Y + rows + columns, tl.load(Y + rows + columns, mask, 0.0) + tl.dot(shrunk, b), mask)


def lora_sgmv(x, a, b, order, segments, y, scale) -> dict[str, Run]:
    def launcher(BM: int, **options: int) -> Run:
        return partial(
            _sgmv[64 // BM, len(segments)], x, a, b, order, segments, y, scale, x.shape[1], BM, **options
        )

    return configured(
        launcher,
        dict(BM=64, BK=128, num_warps=4, num_stages=4),
        dict(BM=32, BK=128, num_warps=4, num_stages=4),
    )


@triton.jit
def _add_rows(Sum, Tiles, row, column, tile, rows, WIDTH: tl.constexpr, TMA: tl.constexpr):
    if TMA:
        Tiles.atomic_add([row, column], tile)
    else:
        r, c = row + tl.arange(0, 128)[:, None], column + tl.arange(0, 64)[None, :]
        tl.atomic_add(Sum + r * WIDTH + c, tile, (r < rows) & (c < WIDTH), sem="relaxed")


@triton.jit
def _cut(
    X, W, dXTiles, dWTiles, Labels, Lse, dX, dW, tokens, vocabulary, WIDTH: tl.constexpr, TMA: tl.constexpr
):
    m, n = tl.program_id(0) * 128, tl.program_id(1) * 128
    logits = tl.zeros((128, 128), tl.float32)
    for k in range(0, WIDTH, 64):
        logits = tl.dot(X.load([m, k]), W.load([n, k]).T, logits)
    rows = m + tl.arange(0, 128)
    p = tl.exp(logits - tl.load(Lse + rows, rows < tokens, 0.0)[:, None])
    hit = tl.load(Labels + rows, rows < tokens, 0)[:, None] == n + tl.arange(0, 128)[None, :]
    grad = tl.where(hit, p - 1, p).to(X.dtype)
    for k in range(0, WIDTH, 64):
        _add_rows(dX, dXTiles, m, k, tl.dot(grad, W.load([n, k])), tokens, WIDTH, TMA)
        _add_rows(dW, dWTiles, n, k, tl.dot(grad.T, X.load([m, k])), vocabulary, WIDTH, TMA)


def linear_cross_entropy_backward(x, w, labels, lse, dx, dw) -> dict[str, Run]:
    tiles = [TensorDescriptor.from_tensor(tensor, [128, 64]) for tensor in (x, w, dx, dw)]
    kernel = _cut[triton.cdiv(len(x), 128), triton.cdiv(len(w), 128)]
    launch = partial(
        kernel, *tiles, labels, lse, dx, dw, len(x), len(w), x.shape[1], num_warps=8, num_stages=3
    )
    return {"Triton atomics": partial(launch, TMA=False), "Triton TMA": partial(launch, TMA=True)}


@triton.jit
def _rotate(Source, Target, cos, sin, HEADS: tl.constexpr):
    half = tl.arange(0, HEADS)[:, None] * 128 + tl.arange(0, 64)[None, :]
    first, second = tl.load(Source + half).to(tl.float32), tl.load(Source + half + 64).to(tl.float32)
    tl.store(Target + half, first * cos - second * sin)
    tl.store(Target + half + 64, second * cos + first * sin)


@triton.jit
def _rope(QKV, CosSin, Positions, Slots, Q, KCache, VCache):
    t = tl.program_id(0)
    angles, slot = CosSin + tl.load(Positions + t) * 128 + tl.arange(0, 64)[None, :], tl.load(Slots + t)
    cos, sin, token = tl.load(angles), tl.load(angles + 64), QKV + t * 48 * 128
    _rotate(token, Q + t * 32 * 128, cos, sin, 32)
    if slot >= 0:
        v = tl.load(token + 40 * 128 + tl.arange(0, 1024))
        _rotate(token + 32 * 128, KCache + slot * 1024, cos, sin, 8)
        tl.store(VCache + slot * 1024 + tl.arange(0, 1024), v)


def rope_append(qkv, *rest) -> dict[str, Run]:
    return configured(partial(partial, _rope[(len(qkv),)], qkv, *rest), dict(num_warps=4), dict(num_warps=2))


@triton.jit
def _embedding(dY, Tokens, dTable, padding, count, WIDTH: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    tokens = tl.load(Tokens + rows, rows < count, padding)
    mask = (tokens != padding) & (columns < WIDTH)
    dy = tl.load(dY + rows * WIDTH + columns, mask).to(tl.float32)
    tl.atomic_add(dTable + tokens * WIDTH + columns, dy, mask, sem="relaxed")


def embedding_backward(dy, tokens, table, padding) -> dict[str, Run]:
    count, width = dy.shape

    def launcher(BM: int, BN: int) -> Run:
        kernel = _embedding[triton.cdiv(count, BM), triton.cdiv(width, BN)]
        return partial(kernel, dy, tokens, table, padding, count, width, BM, BN)

    return configured(launcher, dict(BM=16, BN=256), dict(BM=2, BN=512))
