"""The two products of tensor parallelism, each with its collective under way while it multiplies."""

from collections.abc import Mapping
from typing import Any

import tileexplore as te
from tileexplore import distributed as dist
from tileexplore.distributed.kernels.parts import (
    PIECE,
    begin,
    expect_shape,
    piece_count,
    piece_origin,
    product,
)
from tileexplore.kernels.precision import expect_float


def _a_block_for_each_sm(tensors: Any, given: Mapping[str, Any], target: Any) -> dict[str, int]:
    return {"BLOCKS": target.sms}


@te.kernel(choose=_a_block_for_each_sm)
def all_gather_gemm(
    A: Any,
    B: Any,
    C: Any,
    gathered: Any,
    flags: Any,
    *,
    BM: int = 128,
    BN: int = 128,
    BK: int = 64,
    BLOCKS: int = 132,
    SENDERS: int = 16,
) -> None:
    """C = (every rank's A, one under another) @ B. `gathered` is symmetric, and receives those rows.

    Of BLOCKS blocks, SENDERS send A. The others multiply, starting with this rank's own rows, and each
    tile waits only for the ranks whose rows it needs.
    """
    me, ranks, (m, k), n = dist.rank(), dist.ranks(), A.shape, B.shape[1]
    assert 0 < SENDERS < BLOCKS, f"SENDERS must be from 1 to {BLOCKS - 1}, got {SENDERS}"
    expect_shape(B, "B", k, n)
    expect_shape(C, "C", ranks * m, n)
    expect_shape(gathered, "gathered", ranks * m, k)
    expect_float(C, "C")
    te.assert_disjoint(gathered, A, B)
    te.assert_disjoint(C, A, B, gathered)
    begin(flags, A, B, C, gathered)
    rows, pieces = te.cdiv(ranks * m, BM), piece_count(A)
    columns = max(te.cdiv(n, BN), 1)  # even with no C to make, some block must wait for `gathered`
    senders, workers = min(SENDERS, pieces), min(BLOCKS - SENDERS, rows * columns)
    for block in te.grid(senders + workers if workers > 0 else 0):
        if block < senders:
            for step in range(ranks):
                to = (me - step) % ranks  # in the order in which they need it
                for piece in range(block, pieces, senders):
                    row, column = piece_origin(A, piece)
                    dist.put(gathered, (me * m + row, column), A, (row, column), PIECE, to, blocking=False)
                dist.signal(flags, me, rank=to)
        else:
            for tile in range(block - senders, rows * columns, workers):
                row, column = (tile // columns + me * m // BM) % rows * BM, tile % columns * BN
                for owner in range(row // m, min(te.cdiv(row + BM, m), ranks)):
                    dist.wait(flags, owner, ">=", senders)
                te.store(C, (row, column), product(gathered, B, row, column, te.zeros((BM, BN)), BK))


@te.kernel
def gemm_reduce_scatter(
    A: Any, B: Any, C: Any, inbox: Any, flags: Any, *, BM: int = 128, BN: int = 128, BK: int = 64
) -> None:
    """C = this rank's rows of the sum of every rank's A @ B. `inbox` is symmetric: (ranks, *C.shape).

    Each tile goes straight to the rank that owns its rows, and the last to go raises that rank's flag.
    """
    me, ranks, (m, n) = dist.rank(), dist.ranks(), C.shape
    expect_shape(A, "A", ranks * m, B.shape[0])
    expect_shape(B, "B", A.shape[1], n)
    expect_shape(inbox, "inbox", ranks, m, n)
    expect_float(C, "C")
    expect_float(inbox, "inbox")
    te.assert_disjoint(inbox, A, B, C)
    begin(flags, A, B, C, inbox)
    rows, columns = te.cdiv(m, BM), te.cdiv(n, BN)
    for step, i, j in te.grid(ranks, rows, columns):
        owner = (me + 1 + step) % ranks  # its own rows, which need no link, come last
        acc = product(A, B, owner * m + i * BM, j * BN, te.zeros((BM, BN)), BK)
        te.store(dist.peer(inbox, owner)[me], (i * BM, j * BN), acc)
        if dist.atomic(flags, ranks + owner, "add", 1, scope="gpu") == rows * columns - 1:
            dist.signal(flags, me, rank=owner)
    for i, j in te.grid(rows, columns):
        total = te.zeros((BM, BN))
        for source in range(ranks):
            dist.wait(flags, source, ">=", 1)
            total += te.load(inbox[source], (i * BM, j * BN), (BM, BN))
        te.store(C, (i * BM, j * BN), total)
