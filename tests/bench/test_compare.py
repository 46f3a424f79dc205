from dataclasses import replace

import pytest
import torch

import tileexplore as te
from tileexplore.bench.compare import Candidate, Comparison, combinations, compare, mismatch
from tileexplore.bench.timing import Timing
from tileexplore.kernels.registry import LIBRARY

GEMM = LIBRARY["gemm"]


@pytest.mark.parametrize("dtype", [te.bfloat16, te.float16, te.float32], ids=str)
def test_the_check_allows_rounding_and_finds_one_bad_cell(dtype):
    random = torch.Generator().manual_seed(0)
    a, b = torch.randn(64, 4096, generator=random), torch.randn(4096, 64, generator=random)
    expected = a @ b
    output = (a.double() @ b.double()).to(getattr(torch, dtype.name))
    assert mismatch(output, expected, dtype) is None
    for wrong in (torch.nan, expected[3, 5] - a[3, :16] @ b[:16, 5]):
        output[3, 5] = wrong
        assert "1 of 4096 cells are wrong; [3, 5]" in mismatch(output, expected, dtype)


def test_the_table_from_given_samples():
    compiled = GEMM.kernel.compile(*GEMM.specs(), BM=64, BN=64, target="sm_90")
    candidates = [
        Candidate({"stages": 16}, problem="too big"),
        Candidate({"BN": 64}, compiled, timing=Timing((1e-3, 2e-3, 2e-3, 3e-3, 9e-3))),
    ]
    lines = str(Comparison("title", 10**12, "cuBLAS", Timing((1e-3, 1e-3)), candidates)).splitlines()
    assert lines[2].split() == ["cuBLAS", "1000.0", "0.0%", "1000.0", "1.000"]
    registers = str(compiled.resources.registers)
    assert lines[3].split() == ["BN=64", "2000.0", "50.0%", "500.0", "0.500", registers, "0", "yes"]
    assert "stages=16: FAILED: too big" in lines


@pytest.mark.gpu
def test_right_candidates_are_timed_and_impossible_ones_are_not():
    comparison = compare(GEMM, (512, 384, 256), combinations(stages=[2, 16]), column_major=["B"], rounds=5)
    good, bad = comparison.candidates
    assert good.problem is None and len(good.timing.samples) == 5 and 1e-6 < good.timing.median < 1e-2
    assert bad.timing is None and "shared memory" in bad.problem
    assert "B column-major" in str(comparison)


@pytest.mark.gpu
def test_a_candidate_that_writes_half_is_wrong_whatever_ran_before():
    @te.kernel
    def fill(Y: te.spec(["N"], te.float32), *, PARTS=1):
        for i in te.grid(Y.shape[0] // PARTS):
            Y[i] = 1

    entry = replace(
        GEMM,
        kernel=fill,
        sides=("N",),
        in_torch=lambda torch: torch.ones(8, device="cuda"),
        flops=lambda n: n,
    )
    whole, half = compare(entry, [8], combinations(PARTS=[1, 2]), rounds=2).candidates
    assert whole.problem is None and "4 of 8 cells are wrong" in half.problem
