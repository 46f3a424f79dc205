# Kernels are in the tile language, which mypy cannot type.
# mypy: ignore-errors
"""Kernels that touch each element once."""

import tileexplore as te
from tileexplore.kernels.precision import expect_holds, widened_for

MATRIX = te.spec(("M", "N"), te.bfloat16)


@te.kernel
def add(X: MATRIX, Y: MATRIX, Z: MATRIX, *, BM=4, BN=512):
    """Z = X + Y. Z may be X or Y."""
    te.assert_disjoint(Z, X, Y, unless_same=(X, Y))
    expect_holds(Z, "Z", X, Y)
    convert = (lambda tile: tile) if X.dtype is Y.dtype is Z.dtype else (lambda tile: widened_for(Z, tile))
    for i, j in te.grid(te.cdiv(Z.shape[0], BM), te.cdiv(Z.shape[1], BN)):
        origin = (i * BM, j * BN)
        te.store(Z, origin, convert(te.load(X, origin, (BM, BN))) + convert(te.load(Y, origin, (BM, BN))))


@te.kernel(order="column")
def transpose(X: MATRIX, Y: te.spec(("N", "M"), te.bfloat16), *, BM=128, BN=None):
    """Y = X.T. The compiler transposes each tile in shared memory, so that both sides are coalesced."""
    te.assert_disjoint(Y, X)
    expect_holds(Y, "Y", X)
    BN = BN or min(128, 256 // X.dtype.itemsize)  # up to 32 KiB a tile
    for i, j in te.grid(te.cdiv(X.shape[0], BM), te.cdiv(X.shape[1], BN)):
        te.store(Y, (j * BN, i * BM), te.load(X, (i * BM, j * BN), (BM, BN)).T)
