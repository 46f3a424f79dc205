import numpy as np
import pytest

import tileexplore as te
from tests.passes.oracle import named
from tileexplore.ir.core import users
from tileexplore.ir.query.memory import changing_storage
from tileexplore.ir.query.uses import advance, index_slice, operand_uses


def graph_of(*body):
    lines = ["def kernel(A, T, Y, n):", "at = n", "for k in range(n, 0, -2):"]
    source = "\n    ".join([*lines, *(f"    {line}" for line in (*body, "at = at * 3"))])
    arguments = np.zeros((64, 64), np.float16), np.zeros(64, np.int64), np.zeros((64, 64), np.int32), 4
    return te.kernel(source).compile(*arguments, target="sm_80").module("graph")


def test_a_tile_is_followed_through_transposes():
    module = graph_of(
        "x = te.load(A, (k, 0), (16, 16))",
        "te.store(Y, (k, 0), te.dot(x, x.T) * te.dot(-x, x.T.T))",
    )
    uses = operand_uses(named(module, "tile.load")[0].result, users([module]))
    assert sorted((use.operand, use.transposed) for use in uses) == [(0, False), (1, False), (1, True)]


@pytest.mark.parametrize(
    "row, step, is_known_early",
    [
        ("k * 16 + n", -32, True),
        ("n - k", 2, True),
        ("n * n", 0, True),
        ("k * n", None, True),
        ("k // 2", None, True),
        ("T[k]", None, True),
        ("Y[0, 0]", None, False),
        ("at", None, False),
    ],
)
def test_what_a_loop_knows_of_an_origin(row, step, is_known_early):
    module = graph_of(f"te.store(Y, ({row}, 0), te.load(A, (0, 0), (16, 16)))")
    (loop,), (store,) = named(module, "scf.for"), named(module, "tile.store")
    origin = store.operands("origin")[0]
    assert advance(loop, origin) == step
    assert (index_slice(loop, [origin], changing_storage(module)) is not None) == is_known_early
