"""Correct kernels whose barriers, waits and fences the tests delete: users' own, and the compiler's."""

import numpy as np

import tileexplore as te
from support.registers import fitting as plain
from tests.analysis.kernels import gemm
from tests.passes.data import whole


@te.kernel
def staged(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], 32)):
        S = te.shared((32, 32), X.dtype)
        te.copy_async(S, X, (i * 32, 0))
        te.wait()
        te.barrier()
        te.store(Y, (i * 32, 0), te.load(S, (1, 0), (32, 32)))


@te.kernel
def one_buffer(X, Y):
    for _ in te.grid(1):
        S = te.shared((16, 32), X.dtype)
        for k in range(0, X.shape[0], 16):
            te.store(S, (0, 0), te.load(X, (k, 0), (16, 32)))
            te.barrier()
            te.store(Y, (k, 0), te.load(S, (1, 0), (16, 32)))
            te.barrier()


@te.kernel
def double_buffered(A, B, C):
    for _ in te.grid(1):
        Sa, Sb = te.shared((2, 64, 32), A.dtype), te.shared((2, 32, 64), B.dtype)
        te.copy_async(Sa[0], A, (0, 0))
        te.copy_async(Sb[0], B, (0, 0))
        acc, turns = te.zeros((64, 64), te.float32), te.cdiv(A.shape[1], 32)
        for k in range(turns):
            te.wait()
            te.barrier()
            if k + 1 < turns:
                te.copy_async(Sa[(k + 1) % 2], A, (0, k * 32 + 32))
                te.copy_async(Sb[(k + 1) % 2], B, (k * 32 + 32, 0))
            acc = te.dot(te.load(Sa[k % 2], (0, 0), (64, 32)), te.load(Sb[k % 2], (0, 0), (32, 64)), acc)
        te.store(C, (0, 0), acc)


@te.kernel
def carried_slot(X, Y):
    """The stage is a variable, and the last iteration is peeled off."""
    for _ in te.grid(1):
        S, slot, turns = te.shared((3, 16, 32), X.dtype), 0, te.cdiv(X.shape[0], 16)
        te.copy_async(S[0], X, (0, 0))
        for k in range(turns - 1):
            te.wait()
            te.barrier()
            te.copy_async(S[(slot + 1) % 3], X, (k * 16 + 16, 0))
            te.store(Y, (k * 16, 0), te.load(S[slot], (1, 0), (16, 32)))
            slot = (slot + 1) % 3
        te.wait()
        te.barrier()
        te.store(Y, (turns * 16 - 16, 0), te.load(S[(turns - 1) % 3], (1, 0), (16, 32)))


@te.kernel
def halves(X, Y):
    """Two windows of one buffer take turns."""
    for _ in te.grid(1):
        S = te.shared((32, 32), X.dtype)
        te.store(S, (0, 0), te.load(X, (0, 0), (16, 32)))
        for k in range(te.cdiv(X.shape[0], 16)):
            te.barrier()
            te.store(S, (16 - k % 2 * 16, 0), te.load(X, (k * 16 + 16, 0), (16, 32)))
            te.store(Y, (k * 16, 0), te.load(S, (k % 2 * 16, 1), (16, 32)))


@te.kernel
def tree_sum(X, Y):
    for _ in te.grid(1):
        S = te.shared((512,), X.dtype)
        te.store(S, (0,), te.load(X[0], (0,), (512,)))
        for width in (256, 64):
            te.barrier()
            pairs = te.load(S, (0,), (width,)) + te.load(S, (width,), (width,))
            te.barrier()
            te.store(S, (1,), pairs)
        te.barrier()
        Y[0, 0] = S[7]


@te.kernel
def counted(X, Y):
    for _ in te.grid(1):
        S = te.shared((64,), X.dtype)
        te.store(S, (0,), te.zeros((64,), X.dtype))
        te.barrier()
        for k in range(X.shape[0]):
            te.atomic_add(S, (k % 8 + 1,), te.load(X[k], (0,), (32,)))
        te.barrier()
        te.store(Y[0], (0,), te.load(S, (3,), (32,)))


@te.kernel
def own_cells(X, Y):
    for _ in te.grid(1):
        S = te.shared((32, 32), X.dtype)
        for k in range(0, X.shape[0], 32):
            te.store(S, (0, 0), te.load(X, (k, 0), (32, 32)))
            te.store(Y, (k, 0), te.load(S, (0, 0), (32, 32)))


@te.kernel
def rotate(X):
    for i in te.grid(2):
        for _ in range(3):
            te.store(X[i], (1,), te.load(X[i], (0,), (32,)))
        X[i, 0] += X[i, 31]


@te.kernel
def scaled_operand(A, B, C):
    for _ in te.grid(1):
        acc = te.zeros((64, 64), te.float32)
        for k in range(0, A.shape[1], 32):
            acc = te.dot(te.load(A, (0, k), (64, 32)), te.load(B, (k, 0), (32, 64)) * 2, acc)
        te.store(C, (0, 0), acc)


