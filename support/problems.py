"""A problem for each distributed library kernel, with NumPy's answer. Values are small whole numbers."""

from math import isqrt
from typing import NamedTuple

import numpy as np

import tileexplore as te

dist = te.distributed
COLLECTIVES = ("ring_shift", "all_gather", "all_to_all", "reduce_scatter", "all_reduce")
PRODUCTS = ("all_gather_gemm", "gemm_reduce_scatter")
SQUARE = ("cannon", "summa")
SMALL_TILES = dict(BM=64, BN=64, BK=32)


class Problem(NamedTuple):
    inputs: list  # for each input, every rank's array
    expected: list  # every rank's output
    symmetric: tuple  # whether each input, and the output, is
    scratch: tuple = ()  # the shape and dtype of each further symmetric tensor


def make(name, ranks, seed=0, sizes=None):
    """`sizes` is a vector's length, or each rank's (m, n, k)."""
    rng, flags = np.random.default_rng(seed), (4 * ranks, np.uint64)

    def numbers(*shape, dtype=np.float32):
        return rng.integers(-3, 4, (ranks, *shape)).astype(dtype)

    if name in COLLECTIVES:
        n = sizes or 300
        x = numbers(ranks, n) if name in ("all_to_all", "reduce_scatter") else numbers(n)
        return {
            "ring_shift": lambda: Problem([x], np.roll(x, 1, axis=0), (False, True), (flags,)),
            "all_gather": lambda: Problem([x], [x] * ranks, (False, True), (flags,)),
            "all_to_all": lambda: Problem([x], x.swapaxes(0, 1), (False, True), (flags,)),
            "reduce_scatter": lambda: Problem([x], x.sum(axis=0), (True, False)),
            "all_reduce": lambda: Problem([x], [x.sum(axis=0)] * ranks, (True, True)),
        }[name]()
    (m, n, k), half, plain = sizes or (24, 40, 40), np.float16, (False,) * 3
    a = numbers(ranks * m if name == "gemm_reduce_scatter" else m, k, dtype=half)
    b = numbers(k, n, dtype=half)
    wide_a, wide_b = a.astype(np.float32), b.astype(np.float32)
    if name == "all_gather_gemm":
        return Problem([a, b], wide_a.reshape(-1, k) @ wide_b, plain, (((ranks * m, k), half), flags))
    if name == "gemm_reduce_scatter":
        total = (wide_a @ wide_b).sum(axis=0).reshape(ranks, m, n)
        return Problem([a, b], total, plain, (((ranks, m, n), np.float32), flags))
    side = isqrt(ranks)
    whole_a, whole_b = (np.block([list(row) for row in np.split(x, side)]) for x in (wide_a, wide_b))
    blocks = (whole_a @ whole_b).reshape(side, m, side, n).swapaxes(1, 2).reshape(ranks, m, n)
    return Problem([a, b], blocks, plain, (((2, m, k), half), ((2, k, n), half), flags))


def mesh_for(name, ranks):
    return (isqrt(ranks),) * 2 if name in SQUARE else ranks


def small_options(name):
    return dict(BLOCK=256) if name in COLLECTIVES else SMALL_TILES


@te.kernel
def copy(X, Y):
    shape = (16, 64) if X.ndim == 2 else (1024,)
    for i, j in te.grid(te.cdiv(X.shape[0], shape[0]), te.cdiv(X.shape[-1], 64) if X.ndim == 2 else 1):
        origin = (i * shape[0], j * 64)[: X.ndim]
        te.store(Y, origin, te.load(X, origin, shape))


def solve(mesh, kernel, problems, options):
    """One call for each problem, on the same buffers, with no host barrier in between.

    Kernels write the symmetric inputs and read the symmetric output, so the simulator sees those uses too.
    """
    first, me = problems[0], mesh.rank

    def tensor(like, is_symmetric=False):
        if is_symmetric:
            return mesh.symmetric(like.shape, like.dtype)
        return mesh.shard(np.zeros_like(like), None)

    likes = [*(each[me] for each in first.inputs), first.expected[me]]
    shared = [
        tensor(like, True) if is_symmetric else None
        for like, is_symmetric in zip(likes, first.symmetric, strict=True)
    ]
    scratch = [mesh.symmetric(*each) for each in first.scratch]
    results = []
    for problem in problems:
        own = [*(mesh.shard(each[me], None) for each in problem.inputs), tensor(likes[-1])]
        for source, buffer in zip(own[:-1], shared[:-1], strict=True):
            if buffer is not None:
                copy(source, buffer)
        kernel(
            *(mine if buffer is None else buffer for mine, buffer in zip(own, shared, strict=True)),
            *scratch,
            **options,
        )
        if shared[-1] is not None:
            copy(shared[-1], own[-1])
        results.append(own[-1])
    return [result.numpy() for result in results]


def check(results, problems):
    for rank, outputs in enumerate(results):
        for output, problem in zip(outputs, problems, strict=True):
            np.testing.assert_array_equal(output, problem.expected[rank])
