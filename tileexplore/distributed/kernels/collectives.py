"""The collectives, on vectors. Sums are taken in a fixed order, so every run gives the same bits."""

from typing import Any

import tileexplore as te
from tileexplore import distributed as dist
from tileexplore.distributed.kernels.parts import begin, expect_shape
from tileexplore.kernels.precision import expect_holds, widened_for


@te.kernel
def ring_shift(X: Any, Y: Any, flags: Any, *, BLOCK: int = 4096) -> None:
    """Each rank's X goes to the next rank's Y, which is symmetric."""
    expect_shape(Y, "Y", len(X))
    te.assert_disjoint(Y, X)
    begin(flags, X, Y)
    pieces = te.cdiv(len(X), BLOCK)
    for i in te.grid(pieces):
        right = (dist.rank() + 1) % dist.ranks()
        dist.put(Y, i * BLOCK, X, i * BLOCK, BLOCK, right, signal=(flags, 0))
    dist.wait(flags, 0, ">=", pieces)


@te.kernel
def all_gather(X: Any, Y: Any, flags: Any, *, BLOCK: int = 4096) -> None:
    """Y[r] becomes rank r's X. Y is symmetric. Each peer's piece goes by a warp of its own."""
    me, ranks = dist.rank(), dist.ranks()
    expect_shape(Y, "Y", ranks, len(X))
    te.assert_disjoint(Y, X)
    begin(flags, X, Y)
    pieces = te.cdiv(len(X), BLOCK)
    for i in te.grid(pieces):
        for step in range(ranks):
            at, to = i * BLOCK, (me + step) % ranks
            dist.put(Y[me], at, X, at, BLOCK, to, scope="warp", blocking=False, signal=(flags, 0))
    dist.wait(flags, 0, ">=", ranks * pieces)


@te.kernel
def all_to_all(X: Any, Y: Any, flags: Any, *, BLOCK: int = 4096) -> None:
    """Y[r] becomes row `rank` of rank r's X. Y is symmetric. One fence serves the puts to all peers."""
    me, ranks = dist.rank(), dist.ranks()
    expect_shape(X, "X", ranks, X.shape[-1])
    expect_shape(Y, "Y", *X.shape)
    te.assert_disjoint(Y, X)
    begin(flags, X, Y)
    pieces = te.cdiv(X.shape[1], BLOCK)
    for i in te.grid(pieces):
        for step in range(ranks):
            to = (me + step) % ranks
            dist.put(Y[me], i * BLOCK, X[to], i * BLOCK, BLOCK, to, blocking=False)
        dist.fence()
        for to in range(ranks):
            dist.signal(flags, 0, rank=to, order="relaxed")
    dist.wait(flags, 0, ">=", ranks * pieces)


def _sum_over_ranks(X: Any, Y: Any, start: Any, size: int) -> Any:
    total = widened_for(Y, te.zeros(size, X.dtype))
    for step in range(dist.ranks()):  # each starts with itself, so that they do not all read one rank
        total += widened_for(Y, te.load(dist.peer(X, (dist.rank() + step) % dist.ranks()), start, size))
    return total


@te.kernel
def reduce_scatter(X: Any, Y: Any, *, BLOCK: int = 4096) -> None:
    """Y becomes the sum of row `rank` of every rank's X, which is symmetric. Y may be that row."""
    expect_shape(X, "X", dist.ranks(), len(Y))
    expect_holds(Y, "Y", X)
    te.assert_disjoint(Y, X, unless_same=X[dist.rank()])
    dist.barrier()  # every X is ready
    for i in te.grid(te.cdiv(len(Y), BLOCK)):
        te.store(Y, i * BLOCK, _sum_over_ranks(X[dist.rank()], Y, i * BLOCK, BLOCK))
    dist.barrier()  # and has been read


@te.kernel
def all_reduce(X: Any, Y: Any, *, BLOCK: int = 4096) -> None:
    """Y becomes the sum of every rank's X. Both are symmetric, and they may be one tensor.

    Each rank sums its share of the pieces, and stores them on all.
    """
    me, ranks = dist.rank(), dist.ranks()
    expect_shape(Y, "Y", len(X))
    expect_holds(Y, "Y", X)
    te.assert_disjoint(Y, X, unless_same=X)
    dist.barrier()
    for i in te.grid(te.cdiv(len(X), ranks * BLOCK)):
        start = (i * ranks + me) * BLOCK
        total = _sum_over_ranks(X, Y, start, BLOCK)
        for step in range(ranks):
            te.store(dist.peer(Y, (me + step) % ranks), start, total)
    dist.barrier()
