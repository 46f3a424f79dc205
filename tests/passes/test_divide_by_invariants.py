from itertools import product

import numpy as np

import tileexplore as te
from tests.passes.data import names_in
from tests.passes.running import cases

_SIZES = [0, 1, 2, 3, 7, 641, 2**31 - 1, 2**31, 2**32 - 1, 2**32 + 1, 3 * 2**60, 2**62, 2**63 - 2, 2**63 - 1]
EDGES = np.array(sorted({*_SIZES, *(-size for size in _SIZES), -(2**63)}))


def assert_divides(tops, bottoms, quotients, rests):
    """By Python's integers. A division by 0 gives 0."""
    for (row, b), (column, a) in product(enumerate(bottoms.tolist()), enumerate(tops.tolist())):
        quotient, rest = divmod(a, b) if b else (0, 0)
        assert (quotients[row, column], rests[row, column]) == ((quotient + 2**63) % 2**64 - 2**63, rest), (
            a,
            b,
        )


@cases("least_top least_bottom", sm_90=[(None, None), (0, 1), (None, 1), (0, None), (0, 0)])
def test_a_tile_is_divided_exactly(run, least_top, least_bottom):
    @te.kernel
    def divide(X, Q, R):
        for row in te.grid(X.shape[0]):
            a, b = te.load(X, (0,), (32,)), X[row]
            a = a if least_top is None else te.maximum(a, least_top)
            b = b if least_bottom is None else te.maximum(b, least_bottom)
            te.store(Q[row], (0,), a // b)
            te.store(R[row], (0,), a % b)

    results = np.zeros((2, len(EDGES), len(EDGES)), np.int64)
    assert "arith.mulhi" in names_in(run(divide, EDGES, results[0], results[1]))
    assert_divides(EDGES.clip(least_top, EDGES.max()), EDGES.clip(least_bottom, EDGES.max()), *results)


@cases("varies", sm_90=[False, True])
def test_a_scalar_is_worth_it_only_if_its_loop_keeps_the_divisor(run, varies):
    @te.kernel
    def divide(X, Q, R, b):
        for k in range(X.shape[0]):
            divisor = b + (Q[1, k] if varies else 0)
            Q[0, k], R[0, k] = X[k] // divisor, X[k] % divisor

    quotients, rests = (np.zeros((2, len(EDGES)), np.int64) for _ in range(2))
    assert ("arith.mulhi" in names_in(run(divide, EDGES, quotients, rests, -641))) != varies
    assert_divides(EDGES, np.array([-641]), quotients, rests)
