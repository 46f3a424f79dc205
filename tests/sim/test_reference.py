"""The reference interpreter, on IR written as text."""

import itertools

import numpy as np
import pytest

from tileexplore.errors import SimulationError
from tileexplore.ir.parser import parse
from tileexplore.sim.reference import interpret

INT, MATRIX = "tile.scalar<i64>", "tile.tensor<?x?, i64, space=global>"
TILE = "tile.tensor<2x3, i64, space=reg>"


def run(body, x, y, i=0, j=0):
    params = f"%X: {MATRIX}, %Y: {MATRIX}, %i: {INT}, %j: {INT}"
    interpret(parse(f"tile.module {{\ntile.func @f ({params}) {{\n{body}\n}}\n}}"), [x, y, i, j])
    return y


def test_windows_clip_on_every_side():
    x = np.arange(12).reshape(4, 3)[::-1].T
    padded = np.pad(x, 9, constant_values=-1)
    body = f"""
        %t = tile.load %X, %i, %j, -1 {{axes=[1, 0]}} : {TILE}
        tile.store %Y, 0, 0, %t {{axes=[0, 1]}}
        tile.atomic %Y, 2, 1, %t {{axes=[0, 1], combine="add"}}
    """
    for i, j in itertools.product(range(-4, 6, 3), range(-3, 6, 2)):
        y, window = run(body, x, np.ones((3, 3), int), i, j), padded[9 + i : 12 + i, 9 + j : 11 + j].T
        assert np.array_equal(y[:2], window)
        assert y[2].tolist() == [1, *(window[0, :2] + 1)]


def test_a_loaded_tile_is_a_copy():
    body = f"""
        %t = tile.load %Y, 0, 0, 0 {{axes=[0, 1]}} : {TILE}
        tile.store %Y, 0, 0, 9 {{axes=[]}}
        tile.store %Y, 0, 1, %t {{axes=[0, 1]}}
    """
    assert run(body, None, np.array([[1, 2, 3]])).tolist() == [[9, 1, 2]]


@pytest.mark.parametrize("name", ["tile.grid", "sched.tile"])
def test_a_grid_visits_each_index_once(name):
    body = (
        f'{name} %i, %j (%a: {INT}, %b: {INT}) {{\ntile.atomic %Y, %a, %b, 1 {{axes=[], combine="add"}}\n}}'
    )
    assert run(body, None, np.zeros((2, 3), int), 2, 2).tolist() == [[1, 1, 0], [1, 1, 0]]
    assert not run(body, None, np.zeros((2, 3), int), -1, -1).any()


def test_a_step_of_zero_runs_nothing():
    body = f"scf.for 2, -1, %i (%k: {INT}) {{\ntile.store %Y, 0, %k, 1 {{axes=[]}}\n}}"
    assert [run(body, None, np.zeros((1, 3), int), step).tolist() for step in (0, -2)] == [
        [[0] * 3],
        [[1, 0, 1]],
    ]


def test_unwritten_shared_memory_is_loud():
    body = f"""
        %S = tile.shared.alloc {{swizzle="none"}} : tile.tensor<2x3, i64, space=shared>
        %t = tile.load %S, 0, 2, 0 {{axes=[0, 1]}} : {TILE}
        tile.store %Y, 0, 0, %t {{axes=[0, 1]}}
    """
    assert run(body, None, np.ones((1, 2), int)).tolist() == [[0x5A5A5A5A5A5A5A5A, 0]]


def test_an_op_of_a_later_stage_is_refused():
    with pytest.raises(SimulationError, match=r"no host\.launch"):
        run('host.launch 1 {function="f"}', None, None)
