import html
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tileexplore as te
from tests.runtime.test_kernel import arrays, scale_function
from tileexplore.analysis import diagnose
from tileexplore.diagnostics import Diagnostic
from tileexplore.runtime import compiled as compiled_module
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.reports.listing import Listing

MARKS = {
    "graph": "tile.grid",
    "schedule": "sched.",
    "tile": "tile.store",
    "thread": "st.global",
    "cuda": "__global__",
    "ptx": ".entry",
    "sass": "STG",
}


@pytest.fixture
def compiled():
    return te.kernel(scale_function).compile(*arrays(), warps=2, target="sm_90")


@pytest.fixture
def no_nvrtc(monkeypatch):
    def missing(source, target):
        raise te.DeviceError("NVRTC is missing")

    monkeypatch.setattr(compiled_module, "cached_binary", missing)
    monkeypatch.setattr(driver, "why_unavailable", lambda: "there is none")


@pytest.mark.parametrize("stage", MARKS)
def test_each_stage_is_highlighted_text(compiled, stage):
    text = compiled.inspect_ir(stage)
    assert isinstance(text, str) and MARKS[stage] in text
    page = text._repr_html_()
    assert "<span" in page
    assert html.unescape(re.sub("<[^>]*>", "", page)).strip() == text.strip()


@pytest.mark.parametrize("stage", ["tile", "cuda"])
def test_listings_escape_text(stage):
    assert "<script" not in Listing('"<script>" // <script>\n<script>', stage)._repr_html_()


def test_resources(compiled):
    resources = compiled.resources
    assert (resources.threads, resources.shared_bytes, resources.spill_bytes) == (64, 0, 0)
    assert f"Used {resources.registers} registers" in compiled.binary.log
    assert resources.blocks_per_sm == 32
    assert f"registers={resources.registers}," in repr(resources)


def test_all_but_machine_code_works_without_nvrtc(compiled, no_nvrtc):
    x, y = arrays()
    compiled.finish()(x, y)
    np.testing.assert_array_equal(y, 2 * x)
    assert "__global__" in compiled.inspect_ir("cuda")
    assert (compiled.resources.registers, compiled.resources.spill_bytes) == (None, None)
    assert compiled.resources.blocks_per_sm == 32
    with pytest.raises(te.DeviceError, match="NVRTC is missing"):
        compiled.inspect_ir("ptx")


def test_nvrtc_runs_once_and_holds_up_no_earlier_stage(compiled, monkeypatch):
    started, release, calls, real = threading.Event(), threading.Event(), [], compiled_module.cached_binary

    def slow(source, target):
        calls.append(source)
        started.set()
        assert release.wait(60)
        return real(source, target)

    monkeypatch.setattr(compiled_module, "cached_binary", slow)
    with ThreadPoolExecutor(3) as pool:
        binaries = [pool.submit(lambda: compiled.binary) for _ in range(3)]
        assert started.wait(60)
        assert "tile.store" in compiled.inspect_ir("tile") and compiled.resources.threads == 64
        assert all(found.severity != "error" for found in compiled.diagnostics)
        release.set()
    assert len({id(future.result()) for future in binaries}) == len(calls) == 1


def test_calling_a_compilation(compiled):
    x, y = arrays(200)
    compiled(x, y, factor=3)
    assert compiled.kernel.latest is compiled
    compiled(x[1:], y[1:], 4, backend="sim")  # less aligned, so it needs code of its own
    assert compiled.kernel.latest is not compiled and compiled.kernel.latest.options.warps == 2
    np.testing.assert_array_equal(y, 4 * x)
    with pytest.raises(
        te.ArgumentError, match=r"X was compiled as a rank-1 tensor of float32, got .* float16"
    ):
        compiled(x.astype(np.float16), y)
    with pytest.raises(te.ArgumentError, match="BLOCK was fixed"):
        compiled(x, y, BLOCK=32)


def test_a_compilation_keeps_its_backend(monkeypatch):
    monkeypatch.setattr(driver, "why_unavailable", lambda: "there is none")
    scale = te.kernel(scale_function)
    on_gpu = scale.compile(*arrays(), backend="cuda")
    assert on_gpu.lowering is scale.compile(*arrays()).lowering
    with pytest.raises(te.DeviceError):
        on_gpu(*arrays())
    on_gpu(*arrays(), backend="sim")


def test_a_configuration_that_cannot_run_compiles_and_raises():
    a, c = np.ones((64, 64), np.float16), np.zeros((64, 64), np.float16)
    worst = te.kernels.gemm.compile(a, a, c, stages=16).diagnostics[0]
    assert (worst.code, worst.severity) == ("shared-memory", "error")
    with pytest.raises(te.CompileError, match=re.escape(worst.message)):
        te.kernels.gemm(a, a, c, stages=16)
    assert not c.any()
    te.kernels.gemm(a, a, c, stages=16, backend="reference")
    assert (c == 64).all()


def test_a_pass_that_gives_up_becomes_a_diagnostic(compiled, monkeypatch):
    def give_up(stage):
        raise te.CompileError("no layout fits")

    monkeypatch.setattr(compiled.lowering, "at", give_up)
    assert compiled.finish().diagnostics == [Diagnostic("configuration", "error", "no layout fits")]
    with pytest.raises(te.CompileError, match="no layout fits"):
        compiled(*arrays())


@pytest.mark.parametrize("code", ["barrier", "bounds"])
def test_errors_that_the_simulator_explains_do_not_block(compiled, monkeypatch, code):
    monkeypatch.setattr(diagnose, "CHECKS", [lambda _: [Diagnostic(code, "error", "wrong")]])
    x, y = arrays()
    compiled(x, y, backend="sim")
    assert compiled.diagnostics[0].code == code and y[1] == 2


def test_spills_join_the_diagnostics_once_ptxas_has_run():
    specs = [te.spec((256, 256), "float16")] * 3
    compiled = te.kernels.gemm.compile(*specs, BM=128, BN=128, BK=16, warps=2, stages=1, target="sm_80")
    assert compiled.finish().resources.spill_bytes > 0
    assert any(f"{compiled.resources.spill_bytes} bytes" in found.message for found in compiled.diagnostics)


def test_a_refusal_by_nvrtc_is_a_diagnostic_and_is_not_retried(compiled, monkeypatch):
    calls = []

    def refuse(source, target):
        calls.append(source)
        raise te.CompileError("too many registers")

    monkeypatch.setattr(compiled_module, "cached_binary", refuse)
    assert compiled.resources.registers is None
    assert compiled.diagnostics[0] == Diagnostic("configuration", "error", "too many registers")
    with pytest.raises(te.CompileError, match="too many registers"):
        compiled.inspect_ir("ptx")
    assert len(calls) == 1
