import ml_dtypes
import numpy as np
import pytest

import tileexplore as te
from tests.lang.features import everywhere, ops_of, refused
from tests.passes.running import run_mostly_on_sm_90  # noqa: F401


@te.kernel
def both(X, Sorted, Order, *, shape, axis, descending):
    for _ in te.grid(1):
        x = te.load(X, [0] * X.ndim, shape)
        te.store(Sorted, [0] * Sorted.ndim, te.sort(x, axis, descending))
        te.store(Order, [0] * Order.ndim, te.argsort(x, axis, descending))


@pytest.mark.parametrize(
    ("dtype", "shape", "axis", "descending", "warps"),
    [
        (np.float32, (300,), -1, False, 4),
        (np.float16, (8, 64), 1, True, 4),
        (ml_dtypes.bfloat16, (13, 6), 0, True, 3),
        (np.float64, (3, 7), None, True, 1),
        (np.uint64, (2, 9), -1, False, 2),
        (np.int8, (2, 16, 2), 1, True, 4),
        (np.uint32, (128,), 0, True, 3),
        (np.bool_, (5,), 0, False, 1),
        (np.int32, (4, 1), 1, False, 1),
    ],
)
def test_as_numpy(run, dtype, shape, axis, descending, warps):
    random = np.random.default_rng(0)
    x = random.integers(-4, 5, shape).astype(dtype)
    if is_float := "float" in x.dtype.name:
        special = np.array([np.nan, -np.nan, np.inf, -np.inf, -0.0, 0.0, 0.3], dtype)
        x = np.where(random.random(shape) < 0.5, x, random.choice(special, shape))
    elif x.dtype != bool:
        x.flat[:2] = np.iinfo(dtype).max, np.iinfo(dtype).min
    ranks = np.unique(x.astype(np.float64) if is_float else x, return_inverse=True)[1].reshape(shape)
    order = np.argsort(-ranks if descending else ranks, axis, kind="stable")
    want = np.take_along_axis(x if axis is not None else x.ravel(), order, axis)
    options = {"shape": shape, "axis": axis, "descending": descending, "warps": warps}
    for values, indices in everywhere(run, both, x, np.zeros_like(want), np.zeros_like(order), **options):
        np.testing.assert_array_equal(indices, order)
        np.testing.assert_array_equal(
            *(each.astype(np.float64 if is_float else dtype) for each in (values, want))
        )
    if shape == (8, 64):
        assert "tile.shared.alloc" not in ops_of(both.latest)


def test_errors():
    refused("te.sort(X)", "must be a tile")
    refused("te.sort(te.arange(4), descending=n > 0)", "True or False at compile time")
    refused("te.argsort(te.arange(4), dim=0)", "write axis=")
