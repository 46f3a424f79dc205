"""Split-K: a cluster's blocks each run a part of the loop, and add their tiles through shared memory."""

import numpy as np
import pytest

import tileexplore as te
from tests.passes.data import assert_same, names_in, notes_of, poisoned, product, whole
from tests.passes.running import thorough
from tests.passes.test_gemm import check, problem
from tileexplore.sim.simulator import simulate

gemm = te.kernels.gemm
SMALL = {"BM": 64, "BN": 64, "BK": 64, "stages": 2}


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((72, 136, 200), {"split": 2}),  # a cluster takes several tiles
        ((16, 64, 328), {"split": 3, "persistent": False}),  # neither the iterations nor the registers divide
        ((8, 8, 72), {"split": 8}),  # most blocks have no iteration
        ((72, 72, 200), {"split": 2, "specialize": False, "BM": 128}),
        ((35, 67, 130), {"split": 2, "BK": 32, "BM": 32}),  # mma.sync, and plain loads
        ((20, 36, 100), {"split": 4, "BK": 32, "BM": 16, "BN": 16}),  # cp.async, and repeated elements
    ],
    ids=str,
)
def test_a_gemm(run_sm_90, sizes, options):
    assert "cluster.sum" in names_in(check(run_sm_90, problem(sizes), **SMALL | options))


@te.kernel
def gated(A, B, G, Bias, C, Count, *, backwards=False):
    for j in te.grid(te.cdiv(C.shape[1], 64)):
        acc, gate = te.load(C, (0, j * 64), (64, 64)), te.full((64, 64), 1, te.float32)
        last = te.cdiv(A.shape[1], 64) * 64 - 64
        for k in range(last if backwards else 0, -1 if backwards else last + 1, -64 if backwards else 64):
            a = te.load(A, (0, k), (64, 64))
            acc = te.dot(a, te.load(B, (k, j * 64), (64, 64)), acc)
            gate += te.dot(a, te.load(G, (k, j * 64), (64, 64)))
        te.store(C, (0, j * 64), te.maximum(acc + te.load(Bias, (0, j * 64), (1, 64)), 0) * gate)
        te.atomic_add(Count, (0,), te.full((1,), 1, te.int32))


@pytest.mark.parametrize("backwards", [thorough(False), True])
def test_starting_values_and_the_epilogue_count_once(run_sm_90, backwards):
    a, b, g = whole(40, 264), whole(264, 72, seed=1), whole(264, 72, seed=2)
    bias, c = whole(1, 72, dtype=np.float32), whole(40, 72, dtype=np.float32)
    expected, count = np.maximum(c + product(a, b) + bias, 0) * (1 + product(a, g)), np.zeros(1, np.int32)
    compiled = run_sm_90(gated, a, b, g, bias, c, count, backwards=backwards, split=3, stages=2)
    assert "cluster.sum" in names_in(compiled)
    assert_same(c, expected)
    assert count[0] == 2


@te.kernel
def projected(A, B, W, C):
    for i in te.grid(te.cdiv(C.shape[0], 64)):
        acc = te.zeros((64, 64), te.float32)
        for k in range(te.cdiv(A.shape[1], 64)):
            acc = te.dot(te.load(A, (i * 64, k * 64), (64, 64)), te.load(B, (k * 64, 0), (64, 64)), acc)
        hidden = (acc - te.max(acc, axis=1, keepdims=True)).astype(te.float16)
        for j in range(te.cdiv(C.shape[1], 64)):
            te.store(C, (i * 64, j * 64), te.dot(hidden, te.load(W, (0, j * 64), (64, 64))))


def test_an_epilogue_may_reduce_and_have_a_ring_of_its_own(run_sm_90):
    a, b, w, c = whole(200, 136), whole(136, 64, seed=1), whole(64, 200, seed=2), poisoned(200, 200)
    assert "cluster.sum" in names_in(run_sm_90(projected, a, b, w, c, split=2, stages=2))
    hidden = product(a, b)
    assert_same(c, product(hidden - hidden.max(axis=1, keepdims=True), w))


