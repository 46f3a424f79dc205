"""How long a Triton matmul takes to explore and to simulate, in CPU time: `python -m benchmarks.foreign`.

With TRITON_INTERPRET=1 it times Triton's own interpreter instead.
"""

import os
import time

import torch
import triton
import triton.language as tl

import tileexplore as te

TILES = dict(BM=128, BN=128, BK=32)


@triton.jit
def matmul(A, B, C, N: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, N, BK):
        k = start + tl.arange(0, BK)
        total = tl.dot(tl.load(A + rows * N + k[None, :]), tl.load(B + k[:, None] * N + columns), total)
    tl.store(C + rows * N + columns, total)


def seconds(function, *args, **keywords):
    """Of this process and of the tools that it starts."""
    before = time.process_time() + sum(os.times()[2:4])
    function(*args, **keywords)
    return time.process_time() + sum(os.times()[2:4]) - before


def main():
    small, large = (torch.rand(3, n, n, dtype=torch.float16) for n in (256, 4096))
    if os.environ.get("TRITON_INTERPRET"):
        return print(f"256 cubed in the interpreter: {seconds(matmul[2, 2], *small, 256, **TILES):.2f} s")
    kernel, explore = te.from_triton(matmul), te.explore
    for target in ("sm_90", "sm_80"):
        whole, sampled = (dict(TILES, grid=(n // 128,) * 2, N=n, target=target) for n in (256, 4096))
        kernel.compile(*small, **whole), kernel.compile(*large, **sampled)
        run = seconds(kernel, *small, backend="sim", **whole)
        findings = seconds(lambda launch: explore(kernel, *large, **launch).record(), sampled)
        print(f"{target}: 256 cubed runs in {run:.2f} s; 4096 cubed has its findings in {findings:.1f} s")


if __name__ == "__main__":
    main()
