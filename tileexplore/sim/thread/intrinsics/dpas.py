"""Intel's DPAS, from the OpenCL extension cl_intel_subgroup_matrix_multiply_accumulate, for 16 lanes."""

from __future__ import annotations

from tileexplore.ir.core import Op
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.thread.intrinsics.table import meaning
from tileexplore.sim.thread.state import WarpBatch

_LANES, _ROWS = 16, 8


def a_matrix(elements: Array, tiles: int) -> Array:
    """(sub-groups, 8 * tiles, k). With w elements to a short, lane l's rw + e is at row r, column lw + e."""
    groups = elements.shape[1] // _LANES
    row_e_group_lane = elements.reshape(tiles * _ROWS, -1, groups, _LANES)
    return row_e_group_lane.transpose(2, 0, 3, 1).reshape(groups, tiles * _ROWS, -1)


def b_matrix(elements: Array, tiles: int) -> Array:
    """(sub-groups, k, 16 * tiles). Each lane gives one column."""
    groups = elements.shape[1] // _LANES
    tile_k_group_lane = elements.reshape(tiles, -1, groups, _LANES)
    return tile_k_group_lane.transpose(2, 1, 0, 3).reshape(groups, -1, tiles * _LANES)


def accumulator_registers(matrix: Array) -> Array:
    """Tiles by column, then row. Each lane gets one column."""
    groups, rows, _ = matrix.shape
    return matrix.reshape(groups, rows, -1, _LANES).transpose(2, 1, 0, 3).reshape(-1, groups * _LANES)


@meaning("dpas")
def multiply(batch: WarpBatch, op: Op, a: Array, b: Array, acc: Array) -> Array:
    batch.need_whole_warps(op)
    (m, n), (left, right) = op.attrs["tiles"], (batch.spread(x, len(x)).astype(acc.dtype) for x in (a, b))
    return accumulator_registers(a_matrix(left, m) @ b_matrix(right, n)) + acc
