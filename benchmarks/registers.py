"""The register estimate against ptxas, on the kernels that it was fitted to and on others.

python -m benchmarks.registers [--cases] [--fit] [--scaling]
"""

import argparse
import time
from collections import Counter
from typing import NamedTuple

import numpy as np

import tileexplore as te
from benchmarks.timing.data import samples
from support.registers.fitting import FITTING, matrix, unrolled
from support.registers.held_out import HELD_OUT
from support.registers.more_fitting import MORE_FITTING
from tileexplore.analysis.registers.model import DOUBT, FIRM, NEEDED, WANTED, Demand, ceiling
from tileexplore.analysis.registers.report import register_report
from tileexplore.codegen.cuda.nvrtc import version
from tileexplore.hardware.targets import DEFAULT_TARGET


class Result(NamedTuple):
    name: str
    report: object
    threads: int
    registers: int | None  # None if ptxas refuses, for want of registers
    spill_bytes: int
    seconds: float

    @property
    def spills(self):
        return self.spill_bytes > 0 or not self.registers


def measure(cases):
    """A result for each launch. A configuration that the compiler itself refuses has none."""
    for name, compiled in cases:
        if any(found.code == "configuration" for found in compiled.static_diagnostics()):
            continue
        for function in compiled.functions:
            start = time.process_time()
            report = register_report(function, compiled.target)
            seconds, registers, spills = time.process_time() - start, None, 0
            try:
                ptxas = compiled.binary.reports[compiled.generated.entry_names[report.function]]
                registers, spills = ptxas.registers, ptxas.spill_bytes
            except te.CompileError as error:
                if "Insufficient registers" not in str(error):
                    raise
            yield Result(name, report, function.attrs["threads"], registers, spills, seconds)


def summarize(title, results):
    # Under setmaxnreg the count is fixed beforehand, so predicting it proves nothing.
    free = [r for r in results if r.registers and not r.report.trades]
    errors = [abs(r.report.estimate / r.registers - 1) for r in free]
    spilling, fitting = [r for r in results if r.spills], [r for r in results if not r.spills]
    missed = [r.spill_bytes for r in spilling if not r.report.spills]
    large = (r for r in spilling if r.spill_bytes >= 200)
    ratios = [max(role.excess for role in r.report.roles) / (r.spill_bytes / 8) for r in large]
    print(
        f"{title}: {len(results)} launches, from {len({r.name for r in results})} configurations of "
        f"{len({r.name.split()[0] for r in results})} kernels\n"
        f"  error over {len(free)}: median {np.median(errors):.1%}, 90th percentile "
        f"{np.percentile(errors, 90):.1%}, worst {max(errors):.1%}\n"
        f"  spills missed: {len(missed)} of {len(spilling)}, of up to {max(missed, default=0)} bytes; "
        f"warned of in vain: {sum(r.report.spills for r in fitting)} of {len(fitting)}\n"
        f"  excess over an eighth of the bytes, for {len(ratios)} spills of 200 bytes or more: "
        f"quartiles {np.percentile(ratios, [25, 50, 75]).round(2)}\n"
        f"  median time: {np.median([r.seconds for r in results]) * 1e3:.1f} ms"
    )


def workloads():
    """The timing corpus's configurations of the workloads, but for kernels that the library has too."""
    twins = ("paged_decode", "attention_backward", "row_dots")

    def wanted(problem):
        return "workloads" in problem["kernel"] and not problem["kernel"].endswith(twins)

    return [(f"{each.kernel} {each.row['change']}", each.compiled) for each in samples(wanted=wanted)]


def fit(results, rounds=14000):
    """A random walk downhill from the present weights, on `allocation` as arrays. It prefers few weights."""
    free = [r for r in results if r.registers and not r.report.trades]
    table = np.concatenate([r.report.demands for r in free])
    starts = np.cumsum([0, *(len(r.report.demands) for r in free[:-1])])
    floor = np.array([each.cost(Demand()) for r in free for each in r.report.demands])
    steps = {n: [ceiling(k, DEFAULT_TARGET, n) for k in range(300)] for n in {r.threads for r in free}}
    ceilings, actual = np.array([steps[r.threads] for r in free]), np.array([r.registers for r in free])
    kernels = Counter(r.name.split()[0] for r in free)
    shares = np.array([kernels[r.name.split()[0]] ** -0.5 for r in free])
    usual = np.array([np.percentile(column[column > 0], 75) if column.any() else 1 for column in table.T])

    def peaks(weights):
        return np.maximum.reduceat(np.maximum(table @ weights, floor), starts)

    def loss(weights):
        least, most = peaks(weights[0]), np.maximum(peaks(weights[1]), peaks(NEEDED))
        places = np.minimum(np.ceil(np.outer(least, DOUBT)), 299).astype(int)
        counts = np.minimum(most[:, None], np.take_along_axis(ceilings, places, 1))
        errors = np.minimum(np.abs(np.log(counts).mean(1) - np.log(actual)), 0.5)
        return (
            np.average(errors + 2 * np.maximum(errors - 0.1, 0), weights=shares)
            + (weights @ usual).sum() / 7500
        )

    random, best = np.random.default_rng(0), np.array([FIRM, WANTED], float)
    least = loss(best)
    for _ in range(rounds):
        trial, which = best.copy(), random.integers(2)
        for k in random.integers(2, len(usual), random.integers(1, 4)):  # but for `tiles` and `pinned`
            trial[which, k] = round(max(trial[which, k] + random.normal(0, 3) / usual[k], 0), 2)
        if (found := loss(trial)) < least:
            best, least = trial, found
    return [Demand(*weights.tolist()) for weights in best]


def scaling():
    x = matrix(te.float32)
    for count in (32, 128, 512):
        (function,) = unrolled.compile(x, x, COUNT=count, warps=4, target="sm_90").functions
        start = time.process_time()
        register_report(function, DEFAULT_TARGET)
        print(f"{count} live tiles: {(time.process_time() - start) * 1e3:.0f} ms")


def named(cases):
    return [(str(case), case.compile()) for case in cases]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", action="store_true", help="list each configuration")
    parser.add_argument("--fit", action="store_true", help="print new weights, from the fitting set alone")
    parser.add_argument("--scaling", action="store_true", help="time the estimate on an unrolled kernel")
    options = parser.parse_args()
    if options.scaling:
        return scaling()
    fitting = named(FITTING + MORE_FITTING) + workloads()
    if options.fit:
        return print("FIRM = {}\nWANTED = {}".format(*fit(list(measure(fitting)))))
    print(f"NVRTC {'.'.join(map(str, version()))}")
    for title, cases in (("Fitting set", fitting), ("Held-out set", named(HELD_OUT))):
        results = list(measure(cases))
        for r in results if options.cases else ():
            marks = f" spills {r.spill_bytes}" * r.spills + " (warned)" * r.report.spills
            print(f"{r.name:<75} predicted {r.report.estimate:>3}, ptxas {r.registers}{marks}")
        summarize(title, results)


if __name__ == "__main__":
    main()
