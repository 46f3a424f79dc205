"""Kernels with faults planted in some of their configurations."""

import numpy as np

import tileexplore as te


def add_ones(Total, *, BLOCK=4):
    for _ in te.grid(100 // BLOCK):
        te.atomic_add(Total, (0,), te.sum(te.full((BLOCK,), 1, te.float32), 0, keepdims=True))


def double(X, Y, *, BLOCK=32, FAULT=None):
    tiles = te.cdiv(X.shape[0], BLOCK)
    for i in te.grid(tiles // 2 if FAULT == "half" else tiles):
        x = te.load(X, (i * BLOCK,), (BLOCK,))
        if FAULT == "slow":  # minutes on a GPU, and for ever on the CPU
            count = X[0].astype(te.float64)
            while count < 1e10:
                count += 1
            x = te.where(count > 0, x, 0)
        te.store(Y, (i * BLOCK,), x * (3 if FAULT == "value" else 2))


def arrays(size=256):
    return np.random.default_rng(0).standard_normal(size, np.float32), np.zeros(size, np.float32)


def by_label(results):
    return {point.label: point for point in results.points}


def row_totals(X, Y, *, STEP=8):
    """It loses the end of a row that STEP does not divide."""
    for i in te.grid(X.shape[0]):
        total = te.zeros((STEP,), X.dtype)
        for k in range(X.shape[1] // STEP):
            total += te.load(X[i], (k * STEP,), (STEP,))
        Y[i] = te.sum(total).astype(Y.dtype)


def prefix_total(X, Y, count, *, STEP=8):
    for _ in te.grid(1):
        total = te.zeros((STEP,), te.float32)
        for k in range(count // STEP):
            total += te.load(X, (k * STEP,), (STEP,))
        Y[0] = te.sum(total)


def move_rows(X, To, Y, *, ROWS=4):
    for i in te.grid(te.cdiv(X.shape[0], ROWS)):
        for row in range(i * ROWS, min((i + 1) * ROWS, X.shape[0])):
            te.store(Y, (To[row], 0), te.load(X, (row, 0), (1, 8)))
