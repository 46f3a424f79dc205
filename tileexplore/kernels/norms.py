# Kernels are in the tile language, which mypy cannot type.
# mypy: ignore-errors
"""Kernels that scale each row by a statistic of it.

They compute in float32, or in float64 for values that float32 would round. Each may work in place.
"""

import math

import ml_dtypes

import tileexplore as te
from tileexplore.kernels.precision import expect_float, widened
from tileexplore.kernels.rows import FINE_WIDTHS, TILE, WIDTHS, for_rows, reader

MATRIX = te.spec(("M", "N"), te.bfloat16)
ROW = te.spec(("N",), te.bfloat16)


def _row_sums(rows, term):
    total = 0
    for j in rows.columns:
        total += te.sum(term(j), axis=1, keepdims=True)
    return total


def _inverse_rms(rows, term, length, eps):
    """1 / sqrt(mean(term ** 2) + eps). Rows whose squares are out of range are summed again, scaled."""

    def squared(tile):
        return tile * tile

    mean = _row_sums(rows, lambda j: squared(term(j))) / length + eps
    scale = te.rsqrt(mean)
    least, step = (2.0**-900, 2.0**600) if mean.dtype is te.float64 else (2.0**-100, 2.0**90)
    if te.any((mean == math.inf) | (mean < least)):
        unit = te.where(
            mean == math.inf, 1 / step, te.where(mean < least, step, te.ones(mean.shape, mean.dtype))
        )
        scale = unit * te.rsqrt(
            _row_sums(rows, lambda j: squared(term(j) * unit)) / length + eps * unit * unit
        )
    return scale


def _check(Y, X, *others):
    te.assert_disjoint(Y, X, *others, unless_same=X)
    expect_float(Y, "Y")


@te.kernel
def softmax(X: MATRIX, Y: MATRIX, *, TILE=TILE, WIDTHS=WIDTHS):
    """The softmax of each row. A row that is all -inf gives zeros."""
    _check(Y, X)

    def body(rows):
        top, total = -math.inf, 0
        for j in rows.columns:
            _, _, top, total = te.softmax_online(rows.chunk(j), top, total)
        for j in rows.columns:
            weights = te.exp2((rows.chunk(j) - top) * math.log2(math.e))  # of a whole row, the step's again
            te.store(Y, (rows.first, j), weights * (1 / total))

    for_rows(X.shape, reader(X, fill=-math.inf), body, TILE, WIDTHS)


@te.kernel
def rmsnorm(X: MATRIX, W: ROW, Y: MATRIX, eps=1e-6, *, TILE=TILE, WIDTHS=WIDTHS):
    """Y = X / sqrt(mean(X ** 2) + eps) * W, along each row."""
    _check(Y, X, W)

    def body(rows):
        scale = _inverse_rms(rows, rows.chunk, X.shape[1], eps)
        for j in rows.columns:
            te.store(Y, (rows.first, j), rows.chunk(j) * scale * te.load(W, j, rows.width))

    for_rows(X.shape, reader(X), body, TILE, WIDTHS)


@te.kernel
def add_rmsnorm(X: MATRIX, R: MATRIX, W: ROW, S: MATRIX, Y: MATRIX, eps=1e-6, *, TILE=TILE, WIDTHS=WIDTHS):
    """S = X + R, and Y is the `rmsnorm` of that sum before it is rounded. S and Y may each be X or R."""
    te.assert_disjoint(S, X, R, W, unless_same=(X, R))
    te.assert_disjoint(Y, X, R, W, S, unless_same=(X, R))
    expect_float(S, "S")
    expect_float(Y, "Y")

    def read(origin, shape):
        return widened(te.load(X, origin, shape)) + te.load(R, origin, shape)

    def body(rows):
        scale = _inverse_rms(rows, rows.chunk, X.shape[1], eps)
        for j in rows.columns:
            total = rows.chunk(j)
            te.store(S, (rows.first, j), total)
            te.store(Y, (rows.first, j), total * scale * te.load(W, j, rows.width))

    for_rows(X.shape, read, body, TILE, WIDTHS)


@te.kernel
def layernorm(X: MATRIX, W: ROW, B: ROW, Y: MATRIX, eps=1e-5, *, TILE=TILE, WIDTHS=FINE_WIDTHS):
    """Y = (X - mean) / sqrt(variance + eps) * W + B, along each row."""
    _check(Y, X, W, B)
    length = X.shape[1]

    def body(rows):
        def around(centre):
            return lambda j: te.where(j + te.arange(rows.width) < length, rows.chunk(j) - centre, 0)

        mean = _row_sums(rows, rows.chunk) / length
        if X.dtype.itemsize >= 4:  # the sum's rounding may then be as large as the row's spread
            mean = mean + _row_sums(rows, around(mean)) / length
        # Around the mean, since mean(x ** 2) - mean ** 2 cancels when the mean is large.
        scale = _inverse_rms(rows, around(mean), length, eps)
        for j in rows.columns:
            w, b = te.load(W, j, rows.width), te.load(B, j, rows.width)
            te.store(Y, (rows.first, j), around(mean)(j) * scale * w + b)

    for_rows(X.shape, reader(X), body, TILE, WIDTHS)


@te.kernel
def cast_fp8(
    X: MATRIX,
    Y: te.spec(("M", "N"), te.float8_e4m3fn),
    S: te.spec(("M",), te.float32),
    *,
    TILE=TILE,
    WIDTHS=WIDTHS,
):
    """Quantises each row (a token), so that X is about Y * S[:, None] and the row spans Y's range."""
    assert Y.dtype in (te.float8_e4m3fn, te.float8_e5m2), f"Y must be an 8-bit float, got {Y.dtype}"
    assert S.dtype in (te.float32, te.float64, te.bfloat16), f"S must have float32's range, got {S.dtype}"
    _check(Y, X)
    te.assert_disjoint(S, X, Y)
    largest = float(ml_dtypes.finfo(Y.dtype.dtype).max)

    def body(rows):
        top = 1e-30  # so that a row of zeros has a scale to divide by
        for j in rows.columns:
            top = te.maximum(top, te.max(abs(rows.chunk(j)), axis=1, keepdims=True))
        te.store(S, rows.first, top[:, 0] / largest)
        for j in rows.columns:
            te.store(Y, (rows.first, j), (rows.chunk(j) * (largest / top)).astype(Y.dtype, saturate=True))

    for_rows(X.shape, reader(X), body, TILE, WIDTHS)
