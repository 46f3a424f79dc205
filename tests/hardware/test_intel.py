"""pvc against what Intel publishes.

The fragments are those of cl_intel_subgroup_matrix_multiply_accumulate, for sub-groups of 16. A work-item
gives a short for each of A's 8 rows, the next after its neighbour's; and a column of B and of acc.
"""

import numpy as np
import pytest

import tileexplore as te
from tileexplore.hardware.intel.chips import PVC
from tileexplore.hardware.intel.instructions import DPAS
from tileexplore.linear.digits import LANE, REG
from tileexplore.sim.thread.intrinsics import dpas

ITEMS, M = range(16), 8


def specified(k):
    """By work-item, then in the order of its argument's bytes: (row, column)."""
    part = k // len(ITEMS)
    return {
        "A": [[(row, item * part + e) for row in range(M) for e in range(part)] for item in ITEMS],
        "B": [[(row, item) for row in range(k)] for item in ITEMS],
        "C": [[(row, item) for row in range(M)] for item in ITEMS],
    }


def elements(layout):
    lane, reg = np.ogrid[:16, : layout.size(REG)]
    return np.stack([0 * (lane + reg) + layout.apply({LANE: lane, REG: reg}, axis) for axis in (0, 1)], -1)


@pytest.mark.parametrize(("dtype", "k"), [(te.float16, 16), (te.bfloat16, 16), (te.int8, 32), (te.uint8, 32)])
def test_the_compilers_fragments_are_intels_with_the_operands_swapped(dtype, k):
    ours = {"A": DPAS.operand(1, dtype.itemsize), "B": DPAS.operand(0, dtype.itemsize), "C": DPAS.accumulator}
    assert DPAS.depth(dtype) == k and dtype in DPAS.dtypes
    for operand, layout in ours.items():
        np.testing.assert_array_equal(elements(layout)[..., ::-1], specified(k)[operand])


@pytest.mark.parametrize("k", [16, 32])
def test_the_simulators_fragments_are_intels(k):
    a, b, c = (np.array(places).T for places in specified(k).values())  # by axis, register and lane
    matrix = np.arange(32 * 32).reshape(32, 32)
    np.testing.assert_array_equal(dpas.a_matrix(matrix[*a], 1)[0], matrix[:M, :k])
    np.testing.assert_array_equal(dpas.b_matrix(matrix[*b], 1)[0], matrix[:k, :16])
    np.testing.assert_array_equal(dpas.accumulator_registers(matrix[None, :M, :16]), matrix[*c])


@pytest.mark.parametrize(("words", "ways"), [(16, 16), (1, 1)])
def test_the_optimization_guides_example_gets_a_16th_of_the_bandwidth_until_it_is_mended(words, ways):
    assert PVC.banks.phase_costs("st.b32", 4 * words * np.arange(16)[None]).sum() == ways


@pytest.mark.parametrize(
    ("registers", "threads", "shared_bytes", "blocks"),
    [
        (20, 128, 0, 8),  # 64 sub-groups
        (128, 128, 0, 8),
        (129, 128, 0, 4),  # the large register file halves them
        (256, 1024, 0, 0),
        (128, 64, 17 * 1024, 4),  # it takes 32 KiB
        (128, 64, 33 * 1024, 2),  # and this 48
        (128, 64, 129 * 1024, 0),
    ],
)
def test_registers_and_slm_come_in_a_few_sizes(registers, threads, shared_bytes, blocks):
    assert te.hardware.blocks_per_sm("pvc", registers, threads, shared_bytes) == blocks
