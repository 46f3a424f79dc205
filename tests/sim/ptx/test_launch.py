"""Arguments, sampling and the trace."""

import numpy as np
import pytest

from tests.sim.ptx.toolchain import aligned, cuda_module, line_of, run_cuda
from tileexplore.analysis.memory.banks import bank_reports
from tileexplore.analysis.memory.sectors import sector_reports
from tileexplore.errors import ArgumentError
from tileexplore.hardware.targets import find_target
from tileexplore.sim import ptx
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.ptx import trace
from tileexplore.sim.ptx.sampling import sample_grid

TRANSPOSE = """extern "C" __global__ void k(const float* x, float* y, int n) {
  __shared__ float tile[32][32];
  int i = 32 * blockIdx.y, j = 32 * blockIdx.x;
  tile[threadIdx.y][threadIdx.x] = x[(i + threadIdx.y) * n + j + threadIdx.x];
  __syncthreads();
  y[(j + threadIdx.y) * n + i + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}"""


@pytest.mark.parametrize("sample", [None, 4])
def test_the_trace_counts_the_whole_launch(sample):
    x, y = aligned(np.arange(160**2, dtype=np.float32).reshape(160, 160)), aligned(np.zeros((160, 160), "f4"))
    arguments = ptx.Argument("x", x), ptx.Argument("y", y), 160
    result = run_cuda(TRANSPOSE, *arguments, grid=(5, 5), block=(32, 32), trace=True, sample=sample)
    assert np.array_equal(y, 0 * x if sample else x.T)
    banks, warps = bank_reports(result.accesses, find_target("sm_90").banks), 25 * 32
    assert [(each.loc.line, each.wavefronts) for each in banks] == [(4, warps), (6, 32 * warps)]
    sectors = sector_reports(result.accesses)
    assert [(each.tile, each.sectors) for each in sectors] == [("x", 4 * warps), ("y", 4 * warps)]
    assert sectors[0].worst.lanes[3].cell == (0, 3)
    assert set(result.executed.values()) == {warps}


def test_endless_patterns_are_thinned_but_keep_their_weight(monkeypatch):
    source = """extern "C" __global__ void k(int* x, int* y) {
      int i = 32 * blockIdx.x + threadIdx.x;
      y[i] = x[x[i]];
    }"""
    monkeypatch.setattr(trace, "KEPT_LANES", 512)
    x = np.random.default_rng(0).integers(0, 6400, 6400, np.int32)
    result = run_cuda(source, x, 0 * x, grid=200, trace=True)
    loads = [each for each in result.accesses if each.kind == "load"]
    assert sum(each.weight * each.active.sum() for each in loads) == 2 * 6400
    assert sum(each.addresses.shape[1] for each in loads) < 50 and "too many patterns" in result.notes[0]


def test_a_load_can_be_traced_without_its_guard():
    source = r"""extern "C" __global__ void k(int* y) {
      __shared__ int s[32]; s[threadIdx.x] = 1; int v = 0;
      asm volatile("{ .reg .pred p; setp.lt.u32 p, %%tid.x, 3; @p ld.shared.b32 %0, [%1]; }"
                   : "+r"(v) : "r"((int)__cvta_generic_to_shared(s + threadIdx.x)) : "memory");
      y[threadIdx.x] = v; }"""
    (load,) = (each for each in cuda_module(source).instructions if each.guard)
    for unguarded, lanes in [((), 3), ({load.line}, 32)]:
        y = np.zeros(32, np.int32)
        accesses = run_cuda(source, y, trace=True, unguarded=unguarded).accesses
        (access,) = (each for each in accesses if each.site.id == load.id)
        assert (access.active.sum(), y.sum(), load.loc.line) == (lanes, 3, line_of(source, "asm"))


@pytest.mark.parametrize("grid", [(1000, 1, 1), (7, 9, 1), (2, 2, 50), (2**31 - 1, 65535, 1)])
def test_a_sample_has_both_ends_and_the_weight_of_the_grid(grid):
    numbers, weights = sample_grid(grid, 6)
    assert len(numbers) <= 9 and (numbers[0], numbers[-1], weights.sum()) == (
        0,
        np.prod(grid) - 1,
        np.prod(grid),
    )


@pytest.mark.parametrize(
    "last, options, message",
    [
        ((), {}, "takes 3 arguments, got 2"),
        ((1.5,), {}, "32-bit integer, but got 1.5"),
        ((2**32,), {}, "32-bit integer"),
        ((np.zeros(1),), {}, "has 4 bytes, but got a pointer"),
        (("32",), {}, "cannot take str"),
        ((32,), dict(block=(64, 32)), "at most 1024 threads"),
        ((32,), dict(grid=(1, 2**16)), "a grid is at most"),
        ((32,), dict(grid=3, cluster=2), "not whole clusters"),
        ((32,), dict(shared_bytes=2**18), "shared bytes"),
    ],
)
def test_a_wrong_launch_is_refused(last, options, message):
    with pytest.raises(ArgumentError, match=message):
        run_cuda(TRANSPOSE, *np.zeros((2, 1024), np.float32), *last, **options)


def test_an_empty_grid_runs_nothing_and_a_read_only_array_stays_so():
    x, y = np.ones((2, 1024), np.float32)
    assert run_cuda(TRANSPOSE, x, y, 32, grid=0).blocks_run == 0
    with pytest.raises(Fault, match="read-only"):
        run_cuda(TRANSPOSE, x, ptx.Argument("y", y, writable=False), 32, block=(32, 32))
