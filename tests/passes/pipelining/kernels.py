"""Loops of dots that several passes' tests share. Each takes what `problem` gives."""

import numpy as np

import tileexplore as te
from tests.passes.data import whole


def problem(n, dtype=np.float16):
    """Three operands, a table, two results and the number of iterations."""
    operands = (whole(192, 128, dtype=dtype, seed=seed) for seed in range(3))
    return *operands, whole(256, dtype=np.int32), *(np.zeros((192, 64), np.float32) for _ in "YZ"), n


def gathers(A, B, C, T, Y, Z, n, *, M=64, K=64):
    acc = te.zeros((M, 64), te.float32)
    for k in range(n, 0, -1):
        rows = te.load(T, (k * 32,), (M,))[:, None] * 70 + te.arange(M)[:, None]
        a = te.gather(A, (rows, (k * K + te.arange(K)[None, :]) % 96), mask=rows % 5 > 0)
        acc = te.dot(a, te.load(B, (k * 16, 0), (64, K)).T, acc, precision="tf32" if K == 32 else "full")
    te.store(Y, (0, 0), acc)


def backward(A, B, C, T, Y, Z, n, *, M=64):
    """Five dots, as in attention's backward pass."""
    key, value = te.load(A, (0, 0), (M, 64)), te.load(A, (0, 64), (M, 64))
    dk, dv = te.zeros((M, 64), te.float32), te.zeros((M, 64), te.float32)
    for k in range(n):
        q, do = te.load(B, (k * 64, 0), (64, 64)), te.load(C, (k * 64, 0), (64, 64))
        p = te.minimum(te.abs(te.dot(key, q.T) - te.load(T, (k * 64,), (64,))[None, :]), 3)
        dv = te.dot(p.astype(te.float16), do, dv)
        ds = te.minimum(te.abs(p * te.dot(value, do.T)), 3).astype(te.float16)
        dk = te.dot(ds, q, dk)
        te.atomic_add(Z, (k * 32, 0), te.dot(ds.T, key))
    te.store(Y, (0, 0), dk - dv)


def chain(A, B, C, T, Y, Z, n):
    acc = te.zeros((64, 64), te.float32)
    for k in range(n):
        acc = te.dot(te.load(A, (k * 32, 0), (64, 64)), te.load(B, (k * 32, 0), (64, 64)), -acc)
        acc = te.dot(te.load(A, (k * 32, 64), (64, 64)), te.load(C, (k * 32, 0), (64, 64)), acc)
    te.store(Y, (0, 0), acc)
