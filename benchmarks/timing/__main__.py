"""The time model's data, fit and errors.

python -m benchmarks.timing record [FILE [NAMES]]   on the GPU: times and traces every problem
python -m benchmarks.timing fit                     anywhere: prints rates for analysis/time/rates.py
python -m benchmarks.timing judge                   anywhere: errors on kernels that are held out of the fit
python -m benchmarks.timing h100                    anywhere: errors on the times recorded on an H100
python -m benchmarks.timing slowed [GPU]            verdicts on slowed kernels, measured if no GPU is named
"""

import sys
from collections import defaultdict

import numpy as np

from benchmarks.timing import fit, slowed
from benchmarks.timing.data import PATH, samples
from benchmarks.timing.kernels import CALLS
from benchmarks.timing.tiles import Tiles
from support.costs import predicted
from tileexplore.analysis.time.rates import RATES
from tileexplore.bench import recorded


def refit(rounds=2):
    data, logs = [*fit.prepared(list(samples())), Tiles("fit")], fit.logs_of(RATES)
    for _ in range(int(rounds)):
        logs = fit.improved(data, fit.slopes(data, logs), logs)
    print(*(f"    {name}={value:.3g}," for name, value in vars(fit.rates_of(logs)).items()), sep="\n")


def _errors(name, ratios):
    errors = np.abs(np.asarray(ratios) - 1)
    print(f"| {name} | {len(errors)} | {np.median(errors):.1%} | {np.percentile(errors, 90):.1%} |")


def _choices(name, ratios):
    close, worst = sum(ratio <= 1.05 for ratio in ratios), max(ratios) - 1
    print(f"{name}: the first choice is within 5% of the best in {close} of {len(ratios)}; worst {worst:.0%}")


def report(data, seconds):
    rows, sweeps = [each.sample for each in data], defaultdict(list)
    ratios = seconds / [sample.seconds for sample in rows]
    print("| | Count | Median error | 90th percentile |\n|---|--:|--:|--:|")
    is_small = np.array([sample.problem in CALLS for sample in rows])
    as_written = np.array([not sample.row["change"] for sample in rows])
    _errors("library and workloads, as written", ratios[as_written & ~is_small])
    _errors("the same, with changed options and tiles too", ratios[~is_small])
    _errors("the small kernels", ratios[is_small])
    residuals = [np.exp(each.residuals(RATES)[0][1:]) for each in data]
    _errors(
        "the clock (fitted)",
        [r for own, each in zip(residuals, data, strict=True) for r in own[: len(each.hertz)]],
    )
    _errors(
        "spans of work (fitted)",
        [r for own, each in zip(residuals, data, strict=True) for r in own[len(each.hertz) :]],
    )
    for time, sample in zip(seconds, rows, strict=True):
        if sample.is_sweep:
            sweeps[sample.problem].append((time, sample.seconds))
    _choices("sweeps", [min(own)[1] / min(time for _, time in own) for own in sweeps.values()])
    _choices("gemm's own tiles", Tiles("judge").choices(RATES))


def judge():
    data, logs = [*fit.prepared(list(samples())), Tiles("fit")], fit.logs_of(RATES)
    report(data[:-1], fit.held_out(data, fit.slopes(data, logs), logs))


def h100():
    """Every third configuration. No rate is fitted to these."""
    found = (predicted(problem, step=3) for problem in recorded.document()["problems"])
    found = [each for each in found if each.size]
    _errors("H100", np.concatenate([guess / times for guess, times in found]))
    _choices("sweeps", [times[guess.argmin()] / times.min() for guess, times in found])


def record(path=PATH, *rest):
    from benchmarks.timing import record  # it needs torch

    record.record(path, *rest)


if __name__ == "__main__":
    commands = {"record": record, "fit": refit, "judge": judge, "h100": h100, "slowed": slowed.main}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
