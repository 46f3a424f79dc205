"""The matrix products' tile sizes, chosen from the problem's shape."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tileexplore import dtypes
from tileexplore.analysis.time.counts import LINE_BYTES
from tileexplore.analysis.time.rates import RATES, Rates
from tileexplore.hardware.gpus import Gpu
from tileexplore.hardware.target import KIB, Target
from tileexplore.hardware.targets import gpu_of
from tileexplore.kernels.waves import STEP_BYTES, Case, predicted_time, waves_of
from tileexplore.passes.options import OPTION_NAMES, cluster_shape
from tileexplore.runtime.arguments.spec import Spec

Keywords = dict[str, Any]
EXTRAS = {"swap", "cluster", "split", "evict_first", "order"}
PLAIN = {"BM": 128, "BN": 128}
_FEW_TILES = 6


class Tile(NamedTuple):
    rows: int  # of wgmma, which takes them by the 64, and its columns by the 8
    columns: int
    steps: int = 1  # of 128 bytes along k
    cluster: str = "1x1"
    split: int = 1


def _tiles(widths: Mapping[int, Iterable[int]], cluster: str = "1x1", split: int = 1) -> list[Tile]:
    """For each number of rows, the numbers of columns. A small tile takes two steps, to wait less often."""
    return [
        Tile(rows, columns, 2 if rows + columns <= 136 else 1, cluster, split)
        for rows, own in widths.items()
        for columns in own
    ]


# Of all that fit, few enough to check each one, and enough that some fill the SMs on any shape.
TILES = (
    *_tiles({128: [*range(256, 128, -16), *range(136, 56, -8), 48, 32]}),
    *_tiles({192: [*range(192, 80, -16), 72], 64: [192, 160, 152, 144, 128, 120, 112, 104, 96, 80]}),
    *_tiles({64: range(64, 8, -8)}),
    *_tiles({128: [256, 224, 208, 192, 160], 192: [192, 176, 144]}, "2x1"),
    *_tiles({256: [160], 192: [144, 128], 64: [88, 40]}, "1x2"),
    *_tiles({192: [72], 128: [128, 48], 64: [64]}, "1x4"),
    *_tiles({128: [112, 80], 64: [144]}, "2x2"),
    *_tiles({128: [256, 128], 64: [32, 16]}, split=2),
    *_tiles({64: [56, 40, 24]}, "1x2", 2),
    *_tiles({64: [112, 96, 80, 32]}, "2x1", 2),
    *_tiles({128: [80], 64: [192, 144, 128, 96, 80, 64, 48]}, "2x2", 2),
    *_tiles({64: [112, 88]}, split=3),
    *_tiles({64: [64]}, "1x2", 3),
    *_tiles({64: [48]}, "2x1", 3),
    *_tiles({64: [64, 24]}, split=4),
    *_tiles({64: [64, 40]}, "1x2", 4),
    *_tiles({128: [80], 64: [128, 112, 96, 80, 32]}, "2x1", 4),
    *_tiles({64: [64, 16]}, split=6),
)
# In shared memory, wgmma needs tf32 to be contiguous along k. A first operand can come from registers.
B_THROUGH_REGISTERS = tuple(
    {"BM": columns, "BN": rows, "BK": 64, "swap": True} for rows, columns in [(128, 256), (64, 128), (64, 32)]
)


def gemm_tiles(tensors: Mapping[str, Spec], given: Mapping[str, Any], target: Target) -> Keywords:
    """The choice whose waves over the SMs end soonest. A call that shapes its own tile is left alone."""
    a, b, precision = tensors["A"], tensors["B"], given.get("precision", "full")
    if given.keys() & {"BM", "BN", "BK", "warps", "swap"}:
        return {}
    if a.dtype is dtypes.float64:
        return {"BM": 64, "BN": 64, "BK": 16}
    if a.dtype is dtypes.float32 and (
        precision == "full" or not any(a.dtype in m.dtypes for m in target.mma)
    ):
        return {"BK": 16}
    depth = STEP_BYTES // a.dtype.itemsize
    if given.get("codegen") == "tileir":  # whose tiles are powers of two
        return PLAIN | {"BK": depth}
    if not target.has("wgmma"):
        has_room = target.shared_bytes_per_sm > 100 * KIB or not target.has("cp.async")  # so one stage
        return {"BK": depth if has_room else depth // 2}
    choices = gemm_choices(a, b, precision)
    if given.keys() & set(OPTION_NAMES) - {"codegen"}:  # the rest were timed only under the default schedule
        choices = [c for c in choices if not c.keys() & EXTRAS and c["BN"] % 64 == 0]
        best = ranked(choices or [PLAIN | {"BK": depth}], a, b, tensors["C"], gpu_of(target))[0]
        return {name: value for name, value in best.items() if name not in EXTRAS}
    return ranked(choices, a, b, tensors["C"], gpu_of(target))[0]


def gemm_choices(a: Spec, b: Spec, precision: str = "full") -> list[Keywords]:
    """All that may be chosen with wgmma for operands of these dtypes and strides."""
    size, is_k_major = a.dtype.itemsize, (_is_contiguous(a, 1), _is_contiguous(b, 0))
    is_aligned = _pitch(a) % 16 == _pitch(b) % 16 == 0
    if size == 4 and is_aligned and is_k_major == (True, False):
        return list(B_THROUGH_REGISTERS)
    by_tma = is_aligned and (size == 2 or all(is_k_major))
    two_accumulators = a.dtype.is_float and size == 1 and precision == "full"
    choices = []
    for rows, columns, steps, cluster, split in TILES:
        if two_accumulators and (columns > 192 or rows > 128):
            continue
        if not by_tma and (cluster != "1x1" or columns % 64 or rows > 128):
            continue
        if size != 2 and columns % 16:  # int8's wgmma has few such widths
            continue
        rest: Keywords = {"BK": steps * STEP_BYTES // size}
        rest |= {"cluster": cluster} if cluster != "1x1" else {}
        rest |= {"split": split} if split > 1 else {}
        # Any number of columns loads well only from an operand that is contiguous along k.
        loads_well = columns % 64 == 0 or is_k_major[1] or (columns in (32, 96) and b.extents[1] <= 96)
        # A subtile of 256 rows finds no room to be stored from, and one of 8 columns is stored slowly.
        if loads_well and rows < 256 and columns % 16 == 0:
            choices.append({"BM": rows, "BN": columns, **rest})
        if columns % 64 and is_k_major[0]:
            choices.append({"BM": columns, "BN": rows, "swap": True, **rest})
    return choices


def ranked(
    choices: Sequence[Keywords], a: Spec, b: Spec, c: Spec, gpu: Gpu, rates: Rates = RATES
) -> list[Keywords]:
    """The quickest first, each with the options that suit it if all its tiles run at once."""
    cases = Case(*map(np.array, zip(*(as_case(a, b, c, choice) for choice in choices), strict=True)))
    at_once = waves_of(cases, gpu) == 1
    # A line that is loaded whole is then read at one time only. Small operands might stay for a later call.
    is_whole = cases.is_k_major | (cases.tile_columns * a.dtype.itemsize % LINE_BYTES == 0)
    is_whole &= _pitch(a) % LINE_BYTES == _pitch(b) % LINE_BYTES == 0
    is_large = (cases.rows + cases.columns) * (1.0 * cases.depth_bytes) > gpu.l2_megabytes * 1e6 / 4
    cases = cases._replace(evict_first=at_once & is_whole & is_large)
    # Blocks that share a tile which few others read should be neighbours.
    down, across = np.ceil(cases.rows / cases.tile_rows), np.ceil(cases.columns / cases.tile_columns)
    is_alone = cases.blocks_down * cases.blocks_across * cases.split == 1
    by_rows = at_once & is_alone & (across > 1) & (across <= _FEW_TILES) & (down > 2 * across)
    return [
        choices[at]
        | ({"evict_first": True} if cases.evict_first[at] else {})
        | ({"order": "row"} if by_rows[at] else {})
        for at in np.argsort(predicted_time(cases, gpu, rates), kind="stable")
    ]


def as_case(a: Spec, b: Spec, c: Spec, choice: Keywords) -> Case:
    swap, size = choice.get("swap", False), a.dtype.itemsize
    (m, k), n = a.extents, b.extents[1]
    left, right = (b, a) if swap else (a, b)
    rows, columns = (choice[name] for name in (("BN", "BM") if swap else ("BM", "BN")))
    down, across = cluster_shape(choice.get("cluster", "1x1"))
    return Case(
        rows=max(n if swap else m, 1),
        columns=max(m if swap else n, 1),
        depth_bytes=max(k, 1) * size,
        left_pitch=_pitch(left),
        right_pitch=_pitch(right),
        result_pitch=_pitch(c),
        result_itemsize=c.dtype.itemsize,
        is_k_major=_is_contiguous(right, 1 if swap else 0),
        tile_rows=rows,
        tile_columns=columns,
        tile_steps=choice["BK"] * size // STEP_BYTES,
        blocks_down=down,
        blocks_across=across,
        split=choice.get("split", 1),
        evict_first=choice.get("evict_first", False),
    )


def _pitch(matrix: Spec) -> int:
    return max(map(abs, matrix.strides or matrix.extents[1:])) * matrix.dtype.itemsize


def _is_contiguous(matrix: Spec, axis: int) -> bool:
    return matrix.strides[axis] == 1 if matrix.strides else axis == 1


def grouped_tiles(tensors: Mapping[str, Spec], given: Mapping[str, Any], target: Target) -> Keywords:
    """Only the GPU knows the groups' sizes, so waves cannot be counted."""
    size = tensors["A"].dtype.itemsize
    if size > 2:
        return {"BM": 64, "BN": 64, "BK": 16}
    is_wide = target.has("wgmma") and size == 2 and tensors["C"].extents[1] > 128
    return {"BN": 256 if is_wide and not given.keys() & {"BM", "BK", "warps"} else 128}


def int4_tiles(tensors: Mapping[str, Spec], given: Mapping[str, Any], target: Target) -> Keywords:
    """Weights are unpacked once for each tile of rows, so the tallest that leaves most SMs busy is best."""
    a, columns = tensors["A"], -(-tensors["C"].extents[1] // 128)
    if (
        given.keys() & {"BM", "BN", "BK", "GROUP", *OPTION_NAMES}
        or a.dtype.itemsize != 2
        or not target.has("wgmma")
    ):
        return {}
    rows = next((rows for rows in (16, 32, 64, 128) if a.extents[0] <= rows), 256)
    if rows == 256 and 2 * columns * -(-a.extents[0] // rows) <= target.sms:
        rows = 128
    return {"BM": rows, "BK": 256 if rows <= 64 else 128}
