"""The instructions in the main loop of gemm on gfx942, beside Triton's for the same tile. It needs no GPU.

    python -m benchmarks.amd_gemm

Both kernels take any M, N and K, and rows that start on 16 bytes. Told that each tensor is under 2 GiB, as
its launcher does when they are, Triton uses buffer loads with 32-bit offsets. We use 64-bit addresses.
Nothing here is timed.
"""

import re
from collections import Counter

import tileexplore as te


def main_loop(assembly):
    """How often each instruction stands in the blocks that LLVM marks as a loop's."""
    blocks = re.split(r"(?m)^(?=\.LBB|; %bb)", assembly)
    inside = (block for block in blocks if re.search("in Loop|Loop Header", block))
    return Counter(name for block in inside for name in re.findall(r"(?m)^\t([a-z]\w+)", block))


def ours(dtype):
    return te.kernels.gemm.compile(*[te.spec((4096, 4096), dtype)] * 3, target="gfx942")


def tritons(dtype, tile, small):
    import triton
    import triton.language as tl
    from triton.backends.compiler import GPUTarget

    @triton.jit
    def gemm(A, B, C, M, N, K, step_a, step_b, step_c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
        rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
        columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
        depth = tl.arange(0, BK)
        at_a, at_b = A + rows * step_a + depth[None, :], B + depth[:, None] * step_b + columns
        acc = tl.zeros((BM, BN), tl.float32)
        for k in range(tl.cdiv(K, BK)):
            a = tl.load(at_a, (rows < M) & (depth[None, :] < K - k * BK), 0.0)
            b = tl.load(at_b, (columns < N) & (depth[:, None] < K - k * BK), 0.0)
            acc = tl.dot(a, b, acc)
            at_a += BK
            at_b += BK * step_b
        tl.store(C + rows * step_c + columns, acc.to(C.dtype.element_ty), (rows < M) & (columns < N))

    types = [{"float16": "*fp16", "bfloat16": "*bf16"}[dtype]] * 3 + ["i32"] * 6 + ["constexpr"] * 3
    known = {
        (k,): [["tt.divisibility", 16], *[["tt.pointer_range", 32]] * (small and k < 3)] for k in range(9)
    }
    constants = {name: tile[name] for name in ("BM", "BN", "BK")}
    source = triton.compiler.ASTSource(gemm, dict(zip(gemm.arg_names, types, strict=True)), constants, known)
    return triton.compile(source, GPUTarget("hip", "gfx942", 64), {"num_warps": 4}).asm["amdgcn"]


def main():
    for dtype in ("float16", "bfloat16"):
        compiled = ours(dtype)
        count = main_loop(compiled.binary.text).total()
        print(f"{compiled}, {dtype}: {count} instructions\n  {compiled.resources}")
        for small, name in ((False, "any size"), (True, "under 2 GiB")):
            theirs = main_loop(tritons(dtype, compiled.constants, small)).total()
            print(f"  Triton, for tensors of {name}: {theirs}, so ours is {count / theirs:.2f} times as long")


if __name__ == "__main__":
    main()
