"""Raked distributions of a 2-D tile: lanes run along a row in vectors, and the patterns differ in rows."""

from __future__ import annotations

from enum import Enum

from tileexplore.layout.checks import LayoutError, integer, member
from tileexplore.layout.distributions.distributions import TileDistribution, make_static_tile_distribution
from tileexplore.layout.distributions.encodings import TileDistributionEncoding


class TileDistributionPattern(Enum):
    """Whether a thread, a warp or the block takes consecutive rows of a 2-D tile."""

    THREAD_RAKED = "thread_raked"  # a thread's rows are adjacent
    WARP_RAKED = "warp_raked"  # a warp's rows are adjacent
    BLOCK_RAKED = "block_raked"  # each pass of the block takes adjacent rows


THREAD_RAKED, WARP_RAKED, BLOCK_RAKED = TileDistributionPattern

# The factors of a column, slowest first: warps, threads of a warp, iterations of a thread.
_ROW_FACTORS = {THREAD_RAKED: "wti", WARP_RAKED: "wit", BLOCK_RAKED: "iwt"}


def _exactly(total: int, total_name: str, part: int, part_name: str) -> int:
    if total % part:
        raise LayoutError(f"{total_name} ({total}) must be a multiple of {part_name} ({part})")
    return total // part


def make_2d_static_tile_distribution(
    pattern: TileDistributionPattern | str,
    y_per_tile: int,
    x_per_tile: int,
    vec_size: int,
    block_size: int,
    shuffled: bool = False,
    warp_size: int = 32,
) -> TileDistribution:
    """Deal `y_per_tile` rows of `x_per_tile` columns to a block. `shuffled` gives the transposed tile."""
    order = _ROW_FACTORS[member(pattern, TileDistributionPattern, "pattern")]
    rows, columns = integer(y_per_tile, "y_per_tile", 1), integer(x_per_tile, "x_per_tile", 1)
    block_size, warp_size = integer(block_size, "block_size", 1), integer(warp_size, "warp_size", 1)
    warps = _exactly(block_size, "block_size", warp_size, "warp_size")
    _exactly(columns, "x_per_tile", integer(vec_size, "vec_size", 1), "vec_size")
    vector = min(vec_size, _exactly(rows * columns, "the tile's size", block_size, "block_size"))
    across = _exactly(columns, "x_per_tile", vector, "a thread's vector")
    down = _exactly(warp_size, "warp_size", across, "the lanes along a row, x_per_tile / vector")
    passes = _exactly(rows, "y_per_tile", warps * down, "the rows that the block covers at once")

    h = [{"w": warps, "t": down, "i": passes}[name] for name in order]
    w, t, i = map(order.index, "wti")
    if shuffled:
        encoding = TileDistributionEncoding(
            [1], [[across, vector], h], [[2], [2, 1]], [[w], [t, 0]], [1, 2], [1, i]
        )
    else:
        encoding = TileDistributionEncoding(
            [1], [h, [across, vector]], [[1], [1, 2]], [[w], [t, 0]], [1, 2], [i, 1]
        )
    return make_static_tile_distribution(encoding)
