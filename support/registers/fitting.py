"""The kernels that the register estimate's constants were fitted to."""

import math
from itertools import product
from typing import Any, NamedTuple

import tileexplore as te

EXTENT = 4096


class Case(NamedTuple):
    kernel: Any
    arguments: tuple
    options: dict

    def compile(self):
        return self.kernel.compile(*self.arguments, **self.options)

    def __str__(self):
        settings = " ".join(f"{name}={value}" for name, value in self.options.items())
        return f"{self.kernel.source.name} {self.arguments[0].dtype.short} {settings}"


def cases(kernel, arguments, names, rows, targets=("sm_90", "sm_80"), **fixed):
    """A case for each row of values and each target. With `targets=None`, the rows take two in turn."""
    pairs = product(rows, targets) if targets else zip(rows, ["sm_90", "sm_80"] * len(rows), strict=False)
    return [
        Case(kernel, arguments, {**dict(zip(names.split(), row, strict=True)), **fixed, "target": target})
        for row, target in pairs
    ]


def vector(dtype):
    return te.spec((EXTENT,), dtype)


def matrix(dtype):
    return te.spec((EXTENT, EXTENT), dtype)


@te.kernel
def gemm(A, B, C, *, BM=64, BN=64, BK=64):
    for i, j in te.grid(te.cdiv(C.shape[0], BM), te.cdiv(C.shape[1], BN)):
        acc = te.zeros((BM, BN), te.float32)
        for k in range(te.cdiv(A.shape[1], BK)):
            a = te.load(A, (i * BM, k * BK), (BM, BK))
            b = te.load(B, (k * BK, j * BN), (BK, BN))
            acc = te.dot(a, b, acc)
        te.store(C, (i * BM, j * BN), acc)


@te.kernel
def update(A, B, C, beta, *, BM, BN, BK):
    for i, j in te.grid(te.cdiv(C.shape[0], BM), te.cdiv(C.shape[1], BN)):
        acc = te.zeros((BM, BN), te.float32)
        for k in range(0, A.shape[1], BK):
            acc = te.dot(te.load(A, (i * BM, k), (BM, BK)), te.load(B, (k, j * BN), (BK, BN)), acc)
        te.store(C, (i * BM, j * BN), acc + beta * te.load(C, (i * BM, j * BN), (BM, BN)))


@te.kernel
def attend(Q, K, V, Out, *, BM, BN, D):
    for i in te.grid(te.cdiv(Q.shape[0], BM)):
        q = te.load(Q, (i * BM, 0), (BM, D))
        out, top = te.zeros((BM, D), te.float32), te.full((BM,), -math.inf, te.float32)
        total = te.zeros((BM,), te.float32)
        for n in range(0, K.shape[0], BN):
            s = te.dot(q, te.load(K, (n, 0), (BN, D)).T) * 0.125
            new_top = te.maximum(top, te.max(s, axis=1))
            p, scale = te.exp2(s - new_top[:, None]), te.exp2(top - new_top)
            out = te.dot(p.astype(V.dtype), te.load(V, (n, 0), (BN, D)), out * scale[:, None])
            total, top = total * scale + te.sum(p, axis=1), new_top
        te.store(Out, (i * BM, 0), out / total[:, None])


@te.kernel
def unrolled(X, Y, *, COUNT):
    """All its rows are live at once."""
    for i in te.grid(1):
        rows = [te.load(X, (i + k, 0), (1, 128)) for k in range(COUNT)]
        total = rows[0]
        for row in rows[1:]:
            total = total + row
        for k, row in enumerate(rows):
            te.store(Y, (i + k, 0), row / total)


@te.kernel
def axpy(X, Y, a, *, N):
    for i in te.grid(te.cdiv(X.shape[0], N)):
        te.store(Y, (i * N,), a * te.load(X, (i * N,), (N,)) + te.load(Y, (i * N,), (N,)))


@te.kernel
def silu(X, Y, *, M, N):
    for i, j in te.grid(te.cdiv(X.shape[0], M), te.cdiv(X.shape[1], N)):
        x = te.load(X, (i * M, j * N), (M, N)).astype(te.float32)
        te.store(Y, (i * M, j * N), x * te.sigmoid(x))


@te.kernel
def softmax(X, Y, *, M, N):
    for i in te.grid(te.cdiv(X.shape[0], M)):
        x = te.load(X, (i * M, 0), (M, N), fill=-math.inf).astype(te.float32)
        e = te.exp(x - te.max(x, axis=1, keepdims=True))
        te.store(Y, (i * M, 0), e / te.sum(e, axis=1, keepdims=True))


