"""The times that users with no GPU are shown, and the tuner's speed.

python -m benchmarks.tuning record [FILE]   on an H100: times every configuration of PROBLEMS
python -m benchmarks.tuning tune [M N K]    on a GPU: autotuning from a cold cache, against a full sweep
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import tileexplore as te
from support.costs import case_for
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
    ("gemm", (1024, 1024, 1024), [GEMM, *SCHEDULES, TAUGHT]),
    ("gemm", (4096, 4096, 4096), [GEMM, *SCHEDULES, TAUGHT]),
    ("gemm", (512, 4096, 2048), [GEMM]),
    ("gemm", (6144, 1536, 512), [GEMM, *SCHEDULES]),
    ("gemm", (2048, 2048, 2048), [GEMM, *SCHEDULES, TAUGHT]),
    ("gemm", (128, 8192, 8192), [GEMM]),
    ("gemm", (4000, 4104, 4040), [GEMM]),
    ("gemm", (1536, 6144, 3072), [GEMM]),
    ("gemm", (512, 512, 512), [TAUGHT]),
    ("gemm", (8192, 8192, 8192), [TAUGHT]),
    ("add", (4096, 4096), [ADD]),
    ("transpose", (4096, 4096), [TRANSPOSE]),
    ("add", (1024, 8192), [ADD]),
    ("transpose", (8192, 1024), [TRANSPOSE]),
    ("softmax", (4096, 4096), [ROWS]),
    ("attention", (2, 16, 2048, 128), [ATTENTION]),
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
        name, shape, space = PROBLEMS[place]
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
    commands = {"record": record, "tune": tune}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
