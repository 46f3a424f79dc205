"""Checks every configuration that the library's `gemm` and `attention` can choose on sm_90.

python -m benchmarks.defaults [time] [ptxas] [races] [repeats] [memcheck]

time      the CPU time of attention's static diagnostics and of its cubin
ptxas     no spill and no C75xx note
races     the simulator finds no fault, and the result is right
repeats   on the GPU, the result is right and 100 runs give the same bits
memcheck  compute-sanitizer finds no error
"""

import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from itertools import product
from typing import NamedTuple

import numpy as np

import tileexplore as te
from support.attention import expected_attention
from tileexplore.codegen.cuda.nvrtc import compile_cuda
from tileexplore.kernels.tiles import gemm_choices

CORES = len(os.sched_getaffinity(0))
GPU_PROCESSES = min(CORES, 8)
RUNS = 100
LENGTHS = {"sim": (200, 328), "cuda": (1100, 1500)}  # queries and keys


class Operands(NamedTuple):
    dtype: object
    result: object
    orders: str = "CF"  # of A and B, as NumPy names them
    precision: str = "full"
    odd: bool = False  # extents that rule out TMA


OPERANDS = [
    *(Operands(dtype, dtype, orders) for dtype in (te.bfloat16, te.float16) for orders in ("CC", "CF")),
    Operands(te.bfloat16, te.bfloat16, "FC"),
    Operands(te.bfloat16, te.bfloat16, "CC", odd=True),
    Operands(te.float8_e4m3fn, te.bfloat16),
    Operands(te.float8_e4m3fn, te.bfloat16, precision="fast"),
    Operands(te.int8, te.int32),
    Operands(te.int8, te.int32, "CC"),
    *(Operands(te.float32, te.float32, orders, "tf32") for orders in ("CC", "CF")),
]


class Gemm(NamedTuple):
    operands: Operands
    keywords: dict
    kernel = "gemm"

    def arguments(self, backend):
        """Small whole numbers, whose sums are exact in any order. Blocks take several ragged tiles."""
        (dtype, result, orders, _, odd), tile = self.operands, {"BM": 64, "BN": 64, "BK": 64} | self.keywords
        m, n, steps = (tile["BM"] + 16, tile["BN"] + 16, 4) if backend == "sim" else (1808, 2832, 9)
        k = min(steps * tile.get("split", 1), 12) * tile["BK"] + 16 // dtype.itemsize
        m, n, k = (extent + 2 * odd for extent in (m, n, k))
        values, random = np.array([-1, 0, 1], dtype.dtype), np.random.default_rng(0)
        a, b = (
            np.asarray(values[random.integers(0, 3, shape, np.uint8)], order=order)
            for shape, order in zip([(m, k), (k, n)], orders, strict=True)
        )
        return a, b, np.full((m, n), 99, result.dtype)

    def is_right(self, a, b, c):
        return np.array_equal(c, (a.astype(np.float32) @ b.astype(np.float32)).astype(c.dtype))


class Attention(NamedTuple):
    dim: int
    dtype: object
    keywords: dict
    kernel = "attention"

    def arguments(self, backend):
        """Two heads of Q share each of K's."""
        (queries, keys), random = LENGTHS[backend], np.random.default_rng(0)
        batch, groups = (1, 1) if backend == "sim" else (2, 2)
        q, k, v = (
            random.standard_normal((batch, heads, length, self.dim), np.float32).astype(self.dtype.dtype)
            for heads, length in [(2 * groups, queries), (groups, keys), (groups, keys)]
        )
        return q, k, v, np.full_like(q, np.nan)

    def is_right(self, q, k, v, o):
        seen = np.tri(q.shape[2], k.shape[2]) if self.keywords["causal"] else True
        return np.allclose(o.astype(np.float32), expected_attention(q, k, v, seen), rtol=0, atol=2e-2)


