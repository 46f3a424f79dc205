"""The library's tile sizes, chosen from the problem's shape."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from typing import Any

from tileexplore import dtypes
from tileexplore.hardware.targets import KIB, Target
from tileexplore.runtime.spec import Spec

ROWS, COLUMNS = (64, 128), (64, 128, 192, 256)
# Measured on the H100, in units of one multiply-add for each cell of the tile and step of k.
LOAD_COST = 25  # of each row of A and column of B, beside the products
BARE_LOAD_COST = 95  # and where the products are too few to hide it
START_AND_END = 320  # steps of k that a tile's first loads and its store take


def gemm_tiles(tensors: Mapping[str, Spec], given: Mapping[str, Any], target: Target) -> dict[str, Any]:
    """The tile whose waves over the SMs end soonest. A call that sizes its own tile is left alone."""
    (m, k), n, dtype = tensors["A"].sides, tensors["B"].sides[1], tensors["A"].dtype
    if given.keys() & {"BM", "BN", "BK", "warps"}:
        return {}
    precision = given.get("precision", "full")
    if dtype is dtypes.float32 and precision == "full":
        return {"BK": 16}
    depth = 128 // dtype.itemsize
    if not target.uses_wgmma:
        return {"BK": depth if target.shared_bytes_per_sm > 100 * KIB else depth // 2}

    def time(tile: tuple[int, int]) -> int:
        rows, columns = tile
        waves = -(-(-(-m // rows) * -(-n // columns)) // target.sms)
        step = max(rows * columns + LOAD_COST * (rows + columns), BARE_LOAD_COST * (rows + columns))
        return waves * step * (k + START_AND_END)

    two_accumulators = dtype.is_float and dtype.itemsize == 1 and precision == "full"
    widths = COLUMNS[:3] if two_accumulators else COLUMNS
    rows, columns = min(product(ROWS, widths), key=lambda tile: (time(tile), -tile[0] * tile[1]))
    return {"BM": rows, "BN": columns, "BK": depth}


def attention_tiles(tensors: Mapping[str, Spec], given: Mapping[str, Any], target: Target) -> dict[str, Any]:
    """The largest tiles whose scores and output stay in registers."""
    dim = max(64, -(-tensors["Q"].sides[3] // 64) * 64)
    if target.uses_wgmma:
        return {"BM": 128, "BN": 128 if dim <= 128 else 64, "BD": dim}
    return {"BM": 64, "BN": 64 if dim <= 128 else 32, "BD": dim}
