"""The library's tile sizes, chosen from the problem's shape."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from tileexplore import dtypes
from tileexplore.hardware.occupancy import round_up
from tileexplore.hardware.targets import KIB, Target
from tileexplore.runtime.spec import Spec

DEPTH_BYTES = 128  # of a step along k
# Microseconds that a block takes for one such step, from timings of each tile on a busy H100.
STEP_TIMES = {
    (128, 256): 0.70,
    (192, 192): 0.83,
    (128, 192): 0.55,
    (128, 128): 0.42,
    (64, 256): 0.39,
    (128, 64): 0.30,
    (64, 128): 0.29,
    (64, 64): 0.18,
}
MISALIGNED_ROW_TIME = 0.0026  # for each row that a step loads, when rows straddle cache lines
SPLITS = (1, 2, 3, 4, 6)
SPLIT_TIME = 3.0  # to add the parts of a split sum
DRAM_BYTES_A_MICROSECOND = 2.6e6
BLOCKS_TO_FILL_DRAM = 100


class Choice(NamedTuple):
    BM: int
    BN: int
    cluster: int
    split: int


def gemm_tiles(tensors: Mapping[str, Spec], given: Mapping[str, Any], target: Target) -> dict[str, Any]:
    """The choice whose waves over the SMs end soonest. A call that sizes its own tile is left alone."""
    a, b, precision = tensors["A"], tensors["B"], given.get("precision", "full")
    if given.keys() & {"BM", "BN", "BK", "warps"}:
        return {}
    if a.dtype is dtypes.float32 and precision == "full":
        return {"BK": 16}
    depth = DEPTH_BYTES // a.dtype.itemsize
    if not target.uses_wgmma:
        return {"BK": depth if target.shared_bytes_per_sm > 100 * KIB else depth // 2}

    pitches = [max(map(abs, x.strides or x.sides[1:])) * x.dtype.itemsize for x in (a, b)]
    misaligned = any(pitch % 64 for pitch in pitches)
    two_accumulators = a.dtype.is_float and a.dtype.itemsize == 1 and precision == "full"
    tiles = [tile for tile in STEP_TIMES if not two_accumulators or tile[0] * tile[1] <= 128 * 192]
    # Clusters share what TMA loads. Multicast pays only where loading is the limit.
    may_cluster = not any(pitch % 16 for pitch in pitches) and not given.keys() & {"cluster", "split"}
    sharing = [*((1, split) for split in SPLITS), *[(2, 1)] * misaligned] if may_cluster else [(1, 1)]
    choices = [Choice(*tile, *shared) for tile in tiles for shared in sharing]
    best = min(choices, key=lambda choice: _predicted_time(choice, a, b, misaligned, target.sms))
    if best.BM * best.BN == 64 * 64 and a.sides[1] >= 8 * depth:
        depth *= 2  # such small steps are mostly waiting
    return {name: value for name, value in best._asdict().items() if value > 1} | {"BK": depth}


def _predicted_time(choice: Choice, a: Spec, b: Spec, misaligned: bool, sms: int) -> tuple[float, float]:
    """In microseconds; then, to break ties, the same if DRAM were no limit."""
    (m, k), n, (rows, columns, cluster, split) = a.sides, b.sides[1], choice
    down, across = -(-m // rows), -(-n // columns)
    if columns > rows:
        down = round_up(down, cluster)
    else:
        across = round_up(across, cluster)
    blocks = max(down * across * split, 1)
    waves = -(-blocks // (sms if split <= 2 else sms * 8 // 11))  # larger clusters leave some SMs idle
    loaded = min(rows, columns) + max(rows, columns) / cluster
    step = max(STEP_TIMES[rows, columns], misaligned * loaded * MISALIGNED_ROW_TIME)
    store = 0.5 + rows * columns / 20_000
    busy = waves * (k * a.dtype.itemsize / DEPTH_BYTES / split * step + store)
    bandwidth = DRAM_BYTES_A_MICROSECOND * min(1, blocks / BLOCKS_TO_FILL_DRAM)
    return max(busy, (m + n) * k * a.dtype.itemsize / bandwidth) + SPLIT_TIME * (split > 1) * waves, busy


def attention_tiles(tensors: Mapping[str, Spec], given: Mapping[str, Any], target: Target) -> dict[str, Any]:
    """The largest tiles whose scores and output stay in registers."""
    dim = max(64, -(-tensors["Q"].sides[3] // 64) * 64)
    if target.uses_wgmma:
        return {"BM": 128, "BN": 128 if dim <= 128 else 64, "BD": dim}
    return {"BM": 64, "BN": 64 if dim <= 128 else 32, "BD": dim}
