"""Helpers that the kernels inline."""

from typing import Any

import tileexplore as te
from tileexplore import distributed as dist

PIECE = (64, 256)  # of a matrix, for one put


def begin(flags: Any, *tensors: Any) -> None:
    """Clears the flags. Past the barrier, every rank has too, and is done with what the call overwrites."""
    count = 4 * dist.ranks()
    assert len(flags) >= count, f"flags must have {count} elements, 4 for each rank, got {len(flags)}"
    te.assert_disjoint(flags, *tensors)
    te.store(flags, 0, te.zeros(count, flags.dtype))
    dist.barrier()


def expect_shape(tensor: Any, name: str, *shape: Any) -> None:
    assert tensor.ndim == len(shape), f"{name} must have {len(shape)} axes, got {tensor.ndim}"
    assert tensor.shape == shape, f"{name} must have the shape {shape}, got {tensor.shape}"


def piece_count(matrix: Any) -> Any:
    return te.cdiv(matrix.shape[0], PIECE[0]) * te.cdiv(matrix.shape[1], PIECE[1])


def piece_origin(matrix: Any, piece: Any) -> tuple[Any, Any]:
    row, column = divmod(piece, te.cdiv(matrix.shape[1], PIECE[1]))
    return row * PIECE[0], column * PIECE[1]


def product(A: Any, B: Any, row: Any, column: Any, acc: Any, BK: int) -> Any:
    """Adds the tile of A @ B at (row, column) to acc."""
    for k in range(te.cdiv(A.shape[1], BK)):
        a = te.load(A, (row, k * BK), (acc.shape[0], BK))
        b = te.load(B, (k * BK, column), (BK, acc.shape[1]))
        acc = te.dot(a, b, acc)
    return acc
