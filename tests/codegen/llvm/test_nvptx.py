"""codegen="llvm" on NVIDIA's chips. With no GPU, its PTX runs in the simulator's PTX machine."""

import importlib.metadata
import re

import numpy as np
import pytest

import tileexplore as te
from support.fuzz import checks
from support.llvm.as_ptx import run_as_ptx
from tests.analysis.reading import thorough_but
from tests.codegen.llvm.kernels import CALLS, check, whole
from tileexplore.codegen.llvm import tools
from tileexplore.codegen.llvm.source import LlvmSource
from tileexplore.hardware.targets import names_in


@pytest.mark.parametrize("name", thorough_but(CALLS, "gemm", "unaligned", "atomics", "stepping"))
def test_its_ptx_agrees_with_the_reference(name):
    check(name, run_as_ptx, codegen="llvm", target="sm_80")


@pytest.mark.parametrize("name", thorough_but(CALLS, "gemm"))
def test_so_it_does_with_tma_and_wgmma(name):
    compiled = check(name, run_as_ptx, codegen="llvm", target="sm_90")
    assert not compiled.binary.notes and ("wgmma" in compiled.inspect_ir("ptx") or name != "gemm")


@pytest.mark.gpu
@pytest.mark.parametrize("name", CALLS)
def test_it_agrees_on_the_gpu(name):
    check(name, lambda compiled, arguments: compiled(*arguments, backend="cuda"), codegen="llvm")


@pytest.mark.parametrize("seed", thorough_but(range(12), 3))
def test_random_kernels(seed):
    program = checks.generate(seed, codegen="llvm")
    if compiled := checks.compile_program(program):
        checks.check(program, compiled, ["ptx"])


@pytest.mark.parametrize("target", thorough_but(names_in("nvidia"), "sm_121"))
def test_every_chip_has_machine_code(target):
    kernel, arguments, keywords = CALLS["gemm"]()
    assert kernel.compile(*arguments, **keywords, codegen="llvm", target=target).resources.spill_bytes == 0


@te.kernel
def talkative(X, Y):
    for i in te.grid(1):
        x = te.load(X, (0,), (64,))
        te.print('100% "of" \\ $0 {x}', i, te.sum(x, 0))
        y = te.inline_ptx("add.f32 $0, $1, $1;", x, dtype=te.float32, twin=lambda x: x + x)
        te.store(Y, (0,), te.exp(y))


def test_a_print_and_inline_ptx_keep_their_text(capsys):
    x, y = whole(64, dtype=np.float32), np.zeros(64, np.float32)
    run_as_ptx(talkative.compile(x, y, codegen="llvm"), (x, y))
    np.testing.assert_allclose(y, np.exp(x + x), rtol=1e-6)
    assert capsys.readouterr().out == f'100% "of" \\ $0 {{x}} 0 {x.sum():g}\n'


@pytest.mark.parametrize(("stage", "marker"), [("llvm", "te.exp"), ("ptx", "ex2"), ("sass", "MUFU.EX2")])
def test_each_listing_keeps_the_source_lines(stage, marker):
    compiled = talkative.compile(*[whole(64, dtype=np.float32)] * 2, codegen="llvm")
    lines = [loc.text for text, loc in compiled.code_lines(stage) if marker in text and loc]
    assert lines and all("te.exp(y)" in line for line in lines)


def test_a_stage_of_another_route_says_how_to_get_it():
    x = whole(64, dtype=np.float32)
    with pytest.raises(te.ArgumentError, match='the "llvm" stage needs codegen="llvm"'):
        talkative.compile(x, x).inspect_ir("llvm")
    with pytest.raises(te.ArgumentError, match='gfx942 has no "ptx" stage'):
        talkative.compile(x, x, target="gfx942").inspect_ir("ptx")
    with pytest.raises(te.ArgumentError, match='codegen must be "llvm" for gfx942'):
        talkative.compile(x, x, target="gfx942", codegen="cuda")


@pytest.mark.parametrize(
    ("keywords", "stage"), [({"codegen": "llvm"}, "ptx"), ({"target": "gfx942"}, "amdgcn")]
)
def test_without_llvmlite_every_earlier_stage_works(monkeypatch, keywords, stage):
    def missing(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(importlib.metadata, "version", missing)
    monkeypatch.setattr(tools, "version", tools.version.__wrapped__)
    x, y = whole(8, 16), whole(16, 8)
    compiled = te.kernels.transpose.compile(x, y, BM=16, **keywords)
    compiled(x, y, backend="sim")
    assert (
        (y == x.T).all() and "define " in compiled.inspect_ir("llvm") and compiled.resources.registers is None
    )
    with pytest.raises(te.DeviceError, match=re.escape("pip install 'tileexplore[llvm]'")):
        compiled.inspect_ir(stage)


def test_what_would_abort_llvm_is_an_error_here():
    text = "define void @f() {\n  call void @llvm.amdgcn.s.barrier()\n  ret void\n}\n"
    with pytest.raises(te.CompileError, match=r"(?s)LLVM rejected this kernel for sm_80.*Cannot select"):
        tools.compiled(LlvmSource(text, {}, [None] * 4), tools.Machine("nvptx64-nvidia-cuda", "sm_80"))
