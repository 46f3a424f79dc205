"""gfx942 against what AMD publishes."""

import json
from pathlib import Path

import numpy as np
import pytest

from tileexplore import dtypes
from tileexplore.hardware.amd.chips import GFX942
from tileexplore.linear.digits import LANE, REG
from tileexplore.sim.thread.intrinsics import mfma

MAPS = json.loads((Path(__file__).parents[1] / "data/gfx942_mfma.json").read_text())
NAMES = [name for name in MAPS if name != "method"]


def elements(layout):
    """By lane and register: (row, column)."""
    lane, reg = np.ogrid[:64, : layout.size(REG)]
    return np.stack([0 * (lane + reg) + layout.apply({LANE: lane, REG: reg}, axis) for axis in (0, 1)], -1)


@pytest.mark.parametrize("name", NAMES)
def test_the_compilers_fragments_are_amds_with_the_operands_swapped(name):
    *_, shape, short = name.split("_")
    (m, _, k), dtype = map(int, shape.split("x")), dtypes.as_dtype(short)
    (mma,) = (each for each in GFX942.mma if each.rows == m and dtype in each.dtypes)
    ours = {"A": mma.operand(1, dtype.itemsize), "B": mma.operand(0, dtype.itemsize), "D": mma.accumulator}
    assert mma.depth(dtype) == k
    for operand, layout in ours.items():
        np.testing.assert_array_equal(elements(layout)[..., ::-1], MAPS[name][operand])


@pytest.mark.parametrize("name", NAMES)
def test_the_simulators_fragments_are_amds(name):
    a, b, d = (np.array(MAPS[name][operand]).T for operand in "ABD")  # by axis, register and lane
    extent, matrix = d.max() + 1, np.arange(32 * 32).reshape(32, 32)
    depth = a[1].max() + 1
    np.testing.assert_array_equal(mfma.operand_rows(matrix[*a], 1, extent)[0], matrix[:extent, :depth])
    np.testing.assert_array_equal(mfma.operand_rows(matrix[*b], 1, extent)[0].T, matrix[:depth, :extent])
    np.testing.assert_array_equal(
        mfma.accumulator_registers(matrix[None, :extent, :extent], extent), matrix[*d]
    )


def test_wide_reads_and_writes_have_the_phases_of_composable_kernels_manual():
    addresses = 16 * np.arange(64)[None]
    reads = [(0, 20), (4, 16), (8, 28), (12, 24), (32, 52), (36, 48), (40, 60), (44, 56)]
    for op, groups in (("ld.b128", reads), ("st.b128", [(k, k + 4) for k in range(0, 64, 8)])):
        phases = GFX942.banks.lane_phases(op, addresses)[0]
        expected = [[*range(a, a + 4), *range(b, b + 4)] for a, b in groups]
        assert [np.flatnonzero(phases == phase).tolist() for phase in range(8)] == expected


def test_the_manuals_example_conflicts_four_ways_until_it_is_swizzled():
    row, chunk = np.arange(64)[None] % 16, np.arange(64)[None] // 16  # of an MFMA's operand, in 128-byte rows
    assert GFX942.banks.phase_costs("ld.b128", 128 * row + 16 * chunk).tolist() == [[4] * 8]
    assert GFX942.banks.phase_costs("ld.b128", 128 * row + 16 * (chunk ^ row % 8)).tolist() == [[1] * 8]
