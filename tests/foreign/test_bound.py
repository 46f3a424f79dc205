"""A foreign kernel's verdict, against counts that can be made by hand."""

import pytest

import tileexplore as te

N = 2**22
TEXT = """
__global__ void through(const float* x, float* y) {
  __shared__ float held[256 * STEP];
  int i = blockIdx.x * 256 + threadIdx.x;
  held[threadIdx.x * STEP] = x[i];
  __syncthreads();
  y[i] = fmaf(held[(threadIdx.x ^ 32) * STEP], 2.5f, 1.5f);
}
"""


def compiled(**settings):
    tensors = [te.spec((N,), te.float32)] * 2
    kernel = te.from_cuda("#define STEP 1" + TEXT)
    return kernel.compile(*tensors, grid=N // 256, block=256, **{"target": "H100"} | settings)


@pytest.mark.parametrize(("gpu", "bandwidth"), [("H100", 3.35e12), ("A100", 2.039e12)])
def test_it_is_a_floor_on_its_own_targets_gpu(gpu, bandwidth):
    verdict = compiled(target=gpu).verdict
    assert (verdict.gpu.name, verdict.bytes, verdict.flops) == (gpu, 8 * N, 2 * N)
    assert verdict.is_floor and verdict.busiest == "dram" and verdict.seconds > 8 * N / bandwidth
    assert str(verdict).startswith("At least ") and ("not fitted" in str(verdict)) == (gpu == "A100")
    assert {loc.line: share for loc, share in verdict.lines.items()} == pytest.approx({5: 0.5, 7: 0.5})


def test_conflicts_raise_the_floor_by_what_their_findings_say():
    plain, strided = compiled(), compiled(STEP=32)
    verdict = te.explore(strided).record()["verdict"]
    assert verdict["is_floor"] and next(iter(verdict["units"])) == "shared"
    first, second = strided.verdict.findings
    lost = strided.verdict.seconds - plain.verdict.seconds
    assert first.code == "bank-conflict" and lost / 2 <= strided.verdict.saving(first) <= lost
    assert second.cost == pytest.approx(first.cost)


def test_a_dots_flops_are_counted_and_a_small_launch_blames_no_unit():
    triton = pytest.importorskip("triton")
    import triton.language as tl

    @triton.jit
    def product(A, C):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
        a = tl.load(A + at)
        tl.store(C + at, tl.dot(a, a))

    tensors = te.spec((64, 64), te.float16), te.spec((64, 64), te.float32)
    verdict = te.from_triton(product).compile(*tensors, grid=1, target="H100").verdict
    assert (verdict.flops, verdict.peak_flops) == (2 * 64**3, pytest.approx(989e12, rel=1e-3))
    assert "too small" in verdict.bound_text
