import re

import numpy as np
import pytest

import tileexplore as te
from tests.analysis import workloads
from tests.analysis.paths import kernels
from tests.analysis.reading import text_of, thorough_but
from tests.passes.data import whole
from tileexplore.analysis.barriers.dependences import deciding_reads
from tileexplore.analysis.checks.proposals import tile_sizes
from tileexplore.runtime.reports.fixes import apply_fix

MISSES = {  # the severity, what it says, and what is on its line
    "unaligned": ("warning", "8-byte cp.async, not TMA", "te.load(A"),
    "fill": ("warning", "can fill only with 0", "te.load(A"),
    "odd result": ("note", "not by TMA: C's address or strides", "te.store(C"),
    "float32": ("warning", "scalar multiply-adds", "te.dot("),
    "two warps": ("warning", "uses mma.sync: wgmma needs a multiple of 4 warps", "te.dot("),
    "short": ("warning", "one warpgroup and is alone on its SM", "te.grid("),
    "one stage": ("warning", "stages=1 was asked for", "te.load(A"),
    "deep": ("warning", "one more takes 147,456 bytes of shared memory", "te.load(A"),
    "no overlap": ("note", "overlap=False was asked for", "for k in"),
    "few tiles": ("warning", "only 16 blocks of work, so 116 of", "te.grid("),
    "shifted gather": ("warning", "not known to count up by 1", "te.gather("),
    "masked gather": ("warning", "the mask may change", "te.gather("),
    "shifted scatter": ("warning", "scattered to 2 bytes at a time, not 16", "te.scatter("),
    "shifted atomics": ("warning", "updated atomically 2 bytes at a time", "te.scatter("),
    "maxima": ("note", "no wider atomic max for int32", "te.scatter("),
    "lookup": ("note", "data picks each element", "te.gather("),
    "in place": ("note", "the grid also writes C", "te.load(C"),
    "atomic sums": ("warning", "4,295 MB through L2, 64 times", "te.atomic_add("),
    "computed operand": ("note", "b goes from registers through shared memory", "b = "),
    "power": ("note", "** takes about 70 instructions for each element", "** 2.2"),
    "float8": ("note", "8 instructions for each element. astype(dtype, saturate=True)", "te.store("),
    "work between dots": ("note", "the threads' arithmetic holds the kernel back", "squares +="),
    "float64": ("warning", "computes in float64, which no tensor here holds", "places * STEP"),
    "recurrence": ("warning", "each iteration waits for its loads of X", "te.load(X"),
    "two passes": ("note", "X comes from DRAM 2.0 times", "te.load(X"),
    "butterflies": ("note", "moving elements between threads holds the kernel back", "pairs[:, :, 0]"),
    "two loops": ("warning", "with 3 stages, the dots wait", "te.load(X"),
    "while": ("note", "only a for loop's iterations overlap", "while k"),
    "division": ("warning", "64-bit division", "% moduli"),
}


def finding(name):
    (found,) = (each for each in kernels.compiled(name).diagnostics if MISSES[name][1] in each.message)
    return found


@pytest.mark.parametrize("name", MISSES)
def test_a_miss_has_its_line_reason_and_cost(name):
    found, (severity, _, text) = finding(name), MISSES[name]
    assert found.severity == severity and text in text_of(found)
    percent = int(re.search(r"(\d+)% of the kernel's time \(predicted\)$", found.message)[1])
    assert percent >= 10 or severity == "note"


@pytest.mark.parametrize("name", ["gemm", "scatter"])
def test_the_best_paths_are_silent(name):
    assert not kernels.compiled(name).diagnostics


def test_a_kernel_too_short_to_tune_has_no_warning():
    small = [workloads.half(128, 132), workloads.half(132, 128), workloads.half(128, 128)]
    found = kernels.gemm.compile(*small, target="sm_90").diagnostics
    assert {each.severity for each in found} == {"note"} and "slow-path" in {each.code for each in found}


@pytest.mark.parametrize(
    ("name", "words"),
    [("few tiles", "split=4"), ("one stage", "stages="), ("float32", '"tf32"'), ("atomic sums", "BK=128")],
)
def test_a_fix_is_predicted_to_pay(name, words):
    fix = next(fix for fix in finding(name).fixes if words in fix.description)
    compiled = kernels.compiled(name)
    assert apply_fix(compiled, fix).analysis.ledger.seconds < compiled.analysis.ledger.seconds


def test_joining_reduced_tiles_again_and_again_does_not_multiply_their_copies():
    x, y = whole(8, 512), np.zeros((8, 512), np.float32)
    compiled = kernels.hadamard.compile(x, y, target="sm_90")
    compiled(x, y, backend="sim")
    signs = [[(-1) ** (i & j).bit_count() for j in range(512)] for i in range(512)]
    assert (y == x.astype(float) @ signs).all() and compiled.resources.registers_estimate < 255


