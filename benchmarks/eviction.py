"""What `evict_first` gains `te.kernels.gemm`, from a cold L2, from a warm one, and in a chain of layers.

python -m benchmarks.eviction

A flush leaves L2 dirty, which flatters such loads. In the chain, every byte that is written back is timed.
"""

from functools import partial

import torch

import tileexplore as te
from benchmarks.waves import on_gpu
from tileexplore.bench.timing import time_interleaved

SHAPES = [
    (128, 8192, 8192, False),
    (384, 6144, 4096, True),
    (512, 576, 12800, False),
    (104, 1792, 5632, True),
]
WEIGHT_BYTES = 120e6  # of a chain's layers together: more than L2 holds


def chain(gemm, a, weights, c):
    """Each layer has weights of its own. One kernel writes its input, and another rewrites its result."""
    source, graph = a.clone(), torch.cuda.CUDAGraph()
    gemm(a, weights[0], c)
    with torch.cuda.graph(graph):
        for b in weights:
            torch.neg(source, out=a)
            gemm(a, b, c)
            c.relu_()
    return lambda held=source: graph.replay()


def main():
    print(f"{torch.cuda.get_device_name()}: the time without evict_first, over that with it")
    print("| M x N x K | Cold | In a chain | Warm |\n|---|--:|--:|--:|")
    for shape in SHAPES:
        a, b, c = on_gpu(torch, *shape)
        chosen, expected = te.kernels.gemm.compile(a, b, c), a.float() @ b.float()
        pair = [chosen.variant({"evict_first": flag}) for flag in (False, True)]
        for gemm in pair:
            gemm(a, b, c.zero_())
            assert (c - expected).abs().max() <= 2**-7 * expected.abs().max()
        weights = [b.clone() for _ in range(int(WEIGHT_BYTES / b.nbytes) + 2)]
        calls, chains = [partial(g, a, b, c) for g in pair], [chain(g, a, weights, c) for g in pair]
        timings = [
            time_interleaved(runs, 30, cache)
            for runs, cache in [(calls, "cold"), (chains, "warm"), (calls, "warm")]
        ]
        ratios = " | ".join(f"{without.median / hinted.median:.2f}" for without, hinted in timings)
        print(f"| {' x '.join(map(str, shape[:3]))}{', B transposed' * shape[3]} | {ratios} |")


if __name__ == "__main__":
    main()
