# Kernels are in the tile language, which mypy cannot type.
# mypy: ignore-errors
"""Lets one kernel make several passes over rows of any length.

A row that fits in registers is read once. A longer one is read chunk by chunk in each pass, the later
passes mostly from L2. Each case is a grid loop under an `if` on the shape, so the host launches only the
one that suits, and each has its own registers and warps.
"""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import tileexplore as te
from tileexplore.kernels.precision import widened

TILE = 4096  # short rows are stacked until a block has this many elements
WIDTHS = (128, 1024, 4096, 8192)  # of the tiles that hold whole rows; the last is also that of a chunk
FINE_WIDTHS = (128, 256, 512, 1024, 2048, 4096, 8192)  # where work on the padding would slow a kernel down


class Rows(NamedTuple):
    """The rows of one block."""

    first: Any
    width: int  # of a chunk
    columns: Iterable  # where each chunk starts
    chunk: Callable  # the tile at one of those columns


def reader(tensor, fill=0):
    """Reads tiles as floats, with `fill` past the end of a row."""

    def read(origin, shape):
        tile = widened(te.load(tensor, origin, shape, fill))
        if fill == 0 or (tensor.dtype.is_float and tensor.dtype is not te.float8_e4m3fn):
            return tile
        return te.where(origin[1] + te.arange(shape[1]) < tensor.shape[1], tile, fill)  # it has no infinity

    return read


def for_rows(shape, read, body, tile, widths):
    """Calls `body` with each block's Rows. `read(origin, shape)` gives a tile of the input."""
    assert widths and sorted(widths) == list(widths), f"WIDTHS must be rising sizes, got {widths}"
    count, length = shape
    for narrower, width in pairwise((-1, *widths)):
        height = max(tile // width, 1)
        if narrower < length <= width:
            for i in te.grid(te.cdiv(count, height)):
                whole = read((i * height, 0), (height, width))
                body(Rows(i * height, width, (0,), lambda j, whole=whole: whole))
    if length > width:
        for i in te.grid(count):
            body(Rows(i, width, range(0, length, width), lambda j, i=i: read((i, j), (1, width))))
