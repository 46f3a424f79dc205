"""The cost model's data, its fit, and the tuner's speed.

python -m benchmarks.tuning record [FILE]   on an H100: times every configuration of PROBLEMS
python -m benchmarks.tuning fit             anywhere: fits the model's rates to the problems marked "fit"
python -m benchmarks.tuning judge           anywhere: rank correlations of the model as it stands
python -m benchmarks.tuning tune [M N K]    on a GPU: autotuning from a cold cache, against a full sweep
"""

import json
import os
import sys
import tempfile
import time
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

import tileexplore as te
from support.costs import case_for, counted, rank_correlation
from tileexplore.analysis.time.cost import seconds
from tileexplore.analysis.time.rates import RATES, Rates
from tileexplore.bench import recorded
from tileexplore.bench.baselines import LibraryBaseline
from tileexplore.bench.cases import Method
from tileexplore.bench.sweep import Sweep
from tileexplore.kernels.registry import LIBRARY

TILES = {"BM": [64, 128, 256], "BN": [64, 128, 192, 256], "BK": [32, 64, 128]}
GEMM = {**TILES, "warps": [4, 8], "stages": [2, 3, 4, 6]}
SOME = {"BM": [64, 128], "BN": [128, 256], "BK": 64}
SCHEDULES = [
    {**SOME, "stages": [1, 3], "specialize": [False, True], "persistent": False},
    {**SOME, "order": ["row", "column"]},
    {"BM": 32, "BN": [32, 64, 128], "BK": [32, 64], "stages": [2, 4]},  # too few rows for wgmma
]
TAUGHT = {"BM": [64, 128], "BN": [64, 128, 256], "stages": [2, 3, 4]}  # in the notebook
ROWS = {"warps": [1, 2, 4, 8, 16], "vector": [1, 2, 8]}
TRANSPOSE = {"BM": [16, 64, 128], "BN": [16, 64], "warps": [2, 8], "swizzle": ["auto", "none"]}
ADD = {"BM": [1, 4, 16], "BN": [128, 512], "warps": [1, 4], "vector": [1, 8]}
ATTENTION = {"BM": [64, 128], "BN": [32, 64, 128], "stages": [1, 2, 3]}
PROBLEMS = [
    ("gemm", (1024, 1024, 1024), "fit", [GEMM, *SCHEDULES, TAUGHT]),
    ("gemm", (4096, 4096, 4096), "fit", [GEMM, *SCHEDULES, TAUGHT]),
    ("gemm", (512, 4096, 2048), "fit", [GEMM]),
    ("gemm", (6144, 1536, 512), "fit", [GEMM, *SCHEDULES]),
    ("gemm", (2048, 2048, 2048), "judge", [GEMM, *SCHEDULES, TAUGHT]),
    ("gemm", (128, 8192, 8192), "judge", [GEMM]),
    ("gemm", (4000, 4104, 4040), "judge", [GEMM]),
    ("gemm", (1536, 6144, 3072), "judge", [GEMM]),
    ("gemm", (512, 512, 512), "judge", [TAUGHT]),
    ("gemm", (8192, 8192, 8192), "judge", [TAUGHT]),
    ("add", (4096, 4096), "fit", [ADD]),
    ("transpose", (4096, 4096), "fit", [TRANSPOSE]),
    ("add", (1024, 8192), "judge", [ADD]),
    ("transpose", (8192, 1024), "judge", [TRANSPOSE]),
    ("softmax", (4096, 4096), "fit", [ROWS]),
    ("attention", (2, 16, 2048, 128), "fit", [ATTENTION]),
]
METHOD = (
    "python -m benchmarks.tuning record: random bfloat16 inputs, each configuration checked, then the median "
    "of up to 10 runs (50 for the fastest) between CUDA events, interleaved with the baseline, L2 flushed. "
    "A row is a configuration's identity, its microseconds and its settings."
)


def record(path=recorded.PATH, *places):
    """With `places`, only those of PROBLEMS are timed, and the rest stay as they were recorded."""
    problems = dict(enumerate(recorded.document()["problems"])) if places else {}
    for place in map(int, places or range(len(PROBLEMS))):
        name, shape, use, space = PROBLEMS[place]
        began, case = time.perf_counter(), case_for(name, shape, space)
        sweep = Sweep([case], Method(baselines={LIBRARY[name].baseline_name: LibraryBaseline(name)}))
        results, (run,) = sweep.run(), sweep.runs
        rows = [
            [recorded.identity(run.compiled(k), case.arguments, run.assessments[k]), _micro(p), p.settings]
            for k, p in sorted(run.found.items())
            if p.measured
        ]
        baselines = {
            point.baseline: _micro(point) for point in results.points if point.baseline and point.measured
        }
        problems[place] = {
            "kernel": name,
            "shape": shape,
            "use": use,
            "baselines_us": baselines,
            "rows": rows,
        }
        lines = str(results).splitlines()
        print(
            f"{time.perf_counter() - began:.1f} s",
            *lines[:1],
            *lines[2:4],
            *lines[13:-1][:3],
            sep="\n  ",
            flush=True,
        )
        about = {"device": results.device, "created": results.created, "versions": results.versions}
        about |= {"method": METHOD, "ceilings": results.ceilings}
        text = json.dumps({"version": 1, **about, "problems": list(problems.values())})
        Path(path).write_text(text.replace('], ["', '],\n["').replace('{"kernel"', '\n{"kernel"') + "\n")


