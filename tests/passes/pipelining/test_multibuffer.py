import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn

import tileexplore as te
from tests.passes.data import notes_of, poisoned, whole
from tests.passes.oracle import after, agreeing, named
from tests.passes.pipelining.kernels import gathers, problem
from tests.passes.running import cases


@cases(
    "n settings",
    both=[(3, {})],
    sm_90=[(0, {}), (3, {"stages": 1, "M": 128}), (3, {"specialize": False, "stages": 2})],
    thorough=[(1, {}), (4, {"M": 192, "warps": 12}), (3, {"split": 2}), (3, {"sync": "manual", "stages": 2})],
)
def test_a_gather_of_rows_is_staged(run, n, settings):
    copy, *_ = named(agreeing(run, gathers, *problem(n), **settings).module("tile"), "tile.cp_gather")
    assert copy.attrs["vector"] == 8
    assert copy.attrs["producer"] == (run.target == "sm_90" and "specialize" not in settings)


@cases("dtype depth", sm_90=[(np.float32, 32)], thorough=[(float8_e4m3fn, 64)])
def test_at_any_width_of_element(run, dtype, depth):
    copy, *_ = named(agreeing(run, gathers, *problem(2, dtype), K=depth).module("tile"), "tile.cp_gather")
    assert copy.attrs["vector"] * np.dtype(dtype).itemsize == 16


@cases("dtype", both=[np.float16], sm_90=[np.int8], thorough=[float8_e4m3fn])
def test_one_stage_serves_every_use(run, dtype):
    wide = "int32" if dtype is np.int8 else "float32"

    def reuses(A, Y, n):
        acc = te.zeros((64, 64), getattr(te, wide))
        for k in range(n):
            x = te.load(A, (k * 64 - 16, 0), (64, 64))
            acc = te.dot(x, x.T, acc) + te.dot(x.T, x) * x.astype(acc.dtype)
        te.store(Y, (0, 0), acc)

    module = agreeing(run, reuses, whole(150, 64, dtype=dtype), poisoned(64, 64), 3).module("tile")
    assert len(named(module, "ring.new")) == 1
    assert not [load for load in named(module, "tile.load") if load.operand("tensor").is_global]


def in_slices(A, B, Y, start, *, K=64, back=0):
    acc = te.zeros((64, 64), te.float32)
    for k in range(1, 6, 2):
        acc = te.dot(
            te.load(A[start:], (k * 16, 0), (64, K)), te.load(B[start:], (k * 16 - back, 0), (K, 64)), acc
        )
    te.store(Y, (0, 0), acc)


@pytest.mark.parametrize(
    "settings, by_tma",
    [
        ({"K": 32, "specialize": False}, 2),
        ({"back": 32}, 2),
        ({"back": 32, "swizzle": "none"}, 1),
        ({"back": 32, "warps": 8}, 1),
    ],
)
def test_a_slice_keeps_tma_unless_it_needs_rows_that_the_stage_lacks(run_sm_90, settings, by_tma):
    compiled = agreeing(
        run_sm_90, in_slices, whole(200, 64), whole(200, 64, seed=1), poisoned(64, 64), 3, **settings
    )
    assert len(named(after(compiled, "multibuffer"), "tma.load")) == by_tma
    assert any("before the slice" in note for note in notes_of(compiled, "slow-path")) == (by_tma < 2)
