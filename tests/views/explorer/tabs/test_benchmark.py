import pytest

import tileexplore as te
from tests.bench.kernels import arrays, double
from tileexplore.views.explorer.native.benchmark import benchmark_data, timed_data

SQUARES = [te.spec((4096, 4096), te.bfloat16)] * 3


def test_the_prediction_follows_the_configuration():
    slow, fast, too_big = (
        benchmark_data(compiled, compiled.analysis)
        for stages in (1, 4, 8)
        for compiled in [te.kernels.gemm.compile(*SQUARES, BM=128, BN=256, stages=stages, target="sm_90")]
    )
    assert slow["predicted"] > 1.2 * fast["predicted"] and fast["amount"] == 2 * 4096**3 / 1e12
    assert "shared memory" in too_big["error"]


def test_a_timing_is_made_or_says_why_not():
    assert te.explore(double, *arrays(), BLOCK=[32])._report.part("timed/0").keys() & {"why", "seconds"}


@pytest.mark.gpu
def test_a_configuration_is_timed_in_the_worker_and_a_hang_is_survived(monkeypatch):
    compiled = te.kernels.gemm.compile(*SQUARES, BM=128, BN=256)
    timed = timed_data(compiled, compiled.example, None)
    assert 0.5 < timed["seconds"] / timed["baselines"]["cuBLAS"] < 3 and "Measured on" in timed["method"]
    monkeypatch.setattr("tileexplore.views.explorer.native.benchmark._TIME_LIMIT", 1)
    compiled = te.kernel(double).compile(*arrays(), FAULT="slow")
    with pytest.raises(te.TileError, match="overran its time limit"):
        timed_data(compiled, compiled.example, arrays())


def test_a_configuration_that_an_assert_refuses_has_an_error_and_no_time():
    explorer = te.explore(te.kernels.attention, *[te.spec((1, 2, 256, 128), te.bfloat16)] * 4, BD=[64, 128])
    report = explorer._report
    assert report.part("summary")["findings"][0]["severity"] == "error"
    assert all("BD must be" in report.part(name)["error"] for name in ("benchmark", "pipeline"))
    explorer.set(BD=128)
    assert explorer._report.part("benchmark")["predicted"]
