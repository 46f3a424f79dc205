"""Views whose elements lie far apart."""

import tracemalloc

import numpy as np
import pytest

import tileexplore as te
from tests.passes.data import whole
from tileexplore.sim.checked.faults import Fault

FAR = 2**22  # elements


@te.kernel
def doubled(X, Y):
    for i in te.grid(X.shape[0]):
        te.atomic_add(Y[i], (0,), te.load(X[i], (0,), (16,)) * 2)


@pytest.mark.parametrize(
    "views",
    [
        lambda base: (base[:, :12], base[:, 100:112]),
        lambda base: (base[::-1, 3:15], base[:, 15:39:2]),
        lambda base: (np.broadcast_to(base[:, :1], (4, 12)), base[:, 1:13]),
        lambda base: (base[:, 8:12].T, base[:, -4:]),
    ],
)
def test_memory_follows_their_size(views):
    base = np.zeros((4, FAR), np.float32)
    base[:, :128] = whole(4, 128)
    x, y = views(base)
    expected, beside = y + 2 * x, base[:, 39:100].copy()
    doubled.compile(x, y).module("thread")
    tracemalloc.start()
    doubled(x, y, backend="sim")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < base.nbytes // 8
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(base[:, 39:100], beside)


def test_a_race_names_the_real_element():
    @te.kernel
    def racing(Y):
        for i in te.grid(2):
            Y[2, 5] = i

    with pytest.raises(Fault, match=r"Y\[2, 5\]") as caught:
        racing(np.zeros((4, FAR), np.float32)[:, :8], backend="sim")
    assert caught.value.address == (2 * FAR + 5) * 4
