"""What a warm call costs the host, beside Triton and torch in the same run: `python -m benchmarks.launch`.

The kernels are tiny, so the GPU keeps up and the time is the host's. Each figure is the median over
interleaved batches of calls.
"""

import itertools
import statistics
import time

import torch
import triton
import triton.language as tl

import tileexplore as te

CALLS, BATCHES, SIZE = 500, 31, 1024


@te.kernel
def axpy(X, Y, Z, factor, *, BLOCK=1024):
    for i in te.grid(te.cdiv(X.shape[0], BLOCK)):
        at = (i * BLOCK,)
        te.store(Z, at, factor * te.load(X, at, (BLOCK,)) + te.load(Y, at, (BLOCK,)))


@triton.jit
def triton_axpy(X, Y, Z, factor, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Z + at, factor * tl.load(X + at, at < n) + tl.load(Y + at, at < n), at < n)


def main():
    x, y, z = torch.randn(3, SIZE, device="cuda")
    outputs = itertools.cycle(list(torch.empty(4096, SIZE, device="cuda")))
    factors = map(float, itertools.count())
    a, b, c = torch.randn(3, 64, 64, device="cuda", dtype=torch.bfloat16)
    products = itertools.cycle(list(torch.empty(4096, 64, 64, device="cuda", dtype=torch.bfloat16)))
    long = torch.randn(3, 2**20, device="cuda")
    lengths = iter([tuple(long[:, :n]) for n in range(2048, 2048 + 4 * CALLS * (BATCHES + 1), 4)])
    tuned = te.kernel.autotune(axpy, space={"BLOCK": [512, 1024]}, verbose=False)
    gemm, grid = te.kernels.gemm, (1,)
    calls = {
        "tileexplore, same arguments": lambda: axpy(x, y, z, 2.0),
        "tileexplore, new output and scalar": lambda: axpy(x, y, next(outputs), next(factors)),
        "tileexplore, with a constant": lambda: axpy(x, y, z, 2.0, BLOCK=1024),
        "tileexplore, autotuned": lambda: tuned(x, y, z, 2.0),
        "tileexplore, a length never seen": lambda: axpy(*next(lengths), 2.0),
        "tileexplore gemm with TMA, same arguments": lambda: gemm(a, b, c),
        "tileexplore gemm with TMA, new output": lambda: gemm(a, b, next(products)),
        "Triton, same arguments": lambda: triton_axpy[grid](x, y, z, 2.0, SIZE, BLOCK=1024),
        "Triton, new output and scalar": lambda: triton_axpy[grid](
            x, y, next(outputs), next(factors), SIZE, BLOCK=1024
        ),
        "torch.add": lambda: torch.add(y, x, alpha=2.0, out=z),
        "torch.matmul": lambda: torch.matmul(a, b, out=c),
    }
    times = {name: [] for name in calls}
    for batch in range(BATCHES + 1):
        for name, call in calls.items():
            count = CALLS // 25 if "never" in name else CALLS
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(count):
                call()
            if batch:
                times[name].append((time.perf_counter() - start) / count)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, Triton {triton.__version__}")
    for name, samples in times.items():
        print(f"{name:<44}{statistics.median(samples) * 1e6:8.1f} us")


if __name__ == "__main__":
    main()
