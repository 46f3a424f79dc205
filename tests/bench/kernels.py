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
