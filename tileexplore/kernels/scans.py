# Kernels are in the tile language, which mypy cannot type.
# mypy: ignore-errors
"""Kernels whose results depend on the order of a row."""

import numpy as np

import tileexplore as te
from tileexplore.kernels.precision import expect_holds, expect_holds_sums, widened_for
from tileexplore.kernels.rows import TILE, WIDTHS, for_rows

MATRIX = te.spec(("M", "N"), te.bfloat16)
LAST_INDEX = 2**32 - 1


@te.kernel
def cumsum(X: MATRIX, Y: MATRIX, *, TILE=TILE, WIDTHS=WIDTHS):
    """Running sums along each row, in the dtype of `te.sum`, or in Y's if that is wider. Y may be X."""
    te.assert_disjoint(Y, X, unless_same=X)
    expect_holds_sums(Y, "Y", X)

    def read(origin, shape):
        tile = te.load(X, origin, shape)
        return widened_for(Y, tile) if X.dtype.is_float or X.dtype.itemsize == 8 else tile

    def body(rows):
        before = 0
        for j in rows.columns:
            chunk = rows.chunk(j)  # once, since the store may overwrite it
            te.store(Y, (rows.first, j), before + te.cumsum(chunk, axis=1))
            before += te.sum(chunk, axis=1, keepdims=True)

    for_rows(X.shape, read, body, TILE, WIDTHS)


def _sortable(x):
    """Integers in the order of these numbers, with NaN above all."""
    if not x.dtype.is_float:
        return x.astype(te.int64)
    bits = x.astype(te.float32).view(te.int32)
    return te.where(te.isnan(x), 2**31 - 1, te.where(bits < 0, -(bits & 0x7FFFFFFF), bits)).astype(te.int64)


@te.kernel
def topk(
    X: MATRIX,
    V: te.spec(("M", "K"), te.bfloat16),
    I: te.spec(("M", "K"), te.int64),
    *,
    TILE=TILE,
    WIDTHS=WIDTHS,
):
    """The K largest values of each row, largest first, and their columns. Of equal values the first wins.

    It takes one maximum for each of the K, so it suits small K.
    """
    assert X.dtype.itemsize <= 4 and X.dtype is not te.uint32, f"X must fit float32 or int32, got {X.dtype}"
    length, count = X.shape[1], V.shape[1]
    assert count <= length <= LAST_INDEX, f"expected K <= N < 2**32, got K = {count} and N = {length}"
    assert I.dtype.is_integer, f"I must have an integer dtype, got {I.dtype}"
    last = min(int(np.iinfo(I.dtype).max), LAST_INDEX)
    assert length - 1 <= last, f"I is {I.dtype}, which holds columns up to {last}, but N = {length}"
    expect_holds(V, "V", X)
    te.assert_disjoint(V, X)
    te.assert_disjoint(I, X, V)

    def keys(origin, shape):  # a value and its column in one number, so that no two are equal
        column = origin[1] + te.arange(shape[1])
        key = _sortable(te.load(X, origin, shape)) << 32 | (LAST_INDEX - column)
        return te.where(column < length, key, -(2**63))

    def body(rows):
        limit = 2**63 - 1
        for place in range(count):
            best = -(2**63)
            for j in rows.columns:
                key = rows.chunk(j)
                best = te.maximum(best, te.max(te.where(key <= limit, key, -(2**63)), axis=1, keepdims=True))
            row, column = rows.first + te.arange(len(best))[:, None], LAST_INDEX - (best & LAST_INDEX)
            te.store(V, (rows.first, place), te.gather(X, (row, column)))
            te.store(I, (rows.first, place), column)
            limit = best - 1

    for_rows(X.shape, keys, body, TILE, WIDTHS)
