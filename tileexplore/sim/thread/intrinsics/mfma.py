"""AMD's MFMA, from the CDNA3 ISA guide. With tiles of extent n, lane gn + i is written (g, i)."""

from __future__ import annotations

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.thread.intrinsics.table import meaning
from tileexplore.sim.thread.state import WarpBatch

_LANES = 64


def operand_rows(elements: Array, tiles: int, extent: int) -> Array:
    """(waves, tiles * extent, k). Element e of r is in row i of a or column i of b, at k = gr + e."""
    waves = elements.shape[1] // _LANES
    tile_e_wave_g_i = elements.reshape(tiles, -1, waves, _LANES // extent, extent)
    return tile_e_wave_g_i.transpose(2, 0, 4, 3, 1).reshape(waves, tiles * extent, -1)


def accumulator_registers(matrix: Array, extent: int) -> Array:
    """Tiles by column, then row. With G groups, element 4q + e is at row 4(qG + g) + e, column i."""
    (waves, rows, columns), groups = matrix.shape, _LANES // extent
    wave_m_q_g_e_n_i = matrix.reshape(waves, rows // extent, -1, groups, 4, columns // extent, extent)
    return wave_m_q_g_e_n_i.transpose(5, 1, 2, 4, 0, 3, 6).reshape(-1, _LANES * waves)


@meaning("mfma")
def multiply(batch: WarpBatch, op: Op, a: Array, b: Array, acc: Array) -> Array:
    batch.need_whole_warps(op)
    extent = op.attrs["extent"]
    left, right = (
        operand_rows(batch.spread(each, len(each)).astype(acc.dtype), tiles, extent)
        for each, tiles in zip((a, b), op.attrs["tiles"], strict=True)
    )
    return accumulator_registers(left @ np.swapaxes(right, 1, 2), extent) + acc