@te.kernel
def accumulate(A, B, C):
    for _ in te.grid(1):
        acc = te.load(C, (0, 0), (64, 64)).astype(te.float32)
        for k in range(0, A.shape[1], 32):
            acc = te.dot(te.load(A, (0, k), (64, 32)), te.load(B, (k, 0), (32, 64)), acc)
        te.store(C, (0, 0), acc)


@te.kernel
def gathered(A, B, C, *, M=64):
    for _ in te.grid(1):
        acc, rows = te.zeros((M, 64), te.float32), te.arange(M)[:, None] ^ 5
        for k in range(0, A.shape[1], 32):
            a = te.gather(A, (rows, k + te.arange(32)[None, :]))
            acc = te.dot(a, te.load(B, (k, 0), (32, 64)), acc)
        te.store(C, (0, 0), acc)


@te.kernel
def three_dots(X, Scales, Y, Sums):
    """One stage is read plain, transposed and into registers. Each iteration stores or adds two tiles."""
    for _ in te.grid(1):
        for m in range(0, X.shape[0], 64):
            x = te.load(X, (m, 0), (64, 64))
            scores = te.dot(x, x.T) * te.load(Scales, (m,), (64,))[None, :]
            te.store(Y, (m, 0), te.dot(scores.astype(X.dtype), x) + x)
            te.atomic_add(Sums, (0, 0), te.dot(x.T, (x * 2).astype(X.dtype)))


@te.kernel
def scaled_steps(A, B, C):
    for _ in te.grid(1):
        acc = te.zeros((128, 64), te.float32)
        for k in range(0, A.shape[1], 32):
            acc += te.dot(te.load(A, (0, k), (128, 32)), te.load(B, (k, 0), (32, 64))) * B[k, 0]
        te.store(C, (0, 0), acc)


def _pair(rows=96, columns=32):
    return [whole(rows, columns, dtype=np.float32), np.zeros((rows, columns), np.float32)]


def _product(m=64, k=128):
    return [whole(m, k), whole(k, 64), np.zeros((m, 64), np.float16)]


_MANUAL, _TILES = {"sync": "manual"}, {"BM": 64, "BN": 64, "BK": 32, "persistent": True}
_ATTENTION = [whole(64, 32), whole(96, 32), whole(96, 32, seed=1), np.zeros((64, 32), np.float16)]

_THREE = [whole(192, 64), whole(192, dtype=np.float32), whole(192, 64), np.zeros((64, 64), np.float32)]

BY_HAND = {
    "staged": (staged, _pair(), _MANUAL),
    "one_buffer": (one_buffer, _pair(), _MANUAL),
    "double_buffered": (double_buffered, _product(), _MANUAL),
    "carried_slot": (carried_slot, _pair(), _MANUAL),
    "halves": (halves, _pair(), _MANUAL),
    "tree_sum": (tree_sum, _pair(1, 512), _MANUAL),
    "counted": (counted, _pair(4), _MANUAL),
}
INSERTED = {
    "staged-persistent": (staged, _pair(), {"persistent": True}),
    "rotate": (rotate, _pair(2, 40)[:1], {}),
    "transpose": (plain.transpose, _pair(64, 64), {"M": 32, "N": 32, "persistent": True}),
    "softmax": (plain.softmax, _pair(3, 1024), {"M": 1, "N": 1024, "persistent": True}),
    "running_sums": (plain.running_sums, _pair(1, 3072), {"M": 1, "N": 1024}),
    "stencil": (plain.stencil, _pair(), {"M": 32, "N": 32, "persistent": True}),
    "cp_async-1": (gemm, _product(128), {**_TILES, "target": "sm_80", "stages": 1}),
    "cp_async-3": (gemm, _product(128), {**_TILES, "target": "sm_80", "stages": 3}),
    "tma-1": (gemm, _product(128), {**_TILES, "stages": 1}),
    "tma-3": (gemm, _product(128), {**_TILES, "stages": 3}),
    "tma-no-producer": (gemm, _product(128), {**_TILES, "stages": 2, "specialize": False}),
    "tma-ldmatrix": (gemm, _product(), {**_TILES, "BM": 32, "stages": 2}),
    "tma-in-place": (accumulate, _product(), {"stages": 2}),
    "scaled_operand": (scaled_operand, _product(), {"stages": 2}),
    "gather-producer": (gathered, _product(), {"stages": 2}),
    "gather-wgmma": (gathered, _product(), {"stages": 2, "specialize": False}),
    "gather-sm_80": (gathered, _product(), {"stages": 3, "target": "sm_80"}),
    "three_dots": (three_dots, _THREE, {"stages": 2}),
    "three_dots-sm_80": (three_dots, _THREE, {"stages": 2, "target": "sm_80"}),
    "turns": (scaled_steps, _product(128), {"stages": 2}),
    "attention-sm_90": (plain.attend, _ATTENTION, {"BM": 64, "BN": 32, "D": 32, "stages": 2}),
}
