# mypy: ignore-errors
"""Time the simulator, with every check on. Compilation is not counted."""

import platform
import time
from statistics import median

import numpy as np

import tileexplore as te
from tileexplore.sim.simulator import simulate

REPEATS = 5


@te.kernel
def axpy(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], 1024)):
        te.store(Y, (i * 1024,), 2 * te.load(X, (i * 1024,), (1024,)) + te.load(Y, (i * 1024,), (1024,)))


@te.kernel
def softmax(X, Y):
    for i in te.grid(X.shape[0]):
        x = te.load(X, (i, 0), (1, 1024))
        e = te.exp(x - te.max(x, axis=1, keepdims=True))
        te.store(Y, (i, 0), e / te.sum(e, axis=1, keepdims=True))


def report(title, kernel, arguments, **options):
    module, seconds = kernel.compile(*arguments, **options).module("thread"), []
    for _ in range(REPEATS):
        start = time.process_time()
        simulate(module, arguments, progress=False)
        seconds.append(time.process_time() - start)
    print(f"{title:<44}{median(seconds):6.2f} s")


def main():
    rng = np.random.default_rng(0)
    print(f"Median CPU time of {REPEATS} runs; {platform.machine()}, NumPy {np.__version__}")
    square = [rng.standard_normal((256, 256)).astype(te.bfloat16.dtype) for _ in range(3)]
    for target in ("sm_80", "sm_90"):
        report(f"GEMM, 256 cubed, bfloat16, {target}", te.kernels.gemm, square, target=target)
    report("axpy, 4096 blocks of 1024 float32", axpy, list(rng.random((2, 4096 * 1024), np.float32)))
    report("softmax, 1024 blocks of 1024 float32", softmax, list(rng.random((2, 1024, 1024), np.float32)))


if __name__ == "__main__":
    main()
