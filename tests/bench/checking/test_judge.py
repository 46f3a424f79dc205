"""What "ok" and "best" mean. These run on the GPU where there is one."""

import numpy as np
import pytest

import tileexplore as te
from tests.bench.kernels import arrays, double, move_rows, row_totals
from tests.bench.test_sweep import sweep_of
from tileexplore.runtime.process.shipping import ship


def statuses(kernel, args, space, **method):
    (name,) = space
    points = sweep_of(kernel, args, space, **method).run().points
    return [next(p.status for p in points if p.settings[name] == value) for value in space[name]]


def rows(fill, dtype=np.float32):
    return np.full((3, 200), fill, dtype), np.zeros(3, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_zeros_hide_no_fault(dtype):
    assert statuses(row_totals, rows(0, dtype), {"STEP": [8, 64]}) == ["ok", "wrong"]


def test_a_scale_of_zero_hides_no_fault():
    def scale(X, Y, factor, *, BLOCK=8):
        for i in te.grid(X.shape[0] // BLOCK):
            te.atomic_add(Y, (i * BLOCK,), te.load(X, (i * BLOCK,), (BLOCK,)) * factor)

    assert statuses(scale, [*arrays(200), 0.0], {"BLOCK": [8, 64]}) == ["ok", "wrong"]


def test_a_maximum_is_tried_on_negative_data():
    def peak(X, Y, *, WIDTH=96):
        for _ in te.grid(1):
            Y[0] = te.max(te.load(X, (0,), (WIDTH,)))

    assert statuses(peak, [arrays(96)[0], np.zeros(1, np.float32)], {"WIDTH": [96, 128]}) == ["ok", "wrong"]


def test_lengths_of_zero_hide_no_fault():
    def ragged(X, Lengths, Y, *, STEP=1):
        for i in te.grid(X.shape[0]):
            total = te.zeros((STEP,), te.float32)
            for k in range(Lengths[i] // STEP):
                total += te.load(X[i], (k * STEP,), (STEP,))
            Y[i] = te.sum(total)

    x, y = rows(1)
    assert statuses(ragged, [x, np.zeros(3, np.int32), y], {"STEP": [1, 32]}) == ["ok", "wrong"]


@pytest.mark.parametrize("order", [np.arange(24)[::-1].copy(), te.spec(24, te.int64)], ids=["given", "spec"])
def test_indices_stay_valid(order):
    x, y = np.ones((2, 24, 8), np.float32)
    assert statuses(move_rows, [x, order, y], {"ROWS": [4, 5]}) == ["ok", "ok"]


def test_stopping_leaves_nothing_wrong_as_best():
    sweep = sweep_of(row_totals, rows(1), {"STEP": [8, 64]})
    seen = []
    sweep.on_change = lambda: (
        seen.append(sweep.results.best),
        sweep.phase == "running the reference" and sweep.stop(),
    )
    assert sweep.run().best is None and not any(seen)


def column_totals(X, Y, *, PARTS=1, SKIP=0):
    for _ in te.grid(1):
        total = te.zeros((16,), te.float16)
        for part in range(PARTS):
            own = te.zeros((16,), te.float16)
            for row in range(part + SKIP * PARTS, X.shape[0], PARTS):
                own += te.load(X[row], (0,), (16,))
            total += own
        te.store(Y, (0,), total)


def test_a_more_accurate_sum_is_right_unless_it_leaves_terms_out():
    x, y = np.random.default_rng(5).uniform(1, 2, (700, 16)).astype(np.float16), np.zeros(16, np.float16)
    results = sweep_of(column_totals, [x, y], {"PARTS": 4, "SKIP": [0, 1]}).run()
    assert [point.settings["SKIP"] for point in results.ranked()] == [0]


@pytest.mark.thorough
def test_a_less_accurate_sum_is_wrong():
    x, y = np.random.default_rng(5).uniform(1, 2, (3000, 16)).astype(np.float16), np.zeros(16, np.float16)
    assert statuses(te.kernel(column_totals, PARTS=50), [x, y], {"PARTS": [50, 1]}) == ["ok", "wrong"]


def test_racing_defaults_are_neither_ok_nor_the_reference():
    def total(X, Y, *, BLOCK=32):
        for i in te.grid(te.cdiv(X.shape[0], BLOCK)):
            Y[0] += te.sum(te.load(X, (i * BLOCK,), (BLOCK,)))

    given = [arrays(128)[0], np.zeros(1, np.float32)]
    assert statuses(total, given, {"BLOCK": [32, 128]}) == ["wrong", "ok"]
    assert statuses(total, given, {"warps": [1, 2]}) == ["wrong", "wrong"]


def test_fixed_keywords_are_in_the_settings_the_call_and_the_file(tmp_path):
    view = te.sweep(double, *arrays(), BLOCK=[32], FAULT="value", warps=2, backend="sim")
    view.save(tmp_path / "results.json")
    for results in (view.results, te.bench.load(tmp_path / "results.json")):
        assert results.best.settings == {"BLOCK": 32, "FAULT": "value", "warps": 2}
    assert "FAULT=" in view._frame()["best"]["call"] and view.explore().compiled.options.warps == 2


@pytest.mark.thorough
def test_an_unchecked_point_stays_so_in_a_file(tmp_path):
    view = te.sweep(double, *[te.spec(2**30, te.float32)] * 2, BLOCK=[32, 64], backend="sim")
    view.save(tmp_path / "results.json")
    loaded = te.bench.load(tmp_path / "results.json")
    assert loaded.best is None and [point.status for point in loaded.points] == ["unchecked"] * 2


@pytest.mark.thorough
def test_a_reference_is_tried_on_other_data_than_zeros():
    kernel = te.kernel(row_totals, STEP=64)

    assert statuses(kernel, rows(0), {"STEP": [8, 64]}, reference=ship(lambda x: x.sum(1), "")) == [
        "ok",
        "wrong",
    ]


@pytest.mark.thorough
def test_a_kernel_may_assume_what_the_callers_varied_data_satisfies():
    def last(X, Y, *, BLOCK=8):
        for _ in te.grid(1):
            Y[0] = te.max(te.load(X, (X.shape[0] - BLOCK,), (BLOCK,)))

    given = [np.arange(500, dtype=np.float32), np.zeros(1, np.float32)]
    assert statuses(last, given, {"BLOCK": [8, 16]}, reference=ship(lambda x: x.max(), "")) == ["ok", "ok"]


def test_an_overlap_that_the_kernel_forbids_is_refused():
    x = np.ones((64, 64), np.float16)
    with pytest.raises(te.ArgumentError, match="overlaps"):
        te.sweep(te.kernels.gemm, x, x, x, BN=[32, 64])


@pytest.mark.thorough
def test_tiles_that_synchronise_are_checked():
    def reverse(X, Flags, Scratch, Y, *, NEEDED=1):
        for i in te.grid(2):
            te.store(Scratch, (i * 32,), te.load(X, (i * 32,), (32,)))
            te.distributed.signal(Flags, i)
            te.distributed.wait(Flags, 1 - i, ">=", NEEDED)
            te.store(Y, (i * 32,), te.load(Scratch, (32 - i * 32,), (32,)))

    x, scratch, y = np.ones((3, 64), np.float32)
    right, racing = statuses(reverse, [x, np.zeros(2, np.int32), scratch, y], {"NEEDED": [1, 0]})
    assert right == "ok" and racing in ("wrong", "failed")
