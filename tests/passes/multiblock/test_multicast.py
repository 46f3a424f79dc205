"""Clusters whose blocks multicast the tiles that they all need."""

import numpy as np
import pytest

import tileexplore as te
from tests.passes.data import assert_same, names_in, notes_of, ops_of, poisoned, product, whole
from tests.passes.test_gemm import check, problem

gemm = te.kernels.gemm
SMALL = {"BM": 64, "BN": 64, "BK": 64, "stages": 2}


def multicast(compiled):
    return [op.args[1].name for op in ops_of(compiled) if op.name == "tma.load" and "multicast" in op.attrs]


@pytest.mark.parametrize(
    ("sizes", "orders", "options", "shared"),
    [
        ((136, 136, 200), "CCC", {"cluster": 2}, "A"),  # three columns of tiles, so one block is spare
        ((136, 136, 136), "CCC", {"cluster": 2, "BN": 128}, "B"),  # cut into panels
        ((136, 136, 136), "FFF", {"cluster": 2, "BN": 128, "order": "column", "stages": 1}, "B"),
        ((72, 264, 72), "CCC", {"cluster": 4, "persistent": False, "swizzle": "none"}, "A"),
        ((200, 96, 72), "CFC", {"cluster": 3, "BN": 96, "overlap": False}, "B"),
        ((8, 8, 8), "CCC", {"cluster": 8}, "A"),
        ((136, 72, 72), "CCC", {"cluster": "1x2", "BN": 128}, "A"),  # the axis is the caller's
        ((136, 136, 200), "CCC", {"cluster": "2x2"}, "AB"),  # one block is spare along both axes
        ((264, 72, 136), "CFC", {"cluster": "4x2", "order": 2}, "AB"),
        ((72, 200, 72), "CCC", {"cluster": "2x3", "BM": 192, "stages": 1}, "AB"),
        ((136, 72, 328), "CCC", {"cluster": "2x1", "split": 3}, "B"),  # parts of 2 iterations each
        ((72, 136, 136), "CFC", {"cluster": "2x2", "split": 2}, "AB"),  # of 1 and 2
        ((72, 72, 64), "CCC", {"cluster": 2, "split": 4}, "A"),  # three have none
    ],
    ids=str,
)
def test_a_gemm_shares_its_tiles(run_sm_90, sizes, orders, options, shared):
    compiled = check(run_sm_90, problem(sizes, orders), **SMALL | options)
    assert multicast(compiled) == list(shared)
    assert not notes_of(compiled, "schedule")


@pytest.mark.parametrize("cluster", ["2x8", "0x2", "2X2", "2", (2, 2), 9])
def test_a_shape_that_no_cluster_has_is_refused(cluster):
    with pytest.raises(te.ArgumentError, match='at most 8 blocks, such as "2x4"'):
        gemm.compile(*problem((64, 64, 64)), cluster=cluster)


@pytest.mark.parametrize("codegen", ["cuda", "llvm"])
def test_evict_first_reaches_every_load_and_no_store(codegen):
    compiled = gemm.compile(
        *problem((256, 256, 64)), BM=64, cluster=2, evict_first=True, target="sm_90", codegen=codegen
    )
    copies = [line for line in compiled.inspect_ir("ptx").splitlines() if "cp.async.bulk.tensor" in line]
    assert {("cache_hint" in line, "complete_tx" in line) for line in copies} == {
        (True, True),
        (False, False),
    }
    older = gemm.compile(*problem((64, 64, 64)), evict_first=True, target="sm_80")
    assert notes_of(older, "schedule") == ["evict_first=True has no effect: nothing is loaded by TMA"]


def test_a_large_tile_reaches_sass_with_no_spill_or_warning():
    compiled = gemm.compile(*problem((256, 256, 64)), BM=128, BN=256, cluster=2, target="sm_90")
    assert "MULTICAST" in compiled.inspect_ir("sass")
    assert compiled.resources.spill_bytes == 0 and not compiled.diagnostics


@te.kernel
def accumulate(A, B, C, Count):
    for i, j in te.grid(te.cdiv(C.shape[0], 64), te.cdiv(C.shape[1], 64)):
        acc = te.load(C, (i * 64, j * 64), (64, 64))
        for k in range(te.cdiv(A.shape[1], 64)):
            acc = te.dot(te.load(A, (i * 64, k * 64), (64, 64)), te.load(B, (k * 64, j * 64), (64, 64)), acc)
            te.atomic_add(Count, (0,), te.full((1,), 1, te.int32))
        te.store(C, (i * 64, j * 64), acc)


