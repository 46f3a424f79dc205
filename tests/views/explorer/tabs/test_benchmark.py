import pytest

import tileexplore as te
from tests.bench.kernels import arrays, double
from tileexplore.views.explorer.native import benchmark
from tileexplore.views.explorer.native.benchmark import timed_data

SQUARES = [te.spec((4096, 4096), te.bfloat16)] * 3


def points_of(explorer):
    return explorer._report.part("benchmark")["points"]


def test_the_prediction_follows_the_configuration():
    explorer = te.explore(te.kernels.gemm, *SQUARES, BM=128, BN=256, stages=[1, 4, 8], target="sm_90")
    slow = points_of(explorer)[0]
    explorer.set(stages=4)
    fast = points_of(explorer)[0]
    assert slow["seconds"] > 1.2 * fast["seconds"] and fast["flops"] == pytest.approx(2 * 4096**3, rel=1e-3)
    explorer.set(stages=8)
    assert "shared memory" in explorer._report.part("benchmark")["error"]


@pytest.mark.parametrize(("device", "bandwidth"), [("NVIDIA H200", 4.8e12), ("NVIDIA H20", None)])
def test_a_timing_joins_the_prediction_under_its_own_gpus_roof(monkeypatch, device, bandwidth):
    timed = {"device": device, "seconds": 1e-4, "spread": 0.01, "baselines": {"torch": 2e-4}, "method": "so"}
    monkeypatch.setattr(benchmark, "timed_data", lambda *_: timed)
    explorer = te.explore(te.kernels.add, *SQUARES, target="H100")
    assert [point["origin"] for point in points_of(explorer)] == ["predicted"]
    explorer._report.part("timed/0")
    predicted, measured = points_of(explorer)
    assert (predicted["roof"]["bytes"], measured["speed"]) == (3.35e12, "1,007 GB/s")  # 96 MiB in 100 µs
    assert (measured["roof"] and measured["roof"]["bytes"], measured["ofLimit"]) == (
        bandwidth,
        bandwidth and 0.21,
    )
    assert measured["baselines"]["torch"]["speed"] == "503 GB/s"
    assert "100 µs measured on an " in explorer._still()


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
    assert points_of(explorer)[0]["seconds"]
