import numpy as np

import tileexplore as te
from tests.passes.data import poisoned, whole
from tests.passes.oracle import agreeing, named
from tests.passes.running import cases


def skips(K, V, O, n, *, writes=False):
    q, acc = te.load(K, (0, 0), (64, 64)), te.zeros((64, 64), te.float32)
    for k in range(n):
        scores = te.dot(q, te.load(K, (k * 64, 0), (64, 64)).T)
        if te.max(scores) > 200:  # only where q meets itself
            if writes:
                te.store(V, (k * 64, 0), q)
            acc = te.dot(scores.astype(te.float16), te.load(V, (k * 64, 0), (64, 64)), acc)
    te.store(O, (0, 0), acc)


def loads_under_a_branch(compiled):
    return [
        load for branch in named(compiled.module("schedule"), "scf.if") for load in named(branch, "tile.load")
    ]


@cases("n", both=[3], thorough=[0, 1])
def test_a_branch_on_a_reduced_scalar_keeps_the_pipeline(run, n):
    compiled = agreeing(run, skips, whole(192, 64), whole(192, 64, seed=1), poisoned(64, 64), n)
    assert not loads_under_a_branch(compiled)
    rings = named(compiled.module("tile"), "ring.new")
    assert sum(ring.attrs["stages"] > 1 for ring in rings) == 2
    assert all(ring.attrs["producer"] == (run.target == "sm_90") for ring in rings)


@cases("n", sm_90=[2])
def test_a_load_stays_after_the_branchs_own_store(run, n):
    arguments = whole(192, 64), whole(192, 64, seed=1), np.zeros((64, 64), np.float32)
    assert loads_under_a_branch(agreeing(run, skips, *arguments, n, writes=True))
