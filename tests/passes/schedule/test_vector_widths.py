"""Cast decoupling, and the traps that a pass which restages a loop's accesses could fall into."""

import re

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn

import tileexplore as te
from tests.passes.data import assert_same, names_in, ops_of, poisoned, whole
from tests.passes.running import run_mostly_on_sm_90  # noqa: F401

N = 2048


@te.kernel
def convert(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], N)):
        te.store(Y, (i * N,), te.load(X, (i * N,), (N,)))


def widths(compiled):
    accesses = (op for op in ops_of(compiled) if op.name in ("tile.load", "tile.store", "tile.atomic"))
    return [op.attrs.get("vector", 1) for op in accesses if op.args[0].space == "global"]


@pytest.mark.parametrize(("decouple", "expected"), [(None, [4, 16]), (False, [4, 4])])
def test_float32_to_float8(run, decouple, expected):
    x, y = whole(N + 48, dtype=np.float32), poisoned(N + 48, dtype=float8_e4m3fn)
    assert widths(run(convert, x, y, decouple=decouple)) == expected
    assert_same(y, x)


def test_a_thread_holds_no_more_than_it_writes_at_once(run):
    x, y = whole(N + 48), poisoned(N + 48, dtype=np.float32)
    compiled = run(convert, x, y)
    assert widths(compiled) == [4, 4] and not compiled.diagnostics
    assert_same(y, x)


@pytest.mark.parametrize(("dtype", "expected"), [(np.float16, [4, 8]), (np.float32, [2, 4])])
def test_nor_does_it_after_an_interleave(run, dtype, expected):
    @te.kernel
    def unpack(X, Y):
        x = te.load(X, 0, N)
        te.store(Y, 0, te.stack([x & 15, x >> 4], -1).reshape(2 * N))

    x, y = np.random.default_rng(0).integers(256, size=N, dtype=np.uint8), poisoned(2 * N, dtype=dtype)
    assert widths(run(unpack, x, y)) == expected
    assert_same(y, np.stack([x & 15, x >> 4], -1).ravel())


def test_a_write_after_a_loop_does_not_narrow_the_loads_in_it(run):
    @te.kernel
    def total(X, Y):
        sums = te.zeros(N, te.float32)
        for row in range(len(X)):
            sums += te.load(X[row], 0, N)
        te.store(Y, 0, sums)

    x, y = whole(3, N), poisoned(N, dtype=np.float32)
    assert widths(run(total, x, y)) == [8, 4]
    assert_same(y, x.astype(np.float32).sum(0))


def test_its_sass_moves_128_bits_each_way():
    sass = convert.compile(te.spec((N,), "float32"), te.spec((N,), "float8_e4m3fn")).inspect_ir("sass")
    assert set(re.findall(r"(?:LD|ST)G\.E(?:\.\d+)?", sass)) == {"LDG.E.128", "STG.E.128"}


@pytest.mark.parametrize(("decouple", "expected"), [(True, [8, 8]), (False, [4, 4])])
def test_a_wide_intermediate_narrows_only_a_coupled_loop(run, decouple, expected):
    @te.kernel
    def square(X, Y):
        te.store(Y, (0,), te.load(X, (0,), (N,)).astype(te.float32) ** 2)

    x, y = whole(N), poisoned(N, dtype=np.float16)
    assert widths(run(square, x, y, decouple=decouple)) == expected
    assert_same(y, x * x)


def test_two_windows_of_one_tensor_are_staged_apart(run):
    @te.kernel
    def pairs(X, Y):
        te.store(Y, (0,), te.load(X, (0,), (N,)) + te.load(X, (1,), (N,)))

    x, y = whole(N + 16, dtype=np.float32), poisoned(N, dtype=np.float16)
    assert widths(run(pairs, x, y)) == [4, 4, 8]
    assert_same(y, x[:N] + x[1 : N + 1])


def test_an_update_in_place_reads_its_neighbours_first(run):
    @te.kernel
    def fold(X):
        te.store(X, (0,), te.load(X, (0,), (N,)).astype(te.float32) + te.load(X, (32,), (N,)))

    x = whole(N + 32)
    expected = np.concatenate([x[:N] + x[32:], x[N:]])
    assert widths(run(fold, x)) == [8, 8, 8]
    assert_same(x, expected)


