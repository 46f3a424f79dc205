"""What Triton emits, against NumPy."""

import re

import ml_dtypes
import numpy as np
import pytest

from tests.sim.ptx.toolchain import aligned, triton_launcher
from tileexplore.sim.checked.faults import Fault

triton = pytest.importorskip("triton")
tl = triton.language
thorough = pytest.mark.thorough


@triton.jit
def matmul(a, b, c, n, BM: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr, ROLES: tl.constexpr):
    row, column = tl.program_id(0) * BM, tl.program_id(1) * 64
    total = tl.zeros((BM, 64), c.dtype.element_ty)
    if TMA:
        left = tl.make_tensor_descriptor(a, [n, n], [n, 1], [BM, BK])
        right = tl.make_tensor_descriptor(b, [n, n], [n, 1], [BK, 64])
        for k in tl.range(0, n, BK, warp_specialize=ROLES):
            total = tl.dot(left.load([row, k]), right.load([k, column]), total, out_dtype=total.dtype)
        tl.make_tensor_descriptor(c, [n, n], [n, 1], [BM, 64]).store([row, column], total)
    else:
        i, j = row + tl.arange(0, BM)[:, None], column + tl.arange(0, 64)
        for k in range(0, n, BK):
            ks = k + tl.arange(0, BK)
            x = tl.load(a + i * n + ks, (i < n) & (ks < n), 0.0)
            y = tl.load(b + ks[:, None] * n + j, (ks[:, None] < n) & (j < n), 0.0)
            total = tl.dot(x, y, total, out_dtype=total.dtype)
        tl.store(c + i * n + j, total, (i < n) & (j < n))


