import numpy as np

import tileexplore as te
from tests.passes.data import poisoned, whole
from tests.passes.oracle import after, agreeing, named
from tests.passes.running import cases


def walks(A, B, C, start, stop, *, step=1, grows=False):
    acc, at, columns = te.zeros((32, 32), te.float32), 64, te.arange(32)[None, :]
    for k in range(start, stop, step):
        a = te.gather(A, (te.arange(32)[:, None], columns))
        acc = te.dot(a, te.load(B, (at, 0), (32, 32)), acc)
        columns = columns + 32
        at = at + (k * 16 if grows else -16)
    te.store(C, (0, 0), acc + at + columns)


def problem():
    return whole(32, 128), whole(128, 32), poisoned(32, 32)


def carried_integers(compiled):
    (loop,) = named(after(compiled, "induction-variables"), "scf.for")
    read = {arg for op in loop.region.ops for arg in op.args}
    return [param for param in loop.region.params[1:] if param.dtype.is_integer and param in read]


@cases("start stop step", sm_80=[(2, 9, 3), (3, 3, 1)], sm_90=[(4, -1, -2)], thorough=[(0, 1, 1), (5, 0, 1)])
def test_an_offset_that_grows_evenly_lets_its_loads_run_ahead(run, start, stop, step):
    compiled = agreeing(run, walks, *problem(), start, stop, step=step)
    assert not carried_integers(compiled)
    assert all(ring.attrs["stages"] > 1 for ring in named(compiled.module("tile"), "ring.new"))
    assert named(compiled.module("tile"), "tile.cp_gather")


@cases("grows", sm_80=[True])
def test_one_that_grows_unevenly_is_still_carried(run, grows):
    assert len(carried_integers(agreeing(run, walks, *problem(), 0, 3, grows=grows))) == 1


@cases("count", sm_90=[5])
def test_a_narrow_offset_wraps_as_it_did(run, count):
    def wraps(X, Y, count):
        at = te.arange(32).astype(te.int8)
        for k in range(count):
            te.store(Y[k], (0,), te.gather(X, (at,)))
            at = at + 96

    assert not carried_integers(agreeing(run, wraps, whole(256), poisoned(5, 32, dtype=np.float16), count))
