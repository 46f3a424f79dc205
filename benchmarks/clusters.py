"""Times the GEMM's `cluster` and `split` options beside cuBLAS. It needs an H100 and torch.

python -m benchmarks.clusters
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import torch

import tileexplore as te
from tileexplore.bench.timing import time_interleaved

ROUNDS = 40


def combinations(**values):
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]


CLUSTERS = combinations(BM=[128], BN=[256, 128], cluster=[1, 2, 4])
SPLITS = [
    *combinations(BM=[64], BN=[64, 128], BK=[64, 128], split=[1, 2, 3, 4, 6, 8]),
    *combinations(BM=[128], BN=[64], BK=[64, 128], split=[1, 2, 4, 6, 8]),
    *combinations(BM=[64], BN=[64], stages=[5], split=[4, 8]),  # so few that an SM holds two blocks
    *combinations(BM=[64], BN=[128], stages=[2], split=[8]),
]
BOTH = combinations(BM=[64], BN=[96], cluster=[1, "2x1", "2x2"], split=[1, 2])
LARGE = [(4096, 4096, 4096), (8192, 8192, 8192), (4096, 14336, 4096), (4000, 4104, 4040)]
# The rows of A, and then of B, are 16, 32 and 64 bytes short of a multiple of 128.
MISALIGNED = [
    shape for extent in (4088, 4080, 4064) for shape in [(4096, 4096, extent), (4096, extent, 4096)]
]
SKINNY = [(128, 8192, 8192), (16, 4096, 4096), (128, 1024, 16384), (256, 256, 16384), (512, 512, 4096)]


def tensors(m, n, k):
    return [torch.randn(shape, device="cuda").bfloat16() for shape in [(m, k), (k, n), (m, n)]]


def measure(shape, option_sets):
    a, b, c = tensors(*shape)
    expected = a.float() @ b.float()
    calls = [partial(te.kernels.gemm, a, b, c, **options) for options in option_sets]
    for call in calls:
        c.fill_(torch.nan)
        call()
        torch.testing.assert_close(c.float(), expected, rtol=2**-7, atol=0.05)
    timings = time_interleaved([partial(torch.mm, a, b, out=c), *calls], ROUNDS)
    vendor, *ours = (timing.median * 1e6 for timing in timings)
    print(f"{' x '.join(map(str, shape))}: cuBLAS takes {vendor:.1f} us")
    for time, options in sorted(zip(ours, option_sets, strict=True), key=lambda pair: pair[0]):
        print(f"{time:8.1f} us {vendor / time:.3f}x", *(f"{name}={value}" for name, value in options.items()))


def main():
    print(f"{torch.cuda.get_device_name()}, bfloat16: medians of {ROUNDS} interleaved runs, L2 flushed")
    example = tensors(512, 512, 512)
    with ThreadPoolExecutor() as pool:
        for options in CLUSTERS + SPLITS + BOTH:
            pool.submit(te.kernels.gemm.compile(*example, **options).finish)
    for shapes, option_sets in [
        (SKINNY, SPLITS),
        ([(512, 576, 12800)], BOTH),
        (LARGE + MISALIGNED, CLUSTERS),
    ]:
        for shape in shapes:
            measure(shape, option_sets)


if __name__ == "__main__":
    main()
