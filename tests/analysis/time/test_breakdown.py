import pytest

import tileexplore as te
from benchmarks.timing.slowed import CASES, prediction
from tests.analysis.reading import thorough_but


@pytest.mark.parametrize("name", thorough_but(CASES, "one stage", "bank conflicts", "a tail wave"))
def test_the_verdict_names_the_planted_cause_first(name):
    slow, first, saving, fixed = prediction(name, "H200")
    assert CASES[name][1] in first.message and saving > 0.05 * slow.analysis.ledger.seconds
    assert fixed.analysis.ledger.seconds < slow.analysis.ledger.seconds - 0.99 * saving


@pytest.mark.parametrize(
    ("kernel", "count", "bound", "busiest_line"),
    [(te.kernels.gemm, 3, "tensor", "te.dot"), (te.kernels.add, 3, "dram", "te.load")],
)
def test_the_parts_of_the_time_add_up(kernel, count, bound, busiest_line):
    verdict = kernel.compile(*[te.spec((4096, 4096), te.bfloat16)] * count, target="sm_90").verdict
    assert verdict.bound == bound and busiest_line in next(iter(verdict.lines)).text
    assert verdict.units[bound] + sum(part.share for part in verdict.rest) == pytest.approx(1)
    assert verdict.bytes == pytest.approx(3 * 2 * 4096**2) and 0.6 < verdict.of_limit < 1
    assert verdict.is_fitted and not verdict.worth_mending


def test_a_gpu_that_was_never_timed_says_so():
    verdict = te.kernels.add.compile(*[te.spec((4096, 4096), "f32")] * 3, target="sm_80").verdict
    assert not verdict.is_fitted and "A100" in str(verdict) and "not fitted" in str(verdict)
