import numpy as np
import pytest

import tileexplore as te
from tests.analysis.reading import findings, text_of


@te.kernel
def copy(X, Y, *, ROWS=32, COLUMNS=64):
    for i, j in te.grid(te.cdiv(Y.shape[0], ROWS), te.cdiv(Y.shape[1], COLUMNS)):
        x = te.load(X, (i * ROWS, j * COLUMNS), (ROWS, COLUMNS))
        te.store(Y, (i * ROWS, j * COLUMNS), x)


@te.kernel
def strided(X, Y, *, STEP=1):
    for i in te.grid(te.cdiv(Y.shape[0], 128)):
        te.store(Y, (i * 128,), te.gather(X, ((i * 128 + te.arange(128)) * STEP,)))


def specs(shape, dtype="float32", strides=None):
    return te.spec(shape, dtype, strides), te.spec(shape, dtype)


def test_dense_rows_take_the_fewest_sectors():
    compiled = copy.compile(*specs((100, 200)))
    assert [(r.tile, r.kind, r.sectors / r.ideal) for r in compiled.analysis.sectors] == [
        ("X", "load", 1),
        ("Y", "store", 1),
    ]
    assert compiled.static_diagnostics() == []


@pytest.mark.parametrize(("step", "ratio"), [(2, 2), (4, 4), (8, 8), (100, 8)])
def test_a_stride_wastes_sectors(step, ratio):
    compiled = copy.compile(*specs((64, 64), strides=(64 * step, step)), warps=4)
    load = compiled.analysis.sectors[0]
    assert load.ideal == 64 * 64 * 4 // 32 and load.sectors >= ratio * load.ideal
    assert load.worst.sectors == len({lane.address // 32 for lane in load.worst.lanes})
    assert all(lane.address == 4 * step * (64 * lane.cell[0] + lane.cell[1]) for lane in load.worst.lanes)
    (found,) = findings(compiled, "coalescing")
    assert (found.severity, found.tile) == ("warning", "X") and text_of(found).startswith("x = te.load")


def test_the_latest_arguments_decide():
    """Narrow rows that lie end to end are coalesced, though the same code is not on a wide tensor."""
    narrow = copy.compile(*specs((1024, 4)), ROWS=256, COLUMNS=4)
    assert findings(narrow, "coalescing") == []
    wide = copy.compile(*specs((1024, 64)), ROWS=256, COLUMNS=4)
    assert wide is narrow and {each.tile for each in findings(wide, "coalescing")} == {"X", "Y"}


@pytest.mark.parametrize(("step", "sectors"), [(0, 1), (1, 4), (2, 8), (8, 32)])
def test_gathers_with_computed_indices(step, sectors):
    compiled = strided.compile(te.spec(4096, "float32"), te.spec(512, "float32"), STEP=step, warps=4)
    gather = compiled.analysis.sectors[0]
    assert (gather.kind, gather.sectors) == ("gather", 16 * sectors)
    assert len(findings(compiled, "coalescing")) == (step > 1)


def test_gathers_with_loaded_indices_are_not_guessed():
    @te.kernel
    def lookup(X, Index, Y):
        for _ in te.grid(1):
            te.store(Y, (0,), te.gather(X, (te.load(Index, (0,), (128,)),)))

    compiled = lookup.compile(te.spec(128, "f32"), te.spec(128, "i32"), te.spec(128, "f32"))
    assert [report.sectors for report in compiled.analysis.sectors] == [16, None, 16]
    assert compiled.static_diagnostics() == []


def test_a_gather_that_is_never_reached_moves_nothing():
    compiled = strided.compile(te.spec(4096, "float32"), te.spec(0, "float32"))
    assert [report.sectors for report in compiled.analysis.sectors] == [0, 0]


def test_tma_takes_whole_rows():
    compiled = te.kernels.gemm.compile(
        *(te.spec((128, 128), "bfloat16"),) * 3, BM=128, BN=128, target="sm_90"
    )
    assert {(r.instruction, r.sectors, r.ideal) for r in compiled.analysis.sectors} == {("tma", 1024, 1024)}


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_a_vector_that_the_dtype_cannot_give(target):
    gemm = te.kernels.gemm
    found = findings(gemm.compile(*gemm.example_arguments(), vector=16, target=target), "vectorization")
    assert [(each.severity, each.tile) for each in found] == [("warning", name) for name in "ABC"]
    assert "16 bfloat16 are 32 bytes" in found[0].message
    assert [fix.changes for fix in found[0].fixes] == [{"vector": 8}]


def test_alignment_narrows_an_access():
    x, y = np.zeros((64, 130), np.float32)[:, :128], np.zeros((64, 128), np.float32)
    (note,) = findings(copy.compile(x, y), "vectorization")
    assert (note.severity, note.tile) == ("note", "X") and "only 8-byte aligned" in note.message
    (warning,) = findings(copy.compile(x, y, vector=4), "vectorization")
    assert warning.severity == "warning" and warning.fixes[0].changes == {"vector": 2}
    assert findings(copy.compile(x, y, vector=2), "vectorization") == []


@pytest.mark.parametrize(("wide", "narrow"), [("float32", "float16"), ("float32", "int8")])
def test_sectors_that_the_next_instruction_completes_are_no_warning(wide, narrow):
    """A lane that holds 16 bytes of the narrow tensor takes its part of the wide one in several steps."""
    for x, y in ((wide, narrow), (narrow, wide)):
        compiled = copy.compile(te.spec((256, 256), x), te.spec((256, 256), y), ROWS=64, COLUMNS=256)
        assert all(each.severity == "note" for each in compiled.static_diagnostics())


def test_a_shifted_load_among_vectors_is_offered_its_own_width():
    @te.kernel
    def differences(X, Y):
        for i in te.grid(te.cdiv(X.shape[0], 1024)):
            te.store(Y, i * 1024, te.load(X, i * 1024 + 1, 1024) - te.load(X, i * 1024, 1024))

    x = te.spec((8192,), te.float64)  # too wide to be worth shifting into place
    (found,) = (each for each in differences.compile(x, x).diagnostics if each.code == "coalescing")
    assert [fix.changes for fix in found.fixes] == [{"vector": 1}]


def test_unaligned_rows_count_each_sector_that_they_touch():
    @te.kernel
    def shifted(X, Y):
        te.store(Y, 0, te.load(X, 3, 1024))

    compiled = shifted.compile(te.spec((1000,), te.bfloat16), te.spec((1024,), te.bfloat16))
    (found,) = compiled.static_diagnostics()
    assert (found.code, found.severity) == ("vectorization", "note") and "shift into place" in found.message
    load, _ = compiled.analysis.sectors
    by_warp = [range(start, min(start + 256, 1000)) for start in range(3, 1000, 256)]
    assert load.sectors == sum(len({2 * element // 32 for element in warp}) for warp in by_warp)
