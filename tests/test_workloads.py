"""The kernels of `benchmarks.workloads`, at small sizes."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from benchmarks.workloads.case import WrongResult  # noqa: E402
from benchmarks.workloads.harness import CASES, Result, row  # noqa: E402
from benchmarks.workloads.model_cases import philox  # noqa: E402
from tests.codegen.llvm.conftest import ocloc  # noqa: E402, F401

QUICK = ("conv2d", "embedding_backward", "rope_append")


@pytest.mark.parametrize("backend", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.thorough) for name in CASES]
)
def test_a_workload_matches_its_reference(name, backend):
    torch.manual_seed(0)
    with torch.device("cuda" if backend == "cuda" else "cpu"):
        case = CASES[name](small=True)
        case.check(case.ours(backend))


@pytest.mark.parametrize("name", CASES)
def test_a_wrong_result_is_caught(name):
    case = CASES[name](small=True)
    with pytest.raises(WrongResult, match="is off by"):
        case.check(case.whole(lambda: [output.fill_(1) for output in case.outputs]))


def test_the_reference_philox_gives_the_published_words():
    assert philox(np.arange(1), 0).tolist() == [[0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]]


def test_the_ratio_is_to_the_fastest_peer():
    result = Result({"ours": 10, "slow": 30, "fast": 5}, ["spill"])
    assert row("k", result) == "| k | 10.0 | 0.50 | fast 5.0; slow 30.0 | spill |"


@pytest.mark.thorough
@pytest.mark.parametrize("route", [{"codegen": "llvm"}, {"target": "gfx942"}], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_a_workload_has_machine_code_through_llvm(name, route):
    for launch in CASES[name](small=True).launches:
        compiled = launch.func.compile(*launch.args, **launch.keywords | route)
        compiled.check_runnable()
        assert compiled.resources.registers


@pytest.mark.thorough
@pytest.mark.parametrize("name", CASES)
def test_a_workload_has_machine_code_for_intel(ocloc, name):  # noqa: F811
    test_a_workload_has_machine_code_through_llvm(name, {"target": "pvc"})
