"""Live ranges, the estimate and the spill warning. benchmarks/registers.py has the whole comparison."""

import cProfile

import numpy as np
import pytest

import tileexplore as te
from support.registers.fitting import FITTING, attend, matrix, transpose, unrolled
from support.registers.held_out import HELD_OUT
from tests.analysis import kernels
from tileexplore import distributed as dist
from tileexplore.analysis.registers.report import register_report
from tileexplore.runtime import compiled as compiled_module
from tileexplore.runtime.reports.fixes import apply_fix

HALF, SINGLE = matrix(te.bfloat16), matrix(te.float32)
QUICK = (te.kernels.add, te.kernels.gemv, te.kernels.gemm_batched)  # to compile


def gemm(BM=128, BN=128, **options):
    return kernels.gemm.compile(HALF, HALF, HALF, BM=BM, BN=BN, BK=32, **{"target": "sm_90"} | options)


def compute_role(compiled):
    (report,) = compiled.analysis.registers
    return report.roles[0]


def sizes(role):
    return {each.name: each.registers for each in role.ranges if each.values}


def warnings(compiled):
    return [each for each in compiled.diagnostics if each.code == "register-pressure"]


def role_of(*lines):
    """Tiles have 32 elements a thread."""
    text = "def k(X, Y):\n    for i in te.grid(1):\n" + "".join(f"        {line}\n" for line in lines)
    return compute_role(te.kernel(text).compile(SINGLE, SINGLE, warps=4))


def test_tiles_have_the_users_names_and_their_share_of_a_thread():
    role = compute_role(gemm(warps=4, target="sm_80"))
    assert sizes(role)["acc"] == 128 * 128 // 128 and {"a", "b"} <= set(sizes(role))
    assert "te.dot" in role.peak_loc.text and role.largest_at_peak[0].name == "acc"
    assert role.peak == sum(each.held[role.peak_step] for each in role.ranges) == max(role.pressure)
    assert {len(each.held) for each in role.ranges} == {len(role.steps)}


def test_the_scores_of_attention_die_within_an_iteration_and_the_output_lives_on():
    role = compute_role(attend.compile(*[HALF] * 4, BM=64, BN=128, D=64, warps=4, target="sm_90"))
    ranges = {each.name: each for each in role.ranges}
    assert (ranges["s"].registers, ranges["out"].registers) == (64, 32)
    assert ranges["out"].first < ranges["s"].last < ranges["p"].last < ranges["out"].last


def test_elementwise_chains_stream():
    lines = ["x = te.load(X, (0, 0), (32, 128))", "y = te.exp(x * 2)", "te.store(Y, (0, 0), y + x)"]
    assert sizes(role_of(*lines)) == {"x": 32}


def test_narrow_elements_pack():
    lines = ["x = te.load(X, (0, 0), (32, 128)).astype(te.float16)", "te.store(Y, (0, 0), x)"]
    assert max(sizes(role_of(*lines)).values()) == 16


def test_a_copy_to_shared_memory_streams():
    assert compute_role(transpose.compile(SINGLE, SINGLE, M=128, N=128, warps=4)).peak < 32


def test_a_tile_that_a_loop_reads_is_live_all_round_it():
    role = role_of(
        "w = te.load(X, (0, 0), (32, 128))",
        "for k in range(X.shape[0]):",
        "    y = te.load(X, (k, 0), (32, 128)) * w",
        "    te.store(Y, (k, 0), y - te.max(y))",
    )
    assert {each.name: each.held[role.peak_step] for each in role.largest_at_peak[:2]} == {"w": 32, "y": 32}


def test_the_branches_of_an_if_are_not_added_up():
    lines = [
        "x = te.load(X, (0, 0), (32, 128))",
        "if X[0, 0] > 0:",
        "    x = x * 2",
        "te.store(Y, (0, 0), x)",
    ]
    assert 32 < role_of(*lines).peak < 64


def test_a_kernel_of_scalars_has_an_estimate():
    role = role_of("Y[0, 0] = X[0, 0]")
    assert 0 < role.peak < 32 and not sizes(role)


