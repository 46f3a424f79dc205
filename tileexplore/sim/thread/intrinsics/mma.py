"""mma.sync, and the fragments that it shares with wgmma. Lane 4g + t is written (g, t)."""

from __future__ import annotations

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.ir.ops.meanings import TF32_BITS
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.thread.intrinsics.table import meaning
from tileexplore.sim.thread.state import WarpBatch


def factors(elements: Array) -> Array:
    """Operands as the tensor cores read them, in a dtype that can sum their products."""
    if elements.dtype == np.float32:
        return (elements.view(np.uint32) & np.uint32(TF32_BITS)).view(np.float32)
    return elements.astype(np.int32 if elements.dtype.kind in "iu" else np.float32)


def a_matrix(elements: Array, w: int, steps: int = 2, halves: int = 2) -> Array:
    """(warps, 16m, 8w) from m fragments, with w elements to a word; or from smaller ones, with fewer k or r.

    Element (2k + r)w + e is at row 8r + g, column (4k + t)w + e.
    """
    warps = elements.shape[1] // 32
    tile_k_r_e_warp_g_t = elements.reshape(-1, steps, halves, w, warps, 8, 4)
    return tile_k_r_e_warp_g_t.transpose(4, 0, 2, 5, 1, 6, 3).reshape(warps, -1, 4 * steps * w)


def b_matrix(elements: Array, w: int, steps: int = 2) -> Array:
    """(warps, 8w, 8n) from n fragments: element kw + e is at row (4k + t)w + e, column g."""
    warps = elements.shape[1] // 32
    tile_k_e_warp_g_t = elements.reshape(-1, steps, w, warps, 8, 4)
    return tile_k_e_warp_g_t.transpose(3, 1, 5, 2, 0, 4).reshape(warps, 4 * steps * w, -1)


def accumulator_registers(matrix: Array, halves: int = 2) -> Array:
    """(warps, 16m, 8n) as m x n fragments: element 2r + e is at row 8r + g, column 2t + e."""
    warps, _, columns = matrix.shape
    warp_i_r_g_j_t_e = matrix.reshape(warps, -1, halves, 8, columns // 8, 4, 2)
    return warp_i_r_g_j_t_e.transpose(1, 4, 2, 6, 0, 3, 5).reshape(-1, 32 * warps)


@meaning("mma.sync")
def multiply(batch: WarpBatch, op: Op, a: Array, b: Array, acc: Array) -> Array:
    batch.need_whole_warps(op)
    left, right = (factors(batch.spread(each, len(each))) for each in (a, b))
    product = a_matrix(left, 4 // a.itemsize) @ b_matrix(right, 4 // b.itemsize)
    return (accumulator_registers(product) + acc).astype(acc.dtype, copy=False)
