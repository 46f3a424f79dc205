import subprocess
import sys
import threading

import numpy as np
import pytest

import tileexplore as te

triton = pytest.importorskip("triton")
import triton.language as tl  # noqa: E402
from triton.runtime.jit import JITFunction  # noqa: E402

from tests.foreign.corpus import jit  # noqa: E402
from tests.foreign.corpus.cases import CASES  # noqa: E402

X = np.arange(64, dtype=np.float32)


@triton.autotune(
    [triton.Config({"BLOCK": 32}, num_warps=1), triton.Config({"BLOCK": 64}, num_warps=2)], ["n"]
)
@triton.heuristics({"EVEN": lambda values: values["n"] % values["BLOCK"] == 0})
@triton.jit
def shift(X, Y, n, target, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = None if EVEN else i < n
    tl.store(Y + i, tl.load(X + i, mask=inside) + target, mask=inside)


def tiles(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


def test_heuristics_apply_and_a_call_overrides_the_autotuner():
    kernel = te.from_triton(shift)
    kernel[tiles](X, y := np.zeros(50, np.float32), 50, 2.0, backend="sim")
    assert (y == X[:50] + 2).all()
    first, other = (kernel.compile(X, X, 64, 2.0, grid=tiles, **given) for given in ({}, {"BLOCK": 64}))
    assert (first.dispatch.grid, first.resources.threads, other.dispatch.grid) == ((2, 1, 1), 32, (1, 1, 1))
    assert "arith.cmpi" not in first.inspect_ir("ttir")


@pytest.mark.thorough
def test_arguments_are_specialised_as_in_a_launch():
    def signature(x, n, step):
        text = CASES["triton scale"].kernel.compile(x, X, n, step, 2.0, grid=1, BLOCK=32).inspect_ir("ttir")
        (line,) = (line for line in text.splitlines() if "tt.func" in line)
        return [name for name in ("X", "n", "step") if f"%{name}:" in line], line.count("divisibility")

    assert signature(X, 32, 1) == (["X", "n"], 3)
    assert signature(X[1:], 31, 2) == (["X", "n", "step"], 1)


def test_capture_runs_a_wrappers_launches_and_keeps_their_inputs():
    torch = pytest.importorskip("torch")
    x, before = torch.arange(64.0), JITFunction.run
    with te.capture(target="sm_80") as launches:
        assert triton.runtime.driver.active.get_current_target().arch == 80
        for _ in range(2):
            shift[tiles](x, x, 64, target=1.0)
    assert x.tolist() == (X + 2).tolist() and JITFunction.run is before
    assert [each.call.memory.read()[0].view(np.float32)[0] for each in launches] == [0, 1]
    explorer = te.explore(launches[1], BLOCK=[32, 64])
    assert [each["sectors"] for each in explorer.record()["global_accesses"]] == [8, 8]
    with pytest.raises(te.ArgumentError, match="2 launches were captured"):
        te.explore(launches)


def test_capture_leaves_other_threads_alone(monkeypatch):
    monkeypatch.setattr(JITFunction, "run", lambda *args, **keywords: elsewhere.append(keywords["grid"]))
    elsewhere = []
    with te.capture() as launches:
        thread = threading.Thread(target=lambda: jit.scale[(7,)](X, X, 32, 1, 2.0, BLOCK=32))
        thread.start()
        thread.join()
    assert (elsewhere, launches) == ([(7,)], [])


@triton.jit
def unmasked(X, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(X + i, jit.normalized(tl.load(X + i)))


def test_a_missing_mask_is_found_and_the_launch_is_kept():
    with pytest.raises(te.SimulationError, match=r"tl\.load"), te.capture() as launches:
        unmasked[(1,)](X[:50], BLOCK=64)
    assert launches[0].diagnostics[0].code == "bounds" and X.tolist() == list(range(64))


def test_a_compile_error_points_at_the_source():
    with pytest.raises(te.CompileError, match="power of 2") as caught:
        te.from_triton(unmasked).compile(X, grid=1, BLOCK=48)
    assert caught.value.loc.text.strip() == "i = tl.arange(0, BLOCK)"


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"BLOCK": 64}, "needs a grid"),
        ({"grid": 1}, "needs a value for BLOCK"),
        ({"grid": 1, "BLOCK": 64, "num_warp": 2}, "did you mean num_warps"),
        ({"grid": 1, "BLOCK": 64, "num_warps": 3}, "power of 2"),
        ({"grid": lambda meta: meta["N"], "BLOCK": 64}, "asks for 'N'"),
    ],
)
def test_a_wrong_call_is_refused(keywords, words):
    with pytest.raises(te.ArgumentError, match=words):
        te.from_triton(unmasked)(X, **keywords)


