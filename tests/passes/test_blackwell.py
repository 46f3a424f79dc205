"""TMA and a producer warp on the chips after Hopper. None has run it: it is simulated and assembled."""

import re

import pytest

import tileexplore as te
from support.fuzz import checks
from tests.analysis.reading import thorough_but
from tests.codegen.llvm.kernels import check

BLACKWELL = ("sm_100", "sm_103", "sm_110", "sm_120", "sm_121")


@pytest.mark.parametrize("name", ["gemm", "attention"])
@pytest.mark.parametrize("target", thorough_but(BLACKWELL, "sm_120"))
def test_a_producer_warp_feeds_mma_sync_by_tma(target, name):
    compiled = check(name, lambda compiled, arguments: compiled(*arguments, backend="sim"), target=target)
    assert {"tile.roles", "tma.load"} <= {op.name for op in compiled.module("tile").walk()}
    assert "mma.sync" in compiled.inspect_ir("thread") and "never run" in compiled.target.caveat


@pytest.mark.parametrize("target", thorough_but(BLACKWELL, "sm_100", "sm_120"))
def test_ptxas_keeps_the_handover_of_registers_and_makes_no_call_of_a_load(target):
    x = te.spec((1024, 1024), te.float16)
    compiled = te.kernels.gemm.compile(x, x, x, BM=128, BN=256, BK=32, target=target)
    found = set(re.findall(r"UTMALDG|USETMAXREG|HMMA|CALL\.ABS", compiled.inspect_ir("sass")))
    assert found == {"UTMALDG", "USETMAXREG", "HMMA"}
    assert not compiled.binary.notes and not compiled.resources.spill_bytes


@pytest.mark.parametrize("seed", thorough_but(range(60), 1, 2))
def test_random_kernels_agree_with_numpy(seed):
    program = checks.generate(seed, target=BLACKWELL[seed % 5])
    if compiled := checks.compile_program(program):
        checks.check(program, compiled, ["sim"])
