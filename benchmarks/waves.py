"""Times the tiles that `te.kernels.gemm` chooses among on random shapes.

python -m benchmarks.waves check [SEED [SHAPES]]     # the chosen tiles beside cuBLAS, on the GPU
python -m benchmarks.waves measure [SEED [SHAPES]]   # their contenders too, for benchmarks.timing to fit
"""

import json
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from statistics import geometric_mean

import tileexplore as te
from tileexplore.bench.timing import time_interleaved
from tileexplore.hardware.targets import gpu_of
from tileexplore.kernels.tiles import gemm_choices, ranked
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.cuda import driver

MOST_FLOPS = 2e11
CONTENDERS = 14  # timed on each shape: those that the model likes best


def shapes(seed=1, flops=(0, MOST_FLOPS)):
    """(m, n, k, whether B is transposed): a fifth have few rows, and a fifth few tiles."""
    source = Random(seed)

    def extent(low, high, step):
        return max(step, round(math.exp(source.uniform(math.log(low), math.log(high))) / step) * step)

    while True:
        kind, step, transposed = source.random(), source.choice([8, 64, 128, 128, 256, 256]), source.random()
        if kind < 0.2:
            extents = extent(8, 256, 8), extent(1024, 16384, 256), extent(1024, 16384, 256)
        elif kind < 0.4:
            extents = extent(128, 2048, step), extent(128, 2048, step), extent(256, 16384, step)
        else:
            extents = extent(512, 12000, step), extent(512, 12000, step), extent(256, 8192, step)
        if flops[0] <= 2 * math.prod(extents) < flops[1]:
            yield *extents, transposed < 0.35


def specs(m, n, k, transposed):
    b = te.spec((k, n), te.bfloat16, (1, k) if transposed else None)
    return te.spec((m, k), te.bfloat16), b, te.spec((m, n), te.bfloat16)


def on_gpu(torch, m, n, k, transposed):
    a, b, c = (
        torch.randn(x.extents, device="cuda", dtype=torch.bfloat16) for x in specs(m, n, k, transposed)
    )
    return a, b.view(n, k).T if transposed else b, c


def check(seed=11, count=250):
    """Five of this seed's 250 shapes are in the model's fit."""
    import torch

    problems, found = list(islice(shapes(int(seed)), int(count))), []
    with ThreadPoolExecutor() as pool:
        kernels = [te.kernels.gemm.compile(*specs(*shape)) for shape in problems]
        list(pool.map(CompiledKernel.finish, set(kernels)))
    for shape, compiled in zip(problems, kernels, strict=True):
        a, b, c = on_gpu(torch, *shape)
        compiled(a, b, c)
        expected = a.float() @ b.float()
        assert (c - expected).abs().max() <= 2**-7 * expected.abs().max(), shape
        cublas, ours = time_interleaved([partial(torch.mm, a, b, out=c), partial(compiled, a, b, c)], 30)
        found.append((cublas.median / ours.median, shape, cublas.median * 1e6))
    print(f"{len(found)} shapes on an {torch.cuda.get_device_name()}, as multiples of cuBLAS's speed:")
    summarize("the chosen tile", [ratio for ratio, *_ in found])
    for ratio, shape, time in sorted(found)[:12]:
        choice = ranked(
            gemm_choices(*specs(*shape)[:2]), *specs(*shape), gpu_of(driver.default_device().target)
        )[0]
        print(f"  {ratio:.2f} of {time:.0f} us on {shape} with {choice}")


def measure(seed=21, count=640):
    """One shape in four is kept out of the fit, to judge it. A tenth as many follow that are very large."""
    import torch

    with ThreadPoolExecutor() as pool:
        for tensors in (specs(4104, 4104, 4104, transposed) for transposed in (False, True)):
            for choice in gemm_choices(*tensors[:2]):
                pool.submit(te.kernels.gemm.compile(*tensors, **choice).finish)
    records, known, large = [], [], shapes(int(seed), (MOST_FLOPS, 6 * MOST_FLOPS))
    problems = [*islice(shapes(int(seed)), int(count)), *islice(large, int(count) // 10)]
    for number, shape in enumerate(problems):
        (a, b, c), tensors = on_gpu(torch, *shape), specs(*shape)
        choices = ranked(gemm_choices(*tensors[:2]), *tensors, gpu_of(driver.default_device().target))
        choices = choices[:CONTENDERS]
        known += [choice for choice in choices if choice not in known]
        timings = time_interleaved([partial(te.kernels.gemm, a, b, c, **choice) for choice in choices], 11)
        times = [[known.index(c), round(t.median * 1e6, 2)] for c, t in zip(choices, timings, strict=True)]
        records.append({"shape": shape, "use": "fit" if number % 4 else "judge", "times": times})
    about = {"version": 1, "device": torch.cuda.get_device_name(), "choices": known}
    text = json.dumps(about | {"shapes": records}, separators=(",", ":")).replace('{"shape"', '\n{"shape"')
    Path(__file__).with_name("timing").joinpath("gemm_tiles.json").write_text(text + "\n")


def summarize(name, ratios):
    mean, slow = geometric_mean(ratios), sum(ratio < 0.9 for ratio in ratios)
    print(f"  {name}: geometric mean {mean:.3f}, {slow} under 0.90, least {min(ratios):.3f}")


if __name__ == "__main__":
    {"check": check, "measure": measure}[sys.argv[1]](*sys.argv[2:])
