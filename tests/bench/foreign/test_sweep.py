import numpy as np
import pytest

import tileexplore as te

FLIP = te.from_cuda("""
template <int PAD, int SKIP = 0>
__global__ void flip(const float* x, float* y) {
  __shared__ float tile[32][32 + PAD];
  for (int r = 0; r < 32; r++) tile[r][threadIdx.x] = x[r * 32 + threadIdx.x];
  __syncthreads();
  for (int r = SKIP; r < 32; r++) y[r * 32 + threadIdx.x] = tile[threadIdx.x][r];
}""")
X = np.arange(1024, dtype=np.float32).reshape(32, 32)
SPACE = [dict(PAD=[0, 1, 4000]), dict(PAD=1, SKIP=1)]


@pytest.mark.parametrize("backend", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_it_checks_each_configuration_and_ranks_those_that_are_right(backend, tmp_path):
    y = np.zeros_like(X)
    sweep = te.sweep(FLIP, X, y, grid=1, block=32, space=SPACE, backend=backend)
    results = sweep.results
    assert [each.status for each in results.points] == ["ok", "ok", "dropped", "wrong"] and not y.any()
    assert "y[0, 1] is 0, and should be 32" in results.points[-1].note
    assert bool(results.best.measured) == (backend == "cuda") and results.best.registers
    assert backend == "cuda" or (results.best.settings == {"PAD": 1} and "busiest unit" in results.method)
    assert sweep.explore(results.points[0]).record()["findings"][0]["code"] == "bank-conflict"
    sweep.save(tmp_path / "sweep.json")
    assert te.bench.load(tmp_path / "sweep.json").best.settings == results.best.settings


@pytest.mark.parametrize(
    ("reference", "status"), [(lambda x, y: x.T, "ok"), (lambda x, y: np.copyto(y, x), "wrong")]
)
def test_a_reference_returns_or_writes_the_outputs(reference, status):
    sweep = te.sweep(FLIP, X, np.zeros_like(X), grid=1, block=32, PAD=[1], reference=reference, backend="sim")
    assert [each.status for each in sweep.results.points] == [status]


@pytest.mark.gpu
def test_a_baseline_is_timed_beside_it():
    baselines = {"torch": lambda x, y: y.copy_(x.T)}
    results = te.sweep(FLIP, X, np.zeros_like(X), grid=1, block=32, PAD=[1], baselines=baselines).results
    assert [bool(each.measured) for each in results.points] == [True, True]
