"""More kernels that the register estimate is fitted to."""

import math

import tileexplore as te
from support.registers.fitting import cases, matrix, vector


@te.kernel
def linear(A, B, Bias, C, *, BM, BN, BK):
    for i, j in te.grid(te.cdiv(C.shape[0], BM), te.cdiv(C.shape[1], BN)):
        acc = te.zeros((BM, BN), te.float32)
        for k in range(0, A.shape[1], BK):
            acc = te.dot(te.load(A, (i * BM, k), (BM, BK)), te.load(B, (j * BN, k), (BN, BK)).T, acc)
        te.store(C, (i * BM, j * BN), te.maximum(acc + te.load(Bias, (j * BN,), (BN,))[None, :], 0))


@te.kernel
def gated(A, B, G, C, *, BM, BN, BK):
    for i, j in te.grid(te.cdiv(C.shape[0], BM), te.cdiv(C.shape[1], BN)):
        up, gate = te.zeros((BM, BN), te.float32), te.zeros((BM, BN), te.float32)
        for k in range(0, A.shape[1], BK):
            a = te.load(A, (i * BM, k), (BM, BK))
            up = te.dot(a, te.load(B, (k, j * BN), (BK, BN)), up)
            gate = te.dot(a, te.load(G, (k, j * BN), (BK, BN)), gate)
        te.store(C, (i * BM, j * BN), up * te.maximum(gate, 0))


@te.kernel
def batched(A, B, C, *, BM, BN, BK):
    for n, i, j in te.grid(C.shape[0], te.cdiv(C.shape[1], BM), te.cdiv(C.shape[2], BN)):
        acc = te.zeros((BM, BN), te.float32)
        for k in range(0, A.shape[1], BK):
            acc += te.load(A[n], (k, i * BM), (BK, BM)).T @ te.load(B[n], (k, j * BN), (BK, BN))
        te.store(C[n], (i * BM, j * BN), acc)


@te.kernel
def causal_retention(Q, K, V, Out, *, BM, BN, D):
    for i in te.grid(te.cdiv(Q.shape[0], BM)):
        q, out = te.load(Q, (i * BM, 0), (BM, D)), te.zeros((BM, D), te.float32)
        for n in range(0, (i + 1) * BM, BN):
            s = te.dot(q, te.load(K, (n, 0), (BN, D)).T)
            s = te.where((i * BM + te.arange(BM))[:, None] >= (n + te.arange(BN))[None, :], s, 0)
            out = te.dot(s.astype(V.dtype), te.load(V, (n, 0), (BN, D)), out)
        te.store(Out, (i * BM, 0), out)


@te.kernel
def rmsnorm(X, W, Y, *, M, N):
    for i in te.grid(te.cdiv(X.shape[0], M)):
        x = te.load(X, (i * M, 0), (M, N)).astype(te.float32)
        scale = te.rsqrt(te.sum(x * x, axis=1, keepdims=True) / X.shape[1] + 1e-6)
        te.store(Y, (i * M, 0), x * scale * te.load(W, (0,), (N,)))


@te.kernel
def logsumexp(X, Y, *, M, N):
    for i in te.grid(te.cdiv(X.shape[0], M)):
        top, total = te.full((M,), -math.inf, te.float32), te.zeros((M,), te.float32)
        for j in range(0, X.shape[1], N):
            x = te.load(X, (i * M, j), (M, N), fill=-math.inf)
            new_top = te.maximum(top, te.max(x, axis=1))
            total = total * te.exp(top - new_top) + te.sum(te.exp(x - new_top[:, None]), axis=1)
            top = new_top
        te.store(Y, (i * M,), top + te.log(total))


@te.kernel
def matvec(A, X, Y, *, M, N):
    for i in te.grid(te.cdiv(A.shape[0], M)):
        total = te.zeros((M, N), te.float32)
        for j in range(0, A.shape[1], N):
            total += te.load(A, (i * M, j), (M, N)) * te.load(X, (j,), (N,))
        te.store(Y, (i * M,), te.sum(total, axis=1))


@te.kernel
def momentum(W, Grad, Speed, *, N):
    for i in te.grid(te.cdiv(W.shape[0], N)):
        speed = 0.9 * te.load(Speed, (i * N,), (N,)) + te.load(Grad, (i * N,), (N,))
        weight = te.load(W, (i * N,), (N,)) - 0.01 * speed
        te.store(Speed, (i * N,), speed)
        te.store(W, (i * N,), weight)


@te.kernel
def quantize(X, Q, Scale, *, M, N):
    for i in te.grid(te.cdiv(X.shape[0], M)):
        x = te.load(X, (i * M, 0), (M, N)).astype(te.float32)
        top = te.max(abs(x), axis=1)
        te.store(Q, (i * M, 0), te.rint(x * (127 / top)[:, None]))
        te.store(Scale, (i * M,), top / 127)


