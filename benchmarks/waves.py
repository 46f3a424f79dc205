"""Times the tiles that `te.kernels.gemm` chooses among on random shapes, and fits its model to them.

python -m benchmarks.waves check [SEED [SHAPES]]                # the chosen tiles beside cuBLAS, on the GPU
python -m benchmarks.waves measure times.json [SEED [SHAPES]]   # their contenders too
python -m benchmarks.waves fit times.json                       # prints new Rates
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

import numpy as np

import tileexplore as te
from tileexplore.bench.timing import time_interleaved
from tileexplore.kernels.tiles import as_case, gemm_choices, ranked
from tileexplore.kernels.waves import RATES, Case, Rates, predicted_time
from tileexplore.runtime.compiled import CompiledKernel

SMS = 132
MOST_FLOPS = 2e11
CONTENDERS = 12  # timed on each shape: those that the model likes best


def shapes(seed=1):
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
        if 2 * math.prod(extents) < MOST_FLOPS:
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
    """The model is not fitted to the shapes of this seed."""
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
        choice = ranked(gemm_choices(*specs(*shape)[:2]), *specs(*shape), SMS)[0]
        print(f"  {ratio:.2f} of {time:.0f} us on {shape} with {choice}")


def measure(path, seed=1, count=400):
    import torch

    with ThreadPoolExecutor() as pool:
        for tensors in (specs(4104, 4104, 4104, transposed) for transposed in (False, True)):
            for choice in gemm_choices(*tensors[:2]):
                pool.submit(te.kernels.gemm.compile(*tensors, **choice).finish)
    records = []
    for shape in islice(shapes(int(seed)), int(count)):
        (a, b, c), tensors = on_gpu(torch, *shape), specs(*shape)
        choices = ranked(gemm_choices(*tensors[:2]), *tensors, SMS)
        calls = [partial(te.kernels.gemm, a, b, c, **choice) for choice in choices[:CONTENDERS]]
        timings = time_interleaved([partial(torch.mm, a, b, out=c), *calls], 9)
        cublas, *times = (timing.median * 1e6 for timing in timings)
        records.append({"shape": shape, "cublas": cublas, "times": list(zip(choices, times, strict=False))})
    Path(path).write_text(json.dumps(records))
    judge(records, RATES)


def fitted(records):
    """Gauss-Newton on logarithms. It counts an error less if all of a shape's tiles share it."""
    rows = [
        (number, time, as_case(*specs(*record["shape"]), choice))
        for number, record in enumerate(records)
        for choice, time in record["times"]
    ]
    shape, times, cases = zip(*rows, strict=True)
    shape, times, case = np.array(shape), np.array(times), Case(*map(np.array, zip(*cases, strict=True)))
    best = np.array([min(time for _, time in record["times"]) for record in records])
    weights = np.where(times < 1.15 * best[shape], 1, 0.4)

    def errors(logarithms):
        error = np.log(predicted_time(case, SMS, Rates(*np.exp(logarithms))) / times)
        return weights * (error - 0.7 * (np.bincount(shape, error) / np.bincount(shape))[shape])

    guess, unit = np.log(RATES), np.eye(len(RATES))
    for _ in range(12):
        error = errors(guess)
        trust = (1 + (error / 0.04) ** 2) ** -0.25  # less for outliers
        slopes = np.array([(errors(guess + 1e-4 * step) - error) / 1e-4 * trust for step in unit])
        guess -= np.linalg.solve(slopes @ slopes.T + 0.05 * unit, slopes @ (error * trust))
    return Rates(*(float(f"{rate:.3g}") for rate in np.exp(guess)))


def judge(records, rates):
    chosen, best = [], []
    for record in records:
        choices, times = map(list, zip(*record["times"], strict=True))
        choice = ranked(choices, *specs(*record["shape"]), SMS, rates)[0]
        chosen.append(record["cublas"] / times[choices.index(choice)])
        best.append(record["cublas"] / min(times))
    print(f"{len(records)} shapes, as multiples of cuBLAS's speed:")
    for name, ratios in [("the chosen tile", chosen), ("the best tile timed", best)]:
        summarize(name, ratios)


def summarize(name, ratios):
    mean, slow = geometric_mean(ratios), sum(ratio < 0.9 for ratio in ratios)
    print(f"  {name}: geometric mean {mean:.3f}, {slow} under 0.90, least {min(ratios):.3f}")


def fit(path):
    records = json.loads(Path(path).read_text())
    print(rates := fitted(records))
    judge(records, rates)


if __name__ == "__main__":
    {"check": check, "measure": measure, "fit": fit}[sys.argv[1]](*sys.argv[2:])
