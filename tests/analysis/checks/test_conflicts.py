import pytest

import tileexplore as te
from tests.analysis.kernels import CASES
from tests.analysis.reading import findings, text_of

gemm = te.kernels.gemm


def compiled_case(name, **changes):
    case = CASES[name]
    return case._replace(keywords=case.keywords | changes).compile(case.arguments())


@pytest.mark.parametrize("target", ["sm_80", "sm_89", "sm_90"])
@pytest.mark.parametrize("shape", [(4096, 4096, 4096), (1000, 520, 72)])
def test_the_default_gemm_raises_no_warning(target, shape):
    m, n, k = shape
    compiled = gemm.compile(*(te.spec(s, "bfloat16") for s in ((m, k), (k, n), (m, n))), target=target)
    assert [str(each) for each in compiled.static_diagnostics() if each.severity != "note"] == []


def test_unrolled_steps_give_one_diagnostic_for_each_line_and_tile():
    found = findings(compiled_case("gemm mma.sync unswizzled"), "bank-conflict")
    assert [(each.tile, text_of(each)[:12]) for each in found] == [
        ("a", "acc = te.dot"),
        ("b", "acc = te.dot"),
        ("acc", "te.store(C, "),
    ]
    assert all("predicted" in each.message and "sm_80 is unmeasured" in each.message for each in found)


def test_the_lanes_of_a_column_collide():
    compiled = compiled_case("column walk")
    (found,) = findings(compiled, "bank-conflict")
    assert (found.severity, found.tile) == ("warning", "S") and "unmeasured" not in found.message
    assert "lanes 0, 2, ..., 30 fall in bank 0" in found.message and "16 wavefronts, not 1" in found.message
    (report,) = (each for each in compiled.analysis.banks if each.has_conflict)
    assert [(lane.cell, lane.wavefront) for lane in report.worst.collision] == [
        ((2 * i, 0), i) for i in range(16)
    ]
    assert [report.at(warp, 0).wavefronts for warp in range(4)] == [16] * 4
    assert report.at(3, 0).lanes[1].address == 97 * 16 * 4


def test_wide_lanes_are_served_in_phases():
    copy = compiled_case("column walk").analysis.banks[0].worst
    assert copy.phases == (1, 1, 1, 1) and copy.collision == ()
    assert [(lane.phase, lane.banks) for lane in copy.lanes[7:9]] == [
        (0, (28, 29, 30, 31)),
        (1, (0, 1, 2, 3)),
    ]


def test_an_origin_from_data_is_tried_at_representative_values():
    @te.kernel
    def pick(X, Where, Y):
        for _ in te.grid(1):
            S = te.shared((128, 32), te.float32, swizzle="none")
            te.store(S, (0, 0), te.load(X, (0, 0), (128, 32)))
            te.store(Y, (0, 0), te.load(S, (0, Where[0]), (128, 1)))

    compiled = pick.compile(te.spec((128, 32), "f32"), te.spec(1, "i32"), te.spec((128, 1), "f32"), warps=4)
    (found,) = findings(compiled, "bank-conflict")
    assert "32-way" in found.message and not compiled.analysis.visits.exact


def test_code_that_these_arguments_never_reach_is_still_checked():
    case = CASES["column walk"]
    compiled = case.kernel.compile(te.spec((0, 16), "f32"), te.spec((0, 1), "f32"), warps=4)
    assert [each.code for each in compiled.static_diagnostics()] == ["bank-conflict"]
    assert [report.wavefronts for report in compiled.analysis.banks] == [0, 0]


def test_a_large_launch_is_counted_from_a_sample():
    compiled = gemm.compile(*gemm.example_arguments(), target="sm_80", warps=4)
    loads = [report for report in compiled.analysis.banks if report.instruction == "ldmatrix.x4"]
    # Each of 32 x 32 blocks has 4 warps, which each read a 64 x 4096 band of bfloat16, 128 bytes at a time.
    assert [report.wavefronts for report in loads] == [32 * 32 * 4 * 64 * 4096 * 2 // 128] * 2