def _micro(point):
    return round(point.measured * 1e6, 2)


def fitted(data, pull=0.03):
    """Least squares on log times, by Levenberg-Marquardt. Each rate is pulled gently towards its default."""
    start = Rates()
    names = [field.name for field in fields(start)]

    def rates(logs):
        return replace(
            start, **{n: getattr(start, n) * np.exp(log) for n, log in zip(names, logs, strict=True)}
        )

    def residuals(logs):
        # Problems count alike, and within each the slow configurations count less: nobody will use them.
        parts = [
            np.log(seconds(work, rates(logs)) / times) * (times.min() / times / len(times)) ** 0.5
            for work, times in data
        ]
        return np.concatenate([*parts, pull * logs])

    logs, damping, identity = np.zeros(len(names)), 1.0, np.eye(len(names))
    for _ in range(80):
        now = residuals(logs)
        slopes = np.stack([(residuals(logs + 1e-5 * unit) - now) / 1e-5 for unit in identity], 1)
        step = np.linalg.solve(slopes.T @ slopes + damping * identity, -slopes.T @ now)
        improves = np.square(residuals(logs + step)).sum() < np.square(now).sum()
        logs, damping = (logs + step, damping / 3) if improves else (logs, damping * 4)
    return rates(logs)


def report(problems, data, rates):
    print(f"{'':<32}{'use':<7}configurations  rank correlation  median error  first choice  best of first 10")
    for problem, (work, times) in zip(problems, data, strict=True):
        predicted = seconds(work, rates)
        order = np.argsort(predicted, kind="stable")
        print(
            f"{problem['kernel'] + ' ' + 'x'.join(map(str, problem['shape'])):<32}{problem['use']:<7}"
            f"{len(times):>14}{rank_correlation(predicted, times):>18.2f}"
            f"{np.median(np.abs(predicted / times - 1)):>14.0%}{times[order[0]] / times.min():>14.2f}"
            f"{times[order[:10]].min() / times.min():>18.2f}"
        )


def judge(refit=False):
    problems = recorded.document()["problems"]
    data, rates = list(map(counted, problems)), RATES
    if refit:
        rates = fitted(
            [each for each, problem in zip(data, problems, strict=True) if problem["use"] == "fit"]
        )
        print(*(f"{field.name}={getattr(rates, field.name):.3g}," for field in fields(rates)), sep="\n")
    report(problems, data, rates)


def tune(*shape):
    import torch

    m, n, k = map(int, shape or (4096, 4096, 4096))
    a, b, c = (
        torch.randn(*extents, device="cuda", dtype=torch.bfloat16) for extents in ((m, k), (k, n), (m, n))
    )
    with tempfile.TemporaryDirectory() as empty:
        os.environ["TILEEXPLORE_CACHE"] = empty
        began = time.perf_counter()
        tuned = te.kernel.autotune(te.kernels.gemm, space=GEMM)
        tuned(a, b, c)
        torch.cuda.synchronize()
        took, statuses = time.perf_counter() - began, [point.status for point in tuned.results.points]
        print(f"first call: {took:.1f} s;", *(f"{statuses.count(s)} {s}" for s in sorted(set(statuses))))
        everything = Sweep([case_for("gemm", (m, n, k), GEMM)], Method(), for_tuning=True).run()
        print(f"all {len(everything.ranked())} that run:", everything.best.label)
        # The choice and the full sweep's five best, side by side.
        rivals = [tuned.results.best, *everything.ranked()[:5]]
        calls = [lambda point=point: te.kernels.gemm(a, b, c, **point.settings) for point in rivals]
        times = [timing.median for timing in te.bench.time_interleaved(calls, rounds=100)]
    print(f"choice {times[0] * 1e6:.1f} us, best {min(times) * 1e6:.1f} us: {times[0] / min(times) - 1:+.1%}")


if __name__ == "__main__":
    commands = {"record": record, "fit": lambda: judge(refit=True), "judge": judge, "tune": tune}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