def product(dtype=np.float16, n=208, **options):
    """The PTX, and a function that runs it, or an edited copy, and checks the result."""
    random, options = np.random.default_rng(0), dict(BM=64, BK=32, TMA=False, ROLES=False) | options
    a, b = (aligned(random.integers(-3, 4, (n, n)).astype(np.float32).astype(dtype)) for _ in "ab")
    c = aligned(np.zeros((n, n), np.int32 if dtype is np.int8 else np.float32))
    text, launch = triton_launcher(matmul, a, b, c, n, **options)

    def check(text=text, **more):
        result = launch((-(-n // options["BM"]), -(-n // 64)), text, **more)
        assert result.sampled or np.array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
        return result

    return text, check


@pytest.mark.parametrize(
    "uses, options",
    [
        ("ldmatrix", dict(sm=80)),
        ("wgmma.mma_async", dict(sm=90)),
        ("tensormap.replace", dict(sm=90, TMA=True)),
        pytest.param("tf32", dict(sm=80, dtype=np.float32), marks=thorough),
        pytest.param("tf32", dict(sm=90, dtype=np.float32), marks=thorough),
        pytest.param("s8", dict(sm=80, dtype=np.int8), marks=thorough),
        pytest.param("s8", dict(sm=90, dtype=np.int8, TMA=True), marks=thorough),
        pytest.param("e4m3", dict(sm=90, dtype=ml_dtypes.float8_e4m3fn, BK=64), marks=thorough),
        pytest.param("bf16", dict(sm=90, dtype=ml_dtypes.bfloat16, BM=128, num_warps=8), marks=thorough),
        pytest.param("ld.global", dict(sm=90, n=75, num_stages=1), marks=thorough),
        pytest.param("mbarrier", dict(sm=90, TMA=True, ROLES=True, BM=128, BK=64), marks=thorough),
        pytest.param("cluster", dict(sm=90, BM=128, num_ctas=2), marks=thorough),
    ],
)
def test_a_matmul(uses, options):
    text, check = product(**options)
    assert uses in text
    check()


def without_each(text, pattern):
    return [text[: found.start()] + text[found.end() :] for found in re.finditer(pattern, text)]


def kinds_of_fault(check, texts):
    kinds = []
    for text in texts:
        try:
            check(text)
        except Fault as fault:
            kinds.append(fault.kind)
    return kinds


@pytest.mark.parametrize(
    "options, pattern, kind",
    [
        (dict(sm=80), r"bar\.sync\s+0;", "race"),
        (dict(sm=80), r"cp\.async\.wait_group\s+[1-9];", "race"),
        (dict(sm=90), r"wgmma\.wait_group\.sync\.aligned 0;", "wgmma"),
        (dict(sm=90), r"wgmma\.wait_group\.sync\.aligned 1;", "race"),
        (dict(sm=90, TMA=True), r"fence\.proxy\.async[\w.:]*;", "proxy-fence"),
    ],
)
def test_a_kernel_is_caught_without_its_synchronisation(options, pattern, kind):
    """Some of it is spare. But what is not reported must leave the result right."""
    text, check = product(**options)
    assert set(kinds_of_fault(check, without_each(text, pattern))) == {kind}


def test_sampled_blocks_stand_for_the_launch():
    def totals(result):
        counts = {}
        for each in result.accesses:
            counts[each.site.id] = counts.get(each.site.id, 0) + each.weight * each.active.sum()
        return counts

    _, check = product()
    whole, sampled = check(trace=True), check(trace=True, sample=5)
    assert (sampled.blocks, sampled.blocks_run, whole.sampled) == (16, 5, False)
    assert "5 of 16 blocks" in sampled.notes[0]
    assert totals(sampled) == totals(whole) and sampled.executed == whole.executed


@triton.jit
def rows(x, y, counts, lock, total):
    i = tl.arange(0, 64)
    v = tl.load(x + tl.program_id(0) * 64 + i)
    tl.store(x + tl.program_id(0) * 64 + i, 2 * v)  # two threads have loaded each element
    tl.store(y + tl.program_id(0) * 64 + i, tl.cumsum(tl.sort(v)) + tl.argmax(v, 0))
    tl.atomic_add(counts + tl.arange(0, 8), tl.histogram(v.to(tl.int32) % 8, 8))
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + i, tl.load(total + i) + v)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_scans_locks_and_an_update_in_place():
    given = np.random.default_rng(0).permutation(640).reshape(10, 64).astype(np.float32)
    x, y, total = aligned(given), aligned(0 * given), aligned(0 * given[0])
    counts, lock = aligned(np.zeros(8, np.int32)), aligned(np.zeros(1, np.int32))
    triton_launcher(rows, x, y, counts, lock, total)[1]((10,))
    np.testing.assert_array_equal(y, np.sort(given).cumsum(axis=1) + given.argmax(axis=1)[:, None])
    assert (x == 2 * given).all() and (total == given.sum(axis=0)).all() and (counts == 80).all()


@triton.jit
def reverse(x):
    i = tl.arange(0, 128)
    tl.device_print("x", tl.load(x + 5))
    tl.store(x + i, tl.load(x + 127 - i))


def test_a_race_through_global_memory_is_still_one():
    text = []
    with pytest.raises(Fault, match="race on"):
        triton_launcher(reverse, aligned(np.arange(128, dtype=np.int32)))[1]((1,), write=text.append)
    assert text[0] == "pid (0, 0, 0) idx () x: 5\n"


@triton.jit
def accumulate(x, y):
    tile = tl.make_tensor_descriptor(x, [128, 32], [32, 1], [32, 32]).load([32 * tl.program_id(0), 0])
    tl.make_tensor_descriptor(y, [32, 32], [32, 1], [32, 32]).atomic_add([0, 0], tile)


@thorough
def test_tma_reduces():
    x, y = aligned(np.arange(4096, dtype=np.float32)), aligned(np.ones(1024, np.float32))
    triton_launcher(accumulate, x, y, sm=90)[1]((4,))
    np.testing.assert_array_equal(y, 1 + x.reshape(4, -1).sum(axis=0))
