"""Stream-K in the public language, beside `te.kernels.gemm` and cuBLAS on shapes with few tiles and a long K.

python -m benchmarks.stream_k
"""

from functools import partial
from itertools import product

import tileexplore as te
from benchmarks.waves import on_gpu
from tileexplore.bench.timing import time_interleaved

SMS = 132
SHAPES = [
    (200, 1072, 10944, False),
    (256, 512, 12800, True),
    (512, 512, 12288, True),
    (1024, 1280, 8704, True),
    (1280, 512, 11008, False),
    (96, 4096, 12800, False),
]


@te.kernel(persistent=True)
def stream_k(A, B, P, Count, C, *, BN, even, last, BM=128, BK=64, SMS=SMS):
    """The iterations of the tiles that do not fill a wave are dealt out to all SMs, two runs at most to each.

    With `even`, each such tile is cut into as many parts instead. Parts go to P, and are added in order: by
    the `last` block to finish one, which Count tells from its zeros, or else by a second launch.
    """
    across, steps = te.cdiv(C.shape[1], BN), te.cdiv(A.shape[1], BK)
    tiles = te.cdiv(C.shape[0], BM) * across
    shared = tiles % SMS
    total, runs = shared * steps, (1 if even else 2) * SMS
    workers = max(shared * min(SMS // max(shared, 1), steps) if even else min(SMS, total), 1)

    def owners(tile):
        return ((tile * steps + 1) * workers - 1) // total, ((tile + 1) * steps * workers - 1) // total + 1

    def add_parts(tile, row, height, at_once):
        (first, end), sums = owners(tile), te.zeros((height, BN), te.float32)
        for start in range(first, end, at_once):
            for worker in [start + n for n in tuple(range(at_once))]:
                run = worker + (tile - total * worker // workers // steps) * SMS
                sums += te.load(P[run if worker < end else len(P)], (row, 0), (height, BN))
        te.store(C, (tile // across * BM + row, tile % across * BN), sums)

    for run in te.grid(runs + tiles - shared):
        low, high = (total * min(run % SMS + n, workers) // workers for n in (0, 1))
        tile = low // steps + run // SMS
        start, stop = max(low - tile * steps, 0), min(high - tile * steps, steps)
        if run >= runs:
            tile, start, stop = shared + run - runs, 0, steps
        if start < stop:
            i, j, acc = tile // across * BM, tile % across * BN, te.zeros((BM, BN), te.float32)
            for k in range(start, stop):
                acc = te.dot(te.load(A, (i, k * BK), (BM, BK)), te.load(B, (k * BK, j), (BK, BN)), acc)
            if run >= runs:
                te.store(C, (i, j), acc)
            else:
                te.store(P[run], (0, 0), acc)
                first, end = owners(tile)
                if last and te.atomic_add(Count, (tile,), 1) == end - first - 1:
                    Count[tile] = 0
                    for row in range(0, BM, 64):
                        add_parts(tile, row, 64, 1)
    if not last:
        for tile, part in te.grid(shared, BM // 16):
            add_parts(tile, part * 16, 16, 4)


def main():
    import torch

    print(f"{torch.cuda.get_device_name()}\n| M x N x K | `gemm` | The best stream-K |\n|---|---|---|")
    for shape in SHAPES:
        (a, b, c), count = on_gpu(torch, *shape), torch.zeros(SMS, dtype=torch.int32, device="cuda")
        runs, expected = [partial(te.kernels.gemm, a, b, c)], a.float() @ b.float()
        for width, even, last in product((128, 256), (False, True), (False, True)):
            parts = torch.empty(2 * SMS, 128, width, device="cuda")
            runs.append(partial(stream_k, a, b, parts, count, c, BN=width, even=even, last=last))
        for run in runs:
            c.zero_()
            run()
            assert (c - expected).abs().max() <= 2**-7 * expected.abs().max()
        cublas, ours, *others = (
            t.median for t in time_interleaved([partial(torch.mm, a, b, out=c), *runs], 30)
        )
        label = " x ".join(map(str, shape[:3])) + ", B transposed" * shape[3]
        print(f"| {label} | {cublas / ours:.2f} | {cublas / min(others):.2f} |")


if __name__ == "__main__":
    main()
