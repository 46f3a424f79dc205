import numpy as np
import pytest
from ml_dtypes import bfloat16

import tileexplore as te
from tests.passes.data import assert_same, names_in, product, whole
from tests.passes.oracle import agreeing, named
from tests.passes.running import thorough


@pytest.mark.parametrize(
    "verb, dtype, by_tma",
    [
        ("add", np.float32, True),
        ("add", bfloat16, True),
        ("min", np.int32, True),
        ("max", np.float32, False),
        thorough("add", np.float16, True),
        thorough("add", np.int32, True),
        thorough("max", np.int64, True),
    ],
)
def test_an_atomic_is_a_bulk_reduction_where_tma_has_one(run_sm_90, verb, dtype, by_tma):
    def updates(A, Y):
        for i in te.grid(3):  # one window starts before the tensor, and one ends after it
            a = te.load(A, (i * 64, 0), (64, 64))
            getattr(te, "atomic_" + verb)(Y, (i * 32 - 16, 0), te.maximum(te.minimum(te.dot(a, a), 20), -20))

    compiled = agreeing(run_sm_90, updates, whole(192, 64), whole(100, 56, dtype=dtype))
    assert [op.attrs["combine"] for op in named(compiled.module("tile"), "tma.store")] == [verb] * by_tma


def test_it_flushes_subnormals_as_other_atomics_do(run_sm_90):
    @te.kernel
    def adds(A, X, Y, row):
        a = te.load(A, (0, 0), (64, 64))
        te.atomic_add(Y, (row, 0), te.dot(a, a) + te.load(X, (0, 0), (64, 64)))

    tiny = np.finfo(np.float32).smallest_normal
    # A subnormal operand on either side, a subnormal sum, and neither.
    added, held, expected = (
        np.tile(np.float32(row) * tiny, (64, 16)) for row in ([0.5, 1, 1.5, 1], [1, 0.5, -1, 1], [1, 1, 0, 2])
    )
    for row in (0, -1):  # by TMA, then from registers
        y = held[:63].copy()
        assert "tma.store" in names_in(run_sm_90(adds, np.zeros((64, 64), np.float16), added, y, row))
        assert_same(y, expected[:63])


def test_an_old_value_includes_the_blocks_earlier_sum(run_sm_90):
    @te.kernel
    def adds_twice(A, Y, Old):
        a = te.load(A, (0, 0), (64, 64))
        te.atomic_add(Y, (0, 0), te.dot(a, a))
        te.store(Old, (0, 0), te.atomic_add(Y, (0, 0), te.full((64, 64), 1, te.float32)))

    a, y, old = whole(64, 64), np.zeros((64, 64), np.float32), np.zeros((64, 64), np.float32)
    stores = named(run_sm_90(adds_twice, a, y, old).module("tile"), "tma.store")
    assert not [store for store in stores if "combine" in store.attrs]
    assert_same(old, product(a, a))


@pytest.mark.parametrize("step, by_tma", [(64, True), (-64, True), (32, False), thorough(0, False)])
def test_stores_in_a_loop_go_by_tma_only_if_they_never_meet(run_sm_90, step, by_tma):
    def stores(A, T, Y):
        first = T[0]
        for k in range(3):
            a = te.load(A, (k * 64, 0), (64, 64))
            te.store(Y, (first + k * step, 0), te.dot(a, a))

    compiled = agreeing(run_sm_90, stores, whole(192, 64), np.int32([72]), np.zeros((230, 64), np.float32))
    assert ("tma.store" in names_in(compiled)) == by_tma
