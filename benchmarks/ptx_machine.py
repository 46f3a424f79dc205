# mypy: ignore-errors
"""Time the PTX machine on a Triton matmul, in CPU seconds and with every check on.

A whole small launch is set beside Triton's interpreter. For a large one, the time is from the end of Triton's
compilation to the findings. Both include reading and decoding the PTX.
"""

import gc
import time

import torch
import triton
import triton.language as tl
from triton.runtime.interpreter import InterpretedFunction

import tileexplore as te

CONFIGURATIONS = [
    ("sm_80", torch.float16, dict(BM=64, BN=64, BK=32, PRECISION="tf32")),
    ("sm_80", torch.float16, dict(BM=128, BN=128, BK=32, PRECISION="tf32")),
    ("sm_90", torch.float16, dict(BM=64, BN=64, BK=32, PRECISION="tf32")),
    ("sm_90", torch.float16, dict(BM=128, BN=128, BK=64, PRECISION="tf32")),
    ("sm_80", torch.float32, dict(BM=64, BN=64, BK=32, PRECISION="tf32")),
    ("sm_80", torch.float32, dict(BM=64, BN=64, BK=32, PRECISION="ieee")),
]


@triton.jit
def matmul(a, b, c, n, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr):
    i, j = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.program_id(1) * BN + tl.arange(0, BN)
    ks, total = tl.arange(0, BK), tl.full((BM, BN), 0, tl.float32)
    a, b = a + i * n + ks, b + ks[:, None] * n + j
    for k in range(0, n, BK):
        x, y = tl.load(a, ks < n - k, 0.0), tl.load(b, ks[:, None] < n - k, 0.0)
        total = tl.dot(x, y, total, input_precision=PRECISION)
        a, b = a + BK, b + BK * n
    tl.store(c + i * n + j, total, (i < n) & (j < n))


def seconds(function):
    gc.collect()
    start = time.process_time()
    function()
    return time.process_time() - start


def measure(target, dtype, settings):
    def prepared(n):
        arguments = *(torch.randn(256, 256).to(dtype).repeat(n // 256, n // 256) for _ in "abc"), n
        grid = n // settings["BM"], n // settings["BN"]
        compiled = te.from_triton(matmul).compile(*arguments, grid=grid, target=target, **settings)
        compiled.inspect_ir("ptx")
        return compiled, arguments, grid

    small, arguments, grid = prepared(256)
    interpreted = InterpretedFunction(matmul.fn)[grid]
    # Its loops need a constant bound under NumPy 2.4.
    theirs = min(
        seconds(lambda: interpreted(*arguments[:3], tl.constexpr(256), **settings)) for _ in range(2)
    )
    first, again = (seconds(lambda: small(*arguments, backend="sim")) for _ in range(2))
    large = prepared(4096)[0]
    return theirs, first, again, seconds(lambda: large.diagnostics)


def main():
    print("| Matmul | 256³: interpreter | first run | second run | 4096³: findings |\n|---|---|---|---|---|")
    for target, dtype, settings in CONFIGURATIONS:
        name = f"{target}, {str(dtype)[6:]}, {'×'.join(str(settings[each]) for each in ('BM', 'BN', 'BK'))}"
        name += ", no tensor cores" * (settings["PRECISION"] == "ieee")
        print(
            f"| {name} | {' | '.join(f'{each:.2f}' for each in measure(target, dtype, settings))} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
