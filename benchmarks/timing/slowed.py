"""Kernels slowed on purpose, each in its own way: what the verdict says, and what its fix then gains."""

from functools import partial

import tileexplore as te
from tileexplore.kernels import attention, gemm, transpose
from tileexplore.runtime.reports.fixes import apply_fix


@te.kernel
def brighten(X, Y, *, BM=16, BN=512):
    assert X.shape == Y.shape
    for i, j in te.grid(te.cdiv(X.shape[0], BM), te.cdiv(X.shape[1], BN)):
        te.store(Y, (i * BM, j * BN), te.load(X, (i * BM, j * BN), (BM, BN)) | 1)


@te.kernel
def product(A, B, C, *, BM=128, BN=128, BK=64):
    assert A.shape[1] == B.shape[0]
    for i, j in te.grid(te.cdiv(len(C), BM), te.cdiv(C.shape[1], BN)):
        acc = te.zeros((BM, BN), te.float32)
        for k in range(0, len(B), BK):
            acc = te.dot(te.load(A, (i * BM, k), (BM, BK)), te.load(B, (k, j * BN), (BK, BN)), acc)
        te.store(C, (i * BM, j * BN), acc)


@te.kernel
def product_by_parts(A, B, C, *, BM=128, BN=128, BK=64):
    assert A.shape[1] == B.shape[0]
    for k, i, j in te.grid(te.cdiv(len(B), BK), te.cdiv(len(C), BM), te.cdiv(C.shape[1], BN)):
        a, b = te.load(A, (i * BM, k * BK), (BM, BK)), te.load(B, (k * BK, j * BN), (BK, BN))
        te.atomic_add(C, (i * BM, j * BN), te.dot(a, b))


def _matrices(m, n, k, dtype="bfloat16", result=None):
    return [te.spec((m, k), dtype), te.spec((k, n), dtype), te.spec((m, n), result or dtype)]


_CUBE, _HEADS = _matrices(4096, 4096, 4096), [te.spec((4, 16, 2048, 128), "bfloat16")] * 4
_BYTES, _HALVES = ([te.spec((8192, 8192), dtype)] * 2 for dtype in ("uint8", "bfloat16"))
# By cause: the call, words that the verdict's first finding must hold, and a fix for where it offers none.
CASES = {
    "one stage": (partial(product, *_CUBE, BN=256, stages=1), "1 stage", None),
    "bank conflicts": (partial(transpose, *_HALVES, swizzle="none"), "bank conflict", None),
    "a spill": (partial(attention, *_HEADS, BM=256), "spill", None),
    "narrow loads": (partial(brighten, *_BYTES, vector=1), "1 byte at a time", None),
    "parts of sectors": (partial(brighten, *_BYTES, BM=1024, BN=8), "8 bytes", {"BM": 16, "BN": 512}),
    "a tail wave": (partial(product, *_matrices(1280, 3584, 4096), BN=256), "last of 2 waves", None),
    "too few tiles": (partial(product, *_matrices(256, 256, 32768)), "nothing to do", None),
    "atomics": (partial(product_by_parts, *_matrices(2048, 2048, 2048, result="float32")), "atomics", None),
    "no tensor cores": (partial(product, *_matrices(2048, 2048, 2048, "float32"), BK=32), "scalar", None),
    "too few rows for wgmma": (partial(product, *_CUBE, BM=32, BN=256), "mma.sync", None),
    "no TMA": (partial(gemm, *_CUBE, BM=128, BN=256, vector=2), "not TMA", None),
    "narrow TMA boxes": (partial(product, *_CUBE, swizzle="none"), "rows of 16 bytes", None),
    "dots one at a time": (partial(attention, *_HEADS, overlap=False), "overlap", None),
}


def prediction(name, target):
    """The slow kernel, its verdict's first finding, the seconds said to be saved, and the fixed kernel."""
    call, _, changes = CASES[name]
    slow = call.func.compile(*call.args, **call.keywords, target=target)
    verdict = slow.verdict
    first = verdict.findings[0]
    fixed = apply_fix(slow, first.fixes[0]) if changes is None else slow.variant(changes)
    return slow, first, verdict.saving(first), fixed


def _measured(name, slow, fixed):
    import torch

    specs = CASES[name][0].args
    inputs = [
        (torch.rand(s.shape, device="cuda") * 4 - 2 * s.dtype.is_float).to(getattr(torch, s.dtype.name))
        for s in specs[:-1]
    ]
    results = [
        torch.zeros(specs[-1].shape, device="cuda", dtype=getattr(torch, specs[-1].dtype.name)) for _ in "sf"
    ]
    runs = [partial(each, *inputs, result) for each, result in zip((slow, fixed), results, strict=True)]
    for run in runs:
        run()
    before, after = (result.float() for result in results)
    assert (before - after).norm() <= 0.01 * before.norm() > 0, name
    return [timing.median for timing in te.bench.time_interleaved(runs, rounds=15, seconds=0.2)]


def main(target=None):
    """With no GPU, name one: it then prints only what is predicted."""
    print("| Cause | Named first | Fix | Said to save, µs | Saved, µs | Of |\n|---|---|---|--:|--:|--:|")
    for name, (_, words, changes) in CASES.items():
        slow, first, saving, fixed = prediction(name, target)
        fix = changes or first.fixes[0].description
        row = (
            f"| {name} | {'yes' if words in first.message else first.message} | {fix} | {saving * 1e6:.0f} |"
        )
        if target is None:
            before, after = _measured(name, slow, fixed)
            row += f" {(before - after) * 1e6:.0f} | {before * 1e6:.0f} |"
        print(row, flush=True)