def gemm_cases():
    for operands in OPERANDS:
        a, b, _ = (
            te.spec(x.shape, x.dtype, [stride // x.itemsize for stride in x.strides])
            for x in Gemm(operands, {}).arguments("sim")
        )
        for choice in gemm_choices(a, b, operands.precision):
            yield Gemm(operands, choice | {"precision": operands.precision})


CASES = [
    *(
        Attention(dim, dtype, {"causal": causal})
        for dim, dtype, causal in product((128, 192, 256, 512), (te.bfloat16, te.float16), (False, True))
    ),
    *(
        Attention(64, dtype, {"causal": causal, "BM": rows})  # the choice goes by the number of tiles
        for rows, dtype, causal in product((128, 192), (te.bfloat16, te.float16), (False, True))
    ),
    *gemm_cases(),
]


def compiled_for(case, arguments):
    return getattr(te.kernels, case.kernel).compile(*arguments, target="sm_90", **case.keywords)


def ptxas(case):
    compiled = compiled_for(case, case.arguments("sim"))
    spilled = compiled.resources.spill_bytes
    return f"{spilled} bytes spill" if spilled else "; ".join(compiled.binary.notes)


def races(case):
    arguments = case.arguments("sim")
    compiled_for(case, arguments)(*arguments, backend="sim")
    return "" if case.is_right(*arguments) else "wrong result"


def repeats(case):
    import torch

    def on_gpu(array):
        words = torch.from_numpy(array.view(f"i{array.itemsize}")).cuda()
        return words.view(getattr(torch, array.dtype.name))

    arguments = case.arguments("cuda")
    compiled, tensors = compiled_for(case, arguments), list(map(on_gpu, arguments))
    compiled(*arguments, backend="cuda")
    if not case.is_right(*arguments):
        return "wrong result"
    first, bits = on_gpu(arguments[-1]).view(torch.uint8), tensors[-1].view(torch.uint8)
    differing = 0
    for _ in range(RUNS):
        bits.fill_(255)
        compiled(*tensors)
        differing += (bits != first).any()
    return f"{int(differing)} of {RUNS} runs give other bits" if differing else ""


def attempt(job):
    check, number = job
    try:
        return check(CASES[number])
    except te.TileError as error:
        return str(error)


def check_all(check, processes):
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        problems = pool.map(attempt, [(check, number) for number in range(len(CASES))], 1)
    return [f"{case}: {problem}" for case, problem in zip(CASES, problems, strict=True) if problem]


def run_share(share):
    """With NumPy arguments, so that each has an allocation of its own size."""
    for case in CASES[share::GPU_PROCESSES]:
        arguments = case.arguments("cuda")
        compiled_for(case, arguments)(*arguments, backend="cuda")


def memcheck():
    tool = ["compute-sanitizer", "--tool", "memcheck", "--report-api-errors", "no", "--error-exitcode", "1"]
    codes = (f"from benchmarks.defaults import run_share; run_share({n})" for n in range(GPU_PROCESSES))
    children = [
        subprocess.Popen([*tool, sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)
        for code in codes
    ]
    logs = [(child.communicate()[0], child.returncode) for child in children]
    return [log[:2000] or "no report" for log, status in logs if status or "SUMMARY: 0 errors" not in log]


def compile_times(rounds=3):
    """Of fresh compilations, past both caches. A busy host inflates even CPU time."""

    def seconds(function, *args):
        start = time.process_time()
        function(*args)
        return time.process_time() - start

    print("| Dim | Mask | Static diagnostics, ms | CUDA and cubin, s |\n|---|---|---|---|")
    for dim, causal in product((64, 128, 256), (False, True)):
        tensors, samples = [te.spec((4, 16, 4096, dim), te.bfloat16)] * 4, []
        template = te.kernels.attention.compile(*tensors, causal=causal, target="sm_90")
        for _ in range(rounds):
            start = time.process_time()
            compiled = template.variant({"causal": causal})
            compiled.static_diagnostics()
            static = time.process_time() - start
            samples.append((static, seconds(lambda c: compile_cuda(c.generated, c.target), compiled)))
        static, cubin = map(statistics.median, zip(*samples, strict=True))
        print(f"| {dim} | {'causal' if causal else 'full'} | {static * 1e3:.0f} | {cubin:.2f} |")


CHECKS = {
    "ptxas": lambda: check_all(ptxas, CORES),
    "races": lambda: check_all(races, CORES),
    "repeats": lambda: check_all(repeats, GPU_PROCESSES),
    "memcheck": memcheck,
}


def main(names):
    os.environ["TQDM_DISABLE"] = "1"
    failed = False
    for name in names:
        if name == "time":
            compile_times()
            continue
        start, problems = time.perf_counter(), CHECKS[name]()
        took = time.perf_counter() - start
        print(
            f"{name}: {len(CASES)} configurations, {len(problems)} problems, {took:.0f} s",
            *problems,
            sep="\n",
        )
        failed |= bool(problems)
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["time", *CHECKS]))