def test_every_stage_is_tied_to_a_helpers_line_and_its_call():
    compiled = CASES["triton softmax"].compile()
    for stage in ("ttir", "ttgir", "llir", "ptx", "sass"):
        chains = {
            tuple(link.function for link in loc.chain())
            for _, loc in compiled.program.code(stage).lines
            if loc
        }
        assert chains == {("softmax",), ("normalized", "softmax")}, stage
    assert 4 < max(compiled.registers_by_line.values()) <= compiled.resources.registers


@pytest.mark.thorough
def test_too_much_shared_memory_is_mended_by_fewer_stages():
    x = te.spec((256, 256), te.float16)
    settings = dict(grid=(2, 2), BM=128, BN=128, BK=128, num_warps=8, num_stages=4, target="sm_90")
    found = te.from_triton(jit.product).compile(x, x, x, 256, 256, 256, **settings).diagnostics[0]
    assert (found.code, found.fixes[0].changes) == ("shared-memory", {"num_stages": 3})


@pytest.mark.thorough
def test_a_spill_is_mended_by_more_warps():
    x = te.spec(16384, te.float32)
    compiled = te.from_triton(jit.softmax).compile(x, x, 16384, grid=1, BLOCK=16384, num_warps=2)
    (found,) = compiled.diagnostics
    assert compiled.resources.spill_bytes and not compiled.with_fix(found.fixes[0]).resources.spill_bytes


@triton.jit
def through_descriptors(source, Y, BLOCK: tl.constexpr):
    target = tl.make_tensor_descriptor(Y, [32, 32], [32, 1], [BLOCK, BLOCK])
    at = [tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK]
    target.store(at, 2 * source.load(at))


@pytest.mark.parametrize(
    ("target", "backend"),
    [
        ("sm_90", "sim"),
        pytest.param("sm_80", "sim", marks=pytest.mark.thorough),
        pytest.param(None, "cuda", marks=pytest.mark.gpu),
    ],
)
def test_tensor_descriptors_of_the_host_and_of_the_device(target, backend):
    torch = pytest.importorskip("torch")
    from triton.tools.tensor_descriptor import TensorDescriptor

    x, y = torch.arange(1024.0).reshape(32, 32), torch.zeros(32, 32)
    source = TensorDescriptor.from_tensor(x, [16, 16])
    te.from_triton(through_descriptors)(source, y, grid=(2, 2), BLOCK=16, target=target, backend=backend)
    assert torch.equal(y, 2 * x)


@pytest.mark.gpu
def test_the_code_is_that_of_a_real_launch():
    import torch

    x, y = torch.rand(2, 4, 1000, device="cuda")
    real = jit.softmax[(4,)](x, y, 1000, BLOCK=1024)
    for backend in ("cuda", "sim"):
        with te.capture(backend=backend) as launches:
            jit.softmax[(4,)](x, y.zero_(), 1000, BLOCK=1024)
        assert launches[0].program.binary.cubin == real.asm["cubin"]
        torch.testing.assert_close(y, x.softmax(1))


def test_all_else_works_without_triton():
    code = "import sys, tileexplore as te; sys.modules['triton'] = None; te.sweep; te.from_triton(0)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "DeviceError: Triton is not installed: pip install 'tileexplore[triton]'" in done.stderr
