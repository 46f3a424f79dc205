"""codegen="tileir" through NVIDIA's assembler. With no GPU, the PTX that it made runs in the PTX machine."""

import json
import re
from functools import cache

import pytest

import tileexplore as te
from support.fuzz import checks
from support.tileir.as_ptx import run_assembled
from tests.analysis.reading import thorough_but
from tests.codegen.tileir.cases import CALLS, check, product
from tileexplore.codegen.cuda.toolkit import find_program
from tileexplore.codegen.tileir import tools

needs_tools = pytest.mark.skipif(not find_program("tileiras"), reason=tools.INSTALL)
SQUARE = te.spec((1024, 1024), te.float16)
PRODUCTS = {"sm_100": "UTCHMMA", "sm_90": "HGMMA", "sm_120": "HMMA"}
WITH_MALLOC = {"odd moves"}  # which the PTX machine has not


@cache
def gemm(target):
    return te.kernels.gemm.compile(SQUARE, SQUARE, SQUARE, codegen="tileir", target=target)


@needs_tools
@pytest.mark.parametrize(
    "name", thorough_but([n for n in CALLS if n not in WITH_MALLOC], "stepping", "swaps", "scans")
)
def test_its_ptx_agrees_with_the_reference(name):
    compiled = check(name, run_assembled, "sm_89")
    assert all(loc for text, loc in compiled.code_lines("tileir") if " = " in text)


@pytest.mark.gpu
@needs_tools
@pytest.mark.parametrize("name", CALLS)
def test_so_it_does_on_the_gpu(name):
    check(name, lambda compiled, arguments: compiled(*arguments, backend="cuda"), target=None)


@pytest.mark.gpu
@needs_tools
@pytest.mark.parametrize("seed", range(12))
def test_random_kernels_on_the_gpu(seed):
    program = checks.generate(seed, codegen="tileir", target=None)
    checks.check(program, checks.compile_program(program), ["cuda"])


@needs_tools
@pytest.mark.parametrize("target", thorough_but(PRODUCTS, "sm_100"))
def test_gemm_takes_tma_and_the_chips_own_tensor_cores_and_keeps_its_lines(target):
    compiled = gemm(target)
    for stage, word, cited in (
        ("tileir", "mmaf", "te.dot"),
        ("tileir", "= for ", "for k"),
        ("sass", "UTMALDG", "te.load"),
    ):
        places = [loc for text, loc in compiled.code_lines(stage) if word in text]
        assert places and any(cited in loc.text for loc in places if loc)
    assert PRODUCTS[target] in compiled.inspect_ir("sass") and not compiled.diagnostics
    assert compiled.inspect_ir("sass").startswith("gemm_kernel:") and "%arg_A_shape1" in compiled.inspect_ir(
        "tileir"
    )
    resources = compiled.resources
    assert (
        resources.threads % 128 == 0
        and resources.shared_bytes > 2 * 128 * 64 * 2
        and not resources.spill_bytes
    )


@needs_tools
def test_a_missed_tma_is_a_note_with_its_reason():
    @te.kernel
    def square(A):
        for _ in te.grid(1):
            a = te.load(A, (0, 0), (64, 16))
            te.store(A, (0, 0), te.dot(a, a.T))

    found = (
        square.compile(te.spec((64, 65), te.float16), codegen="tileir", target="sm_90").finish().diagnostics
    )
    assert any(re.search("TMA load.*aligned", each.message) and "te.load" in each.loc.text for each in found)


@needs_tools
def test_a_kernel_that_has_only_moved_comes_from_the_disk_cache(monkeypatch):
    text = "def f(X):\n    for i in te.grid(2):\n        X[i] = 7\n"
    first, moved = (
        te.kernel(t).compile(te.spec(2, te.int32), codegen="tileir") for t in (text, "\n\n" + text)
    )
    cubin = first.binary.cubin
    monkeypatch.setattr(tools, "_run", None)
    assert moved.binary.cubin == cubin
    assert 5 in {loc.line for _, loc in moved.code_lines("sass") if loc}


@needs_tools
def test_export_has_the_bytecode_and_a_block_of_one_thread(tmp_path):
    paths = gemm("sm_100").export(tmp_path)
    assert {path.name for path in paths} == {
        f"gemm.{end}" for end in ("tileir", "tilebc", "cubin", "launch.json")
    }
    description = json.loads((tmp_path / "gemm.launch.json").read_text())
    assert {(f["threads"], f["dynamic_shared_bytes"]) for f in description["functions"]} == {(1, 0)}
    (launch,) = description["example"]["launches"]
    assert launch["blocks"] == 64 and launch["arguments"][:5] == [{"address": "A"}, 1024, 1024, 1024, 1]


def test_without_the_tools_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(tools, "find_program", lambda name: None)
    compiled = product.compile(SQUARE, SQUARE, SQUARE, codegen="tileir", order=3)
    for stage in ("tileir", "sass"):
        with pytest.raises(te.DeviceError, match=re.escape(tools.INSTALL)):
            compiled.inspect_ir(stage)
    assert compiled.finish().diagnostics == []


@needs_tools
def test_the_explorer_has_reported_figures_and_says_why_a_tab_is_empty():
    report = te.explore(gemm("sm_100"))._report
    assert report.part("summary")["stages"] == ["Graph", "TILEIR", "SASS"]
    assert {figure["value"] for figure in report.part("summary")["figures"]} == {None}
    figures = {figure["name"]: figure for figure in report.part("machine")["figures"]}
    assert figures["shared"]["value"] == gemm("sm_100").resources.shared_bytes and "conflicts" not in figures
    for tab in ("layouts", "banks", "registers", "memory", "pipeline", "fusion", "widths", "benchmark"):
        assert "tileiras chooses" in report.part(tab)["error"]
    assert report.verdict is None
    assert any("mmaf" in line for line in report.part("listing/tileir")["lines"])