@te.kernel
def layernorm(X, W, Bias, Y, *, M, N):
    for i in te.grid(te.cdiv(X.shape[0], M)):
        x = te.load(X, (i * M, 0), (M, N)).astype(te.float32)
        centred = x - te.mean(x, axis=1, keepdims=True)
        scale = te.rsqrt(te.mean(centred * centred, axis=1, keepdims=True) + 1e-5)
        te.store(Y, (i * M, 0), centred * scale * te.load(W, (0,), (N,)) + te.load(Bias, (0,), (N,)))


@te.kernel
def transpose(X, Y, *, M, N):
    for i, j in te.grid(te.cdiv(X.shape[0], M), te.cdiv(X.shape[1], N)):
        te.store(Y, (j * N, i * M), te.load(X, (i * M, j * N), (M, N)).T)


@te.kernel
def column_sums(X, Y, *, M, N):
    for j in te.grid(te.cdiv(X.shape[1], N)):
        total = te.zeros((M, N), te.float32)
        for i in range(0, X.shape[0], M):
            total += te.load(X, (i, j * N), (M, N))
        te.store(Y, (j * N,), te.sum(total, axis=0))


@te.kernel
def running_sums(X, Y, *, M, N):
    for i in te.grid(te.cdiv(X.shape[0], M)):
        carry = te.zeros((M, 1), te.float32)
        for j in range(0, X.shape[1], N):
            x = te.load(X, (i * M, j), (M, N))
            te.store(Y, (i * M, j), te.cumsum(x, 1) + carry)
            carry += te.sum(x, axis=1, keepdims=True)


@te.kernel
def lookup(X, Index, Y, *, N):
    for i in te.grid(te.cdiv(Y.shape[0], N)):
        te.store(Y, (i * N,), te.gather(X, (te.load(Index, (i * N,), (N,)),)))


@te.kernel
def stencil(X, Y, *, M, N):
    for i, j in te.grid(te.cdiv(X.shape[0], M), te.cdiv(X.shape[1], N)):
        S = te.shared((M, N), X.dtype)
        te.copy_async(S, X, (i * M, j * N))
        te.wait()
        te.store(Y, (i * M, j * N), te.load(S, (1, 0), (M, N)) + te.load(S, (-1, 0), (M, N)))


@te.kernel
def moments(X, Mean, Square, *, M, N):
    for i in te.grid(te.cdiv(X.shape[0], M)):
        total, squares = te.zeros((M,), te.float32), te.zeros((M,), te.float32)
        for j in range(0, X.shape[1], N):
            x = te.load(X, (i * M, j), (M, N)).astype(te.float32)
            total, squares = total + te.sum(x, axis=1), squares + te.sum(x * x, axis=1)
        te.store(Mean, (i * M,), total / X.shape[1])
        te.store(Square, (i * M,), squares / X.shape[1])


@te.kernel
def biased_tanh(X, Bias, Y, *, M, N):
    for i, j in te.grid(te.cdiv(X.shape[0], M), te.cdiv(X.shape[1], N)):
        x = te.load(X, (i * M, j * N), (M, N)) + te.load(Bias, (j * N,), (N,))
        te.store(Y, (i * M, j * N), te.tanh(x))


@te.kernel
def distances(X, Y, Out, *, M, N):
    for i in te.grid(te.cdiv(X.shape[0], M)):
        worst = te.zeros((M, N), te.float32)
        for j in range(0, X.shape[1], N):
            worst = te.maximum(worst, abs(te.load(X, (i * M, j), (M, N)) - te.load(Y, (i * M, j), (M, N))))
        te.store(Out, (i * M,), te.max(worst, axis=1))


_half, _single = matrix(te.bfloat16), matrix(te.float32)
_MATMULS = [
    (64, 64, 32, 4),
    (64, 64, 64, 4),
    (64, 128, 32, 4),
    (128, 64, 64, 8),
    (128, 128, 32, 4),
    (128, 128, 64, 4),
    (128, 128, 64, 8),
    (128, 128, 32, 16),
    (128, 256, 64, 8),
    (128, 192, 32, 4),
    (128, 256, 32, 4),
    (256, 128, 32, 16),
    (192, 192, 32, 12),
    (256, 256, 32, 16),
]
_ATTENTIONS = [(64, 64, 64, 4), (128, 64, 64, 4), (128, 64, 64, 8), (128, 128, 128, 8), (64, 32, 128, 4)]
_ROWS = [(1, 1024, 4), (4, 1024, 4), (1, 4096, 8), (8, 1024, 4), (1, 8192, 4), (4, 4096, 4), (16, 256, 8)]
_BLOCKS = [(32, 32, 4), (64, 64, 4), (64, 64, 8), (64, 128, 4), (128, 128, 4), (128, 128, 16), (16, 128, 4)]
_RUNS = [(256, 4), (1024, 4), (4096, 8), (4096, 4), (8192, 4), (16384, 4)]

