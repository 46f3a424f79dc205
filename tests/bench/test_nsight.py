import json
import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tileexplore as te
from tests.analysis.kernels import CASES
from tileexplore.bench import nsight, nsight_child
from tileexplore.codegen.cuda.listing import sass_lines
from tileexplore.runtime.arguments.binding import bind
from tileexplore.runtime.arguments.tensors import describe

RECORD = json.loads((Path(__file__).parents[1] / "data" / "h100_nsight.json").read_text())
# Some 16-byte cp.async cost more than a store does, by a rule that is not known: see docs/diagnostics.md.
DEARER_COPIES = ("gemm float32", "column walk int64")
HEADER = '"Address","Source","Instructions Executed","L1 Wavefronts Shared","L1 Wavefronts Shared Ideal"'


def predicted(name):
    arguments = CASES[name].arguments()
    compiled = CASES[name].compile(arguments)
    return compiled, nsight.predict(compiled, bind(compiled.source, arguments, compiled.constants))


@pytest.mark.parametrize("name", CASES)
def test_predictions_match_the_h100(name):
    """If the compiler now makes other accesses of a kernel, record it again: see record_nsight.py."""
    assert RECORD["version"] == 1
    analysis = predicted(name)[1]
    recorded = [nsight.Instruction(name, 0, *row) for row in RECORD["kernels"][name]]
    measured, ours = Counter(), Counter()
    for each in recorded:
        if each.kind:
            measured.update({each.kind: each.wavefronts, f"ideal {each.kind}": each.ideal})
        if each.opcode in ("LDG", "STG", "LDGSTS"):
            measured["copy sectors" if each.kind else "sectors"] += each.sectors
    for report in analysis.banks:
        ours.update({report.kind: report.wavefronts, f"ideal {report.kind}": report.ideal})
    for report in analysis.sectors:
        if report.instruction != "tma":
            ours["copy sectors" if report.kind == "copy" else "sectors"] += report.sectors
    if name in DEARER_COPIES:
        assert ours.pop("copy") < measured.pop("copy")
        assert ours.pop("copy sectors") <= measured.pop("copy sectors")
    assert measured["load"] + measured["store"] > 0
    assert dict(+ours) == pytest.approx(dict(+measured), rel=0.02)


def test_instructions_find_their_lines():
    compiled, analysis = predicted("staged transpose")
    job = nsight_child.Job(compiled.module("thread"), 0, compiled.generated, compiled.binary, None)
    (symbol,) = job.source.entry_names.values()
    listed = [
        line.text.strip().split("*/") for line in sass_lines(job.source, job.binary) if "/*" in line.text
    ]
    launch = [nsight.Instruction(symbol, int(at[2:], 16), text.strip(), 1, 7, 1, 0) for at, text in listed]
    profile = nsight.join(analysis, job, iter([launch]), "H100")
    assert [
        (each.loc.text.split()[0], each.kind, each.measured, each.predicted) for each in profile.lines
    ] == [
        ("te.store(S,", "store", 2 * 7, 512),
        ("columns", "load", 8 * 7, 4096),
    ]
    assert "4,096  columns = te.load" in repr(profile)
    with pytest.raises(te.DeviceError, match="reported nothing"):
        nsight.join(analysis, job, iter([]), "H100")


@pytest.fixture
def fake_ncu(tmp_path, monkeypatch):
    def install(code):
        script = tmp_path / "ncu"
        script.write_text(f"#!{sys.executable}\nimport os, sys, time\n{code}\n")
        script.chmod(0o755)
        monkeypatch.setattr(nsight, "find_ncu", lambda: str(script))

    return install


def test_one_line_says_why_nothing_is_measured(monkeypatch):
    monkeypatch.setattr(nsight, "find_ncu", lambda: None)
    arguments = CASES["softmax"].arguments()
    with pytest.raises(te.DeviceError, match="not installed") as caught:
        nsight.measure(CASES["softmax"].compile(arguments), *arguments)
    assert caught.value.message == nsight.why_unavailable() and "\n" not in caught.value.message


def test_arguments_must_be_those_that_were_compiled_for():
    x, y = CASES["softmax"].arguments()
    with pytest.raises(te.ArgumentError, match="X must have the dtype"):
        nsight.measure(CASES["softmax"].compile([x, y]), x.astype(np.float32), y)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("print('==ERROR== ERR_NVGPUCTRPERM - no permission'); sys.exit(1)", "not allowed"),
        ("print('==ERROR== Failed to initialize the profiler')", "failed: Failed to initialize"),
        (
            "print('a.DeviceError: out of memory\\n==ERROR== The application failed'); sys.exit(1)",
            "out of memory",
        ),
        ("sys.exit(3)", "status 3"),
    ],
)
def test_failures_of_ncu(fake_ncu, code, words):
    fake_ncu(code)
    with pytest.raises(te.DeviceError, match=words):
        nsight.run_ncu([], 60)


def test_a_run_past_its_limit_is_stopped(fake_ncu, monkeypatch):
    started, popen = [], nsight.subprocess.Popen
    monkeypatch.setattr(
        nsight.subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[0]
    )
    fake_ncu("time.sleep(600)")
    with pytest.raises(te.DeviceError, match=r"took over 0\.1 s"):
        nsight.run_ncu([], 0.1)
    with pytest.raises(ProcessLookupError):
        os.killpg(started[0].pid, 0)


def test_the_source_page_is_parsed():
    page = f"""==PROF== Connected
"Kernel Name","first",
{HEADER}
"0x7f0010","      LDC R1, c[0x0][0x28]","8","-","-"
"0x7f0020","@!P0  LDS.64 R2, [R3]","8","1,024","16"
"Kernel Name","second",
"Address","Source","Instructions Executed"
"0x7f9000","      EXIT","4"
"""
    first, second = nsight.parse_source_page(page)
    assert [(e.offset, e.kind, e.wavefronts, e.ideal) for e in first] == [
        (0, None, 0, 0),
        (16, "load", 1024, 16),
    ]
    assert [(e.function, e.offset, e.executed) for e in second] == [("second", 0, 4)]
    for bad in (page.replace("1,024", "many"), page.replace("EXIT", "STS [R0], R1")):
        with pytest.raises(te.DeviceError, match="Nsight Compute's output"):
            nsight.parse_source_page(bad)


def test_arguments_reach_the_child_with_their_strides_alignment_and_overlaps():
    whole = np.arange(200, dtype=np.int16)
    arrays = [whole[1:91].reshape(9, 10).T, whole[::-3]]
    given = [*map(describe, arrays), np.int32(7), describe(te.spec((2, 3), "float32"))]
    a, b, scalar, zeros = nsight_child.unpack(nsight_child.pack(given))
    assert np.array_equal(a.as_array(), arrays[0]) and np.array_equal(b.as_array(), arrays[1])
    assert (a.address % 256, b.address - a.address) == (
        given[0].address % 256,
        given[1].address - given[0].address,
    )
    assert scalar == 7 and zeros.as_array().tolist() == [[0] * 3] * 2


@pytest.mark.gpu
@pytest.mark.skipif(nsight.find_ncu() is None, reason="needs Nsight Compute")
def test_measured_lines_stand_beside_predicted_ones():
    arguments = CASES["staged transpose"].arguments()
    profile = nsight.measure(CASES["staged transpose"].compile(arguments), *arguments)
    assert [(e.kind, e.measured, e.predicted) for e in profile.lines] == [
        ("store", 512, 512),
        ("load", 4096, 4096),
    ]
