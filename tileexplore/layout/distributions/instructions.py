"""Ready-made distributions of matrix instructions. NVIDIA's are the very layouts that the compiler uses.

A is (m, k), B is (k, n) and C is (m, n). Slots count elements, in the instruction's register order.
"""

from __future__ import annotations

from collections.abc import Mapping
from reprlib import repr as brief
from typing import Any, TypeVar

from tileexplore.hardware.nvidia import fragments
from tileexplore.layout.checks import LayoutError, integer
from tileexplore.layout.convert import distribution_from_layout
from tileexplore.layout.distributions.distributions import TileDistribution
from tileexplore.linear.digits import LANE, REG, Digit, Layout

T = TypeVar("T")

_MFMA_LANES = 64
_MFMA_SHAPES = {  # (m = n, k), for the single-block instructions of CDNA
    f"{m}x{m}x{k}": (m, k) for m, ks in ((32, (2, 4, 8, 16)), (16, (4, 8, 16, 32))) for k in ks
}


def _choose(options: Mapping[str, T], key: Any, name: str) -> T:
    for option, value in options.items():
        if isinstance(key, str) and key.lower() == option.lower():
            return value
    raise LayoutError(f"{name} must be one of {', '.join(options)}, got {brief(key)}")


def mma_sync_distribution(operand: str) -> TileDistribution:
    """Operand "A", "B" or "C" of mma.sync.m16n8k16 on 16-bit inputs."""
    operands = {"A": fragments.MMA_A, "B": fragments.MMA_B, "C": fragments.MMA_C}
    return distribution_from_layout(_choose(operands, operand, "operand"), 2)


def ldmatrix_distribution(count: int = 4, transposed: bool = False) -> TileDistribution:
    """What ldmatrix.x1, .x2 or .x4 delivers. Row r of the tile is the 8 elements at lane r's address."""
    if integer(count, "count") not in (1, 2, 4):
        raise LayoutError(f"ldmatrix loads 1, 2 or 4 matrices, got {count}")
    matrix = fragments.MATRIX_8X8_TRANSPOSED if transposed else fragments.MATRIX_8X8
    return distribution_from_layout(Layout([*matrix.digits, Digit(REG, count, 0, 8)]), 2)


def wgmma_accumulator_distribution(n: int) -> TileDistribution:
    """The 64 x n accumulator of a warpgroup."""
    if (n := integer(n, "n")) % 8 or not 8 <= n <= 256:
        raise LayoutError(f"wgmma's n must be a multiple of 8 from 8 to 256, got {n}")
    return distribution_from_layout(fragments.wgmma_accumulator(n), 2)


def mfma_distribution(operand: str, shape: str = "32x32x8") -> TileDistribution:
    """Operand "A", "B" or "C" of AMD's v_mfma_f32_<shape>, on a 64-lane wavefront."""
    m, k = _choose(_MFMA_SHAPES, shape, "shape")
    groups = _MFMA_LANES // m  # of m lanes each
    a = Layout([Digit(REG, k // groups, 1, 1), Digit(LANE, m, 0, 1), Digit(LANE, groups, 1, k // groups)])
    # A lane holds 4 adjacent rows of one column; the groups take turns down the rows.
    rows = [Digit(REG, 4, 0, 1), Digit(REG, m // (4 * groups), 0, 4 * groups)]
    c = Layout([*rows, Digit(LANE, m, 1, 1), Digit(LANE, groups, 0, 4)])
    return distribution_from_layout(
        _choose({"A": a, "B": a.renamed({0: 1, 1: 0}), "C": c}, operand, "operand"), 2
    )
