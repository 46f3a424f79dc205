"""Products of matrices that are cut into blocks over a square mesh: rank (i, j) has block (i, j) of each.

`As` and `Bs` are symmetric, with two stages of A's and of B's shape. While one is multiplied the other
fills. Flags 0 and 1 count the pieces that have arrived in each stage; 2 and 3 say that peers have consumed
theirs. C gathers the sum from step to step, so it is float32.
"""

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

A_CONSUMED, B_CONSUMED = 2, 3


def _begin(A: Any, B: Any, C: Any, As: Any, Bs: Any, flags: Any) -> int:
    side = dist.ranks(0)
    assert side * side == dist.ranks() == side * dist.ranks(-1), "the mesh must be square, such as (2, 2)"
    assert C.dtype is te.float32, f"C must be float32, got {C.dtype}"
    expect_shape(B, "B", A.shape[1], B.shape[1])
    expect_shape(C, "C", A.shape[0], B.shape[1])
    expect_shape(As, "As", 2, *A.shape)
    expect_shape(Bs, "Bs", 2, *B.shape)
    te.assert_disjoint(As, A, B, Bs)
    te.assert_disjoint(Bs, A, B)
    te.assert_disjoint(C, A, B, As, Bs)
    begin(flags, A, B, C, As, Bs)
    return side


def _send(slots: Any, step: Any, matrix: Any, piece: Any, to: Any, flags: Any) -> None:
    at = piece_origin(matrix, piece)
    dist.put(slots[step % 2], at, matrix, at, PIECE, to, signal=(flags, step % 2))


def _multiply(As: Any, Bs: Any, C: Any, step: Any, tile: Any, BM: int, BN: int, BK: int) -> None:
    i, j = divmod(tile, te.cdiv(C.shape[1], BN))
    acc = product(As[step % 2], Bs[step % 2], i * BM, j * BN, te.zeros((BM, BN)), BK)
    if step > 0:
        acc += te.load(C, (i * BM, j * BN), (BM, BN))
    te.store(C, (i * BM, j * BN), acc)


@te.kernel
def cannon(
    A: Any, B: Any, C: Any, As: Any, Bs: Any, flags: Any, *, BM: int = 128, BN: int = 128, BK: int = 64
) -> None:
    """C = A @ B by Cannon's algorithm: after a skew, A's blocks move left and B's move up at each step."""
    side, row, column = _begin(A, B, C, As, Bs, flags), dist.rank(0), dist.rank(1)
    of_a, pieces = piece_count(A), piece_count(A) + piece_count(B)
    tiles = te.cdiv(C.shape[0], BM) * te.cdiv(C.shape[1], BN)

    def shift(a: Any, b: Any, step: Any, piece: Any, left: Any, up: Any) -> None:
        if piece < of_a:
            _send(As, step, a, piece, (row, (column - left) % side), flags)
        else:
            _send(Bs, step, b, piece - of_a, ((row - up) % side, column), flags)

    for piece in te.grid(pieces):
        shift(A, B, 0, piece, row, column)
    for step in range(side):
        dist.wait(flags, step % 2, ">=", (step // 2 + 1) * pieces)
        sends = pieces if step + 1 < side else 0
        if step > 0 and step + 1 < side:
            dist.wait(flags, A_CONSUMED, ">=", step)
            dist.wait(flags, B_CONSUMED, ">=", step)
        for job in te.grid(sends + tiles):
            if job < sends:
                shift(As[step % 2], Bs[step % 2], step + 1, job, 1, 1)
            else:
                _multiply(As, Bs, C, step, job - sends, BM, BN, BK)
        if step + 2 < side:
            dist.signal(flags, A_CONSUMED, rank=(row, (column + 1) % side))
            dist.signal(flags, B_CONSUMED, rank=((row + 1) % side, column))


@te.kernel
def summa(
    A: Any, B: Any, C: Any, As: Any, Bs: Any, flags: Any, *, BM: int = 128, BN: int = 128, BK: int = 64
) -> None:
    """C = A @ B by SUMMA: for step k, column k sends its A along the rows, and row k its B down."""
    side, row, column = _begin(A, B, C, As, Bs, flags), dist.rank(0), dist.rank(1)
    of_a, pieces = piece_count(A), piece_count(A) + piece_count(B)
    tiles = te.cdiv(C.shape[0], BM) * te.cdiv(C.shape[1], BN)

    def broadcast(step: Any, piece: Any) -> None:
        for other in range(side):
            if piece < of_a and column == step:
                _send(As, step, A, piece, (row, other), flags)
            elif piece >= of_a and row == step:
                _send(Bs, step, B, piece - of_a, (other, column), flags)

    for piece in te.grid(pieces):
        broadcast(0, piece)
    for step in range(side):
        dist.wait(flags, step % 2, ">=", (step // 2 + 1) * pieces)
        if step > 0 and column == step + 1:
            dist.wait(flags, A_CONSUMED, ">=", side)
        if step > 0 and row == step + 1:
            dist.wait(flags, B_CONSUMED, ">=", side)
        sends = pieces if step + 1 in (row, column) else 0
        for job in te.grid(sends + tiles):
            if job < sends:
                broadcast(step + 1, job)
            else:
                _multiply(As, Bs, C, step, job - sends, BM, BN, BK)
        if step + 2 < side:
            dist.signal(flags, A_CONSUMED, rank=(row, step + 2))
            dist.signal(flags, B_CONSUMED, rank=(step + 2, column))
