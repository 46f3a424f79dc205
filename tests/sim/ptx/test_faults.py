"""Races and other faults in CUDA kernels, and idioms that look like faults but are none."""

import numpy as np
import pytest

from tests.sim.ptx.toolchain import aligned, line_of, run_cuda
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.ptx import shadows

KERNEL = 'extern "C" __global__ void k'
TILED = """extern "C" __global__ void k(const float* x, float* y, int n) {
  __shared__ float s[64];
  float sum = 0;
  #pragma unroll 1
  for (int i = 0; i < n; ++i) {
    s[threadIdx.x] = x[64 * i + threadIdx.x];
    __syncthreads(); // filled
    sum += s[63 - threadIdx.x];
    __syncthreads(); // used
  }
  y[64 * blockIdx.x + threadIdx.x] = sum;
}"""


def arrays():
    return aligned(np.arange(192, dtype=np.float32)), np.zeros(192, np.float32)


def lines(fault):
    return [party.loc.line for party in fault.parties]


@pytest.mark.parametrize("barrier, step", [("filled", 1), ("used", -1)])
def test_a_missing_barrier_names_both_lines(barrier, step):
    x, y = arrays()
    run_cuda(TILED, x, y, 3, grid=3, block=64)
    np.testing.assert_array_equal(y[:64], x.reshape(3, 64).sum(axis=0)[::-1])
    wrong, (x, y) = TILED.replace(f"__syncthreads(); // {barrier}", ""), arrays()
    with pytest.raises(Fault, match=r"race on byte \d+ of `\w*s`") as caught:
        run_cuda(wrong, x, y, 3, grid=3, block=64)
    assert lines(caught.value) == [line_of(TILED, "] = x["), line_of(TILED, "sum +=")][::step]
    result = run_cuda(wrong, x, y, 3, grid=3, block=64, keep_going=True, trace=True)
    assert [each.kind for each in result.faults] == ["race"] and len(result.accesses) >= 4 and not y.any()


def launch(body, block=64, grid=1, **options):
    """`x` is 0, 1, 2... and `y` is zeros."""
    x, y = arrays()
    head = KERNEL + "(float* x, float* y) { __shared__ alignas(16) float s[128]; int t = threadIdx.x;\n"
    run_cuda(head + body + "}", x, y, grid=grid, block=block, **options)
    return y


COPY = r"""asm volatile("cp.async.ca.shared.global [%0], [%1], 4;\n cp.async.commit_group;"
    :: "r"((int)__cvta_generic_to_shared(s + t)), "l"(x + t) : "memory");"""
WAIT = 'asm volatile("cp.async.wait_group {};" ::: "memory");'
NAMED = 'asm volatile("bar.{} 1, 64;" ::: "memory");'


@pytest.mark.parametrize(
    "kind, body",
    [
        ("race", "s[t] = x[t]; y[t] = s[t ^ 1];"),
        ("race", "s[t] = x[t]; __syncwarp(); y[t] = s[t ^ 32];"),
        ("race", "s[t] = x[t]; __syncwarp(t & 16 ? 0xffff0000 : 0xffff); y[t] = s[t ^ 16];"),
        ("race", "y[0] = x[t];"),
        ("race", "x[t] = x[t + 1];"),
        ("race", "float v = x[0]; if (t == 0) x[0] = 1; y[t] = v;"),
        ("race", "if (t == 0) s[0] = 0; atomicAdd(s, 1); __syncthreads(); y[t] = s[0];"),
        ("race", COPY + "__syncthreads(); y[t] = s[t];"),
        ("race", COPY + WAIT.format(1) + "y[t] = s[t];"),
        ("race", COPY + WAIT.format(0) + "y[t] = s[t ^ 1];"),
        ("uninitialized", "s[t] = x[t]; __syncthreads(); y[t] = s[t + 1];"),
        ("uninitialized", "float own[8]; own[t % 4] = 1; own[t % 3] = 2; y[t] = own[int(x[t]) % 8];"),
        ("bounds", "y[t + 129] = 1;"),
        ("bounds", "y[t] = x[t - 1];"),
        ("bounds", "s[3 * t] = 1; __syncthreads(); y[t] = s[t];"),
        ("bounds", "y[t] = *(float*)(size_t)x[0];"),
        ("alignment", "y[t] = ((volatile double*)(x + 1))[t];"),
        ("divergence", "if (t % 2) { y[t] = __shfl_xor_sync(~0u, x[t], 1); } __syncthreads(); x[t] = 0;"),
        ("deadlock", "if (t < 32) { " + NAMED.format("sync") + " } __syncthreads(); y[t] = 1;"),
        ("assert", "if (x[t] == 9) __trap();"),
    ],
)
def test_a_fault_is_caught(kind, body):
    with pytest.raises(Fault) as caught:
        launch(body)
    assert caught.value.kind == kind and caught.value.loc


