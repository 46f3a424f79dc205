import numpy as np
import pytest

import tileexplore as te
from tests.passes.data import assert_same, poisoned, product, whole


def check(call, starts, rows, **tile):
    a, c = whole(rows, 24), poisoned(rows, 40, dtype=np.float16)
    b, expected = whole((len(starts) - 1) * 24, 40).reshape(-1, 24, 40), c.copy()
    call(te.kernels.gemm_grouped, a, b, np.array(starts, np.int32), c, **tile)
    for matrix, start, end in zip(b, starts, starts[1:], strict=False):
        expected[start:end] = product(a[start:end], matrix)
    assert_same(c, expected)


def test_each_row_meets_its_groups_matrix(run):
    check(run, [5, 5, 6, 140, 140, 256, 270], 280)


def test_the_slots_cover_any_runs():
    def on_reference(kernel, *args, **options):
        kernel(*args, backend="reference", **options)

    random = np.random.default_rng(0)
    for count in [1, 2, *random.integers(2, 12, 30)]:
        check(on_reference, np.sort(random.integers(0, 40, count)), 33, BM=4, BN=64, BK=32)


def test_starts_that_do_not_fit_are_refused():
    a, b, c = np.ones((4, 8), np.float16), np.ones((2, 8, 8), np.float16), np.ones((4, 8), np.float16)
    with pytest.raises(te.ArgumentError, match="Starts must have 3 items, got 2"):
        te.kernels.gemm_grouped(a, b, np.array([2, 4]), c, backend="reference")
    with pytest.raises(te.CompileError, match="Starts must have an integer dtype"):
        te.kernels.gemm_grouped(a, b, np.array([0.0, 2, 4]), c, backend="reference")
