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
