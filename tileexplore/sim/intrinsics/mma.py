"""mma.sync, and the fragments that it shares with wgmma. Lane 4g + t is written (g, t)."""

from __future__ import annotations

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.sim.clocks import Array
from tileexplore.sim.intrinsics.table import meaning
from tileexplore.sim.state import Gang


def a_matrix(registers: Array) -> Array:
    """(warps, 16m, 16) from m fragments: element 4k + 2r + e is at row 8r + g, column 8k + 2t + e."""
    warps = registers.shape[1] // 32
    tile_k_r_e_warp_g_t = registers.astype(np.float32).reshape(-1, 2, 2, 2, warps, 8, 4)
    return tile_k_r_e_warp_g_t.transpose(4, 0, 2, 5, 1, 6, 3).reshape(warps, -1, 16)


def b_matrix(registers: Array) -> Array:
    """(warps, 16, 8n) from n fragments: element 2k + e is at row 8k + 2t + e, column g."""
    warps = registers.shape[1] // 32
    tile_k_e_warp_g_t = registers.astype(np.float32).reshape(-1, 2, 2, warps, 8, 4)
    return tile_k_e_warp_g_t.transpose(3, 1, 5, 2, 0, 4).reshape(warps, 16, -1)


def accumulator_registers(matrix: Array) -> Array:
    """(warps, 16m, 8n) as m x n fragments: element 2r + e is at row 8r + g, column 2t + e."""
    warps, rows, columns = matrix.shape
    warp_i_r_g_j_t_e = matrix.reshape(warps, rows // 16, 2, 8, columns // 8, 4, 2)
    return warp_i_r_g_j_t_e.transpose(1, 4, 2, 6, 0, 3, 5).reshape(-1, 32 * warps)


@meaning("mma.sync")
def multiply(gang: Gang, op: Op, a: Array, b: Array, acc: Array) -> Array:
    gang.need_whole_warps(op)
    product = a_matrix(gang.spread(a, len(a))) @ b_matrix(gang.spread(b, len(b)))
    return (accumulator_registers(product) + acc).astype(acc.dtype, copy=False)