@pytest.mark.parametrize("divisor", ["11.3", "scale", "te.load(X, (0, 0), (64, 1))", "x + 3"])
def test_a_division_costs_what_ptxas_makes_of_it(divisor):
    def counted(operator):
        compiled = te.kernel(f"""
            def divide(X, Y, scale):
                x = te.load(X, (0, 0), (64, 128))
                te.store(Y, (0, 0), x {operator} ({divisor}))
        """).compile(workloads.single(64, 128), workloads.single(64, 128), 1.5, warps=4, target="sm_90")
        (own,) = compiled.analysis.ledger.launched.values()
        in_sass = len(re.findall(r" (?:F(?:MUL|ADD|SETP|SEL)|MUFU)", compiled.inspect_ir("sass")))
        return np.array([own.total(own.places)["instructions"] / 4, in_sass]) / 64

    predicted, real = counted("/") - counted("*")
    assert predicted == pytest.approx(real, abs=1, rel=0.5)


def test_a_verdict_counts_every_iteration_of_a_while_loop():
    assert kernels.compiled("while").verdict.flops == pytest.approx(2 * 4096**3)


def test_a_sum_of_a_few_wide_rows_stays_within_warps():
    @te.kernel
    def add_rows(X, Y):
        te.store(Y, 0, te.sum(te.load(X, (0, 0), (8, 1024)), axis=0))

    x, y = whole(8, 1024), np.zeros(1024, np.float16)
    compiled = add_rows.compile(x, y, target="sm_90", warps=4)
    compiled(x, y, backend="sim")
    assert (y == x.sum(0)).all() and compiled.resources.shared_bytes == 0


def test_the_quickest_fix_comes_first():
    savings = [fix.saving for fix in finding("few tiles").fixes]
    assert len(savings) > 1 and savings == sorted(savings, reverse=True)


def test_a_small_store_beside_large_ones_is_no_warning_and_gets_no_slower_fix():
    @te.kernel
    def quantise(X, Y, Scales):
        for i, j in te.grid(len(X) // 32, X.shape[1] // 128):
            x = te.load(X, (i * 32, j * 128), (32, 128)).astype(te.float32)
            scale = te.max(abs(x), axis=1, keepdims=True)
            te.store(Y, (i * 32, j * 128), x * (1 / scale))
            te.store(Scales, (i * 32, j), scale)

    x = workloads.half(16384, 7168)
    (found,) = quantise.compile(x, x, workloads.single(16384, 56), target="sm_90").diagnostics
    assert (found.severity, found.code, found.tile) == ("note", "coalescing", "Scales")
    assert found.candidates and not found.fixes


def test_an_atomic_in_place_of_a_load_and_a_store_gives_the_same():
    (fix,) = finding("in place").fixes
    assert "te.atomic_add(C, (i * 128, n), product)" in fix.description
    a, b, c = whole(128, 64), whole(64, 256), whole(128, 256)
    expected = c + a.astype(np.float32) @ b
    apply_fix(kernels.compiled("in place"), fix).kernel(a, b, c, backend="reference")
    np.testing.assert_array_equal(c, expected.astype(c.dtype))


def test_a_size_that_a_table_of_scales_depends_on_is_never_changed():
    assert not tile_sizes(workloads.compiled("fp8_blockwise").analysis)
    assert set(tile_sizes(workloads.compiled("swiglu").analysis)) == {"BM", "BN", "BK"}


# Each of these was measured at 0.84 of its best peer or more, on an H200.
FAST = ("attention_backward", "paged_decode", "mla_decode", "threshold_attention", "rope_append", "swiglu")
FAST += ("moe_gemm", "fp8_blockwise", "dropout_residual")


@pytest.mark.parametrize("name", thorough_but(FAST, "paged_decode", "fp8_blockwise", "moe_gemm"))
def test_fast_workloads_have_no_warning(name):
    assert not [each.message for each in workloads.compiled(name).diagnostics if each.severity != "note"]


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("mamba_chunk_scan", {"stages": 2}, "one warpgroup"),
        ("lora_sgmv", {"target": "H200", "stages": 5}, "alone on its SM"),
        ("linear_cross_entropy_backward", {}, "atomics on dX and dW bound the kernel"),
        ("conv2d", {"coarsen": False}, "the dots wait for the producer"),
    ],
)
def test_slow_workloads_name_their_cause(name, settings, cause):
    found = workloads.compiled(name, **settings).diagnostics
    assert any(cause in each.message for each in found if each.severity == "warning")


def test_findings_of_every_kind_are_ranked_by_cost():
    kernel, arguments, _ = kernels.CASES["unaligned"]
    found = kernel.compile(*arguments, target="sm_90", swizzle="none").diagnostics
    warnings = [each for each in found if each.severity == "warning"]
    assert {"bank-conflict", "slow-path"} <= {each.code for each in found}
    costs = [round(each.cost, 2) for each in warnings]
    assert costs == sorted(costs, reverse=True) and costs[0] > max(costs[-1], 0.1)


def test_lengths_from_a_tensor_that_nothing_writes_need_no_barrier_check():
    assert not deciding_reads(workloads.compiled("paged_decode").module("tile"))
