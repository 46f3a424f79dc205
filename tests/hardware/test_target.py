"""A chip that exists only here: 64 lanes, another bank rule, and none of NVIDIA's instructions."""

from dataclasses import replace

import numpy as np
import pytest

import tileexplore as te
from tileexplore.hardware.banks import BankRule
from tileexplore.hardware.target import KIB, Target
from tileexplore.ir.verifier import verify

# 16-byte accesses are served for lanes 0-3 with 32-35, then 4-7 with 36-39, and so on.
PAIRED_HALVES = [[*range(k, k + 4), *range(k + 32, k + 36)] for k in range(0, 32, 4)]
BANKS = BankRule(count=16, word=8, phases={"ld.b128": PAIRED_HALVES, "st.b128": PAIRED_HALVES})
WIDE = Target(
    name="wide64",
    family="made-up",
    example="no real GPU",
    sms=8,
    lanes=64,
    shared_bytes_per_sm=64 * KIB,
    threads_per_sm=2048,
    max_blocks_per_sm=8,
    banks=BANKS,
)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def run(kernel, *arguments, target=WIDE, **keywords):
    compiled = kernel.compile(*arguments, target=target, **keywords)
    compiled(*arguments, backend="sim")
    (function,) = compiled.functions[:1]
    assert function.attrs["threads"] == 64 * function.attrs["warps"]
    verify(compiled.module("thread"), "thread", target)
    assert not [each for each in compiled.diagnostics if each.severity == "error"]
    return compiled


@pytest.mark.parametrize("shape", [(9, 100), (2, 3000)])
def test_softmax(shape):
    x, y = normal(*shape), np.zeros(shape, np.float32)
    compiled = run(te.kernels.softmax, x, y)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    assert 32 in {
        op.operand("lane").value for op in compiled.module("thread").walk() if op.name == "shfl.sync"
    }


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_transpose(dtype):
    x, y = normal(72, 136, dtype=dtype), np.zeros((136, 72), dtype)
    compiled = run(te.kernels.transpose, x, y)
    np.testing.assert_array_equal(y, x.T)
    assert {len(report.worst.lanes) for report in compiled.analysis.banks} == {64}


def test_a_dot_and_a_scan_need_no_instruction_of_nvidias():
    a, b, c = normal(40, 24), normal(24, 48), np.zeros((40, 48), np.float32)
    run(te.kernels.gemm, a, b, c, BM=32, BN=32, BK=8)
    np.testing.assert_allclose(c, a @ b, atol=1e-4)
    run(te.kernels.cumsum, b, c[:24])
    np.testing.assert_allclose(c[:24], b.cumsum(1), atol=1e-4)


def test_the_bank_rule_is_the_targets_own():
    lanes = np.arange(64)[None]
    # Lanes 0 and 32 are 512 bytes apart, so they meet in one bank, but only where they share a phase.
    assert BANKS.phase_costs("ld.b128", 16 * lanes).tolist() == [[2] * 8]
    assert replace(BANKS, phases={}).phase_costs("ld.b128", 16 * lanes).tolist() == [[1] * 8]
    assert BANKS.phase_costs("ld.b64", 128 * lanes).sum() == 64


def test_an_asynchronous_copy_goes_through_registers():
    @te.kernel
    def staged(X, Y):
        for _ in te.grid(1):
            S = te.shared((8, 64), X.dtype)
            te.copy_async(S, X.T, (0, -3))
            te.wait()
            te.store(Y, (0, 0), te.load(S, (0, 0), (8, 64)))

    x, y = normal(61, 8), normal(8, 64)
    run(staged, x, y)
    np.testing.assert_array_equal(y, np.pad(x.T, ((0, 0), (3, 0))))


def test_it_has_no_machine_code():
    with pytest.raises(te.DeviceError, match="no code generator for wide64"):
        te.kernels.transpose.compile(normal(8, 8), normal(8, 8), target=WIDE).inspect_ir("cuda")
