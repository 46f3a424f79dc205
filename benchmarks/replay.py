"""Seconds of one core that the Values tab takes on a GEMM of 4096 cubed: `python -m benchmarks.replay`."""

import time

import numpy as np

import tileexplore as te

QUESTIONS = {
    "the first error map": "errors",
    "a click on an element that has not been computed": 'values/{"output": "C", "element": [2000, 3001]}',
    "another block": 'values/{"block": [3, 4]}',
    "another iteration": 'values/{"block": [3, 4], "site": 1, "iterations": {"0": 7}}',
}


def main():
    a, b = np.random.default_rng(0).standard_normal((2, 4096, 4096), np.float32).astype(np.float16)
    expected = a.astype(np.float32) @ b.astype(np.float32)
    report = te.explore(te.kernels.gemm, a, b, np.zeros_like(a), reference=expected)._report
    for name, part in QUESTIONS.items():
        start = time.process_time()
        answer = report.part(part)
        print(
            f"{time.process_time() - start:6.2f} s  {name}", answer.get("error") or answer.get("progress", "")
        )


if __name__ == "__main__":
    main()