def test_blocks_race_in_one_batch_or_across_several():
    for block, other in [(32, 1), (1024, 8)]:
        with pytest.raises(Fault, match="Blocks run in any order"):
            body = (
                f"if (t == 0 && blockIdx.x == 0) y[0] = x[1]; if (t == 0 && blockIdx.x == {other}) x[1] = 5;"
            )
            launch(body, block=block, grid=9)


T = np.arange(64)


@pytest.mark.parametrize(
    "body, expected",
    [
        ("s[t] = x[t]; __syncwarp(); y[t] = s[t ^ 1];", T ^ 1),
        (
            "if (t % 2) { s[t] = x[t]; __syncwarp(); } else { s[t] = t; __syncwarp(); } y[t] = s[t ^ 1];",
            T ^ 1,
        ),
        ("s[t] = x[t]; __syncwarp(t & 16 ? 0xffff0000 : 0xffff); y[t] = s[t ^ 8];", T ^ 8),
        ("if (t < 3) s[t] = x[t]; __syncthreads(); y[t] = s[0] + s[1] + s[2];", 3),
        ("s[t] = x[t]; __syncthreads(); if (t == 0) s[3] = 5; y[t] = s[0] + s[1] + s[2];", 3),
        ("s[0] = x[3]; __syncthreads(); y[t] = s[0];", 3),
        ("s[t] = x[t]; if (t >= 40) return; __syncthreads(); y[t] = s[39 - t];", (39 - T).clip(0)),
        ("y[t] = __syncthreads_count(t < 9) + 100 * __syncthreads_or(t == 5) + __syncthreads_and(t);", 109),
        ("volatile float* v = s; v[t] = x[t]; y[t] = v[t ^ 1];", T ^ 1),
        ("float v = __shfl_xor_sync(~0u, x[t ^ 1], 2); x[t] = v; y[t] = v;", T ^ 3),
        (COPY + WAIT.format(0) + "__syncthreads(); y[t] = s[63 - t];", 63 - T),
        (
            f"if (t < 32) {{ s[t] = x[t]; {NAMED.format('arrive')} }}"
            f"else {{ {NAMED.format('sync')} y[t] = s[t - 32]; }}",
            (T - 32).clip(0),
        ),
    ],
)
def test_a_right_kernel_is_clean(body, expected):
    np.testing.assert_array_equal(launch(body)[:64], expected)


def test_a_runaway_loop_is_stopped_at_its_line():
    with pytest.raises(Fault, match="its time was up") as caught:
        launch("\nfor (float v = x[t]; v >= 0; v += 1) y[t] += x[t] * v;\n", seconds=0.05)
    assert (caught.value.kind, caught.value.loc.line) == ("runaway", 3)


def test_an_interrupt_says_where_the_kernel_was():
    def interrupt(text):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        launch('while (true) printf("again");', write=interrupt)
    assert "line 2" in caught.value.__notes__[0]


def test_a_race_is_found_after_more_reads_than_are_kept(monkeypatch):
    monkeypatch.setattr(shadows, "KEPT_ENTRIES", 1024)
    body = "float v = x[t ^ 1];\n#pragma unroll 1\nfor (int i = 0; i < 50; ++i) v += x[64 + t + i];"
    assert launch(body + "__syncthreads(); x[t] = y[t] = v;")[0] == 1 + sum(range(64, 114))
    with pytest.raises(Fault, match="race on"):
        launch(body + "x[t] = v;")
