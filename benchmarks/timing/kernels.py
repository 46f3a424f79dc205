"""Small kernels that lean on one unit each, so that the fit sees what the library and the workloads avoid."""

from functools import partial

import torch

import tileexplore as te


@te.kernel
def scale_strips(X, Y, *, BM=256, BN=4):
    for i, j in te.grid(te.cdiv(len(X), BM), te.cdiv(X.shape[1], BN)):
        te.store(Y, (i * BM, j * BN), 2 * te.load(X, (i * BM, j * BN), (BM, BN)))


@te.kernel
def column_maxima(X, Y, *, BM=512, BN=2):
    for j in te.grid(te.cdiv(X.shape[1], BN)):
        top = te.full((BM, BN), -1e30, te.float32)
        for row in range(0, len(X), BM):
            top = te.maximum(top, te.load(X, (row, j * BN), (BM, BN), fill=-1e30))
        te.store(Y, (j * BN,), top.max(axis=0))


@te.kernel
def look_up(Table, Places, Y, *, BN=1024):
    for i in te.grid(te.cdiv(len(Y), BN)):
        te.store(Y, (i * BN,), te.gather(Table, (te.load(Places, (i * BN,), (BN,)),)))


@te.kernel
def histogram(Bins, Counts, *, BN=1024):
    for i in te.grid(te.cdiv(len(Bins), BN)):
        bins = te.load(Bins, (i * BN,), (BN,), fill=-1)
        te.scatter(Counts, (bins,), te.full((BN,), 1, te.int32), combine="add")


@te.kernel
def column_sums(X, Sums, *, BM=8, BN=512):
    for i, j in te.grid(te.cdiv(len(X), BM), te.cdiv(X.shape[1], BN)):
        te.atomic_add(Sums, (j * BN,), te.load(X, (i * BM, j * BN), (BM, BN)).astype(te.float32).sum(axis=0))


@te.kernel
def activations(X, Y, *, BN=2048):
    for i in te.grid(te.cdiv(len(X), BN)):
        x = te.load(X, (i * BN,), (BN,)).astype(te.float32)
        gelu = x * (1 + te.erf(x * 0.7071)) / 2
        te.store(Y, (i * BN,), gelu * te.tanh(te.log(1 + te.exp(x))) / te.sqrt(1 + x * x))


@te.kernel
def blur(X, Y, *, BM=16, BN=128):
    for i, j in te.grid(te.cdiv(len(X), BM), te.cdiv(X.shape[1], BN)):
        tiles = [te.load(X, (i * BM + r, j * BN + c), (BM, BN)) for r in (-1, 0, 1) for c in (-1, 0, 1)]
        te.store(Y, (i * BM, j * BN), sum(tiles) / 9)


@te.kernel
def sort_rows(X, Y, *, BM=4, N=256):
    for i in te.grid(te.cdiv(len(X), BM)):
        te.store(Y, (i * BM, 0), te.sort(te.load(X, (i * BM, 0), (BM, N)), axis=1))


def _picks(limit, count=2**23):
    return torch.randint(limit, (count,), dtype=torch.int32)


CALLS = {
    "scale_strips": lambda: partial(scale_strips, *torch.randn(2, 4096, 4096)),
    "column_maxima": lambda: partial(column_maxima, torch.randn(8192, 4096), torch.empty(4096)),
    "look_up, small": lambda: partial(look_up, torch.randn(2**20), _picks(2**20), torch.empty(2**23)),
    "look_up, large": lambda: partial(look_up, torch.randn(2**27), _picks(2**27), torch.empty(2**23)),
    "histogram, few": lambda: partial(histogram, _picks(256, 2**22), torch.zeros(256, dtype=torch.int32)),
    "histogram, many": lambda: partial(histogram, _picks(2**18), torch.zeros(2**18, dtype=torch.int32)),
    "column_sums": lambda: partial(column_sums, torch.randn(32768, 2048).bfloat16(), torch.zeros(2048)),
    "activations": lambda: partial(activations, *torch.randn(2, 2**26).bfloat16()),
    "blur": lambda: partial(blur, *torch.randn(2, 8192, 4096)),
    "sort_rows": lambda: partial(sort_rows, *torch.randn(2, 65536, 256)),
}