@te.kernel
def symmetrize(X, Y, *, N):
    for i, j in te.grid(te.cdiv(X.shape[0], N), te.cdiv(X.shape[1], N)):
        upper, lower = te.load(X, (i * N, j * N), (N, N)), te.load(X, (j * N, i * N), (N, N))
        te.store(Y, (i * N, j * N), (upper + lower.T) * 0.5)


@te.kernel
def split_k(A, B, C, *, BM, BN, BK):
    for part, i, j in te.grid(4, te.cdiv(C.shape[0], BM), te.cdiv(C.shape[1], BN)):
        acc = te.zeros((BM, BN), te.float32)
        for k in range(part * BK, A.shape[1], 4 * BK):
            acc = te.dot(te.load(A, (i * BM, k), (BM, BK)), te.load(B, (k, j * BN), (BK, BN)), acc)
        te.atomic_add(C, (i * BM, j * BN), acc)


@te.kernel
def gram(A, Scale, C, *, BM, BN, BK):
    for i, j in te.grid(te.cdiv(C.shape[0], BM), te.cdiv(C.shape[1], BN)):
        acc = te.zeros((BM, BN), te.float32)
        for k in range(0, A.shape[0], BK):
            acc = te.dot(te.load(A, (k, i * BM), (BK, BM)).T, te.load(A, (k, j * BN), (BK, BN)), acc)
        te.store(C, (i * BM, j * BN), acc * te.load(Scale, (i * BM,), (BM,))[:, None])


@te.kernel
def best_match(Q, K, Best, *, BM, BN, D):
    for i in te.grid(te.cdiv(Q.shape[0], BM)):
        q, best = te.load(Q, (i * BM, 0), (BM, D)), te.full((BM,), -math.inf, te.float32)
        for n in range(0, K.shape[0], BN):
            best = te.maximum(best, te.max(te.dot(q, te.load(K, (n, 0), (BN, D)).T), axis=1))
        te.store(Best, (i * BM,), best)


@te.kernel
def two_layers(X, Up, Down, Y, *, BM, BN, D):
    for i in te.grid(te.cdiv(X.shape[0], BM)):
        x, y = te.load(X, (i * BM, 0), (BM, D)), te.zeros((BM, D), te.float32)
        for n in range(0, Up.shape[1], BN):
            hidden = te.maximum(te.dot(x, te.load(Up, (0, n), (D, BN))), 0)
            y = te.dot(hidden.astype(X.dtype), te.load(Down, (n, 0), (BN, D)), y)
        te.store(Y, (i * BM, 0), y + x)


@te.kernel
def softmax_backward(P, Grad, Out, *, M, N):
    for i in te.grid(te.cdiv(P.shape[0], M)):
        p, grad = te.load(P, (i * M, 0), (M, N)), te.load(Grad, (i * M, 0), (M, N))
        te.store(Out, (i * M, 0), p * (grad - te.sum(p * grad, axis=1, keepdims=True)))


@te.kernel
def rescale(X, Y, *, M, N):
    for i in te.grid(te.cdiv(X.shape[0], M)):
        x = te.load(X, (i * M, 0), (M, N)).astype(te.float32)
        low, high = te.min(x, axis=1, keepdims=True), te.max(x, axis=1, keepdims=True)
        te.store(Y, (i * M, 0), (x - low) * (1 / (high - low)))


@te.kernel
def rotary(X, Cos, Sin, Y, *, M, N):
    for i in te.grid(te.cdiv(X.shape[0], M)):
        a, b = te.load(X, (i * M, 0), (M, N)), te.load(X, (i * M, N), (M, N))
        cos, sin = te.load(Cos, (i * M, 0), (M, N)), te.load(Sin, (i * M, 0), (M, N))
        te.store(Y, (i * M, 0), a * cos - b * sin)
        te.store(Y, (i * M, N), a * sin + b * cos)


@te.kernel
def decay(X, Y, *, M, N):
    for i, j in te.grid(te.cdiv(X.shape[1], M), te.cdiv(X.shape[2], N)):
        state = te.zeros((M, N), te.float32)
        for t in range(X.shape[0]):
            state = 0.9 * state + te.load(X[t], (i * M, j * N), (M, N))
            te.store(Y[t], (i * M, j * N), state)


@te.kernel
def smooth(X, Y, *, N):
    for i in te.grid(te.cdiv(X.shape[0], N)):
        left, middle, right = (te.load(X, (i * N + shift,), (N,)) for shift in (-4, 0, 4))
        te.store(Y, (i * N,), 0.25 * (left + right) + 0.5 * middle)