def test_loads_in_the_arms_of_a_select_keep_their_guards(run):
    @te.kernel
    def joined(X, Y):
        first, second = te.load(X, (0,), (N,)), te.load(X, (-X.shape[0],), (N,))
        te.store(Y, (0,), te.where(te.arange(N) < X.shape[0], first, second))

    x, y = whole(N // 2, dtype=np.float32), poisoned(N, dtype=float8_e4m3fn)
    assert widths(run(joined, x, y)) == [4, 4, 16]
    assert_same(y, np.tile(x, 2))


def test_a_load_behind_names_and_helpers_stays_before_an_aliasing_store(run):
    def fetch(X):
        narrow = te.load(X, (0,), (N,))
        return narrow.astype(te.float32)

    @te.kernel
    def clear(X, Same, Y):
        old = fetch(X)
        te.store(Same, (0,), te.zeros((N,), te.float16))
        te.store(Y, (0,), old)

    x, y = whole(N), poisoned(N)
    expected = x.copy()
    assert widths(run(clear, x, x, y)) == [4, 8, 4]
    assert_same(y, expected)
    assert not x.any()


def test_casts_of_indices_limit_nothing(run):
    @te.kernel
    def masked(X, Start, Y):
        inside = te.arange(N).astype(te.int32) < Start[0]
        te.store(Y, (0,), te.where(inside, te.load(X, (Start[0].astype(te.int64) * 16,), (N,)), 0))

    x, y = whole(2 * N), poisoned(N, dtype=np.float16)
    assert widths(run(masked, x, np.array([5], np.int8), y, decouple=False)) == [1, 1, 8, 8]
    assert_same(y, np.pad(x[80:85], (0, N - 5)))


def test_a_broadcast_load_does_not_narrow_the_loop(run):
    @te.kernel
    def scale(X, Scales, Y):
        te.store(Y, (0, 0), te.load(X, (0, 0), (8, 512)) * te.load(Scales, (0,), (8,))[:, None] * Scales[0])

    x, scales, y = whole(8, 512), whole(16)[::2], poisoned(8, 512, dtype=np.float16)
    assert widths(run(scale, x, scales, y, decouple=False)) == [8, 1, 1, 8]
    assert_same(y, x * scales[:, None] * scales[0])


def test_updates_of_one_element_are_not_lost(run):
    @te.kernel
    def total(X, Sum):
        te.scatter(Sum, (te.zeros((N,), te.int32),), te.load(X, (0,), (N,)), mask=te.arange(N) == 7)
        for j in range(8):
            Sum[0] += X[j].astype(te.float32)
        te.atomic_add(Sum, (1,), te.load(X, (0,), (N,)))

    x, sums = whole(N), np.zeros(N + 16, np.float32)
    assert widths(run(total, x, sums))[-2:] == [8, 1]
    assert_same(sums[: N + 1], np.concatenate([[x[7] + x[:8].sum()], x]))


def test_elements_that_stay_with_their_thread_need_no_barrier(run):
    @te.kernel
    def stash(X, Y):
        S = te.shared((N,), te.float16)
        te.store(S, (0,), te.load(X, (0,), (N,)) * 1)
        te.store(S, (0,), te.load(S, (0,), (N,)) + te.load(X, (0,), (N,)))
        te.store(Y, (0,), te.load(S, (0,), (N,)))

    x, y = whole(N), poisoned(N, dtype=np.float16)
    assert "tile.barrier" not in names_in(run(stash, x, y))
    assert_same(y, 2 * x)


def test_elements_that_cross_lanes_or_are_not_written_stay_right(run):
    @te.kernel
    def running(X, Y):
        te.store(Y, (16,), te.cumsum(te.load(X, (0,), (1200,)), 0))

    x, y = whole(N, dtype=np.int8), np.full(N, 99, np.int16)
    assert widths(run(running, x, y)) == [8, 8]
    assert_same(y, np.pad(x[:1200].cumsum(), (16, N - 1216), constant_values=99))
