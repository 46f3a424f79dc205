# mypy: ignore-errors
"""How compiling grows with a kernel's size, from source through diagnostics to CUDA text. For Linux."""

import multiprocessing
import platform
import resource
import time

from support.growth import GROWTH, compile_fully

SCALES = (1, 3, 10)


def measure(source):
    """CPU seconds, and the MiB that the process's peak memory grows by."""

    def now():
        return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    before = now()
    compile_fully(source)
    return [after - start for after, start in zip(now(), before, strict=True)]


def main():
    print(f"Python {platform.python_version()} on {platform.machine()}; at {SCALES} times the usual size")
    print("| Growth | Usual | CPU seconds | Added MiB |\n|---|---|---|---|")
    for growth, usual in GROWTH.items():
        compile_fully(growth(2))  # for imports and caches
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            runs = [pool.apply(measure, [growth(usual * scale)]) for scale in SCALES]
        seconds, memory = ", ".join(f"{s:.2f}" for s, _ in runs), ", ".join(f"{m:.0f}" for _, m in runs)
        print(f"| {growth.__name__.replace('_', ' ')} | {usual} | {seconds} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
