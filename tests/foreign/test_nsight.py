"""The corpus against NumPy, and against the counts that record_nsight.py took on a GPU."""

import json
from collections import Counter
from pathlib import Path

import pytest

import tileexplore as te
from tests.foreign.corpus.cases import CASES
from tileexplore.bench.nsight import Instruction

QUICK = (
    "cuda product flipped",
    "cuda moments",
    "cuda convolve",
    "cuda table walk",
    "triton column sums",
    "triton softmax",
)
NAMES = [pytest.param(name, marks=() if name in QUICK else pytest.mark.thorough) for name in CASES]
SECTORS = {
    "LDG": "load",
    "STG": "store",
    "LDGSTS": "copy",
    "RED": "atomic",
    "REDG": "atomic",
    "ATOMG": "atomic",
}


def measured(name):
    record = json.loads((Path(__file__).parents[1] / "data" / "h100_foreign_nsight.json").read_text())
    counts = Counter()
    for text, executed, wavefronts, sectors in record["kernels"][name]:
        instruction = Instruction(name, 0, text, executed, wavefronts, 0, sectors)
        if instruction.kind:
            counts["wavefronts", instruction.kind] += wavefronts
        if instruction.opcode in SECTORS:
            counts["sectors", SECTORS[instruction.opcode]] += sectors
    return +counts


def predicted(record):
    counts = Counter()
    for key, count in (("shared_accesses", "wavefronts"), ("global_accesses", "sectors")):
        for each in record[key]:
            counts[count, each["kind"]] += each[count]
    return +counts


def case_of(name):
    if name.startswith("triton"):
        pytest.importorskip("triton")
    return CASES[name]


@pytest.mark.parametrize("name", NAMES)
def test_it_is_right_clean_and_counted_as_on_the_gpu(name):
    case = case_of(name)
    case.check("sim")
    compiled = case.compile()
    assert [each for each in compiled.findings if each.severity == "error" or each.code == "simulation"] == []
    analysis = compiled.analysis
    record = {
        "shared_accesses": list(map(vars, analysis.banks)),
        "global_accesses": list(map(vars, analysis.sectors)),
    }
    assert predicted(record) == measured(name)


def test_the_record_has_those_totals():
    assert predicted(te.explore(CASES["cuda product"].compile()).record()) == measured("cuda product")


@pytest.mark.thorough
@pytest.mark.parametrize("name", CASES)
def test_it_is_right_for_sm_80(name):
    case_of(name).check("sim", "sm_80")


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_it_is_right_on_the_gpu(name):
    case_of(name).check("cuda", None)
