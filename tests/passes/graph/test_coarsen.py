import numpy as np
import pytest

import tileexplore as te
from tests.passes.data import assert_same, notes_of, product, whole
from tests.passes.oracle import agreeing, named
from tests.passes.running import cases


def gathers(A, B, Rows, C):
    for i, j in te.grid(te.cdiv(C.shape[0], 64), te.cdiv(C.shape[1], 64)):
        rows, acc = te.load(Rows, (i * 64,), (64,))[:, None], te.zeros((64, 64), te.float32)
        for k in range(0, A.shape[1], 32):
            a = te.gather(A, (rows, k + te.arange(32)[None, :]))
            acc = te.dot(a, te.load(B, (k, j * 64), (32, 64)), acc)
        te.atomic_add(C, (i * 64, j * 64), acc)  # a tile that ran twice would show


def problem(columns):
    rows = whole(70, dtype=np.int32) * 5
    return whole(16, 64), whole(64, columns), rows, np.zeros((70, columns), np.float32)


@cases(
    "columns options",
    both=[(176, {})],
    sm_90=[(128, {"stages": 1})],
    thorough=[(64, {}), (192, {"cluster": 2}), (192, {"split": 2}), (320, {"persistent": False})],
)
def test_two_tiles_share_one_gather(run, columns, options):
    module = agreeing(run, gathers, *problem(columns), coarsen=True, **options).module("schedule")
    assert (len(named(module, "tile.gather")), len(named(module, "tile.dot"))) == (1, 2)


@pytest.mark.parametrize("options, grids", [({}, 2), ({"coarsen": False}, 1), ({"stages": 2}, 1)])
def test_by_default_the_host_chooses_between_both_forms(options, grids):
    compiled = te.kernel(gathers).compile(*problem(128), target="sm_90", **options)
    assert len(named(compiled.module("schedule"), "sched.tile")) == grids


@pytest.mark.gpu
def test_the_host_pairs_many_tiles():
    a, b, rows, c = problem(64 * 131)
    te.kernel(gathers)(a, b, rows, c, backend="cuda")
    assert_same(c, product(a[rows] * (rows >= 0)[:, None], b))


def test_a_spare_tile_is_not_left_waiting_for_its_own_writes():
    @te.kernel
    def counts(A, C, Count):
        for j in te.grid(3):
            acc = te.zeros((16, 16), te.float32)
            for k in range(2):
                acc = te.dot(te.load(A, (0, k * 16), (16, 16)), te.load(A, (j * 16, 0), (16, 16)), acc)
            te.store(C, (0, j * 16), acc)
            while Count[j] < 3:
                Count[j] += 1

    compiled = counts.compile(whole(48, 32), whole(16, 48), np.zeros(3, "i4"), target="sm_80", coarsen=True)
    assert "a while loop reads what the grid writes" in notes_of(compiled, "schedule")[0]
