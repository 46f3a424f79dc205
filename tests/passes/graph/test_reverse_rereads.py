import numpy as np

import tileexplore as te
from tests.passes.data import poisoned, whole
from tests.passes.oracle import after, agreeing, named
from tests.passes.running import cases


def two_passes(X, Y, start, stop, *, step=64, shift=0, in_place=False):
    for i in te.grid(2):
        top = te.float32(-9)
        for n in range(start, stop, step):
            top = te.maximum(top, te.max(te.load(X[i], (n,), (64,))))
        for n in range(start, stop, step):
            x = te.load(X[i], (n + shift,), (64,))
            te.store((X if in_place else Y)[i], (n,), x - top + te.arange(64).astype(te.float32))


def problem():
    return whole(2, 301, dtype=np.float32), np.zeros((2, 301), np.float32)


def steps(compiled):
    return [loop.operand("step").value for loop in named(after(compiled, "reverse-rereads"), "scf.for")]


def bounded(function, start, stop):
    """Only a loop whose start is known to be modest is turned round."""
    return function, *problem(), np.int32(start), stop


@cases(
    "start stop step",
    sm_90=[(0, 301, 64), (3, 3, 64), (250, -1, -64), (-70, 200, 96)],
    thorough=[
        (0, 256, 64),
        (0, 257, 64),
        (9, 0, 64),
        (0, 1, 64),
        (5, -(2**63), 64),
        (0, 9, -64),
        (192, 0, -64),
    ],
)
def test_the_second_pass_starts_where_the_first_ended(run, start, stop, step):
    assert steps(agreeing(run, *bounded(two_passes, start, stop), step=step)) == [step, -step]


@cases("shift in_place", sm_90=[(0, True), (5, False)])
def test_it_may_write_its_own_window_or_another_tensor(run, shift, in_place):
    compiled = agreeing(run, *bounded(two_passes, 0, 301), shift=shift, in_place=in_place)
    assert steps(compiled) == [64, -64]


@cases("step shift in_place", sm_90=[(32, 0, False), (64, 5, True), (64, -64, True)])
def test_iterations_that_meet_keep_their_order(run, step, shift, in_place):
    compiled = agreeing(run, *bounded(two_passes, 0, 301), step=step, shift=shift, in_place=in_place)
    assert steps(compiled) == [step, step]


@cases("sums", sm_90=[False, True])
def test_a_loop_that_carries_a_value_or_reads_afresh_keeps_its_order(run, sums):
    def passes(X, Y, Z):
        for i in te.grid(2):
            total = te.float32(0)
            for n in range(0, 301, 64):
                total = total + te.sum(te.load(X[i], (n,), (64,)))
            for n in range(0, 301, 64):
                x = te.load((X if sums else Y)[i], (n,), (64,))
                te.store(Z[i], (n,), x + total)
                if sums:
                    total = total + te.max(x)

    assert steps(agreeing(run, passes, *problem(), poisoned(2, 301, dtype=np.float32))) == [64, 64]


def test_arguments_that_overlap_keep_the_order():
    x = whole(2, 309, dtype=np.float32)
    compiled = te.kernel(two_passes).compile(x[:, 8:], x[:, :-8], np.int32(0), np.int32(301), target="sm_90")
    assert steps(compiled) == [64, 64]
