"""The corpus against NumPy, and against the counts that record_nsight.py took on a GPU."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

import tileexplore as te
from tests.foreign.corpus.cases import CASES, QUIRKS
from tileexplore.bench.nsight import Instruction

ALL = CASES | QUIRKS
RECORDED = json.loads((Path(__file__).parents[1] / "data/h200_foreign_nsight.json").read_text())["kernels"]
QUICK = ("cuda moments", "cuda convolve", "quirk counted", "triton best of rows", "triton flip ragged")
SECTORS = {"LDG": "load", "LD": "load", "STG": "store", "LDGSTS": "copy", "REDG": "atomic"}
# What the GPU takes over our count: see "Accuracy" in docs/foreign.md.
MISSES = {
    "cuda table walk": {("wavefronts", "load"): 4},
    "triton product wgmma": {("wavefronts", "copy"): 512},
}


def some_thorough(names):
    return [pytest.param(name, marks=() if name in QUICK else pytest.mark.thorough) for name in names]


def measured(name):
    counts = Counter()
    for text, executed, wavefronts, sectors in RECORDED[name]:
        instruction = Instruction(name, 0, text, executed, wavefronts, 0, sectors)
        if kind := instruction.kind or SECTORS.get(instruction.opcode):  # wgmma's reads are not counted
            counts["wavefronts", kind] += wavefronts
            counts["sectors", SECTORS.get(instruction.opcode)] += sectors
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
    return ALL[name]


def shared_opcodes(texts):
    return {opcode for text in texts for opcode in re.findall(r"(?<!@!PT )\b(?:LDS|STS)\S*", text)}


@pytest.mark.parametrize("name", some_thorough(RECORDED))
def test_it_is_clean_and_counted_as_on_the_gpu(name):
    compiled = case_of(name).compile()
    assert not [each for each in compiled.findings if each.severity == "error" or each.code == "simulation"]
    if shared_opcodes([compiled.inspect_ir("sass")]) != shared_opcodes(row[0] for row in RECORDED[name]):
        pytest.skip("this compiler makes other instructions than the one that was recorded")
    banks, sectors = (map(vars, each) for each in (compiled.analysis.banks, compiled.analysis.sectors))
    counts = predicted({"shared_accesses": banks, "global_accesses": sectors})
    assert counts + Counter(MISSES.get(name)) == measured(name)


def test_the_record_has_those_totals():
    assert predicted(te.explore(CASES["cuda product"].compile()).record()) == measured("cuda product")


@pytest.mark.parametrize("target", ["sm_90", pytest.param("sm_80", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("name", some_thorough(CASES))
def test_it_is_right_in_the_simulator(name, target):
    case_of(name).check("sim", target)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ALL)
def test_it_is_right_on_the_gpu(name):
    case_of(name).check("cuda", None)