@te.kernel
def squared_error(X, Y, Loss, *, M, N):
    for i, j in te.grid(te.cdiv(X.shape[0], M), te.cdiv(X.shape[1], N)):
        error = te.load(X, (i * M, j * N), (M, N)) - te.load(Y, (i * M, j * N), (M, N))
        te.atomic_add(Loss, (i * M,), te.sum(error * error, axis=1))


_half, _single, _row = matrix(te.float16), matrix(te.float32), vector(te.float32)
_stack = te.spec((8, 1024, 1024), te.float16)
_MATMULS = [(64, 64, 64, 4), (128, 128, 32, 8), (128, 128, 64, 4), (256, 128, 64, 8), (256, 128, 32, 4)]
_GATED = [(64, 64, 32, 4), (128, 64, 64, 8), (128, 128, 32, 8), (128, 128, 32, 4)]
_ROWS = [(1, 2048, 4), (2, 2048, 4), (2, 4096, 8), (4, 2048, 4), (1, 16384, 8), (8, 2048, 4)]
_STRIPS = [(4, 256, 4), (8, 256, 4), (8, 512, 4), (16, 512, 8), (16, 512, 4), (32, 1024, 4)]

MORE_FITTING = [
    *cases(linear, (_half, _half, vector(te.float16), _half), "BM BN BK warps", _MATMULS),
    *cases(gated, (_half,) * 4, "BM BN BK warps", _GATED),
    *cases(batched, (_stack,) * 3, "BM BN BK warps", [(64, 128, 64, 4), *_MATMULS[1:4]]),
    *cases(causal_retention, (_half,) * 4, "BM BN D warps", [(64, 64, 64, 4), (128, 64, 128, 8)]),
    *cases(rmsnorm, (_half, vector(te.float16), _half), "M N warps", _ROWS, None),
    *cases(logsumexp, (_single, _row), "M N warps", _STRIPS, None),
    *cases(matvec, (_single, _row, _row), "M N warps", _STRIPS, None),
    *cases(momentum, (_row,) * 3, "N warps", [(512, 4), (2048, 4), (4096, 8), (4096, 4)], None),
    *cases(quantize, (_half, matrix(te.int8), _row), "M N warps", _ROWS[:5], None),
    *cases(symmetrize, (_single,) * 2, "N warps", [(32, 4), (64, 8), (64, 4), (128, 16)], None),
    # Close to the limit, on either side.
    *cases(gated, (_half,) * 4, "BM BN BK warps", [(128, 96, 32, 4), (128, 112, 64, 4)]),
    *cases(rmsnorm, (_half, vector(te.float16), _half), "M N warps", [(12, 2048, 4), (16, 2048, 4)], None),
    *cases(quantize, (_half, matrix(te.int8), _row), "M N warps", [(32, 1536, 32), (16, 3584, 16)], None),
    *cases(momentum, (_row,) * 3, "N warps", [(12288, 4), (16384, 4)], None),
]

_steps = te.spec((8, 1024, 1024), te.float32)
_PRODUCTS = [(64, 64, 64, 4), (128, 128, 32, 8), (128, 128, 64, 4), (256, 128, 32, 8), (256, 128, 32, 4)]
_FUSED = [(64, 64, 64, 4), (128, 64, 128, 8), (128, 128, 64, 4), (128, 128, 128, 4)]
_WIDE = [(1, 2048, 4), (2, 2048, 4), (2, 4096, 8), (4, 2048, 4), (6, 2048, 4), (8, 2048, 4), (16, 2048, 4)]
_BLOCKS = [(16, 64, 4), (32, 64, 4), (64, 64, 8), (64, 64, 4), (128, 64, 4), (128, 128, 4)]

MORE_FITTING += [
    *cases(split_k, (_half, _half, _single), "BM BN BK warps", _PRODUCTS[:4]),
    *cases(gram, (_half, _row, _half), "BM BN BK warps", _PRODUCTS),
    *cases(best_match, (_half, _half, _row), "BM BN D warps", _FUSED[:3]),
    *cases(two_layers, (_half,) * 4, "BM BN D warps", _FUSED),
    *cases(softmax_backward, (_single,) * 3, "M N warps", _WIDE[:6], None),
    *cases(rescale, (_half,) * 2, "M N warps", _WIDE, None),
    *cases(rotary, (_single,) * 4, "M N warps", _BLOCKS[:5], None),
    *cases(decay, (_steps,) * 2, "M N warps", _BLOCKS, None),
    *cases(smooth, (_row,) * 2, "N warps", [(1024, 4), (2048, 4), (4096, 4), (16384, 8), (16384, 4)], None),
    *cases(squared_error, (_single, _single, _row), "M N warps", _BLOCKS, None),
]
