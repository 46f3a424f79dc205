import random

import numpy as np
import pytest

from tests.layout.examples import RMSNORM
from tileexplore import layout as L


def test_spans_are_swept_in_row_major_order():
    span, calls = L.make_tile_distributed_span([2, 4]), []
    L.sweep_tile_span(span, lambda index: calls.append(tuple(index.partial_indices)))
    assert calls == list(np.ndindex(2, 4))
    calls.clear()
    L.sweep_tile_uspan(span, lambda *box: calls.append([index.partial_indices for index in box]), [2, 2])
    assert calls == [[[0, 0], [0, 1], [1, 0], [1, 1]], [[0, 2], [0, 3], [1, 2], [1, 3]]]


def test_a_sweeper_visits_each_slot_once_and_counts_its_calls():
    tensor = L.make_static_distributed_tensor("int32", RMSNORM)

    def count(*elements):
        for idxs in elements:
            tensor[idxs] += 1

    sweeper = L.make_tile_sweeper(tensor, count, [1, 8])
    sweeper(1)
    assert np.flatnonzero(tensor.get_thread_buffer()).tolist() == list(range(8, 16))
    tensor.get_thread_buffer()[:] = 0
    sweeper()
    assert (tensor.get_thread_buffer() == 1).all()
    assert (sweeper.get_num_of_access(), sweeper.get_current_position()) == (32, 33)


def test_a_snake_only_ever_steps_to_a_neighbour():
    rng = random.Random(0)
    for _ in range(30):
        lengths = [rng.randint(1, 4) for _ in range(4)]
        curve = L.SpaceFillingCurve(lengths, rng.sample(range(4), 4), [1] * 4)
        path = np.transpose(curve.get_index(np.arange(curve.get_num_of_access())))
        assert sorted(map(tuple, path.tolist())) == list(np.ndindex(*lengths))
        assert (abs(np.diff(path, axis=0)).sum(1) == 1).all()


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: L.sweep_tile(RMSNORM, print, [1, 3]), r"X1's span \[4, 4\]"),
        (lambda: L.sweep_tile_uspan(L.make_tile_distributed_span([2, 3]), print, [1, 2]), "factor 1"),
        (lambda: L.make_tile_sweeper(RMSNORM, print)(256), "call number"),
        (lambda: L.SpaceFillingCurve([4, 6], [0, 1], [1, 4]), "dimension 1 has length 6"),
        (lambda: L.SpaceFillingCurve([4, 6], [0, 0], [1, 1]), "dimension 0 more than once"),
        (lambda: L.SpaceFillingCurve([4], [0], [1]).get_forward_step(3), "access number"),
    ],
)
def test_bad_arguments_are_named(act, message):
    with pytest.raises(L.LayoutError, match=message):
        act()
