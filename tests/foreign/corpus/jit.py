"""Triton kernels whose wavefronts and sectors Nsight Compute has counted."""

import triton
import triton.language as tl


@triton.jit
def scale(X, Y, n, step, factor, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Y + i, tl.load(X + i * step, mask=i < n) * factor, mask=i < n)


@triton.jit
def flip(X, Y, rows, columns, BM: tl.constexpr, BN: tl.constexpr):
    r = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    c = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    inside = (r < rows) & (c < columns)
    tl.store(Y + c * rows + r, tl.load(X + r * columns + c, mask=inside), mask=inside)


@triton.jit
def normalized(x):
    powers = tl.exp(x - tl.max(x, 0))
    return powers / tl.sum(powers, 0)


@triton.jit
def softmax(X, Y, width, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    x = tl.load(X + tl.program_id(0) * width + i, mask=i < width, other=-float("inf"))
    tl.store(Y + tl.program_id(0) * width + i, normalized(x.to(tl.float32)), mask=i < width)


@triton.jit
def column_sums(X, Y, rows, columns, BM: tl.constexpr, BN: tl.constexpr):
    c = tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, rows, BM):
        total += tl.load(X + (start + tl.arange(0, BM))[:, None] * columns + c[None, :])
    tl.store(Y + c, tl.sum(total, 0))


@triton.jit
def running_sums(X, Y, BM: tl.constexpr, BN: tl.constexpr, AXIS: tl.constexpr):
    i = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * BN + tl.arange(0, BN)[None, :]
    tl.store(Y + i, tl.cumsum(tl.load(X + i), AXIS))


@triton.jit
def product(
    A, B, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr = None
):
    r = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    c = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    k = tl.arange(0, BK)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        a = tl.load(A + r * K + start + k[None, :], mask=(r < M) & (start + k[None, :] < K), other=0)
        b = tl.load(B + (start + k[:, None]) * N + c, mask=(c < N) & (start + k[:, None] < K), other=0)
        total = tl.dot(a, b, total, input_precision=PRECISION)
    tl.store(C + r * N + c, total, mask=(r < M) & (c < N))


@triton.jit
def look_up(Table, Ids, Y, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    r, c = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, WIDTH)[None, :]
    tl.store(Y + r[:, None] * WIDTH + c, tl.load(Table + tl.load(Ids + r)[:, None] * WIDTH + c))


@triton.jit
def permute(X, Order, Y, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Y + i, tl.gather(tl.load(X + i), tl.load(Order + i), 0))


@triton.jit
def best_of_rows(X, Best, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    r, c = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, BLOCK)[None, :]
    x = tl.load(X + r[:, None] * width + c, mask=c < width, other=-float("inf"))
    tl.store(Best + r, tl.argmax(x, 1))


@triton.jit
def attend(Q, K, V, O, length, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    r, d = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    q = tl.load(Q + r[:, None] * D + d[None, :])
    peak, total = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
    out = tl.zeros((BM, D), tl.float32)
    for start in range(0, length, BN):
        at = (start + tl.arange(0, BN))[:, None] * D + d[None, :]
        scores = tl.dot(q, tl.trans(tl.load(K + at)))
        higher = tl.maximum(peak, tl.max(scores, 1))
        powers, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        out = tl.dot(powers.to(tl.float16), tl.load(V + at), out * fade[:, None])
        peak, total = higher, total * fade + tl.sum(powers, 1)
    tl.store(O + r[:, None] * D + d[None, :], out / total[:, None])


@triton.jit
def sort_rows(X, Y, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Y + i, tl.sort(tl.load(X + i)))