@pytest.mark.parametrize(("cluster", "shared"), [(2, "A"), ("4x2", "AB")])
def test_a_spare_block_touches_nothing_that_the_grid_writes(run_sm_90, cluster, shared):
    a, b, c = whole(72, 136), whole(136, 136, seed=1), whole(72, 136, dtype=np.float32, seed=2)
    expected, count = c + product(a, b), np.zeros(1, np.int32)
    assert multicast(run_sm_90(accumulate, a, b, c, count, cluster=cluster)) == list(shared)
    assert_same(c, expected)
    assert count[0] == 2 * 3 * 3


@te.kernel
def uneven_columns(A, B, C):
    for i, j in te.grid(3, 2):
        acc = te.zeros((64, 64), te.float32)
        for k in range(2):
            acc = te.dot(te.load(A, (i * 64, k * 64), (64, 64)), te.load(B, (k * 64, j * 64), (64, 64)), acc)
        for k in range(2, 2 + 3 * j):
            acc = te.dot(te.load(A, (i * 64, k * 64), (64, 64)), te.load(B, (k * 64, j * 64), (64, 64)), acc)
        te.store(C, (i * 64, j * 64), acc)


def test_a_loop_that_differs_along_one_axis_is_shared_along_the_other(run_sm_90):
    a, b, c = whole(192, 320), whole(320, 128, seed=1), poisoned(192, 128, dtype=np.float32)
    assert multicast(run_sm_90(uneven_columns, a, b, c, cluster="2x2", stages=2)) == ["A", "B", "B"]
    assert_same(c, np.hstack([product(a[:, :128], b[:128, :64]), product(a, b[:, 64:])]))


def test_a_release_goes_only_to_the_blocks_that_fill_the_stage():
    """A block on the diagonal may not yet have seen the phase before."""
    compiled = gemm.compile(*problem((64, 64, 64)), **SMALL, cluster="4x2", target="sm_90")
    assert [op.attrs["cluster"] for op in ops_of(compiled) if op.name == "ring.new"] == [4 + 2 - 1]


@te.kernel
def two_products(Q, K, V, O, *, causal=False):
    for head, i in te.grid(Q.shape[0], te.cdiv(Q.shape[1], 128)):
        q, acc = te.load(Q[head], (i * 128, 0), (128, 64)), te.zeros((128, 64), te.float32)
        for n in range(i + 1 if causal else te.cdiv(K.shape[2], 64)):
            s = te.dot(q, te.load(K[head], (0, n * 64), (64, 64)))
            acc = te.dot(s.astype(te.float16), te.load(V[head], (n * 64, 0), (64, 64)), acc)
        te.store(O[head], (i * 128, 0), acc)


def two_products_problem():
    return whole(2, 72, 64), whole(2, 64, 192, seed=1), whole(2, 192, 64, seed=2), poisoned(2, 72, 64)


def test_several_rings_share_while_another_stays_private(run_sm_90):
    q, k, v, o = arguments = two_products_problem()
    assert set(multicast(run_sm_90(two_products, *arguments, cluster=2, stages=2))) == {"K", "V"}
    assert_same(o, product(product(q, k), v))


@pytest.mark.parametrize(
    ("kernel", "arguments", "options", "why"),
    [
        (gemm, problem((64, 64, 64)), {"target": "sm_80"}, "sm_90 only"),
        (gemm, problem((64, 64, 64)), {"specialize": False}, "a producer warp's TMA loads"),
        (gemm, problem((64, 64, 64)), SMALL | {"cluster": 3}, "64 rows does not cut into 3 shares"),
        (gemm, problem((64, 64, 64)), {"split": 6}, "makes 12 blocks"),
        (gemm, problem((64, 64, 64)), SMALL | {"cluster": "3x2"}, "64 rows does not cut into 3 shares"),
        (two_products, two_products_problem(), {"cluster": "2x2"}, "stays the same along axis 0"),
        (two_products, two_products_problem(), {"causal": True}, "depends on every index"),
    ],
    ids=["target", "no producer", "rows", "split", "rows of one", "one axis", "control flow"],
)
def test_it_says_why_it_declines(kernel, arguments, options, why):
    compiled = kernel.compile(*arguments, **{"cluster": 2, "target": "sm_90"} | options)
    assert any("has no effect" in note and why in note for note in notes_of(compiled, "schedule"))
    assert not multicast(compiled) and "ring.drain" not in names_in(compiled)


@pytest.mark.gpu
@pytest.mark.parametrize("cluster", [2, 4, "2x2", "2x4"])
def test_a_persistent_grid_of_many_laps_matches_plain_blocks_bit_for_bit(cluster):
    import torch

    a, b = (torch.randn(shape, device="cuda").bfloat16() for shape in [(4000, 1000), (1000, 4104)])
    plain, shared = (torch.full((4000, 4104), torch.nan, device="cuda").bfloat16() for _ in range(2))
    gemm(a, b, plain, BM=128, BN=256, cluster=1, target="sm_90")
    for _ in range(20):
        gemm(a, b, shared, BM=128, BN=256, cluster=cluster, target="sm_90")
        assert torch.equal(plain, shared)