FITTING = [
    *cases(gemm, (_half,) * 3, "BM BN BK warps", _MATMULS),
    *cases(gemm, (_half,) * 3, "BM BN BK warps", _MATMULS[1:9:2], ["sm_90"], specialize=False),
    *cases(gemm, (_half, _half, _single), "BM BN BK warps", _MATMULS[0:9:2], None),
    *cases(gemm, (_single,) * 3, "BM BN BK warps", [(32, 32, 8, 4), (64, 64, 8, 4), (64, 64, 16, 8)], None),
    *cases(update, (_half,) * 3 + (2.0,), "BM BN BK warps", _MATMULS[0:9:2]),
    *cases(attend, (_half,) * 4, "BM BN D warps", [*_ATTENTIONS, (128, 128, 128, 4)]),
    *cases(axpy, (vector(te.float32),) * 2 + (2.0,), "N warps", _RUNS, None),
    *cases(axpy, (vector(te.float16),) * 2 + (2.0,), "N warps", _RUNS[1:5], None),
    *cases(silu, (_half,) * 2, "M N warps", _BLOCKS, None),
    *cases(softmax, (_single,) * 2, "M N warps", [*_ROWS, (8, 4096, 4), (16, 4096, 32)], None),
    *cases(softmax, (_half,) * 2, "M N warps", _ROWS[1:6], None),
    *cases(layernorm, (_half, *[vector(te.bfloat16)] * 2, _half), "M N warps", _ROWS, None),
    *cases(layernorm, (_single, *[vector(te.float32)] * 2, _single), "M N warps", _ROWS[1:6], None),
    *cases(transpose, (_single,) * 2, "M N warps", _BLOCKS, None),
    *cases(transpose, (_half,) * 2, "M N warps", _BLOCKS[1:5], None),
    *cases(column_sums, (_single, vector(te.float32)), "M N warps", _BLOCKS, None),
    *cases(column_sums, (_half, vector(te.float32)), "M N warps", _BLOCKS[1:5], None),
    *cases(running_sums, (_single,) * 2, "M N warps", [*_ROWS[:4], _ROWS[-1]], None),
    *cases(lookup, (vector(te.float32), vector(te.int32), vector(te.float32)), "N warps", _RUNS[:5], None),
    *cases(stencil, (_single,) * 2, "M N warps", _BLOCKS[:5], None),
    *cases(moments, (_single, *[vector(te.float32)] * 2), "M N warps", _ROWS, None),
    *cases(moments, (_half, *[vector(te.float32)] * 2), "M N warps", _BLOCKS[1:5], None),
    *cases(biased_tanh, (_single, vector(te.float32), _single), "M N warps", _BLOCKS, None),
    *cases(distances, (_single, _single, vector(te.float32)), "M N warps", _BLOCKS, None),
    # Close to the limit, on either side.
    *cases(gemm, (_half,) * 3, "BM BN BK warps", [(128, 208, 32, 4), (128, 224, 64, 4), (128, 240, 32, 4)]),
    *cases(
        gemm, (_half,) * 3, "BM BN BK warps", [(256, 160, 64, 16), (256, 192, 32, 16), (256, 128, 32, 32)]
    ),
    *cases(update, (_half,) * 3 + (2.0,), "BM BN BK warps", [(128, 192, 64, 4), (256, 224, 32, 8)]),
    *cases(attend, (_half,) * 4, "BM BN D warps", [(64, 128, 256, 4), (64, 64, 256, 4), (256, 64, 128, 16)]),
    *cases(
        softmax, (_single,) * 2, "M N warps", [(7, 4096, 4), (10, 4096, 32), (12, 4096, 32), (12, 4096, 16)]
    ),
    *cases(
        layernorm, (_half, *[vector(te.bfloat16)] * 2, _half), "M N warps", [(7, 4096, 4), (12, 4096, 32)]
    ),
    *cases(
        column_sums,
        (_single, vector(te.float32)),
        "M N warps",
        [(192, 128, 4), (224, 128, 4), (160, 256, 32)],
    ),
    *cases(running_sums, (_single,) * 2, "M N warps", [(16, 1024, 4), (24, 1024, 4), (32, 1024, 32)], None),
    *cases(axpy, (vector(te.float32),) * 2 + (2.0,), "N warps", [(28672, 4), (49152, 32)]),
]
