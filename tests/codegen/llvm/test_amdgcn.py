"""target="gfx942". No AMD GPU has run this: the simulator runs its Thread IR, and the CPU its LLVM IR."""

import re

import numpy as np
import pytest

import tileexplore as te
from benchmarks import amd_gemm
from support.fuzz import checks
from support.llvm.on_cpu import run_on_cpu
from tests.analysis.reading import thorough_but
from tests.codegen.llvm.kernels import CALLS, check, whole
from tests.codegen.llvm.test_nvptx import talkative

USUAL = (
    "gemm",
    "attention",
    "unaligned",
    "atomics",
    "stepping",
    "bfloat16 gemm",
    "float32 gemm",
    "int8 gemm",
)


@pytest.mark.parametrize("name", CALLS)
def test_a_call_runs_in_the_simulator(name):
    compiled = check(name, lambda compiled, arguments: compiled(*arguments), target="gfx942")
    assert ("mfma" in compiled.inspect_ir("thread")) == ("gemm" in name or name == "attention")


@pytest.mark.parametrize("name", thorough_but(CALLS, *USUAL))
def test_its_llvm_ir_agrees_with_the_reference(x86, name):
    check(name, run_on_cpu, target="gfx942")


@pytest.mark.parametrize("name", thorough_but(CALLS, "atomics", "int8 gemm"))
def test_each_has_machine_code_and_llvm_counts_its_waves_as_we_do(name):
    kernel, arguments, keywords = CALLS[name]()
    compiled = kernel.compile(*arguments, **keywords, target="gfx942")
    for function in compiled.functions:
        attrs = function.attrs
        report = compiled.ptxas_reports()[attrs["name"]]
        blocks = te.hardware.blocks_per_sm(
            "gfx942", report.registers, attrs["threads"], attrs["shared_bytes"]
        )
        assert report.details["waves_per_simd"] == blocks * attrs["warps"] // 4


@pytest.mark.parametrize("seed", thorough_but(range(40), 3, 4))
def test_random_kernels(x86, seed):
    program = checks.generate(seed, target="gfx942")
    if compiled := checks.compile_program(program):
        checks.check(program, compiled, ["sim", "cpu"])


@pytest.fixture(scope="module")
def default_gemm():
    return amd_gemm.ours("float16")


def test_the_default_gemm_is_on_the_fast_path(default_gemm):
    loop = amd_gemm.main_loop(default_gemm.binary.text)
    assert loop["v_mfma_f32_32x32x8_f16"] == 32 and default_gemm.resources.spill_bytes == 0
    assert {name for name in loop if name.startswith("global_")} == {"global_load_dwordx4"}
    assert not any(report.has_conflict for report in default_gemm.analysis.banks)
    assert default_gemm.resources.details["vgprs"] + default_gemm.resources.details["agprs"] <= 256
    assert not [each for each in default_gemm.diagnostics if each.severity != "note"]


@pytest.mark.thorough
def test_its_main_loop_is_about_as_short_as_tritons(default_gemm):
    pytest.importorskip("triton")
    theirs = amd_gemm.tritons("float16", default_gemm.constants, small=True)
    assert amd_gemm.main_loop(default_gemm.binary.text).total() <= 1.3 * amd_gemm.main_loop(theirs).total()


def test_the_assembly_keeps_the_source_lines(default_gemm):
    lines = {loc.text.strip() for text, loc in default_gemm.code_lines("amdgcn") if "v_mfma" in text}
    assert lines == {"acc = te.dot(a, b, acc, precision=precision)"}


def test_the_accumulator_is_composable_kernels_transposed_c(default_gemm):
    acc = default_gemm.distribution("acc")
    pasted = te.layout.from_ck(te.layout.to_ck(acc))
    first_tile = pasted.calculate_all_indices()[:64, :16]
    np.testing.assert_array_equal(
        first_tile, te.layout.mfma_distribution("C").calculate_all_indices()[..., ::-1]
    )
    with pytest.raises(te.ArgumentError, match=r"tile must be one of .*acc"):
        default_gemm.distribution("c")


def test_operands_that_do_not_fit_together_take_turns_in_the_lds():
    @te.kernel
    def two_products(A, B, C):
        for _ in te.grid(1):
            a, b, c, d = [te.load(X, (k, 0), (128, 128)) for X in (A, B) for k in (0, 128)]
            te.store(C, (0, 0), te.dot(b, d, te.dot(a, c)).astype(te.float16))

    a, b, c = whole(256, 128), whole(257, 128)[:256], whole(128, 128)
    two_products(a, b, c, target="gfx942")
    np.testing.assert_array_equal(c, a[:128] @ b[:128] + a[128:] @ b[128:])
    assert two_products.latest.resources.shared_bytes == 64 * 1024


def test_a_product_and_a_sum_round_apart():
    @te.kernel
    def axpy(X, Y):
        for _ in te.grid(1):
            x = te.load(X, (0,), (256,))
            te.store(Y, (0,), x * x + x)

    code = axpy.compile(*[whole(256, dtype=np.float32)] * 2, target="gfx942").inspect_ir("amdgcn")
    assert "v_mul_f32" in code and not re.search("v_(pk_)?(fma|mac|mad)c?_f32", code)


def test_what_has_no_machine_code_is_refused_by_name_at_its_line():
    x, y = whole(64, dtype=np.float32), np.zeros(64, np.float32)
    compiled = talkative.compile(x, y, target="gfx942")
    compiled(x, y)
    np.testing.assert_allclose(y, np.exp(x + x), rtol=1e-6)
    with pytest.raises(te.CompileError, match=r"thread\.print has no machine code on gfx942") as caught:
        compiled.inspect_ir("amdgcn")
    assert "te.print(" in caught.value.loc.text


def test_a_spill_is_reported_as_llvms():
    @te.kernel(warps=16)
    def crowded(X, Y):
        for _ in te.grid(1):
            x = te.load(X, (0,), (160 * 1024,))
            te.store(Y, (0,), x - te.sum(x, 0))

    compiled = crowded.compile(*[te.spec((160 * 1024,), te.float32)] * 2, target="gfx942").finish()
    assert compiled.resources.registers == 128 and compiled.resources.spill_bytes > 0
    assert any(each.message.startswith("LLVM spills") for each in compiled.diagnostics)


def test_a_sweep_says_that_its_times_are_unfitted():
    kernel, arguments, _ = CALLS["transpose"]()
    sweep = te.sweep(kernel, *arguments, target="gfx942", BM=[32, 64]).wait()
    assert "The model is unfitted to the MI300X." in sweep.results.method
    assert "Recorded" not in sweep.results.method
