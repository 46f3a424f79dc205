"""The register estimate against ptxas, on the kernels that it was fitted to and on others.

python -m benchmarks.registers [--cases] [--fit]
"""

import argparse
import time
from typing import NamedTuple

import numpy as np

import tileexplore as te
from support.registers.fitting import FITTING
from support.registers.held_out import HELD_OUT
from support.registers.more_fitting import MORE_FITTING
from tileexplore.analysis.registers.model import FIRM, WANTED, Demand, allocation
from tileexplore.analysis.registers.report import register_report
from tileexplore.codegen.cuda.nvrtc import version
from tileexplore.hardware.targets import DEFAULT_TARGET


class Result(NamedTuple):
    name: str
    report: object
    threads: int
    registers: int | None  # None if ptxas refuses, for want of registers
    spills: bool
    seconds: float


def measure(cases):
    """A result for each launch. A configuration that the compiler itself refuses has none."""
    for case in cases:
        compiled = case.compile()
        if any(found.code == "configuration" for found in compiled.static_diagnostics()):
            continue
        for function in compiled.functions:
            start = time.process_time()
            report = register_report(function)
            seconds, registers, spills = time.process_time() - start, None, True
            try:
                ptxas = compiled.binary.reports[compiled.generated.entry_names[report.function]]
                registers, spills = ptxas.registers, ptxas.spill_bytes > 0
            except te.CompileError as error:
                if "Insufficient registers" not in str(error):
                    raise
            yield Result(str(case), report, function.attrs["threads"], registers, spills, seconds)


def summarize(title, results):
    # Under setmaxnreg the count is fixed beforehand, so predicting it proves nothing.
    free = [r for r in results if r.registers and not r.report.trades]
    errors = [abs(r.report.estimate / r.registers - 1) for r in free]
    spilling, fitting = [r for r in results if r.spills], [r for r in results if not r.spills]
    print(
        f"{title}: {len(results)} launches, from {len({r.name for r in results})} configurations of "
        f"{len({r.name.split()[0] for r in results})} kernels\n"
        f"  error over {len(free)}: median {np.median(errors):.1%}, 90th percentile "
        f"{np.percentile(errors, 90):.1%}, worst {max(errors):.1%}\n"
        f"  spills missed: {sum(not r.report.spills for r in spilling)} of {len(spilling)}; "
        f"warned of in vain: {sum(r.report.spills for r in fitting)} of {len(fitting)}\n"
        f"  median time: {np.median([r.seconds for r in results]) * 1e3:.1f} ms"
    )


def fit(results, rounds=6000):
    """A random walk downhill from the present weights."""
    free = [r for r in results if r.registers and not r.report.trades]

    def count(result, weights):
        return allocation(result.report.demands, DEFAULT_TARGET, result.threads, *weights)

    def loss(weights):
        errors = np.minimum(np.abs(np.log([count(r, weights) / r.registers for r in free])), 0.4)
        return np.mean(errors + 2 * np.maximum(errors - 0.1, 0))

    names = [name for name in Demand._fields if name not in ("tiles", "pinned")]
    random, best = np.random.default_rng(0), [FIRM, WANTED]
    least = loss(best)
    for _ in range(rounds):
        trial = list(best)
        for which, name in zip(random.integers(2, size=2), random.choice(names, 2), strict=True):
            old = getattr(trial[which], name)
            new = max(old + random.normal(0, 0.25) * (old + 0.2), 0)
            trial[which] = trial[which]._replace(**{str(name): round(float(new), 2)})
        if (found := loss(trial)) < least:
            best, least = trial, found
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", action="store_true", help="list each configuration")
    parser.add_argument("--fit", action="store_true", help="print new weights, from the fitting set alone")
    options = parser.parse_args()
    if options.fit:
        print("FIRM = {}\nWANTED = {}".format(*fit(list(measure(FITTING + MORE_FITTING)))))
        return
    print(f"NVRTC {'.'.join(map(str, version()))}")
    for title, cases in (("Fitting set", FITTING + MORE_FITTING), ("Held-out set", HELD_OUT)):
        results = list(measure(cases))
        for r in results if options.cases else ():
            marks = " spills" * r.spills + " (warned)" * r.report.spills
            print(f"{r.name:<75} predicted {r.report.estimate:>3}, ptxas {r.registers}{marks}")
        summarize(title, results)


if __name__ == "__main__":
    main()