@te.kernel
def sum_of_products(A, B, C):
    for _ in te.grid(1):
        acc = te.zeros((64, 64), te.float32)
        for n in range(A.shape[0]):
            for k in range(te.cdiv(A.shape[2], 64)):
                acc += te.dot(te.load(A[n], (0, k * 64), (64, 64)), te.load(B[n], (k * 64, 0), (64, 64)))
        te.store(C, (0, 0), acc)


def test_the_outermost_loop_of_a_nest_is_split(run_sm_90):
    a, b, c = whole(3, 64, 72), whole(3, 72, 64, seed=1), poisoned(64, 64)
    assert "cluster.sum" in names_in(run_sm_90(sum_of_products, a, b, c, split=2))
    assert_same(c, product(a, b).sum(axis=0))


def test_the_order_of_blocks_changes_no_bit():
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(np.float16) for shape in [(64, 256), (256, 64)])
    results = [poisoned(64, 64) for _ in range(3)]
    module = gemm.compile(a, b, results[0], **SMALL, split=4, target="sm_90").module("thread")
    for seed, c in enumerate(results):
        simulate(module, [a, b, c], seed=seed)
    assert len({c.tobytes() for c in results}) == 1
    np.testing.assert_allclose(results[0], product(a, b), atol=1e-3)


def test_the_rings_leave_room_for_the_parts():
    compiled = gemm.compile(*problem((128, 128, 512)), BM=128, BN=128, split=4, target="sm_90")
    assert "cluster.sum" in names_in(compiled) and compiled.resources.blocks_per_sm == 1
    assert "UCGABAR" in compiled.inspect_ir("sass")
    assert compiled.resources.spill_bytes == 0
    assert {each.code for each in compiled.diagnostics} <= {"occupancy"}  # it has just one tile


@te.kernel
def unsplittable(A, B, C, *, flaw):
    for _ in te.grid(1):
        acc = te.zeros((64, 64), te.float32)
        if flaw == "early store":
            te.store(C, (64, 0), acc)
        for k in range(te.cdiv(A.shape[1], 64)):
            if flaw == "decay":
                acc *= 0.5
            if flaw != "no dot":
                acc = te.dot(te.load(A, (0, k * 64), (64, 64)), te.load(B, (k * 64, 0), (64, 64)), acc)
            if flaw == "store":
                te.store(C, (64, k * 64), te.zeros((64, 64), te.float32))
        te.store(C, (0, 0), acc)


@pytest.mark.parametrize(
    ("kernel", "options", "why"),
    [
        (gemm, {"target": "sm_80"}, "sm_90 only"),
        (gemm, {"BM": 256, "BN": 256, "BK": 128}, "no room"),
        (unsplittable, {"flaw": "decay"}, "carries `acc`"),
        (unsplittable, {"flaw": "store"}, "the loop writes memory"),
        (unsplittable, {"flaw": "early store"}, "before the loop writes"),
        (unsplittable, {"flaw": "no dot"}, "no `for` loop with a dot"),
    ],
    ids=["target", "room", "decay", "store", "early store", "no dot"],
)
def test_it_says_why_it_declines(kernel, options, why):
    arguments = whole(64, 64), whole(64, 64), poisoned(64, 64)
    compiled = kernel.compile(*arguments, **{"split": 2, "target": "sm_90"} | options)
    assert any("split=2 has no effect" in note and why in note for note in notes_of(compiled, "schedule"))
    assert "cluster.sum" not in names_in(compiled)


@pytest.mark.gpu
@pytest.mark.parametrize("split", [2, 3, 8])
def test_a_hundred_runs_give_the_same_bits(split):
    import torch

    a, b = (torch.randn(shape, device="cuda").bfloat16() for shape in [(520, 4104), (4104, 2056)])
    first, later = (torch.full((520, 2056), torch.nan, device="cuda") for _ in range(2))
    gemm(a, b, first, BM=128, BN=64, split=split, target="sm_90")
    torch.testing.assert_close(first.double(), a.double() @ b.double(), rtol=1e-4, atol=1e-2)
    for _ in range(100):
        gemm(a, b, later, BM=128, BN=64, split=split, target="sm_90")
        assert torch.equal(first, later)
