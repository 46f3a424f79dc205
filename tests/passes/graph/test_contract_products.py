import numpy as np

import tileexplore as te
from tests.passes.data import poisoned, whole
from tests.passes.oracle import agreeing, named
from tests.passes.running import cases

FORMS = {
    "added": (lambda product, x: x + product * x, 1),
    "less a term": (lambda product, x: x * product - x, 1),
    "subtracted": (lambda product, x: x - product * x, 0),
    "used twice": (lambda product, x: (product * x + x) * (product * x), 0),
    "no dot's": (lambda product, x: (x * x + x) * product, 0),
}


@cases("name", sm_80=FORMS)
def test_only_a_dots_scaled_result_is_contracted(run, name):
    form, count = FORMS[name]

    def scaled(A, X, C):
        a = te.load(A, (0, 0), (16, 16))
        te.store(C, (0, 0), form(te.dot(a, a), te.load(X, (0, 0), (16, 16))))

    compiled = agreeing(run, scaled, whole(16, 16), whole(16, 16, dtype=np.float32, seed=1), poisoned(16, 16))
    assert len(named(compiled.module("schedule"), "arith.fma")) == count


def test_a_loop_of_scaled_sums_can_still_be_split(run_sm_90):
    def scaled(A, X, C):
        for i in te.grid(1):
            acc = te.zeros((64, 64), te.float32)
            for k in range(3):
                a = te.load(A, (k * 64, i), (64, 64))
                acc = acc + te.dot(a, a) * X[k]
            te.store(C, (0, 0), acc)

    compiled = agreeing(run_sm_90, scaled, whole(192, 64), np.float32([2, -1, 3]), poisoned(64, 64), split=2)
    assert named(compiled.module("tile"), "arith.fma") and named(compiled.module("tile"), "cluster.sum")