@pytest.mark.parametrize(
    ("options", "limits", "reason"),
    [
        ({"warps": 4}, [255, 255], "a thread can have"),
        ({"warps": 16, "target": "sm_80"}, [128], "512 threads"),
        ({"warps": 8, "BN": 256}, [232, 40], "setmaxnreg"),
    ],
)
def test_each_role_has_its_real_limit(options, limits, reason):
    (report,) = gemm(**options).analysis.registers
    assert [role.limit for role in report.roles] == limits and reason in report.roles[0].limit_reason
    assert not report.spills and report.trades == (reason == "setmaxnreg")


def test_under_setmaxnreg_the_estimate_is_the_count_at_entry():
    resources = gemm(BN=256, warps=8).resources
    assert resources.registers_estimate == resources.registers == 168


@te.kernel
def lowered(X, Y):
    for i in te.grid(X.shape[0]):
        x = te.load(X[i], (0,), (8192,))
        te.store(Y[i], (0,), x - te.max(x))


def test_a_spill_is_predicted_without_ptxas_and_the_fix_ends_it(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(compiled_module, "cached_binary", lambda *_: pytest.fail("ptxas ran"))
        compiled = lowered.compile(SINGLE, SINGLE, warps=1, target="sm_90")
        (found,) = warnings(compiled)
        fixes = list(found.fixes)
        assert compiled.resources.registers_estimate == 255
    assert found.severity == "warning" and found.tile == "x"
    assert f"256 for {found.tile}" in found.message and "the limit is 255" in found.message
    assert [fix.changes for fix in fixes][:2] == [{"warps": 2}, {"warps": 4}]
    assert compiled.resources.spill_bytes > 0 == apply_fix(compiled, fixes[0]).resources.spill_bytes


@pytest.mark.parametrize(
    ("sample", "median"),
    [
        pytest.param(FITTING[1:150:28], 0.1, marks=pytest.mark.thorough),
        ([case for case in HELD_OUT if case.kernel in QUICK][::3], 0.25),
    ],
    ids=["fitting", "held out"],
)
def test_a_sample_is_close_to_ptxas(sample, median):
    errors = []
    for case in sample:
        compiled = case.compile()
        predicted, resources = warnings(compiled), compiled.resources
        assert predicted or not resources.spill_bytes, str(case)
        if resources.registers:
            errors.append(abs(resources.registers_estimate / resources.registers - 1))
    assert len(errors) >= 3 and np.median(errors) <= median


@pytest.mark.parametrize("rows", [4, 128])
def test_a_put_counts_what_it_has_in_flight(rows):
    @te.kernel
    def send(X, Y):
        for i in te.grid(te.cdiv(X.shape[0], rows)):
            dist.put(Y, (i * rows, 0), X, (i * rows, 0), (rows, 128), 1 - dist.rank())

    resources = send.compile(
        SINGLE, dist.spec(SINGLE.shape, te.float32, 2), warps=4, target="sm_90"
    ).resources
    assert resources.registers_estimate == pytest.approx(resources.registers, rel=0.2, abs=8)


def test_the_work_is_linear_in_the_live_tiles():
    def calls(count):
        compiled = unrolled.compile(SINGLE, SINGLE, COUNT=count, warps=4, target="sm_90")
        (function,) = compiled.functions
        with cProfile.Profile() as profile:
            report = register_report(function, compiled.target)
        assert report.roles[0].peak > count
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(64) < 4.2 * calls(16)


@pytest.mark.parametrize("target", ["sm_90", pytest.param("sm_80", marks=pytest.mark.thorough)])
def test_the_excess_follows_what_ptxas_spills(target):
    compiled = gemm(BN=256, warps=4, target=target)
    assert 0.5 < compute_role(compiled).excess / (compiled.resources.spill_bytes / 8) < 2


def test_the_default_warps_hold_all_of_a_loops_sums():
    def role(**sizes):
        return compute_role(attend.compile(*[HALF] * 4, BM=128, **sizes, target="sm_80"))

    large, small = role(BN=128, D=128), role(BN=64, D=64)
    assert (large.warps, large.spills, small.warps, small.spills) == (8, False, 4, False)
