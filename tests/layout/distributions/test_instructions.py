"""The ready-made distributions, and so fragments.py, against CuTe's atoms and ck_tile's encodings."""

import numpy as np
import pytest

from tests.layout.test_reference_vectors import CASES, distribution
from tileexplore import layout as L
from tileexplore.hardware.nvidia import fragments

atoms_nv = pytest.importorskip("tensor_layouts.atoms_nv")
size = pytest.importorskip("tensor_layouts").size


def table_of(tv_layout):
    threads, values = (size(shape) for shape in tv_layout.shape)
    return np.array([[tv_layout(t, v) for v in range(values)] for t in range(threads)])


@pytest.mark.parametrize(("operand", "strides"), [("A", [1, 16]), ("B", [8, 1]), ("C", [1, 16])])
def test_mma_sync_is_cutes_atom(operand, strides):
    dist = L.mma_sync_distribution(operand)
    atom = getattr(atoms_nv.SM80_16x8x16_F32F16F16F32_TN, f"{operand.lower()}_layout")
    np.testing.assert_array_equal(dist.calculate_all_indices() @ strides, table_of(atom))
    assert L.layout_from_distribution(dist) == getattr(fragments, f"MMA_{operand}")


@pytest.mark.parametrize("n", [8, 32, 128])
def test_the_wgmma_accumulator_is_cutes_atom(n):
    atom = getattr(atoms_nv, f"SM90_64x{n}x16_F16F16F16_SS").c_layout
    np.testing.assert_array_equal(
        L.wgmma_accumulator_distribution(n).calculate_all_indices() @ [1, 64], table_of(atom)
    )
    assert L.from_cute(str(atom), shape=(64, n)) == L.wgmma_accumulator_distribution(n)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_ldmatrix_is_cutes_atom(count):
    for transposed, name in [(False, f"SM75_U32x{count}_LDSM_N"), (True, f"SM75_U16x{2 * count}_LDSM_T")]:
        elements = table_of(getattr(atoms_nv, name).dst_layout_bits)[:, ::16] // 16
        np.testing.assert_array_equal(
            L.ldmatrix_distribution(count, transposed).calculate_all_indices() @ [8, 1], elements
        )


@pytest.mark.parametrize("operand", "ac")
def test_mfma_is_ck_tiles_recorded_encoding(operand):
    (case,) = (case for case in CASES["encodings"] if case["name"] == f"mfma_32x32x8_{operand}")
    np.testing.assert_array_equal(
        L.mfma_distribution(operand).calculate_all_indices(), distribution(case).calculate_all_indices()
    )


@pytest.mark.parametrize("k", [4, 16, 32])
def test_mfma_16x16_has_four_groups_of_sixteen_lanes(k):
    for lane in (0, 5, 37, 63):
        a, b, c = (
            L.mfma_distribution(name, f"16x16x{k}").calculate_all_indices()[lane].tolist() for name in "ABC"
        )
        group, within = divmod(lane, 16)
        assert a == [x[::-1] for x in b] == [[within, k // 4 * group + n] for n in range(k // 4)]
        assert c == [[4 * group + n, within] for n in range(4)]


@pytest.mark.parametrize(
    "act",
    [
        lambda: L.mma_sync_distribution("E"),
        lambda: L.ldmatrix_distribution(3),
        lambda: L.wgmma_accumulator_distribution(12),
        lambda: L.mfma_distribution("A", "8x8x8"),
    ],
)
def test_an_instruction_that_does_not_exist_is_refused(act):
    with pytest.raises(L.LayoutError):
        act()
