import pytest

import tileexplore as te
from tests.passes.data import names_in
from tests.passes.oracle import after, agreeing, named
from tests.passes.pipelining.kernels import problem
from tests.passes.running import thorough
from tileexplore.sim.simulator import simulate


def attends(A, B, C, T, Y, Z, n, *, M=64, shares=False, third=0):
    """The third dot has this many rows, and its tiles are the last that the producer fills."""
    for i in te.grid(2):
        q, acc = te.load(A, (i * 64, 0), (M, 64)), te.zeros((M, 64), te.float32)
        top = te.zeros((third or 16, 64), te.float32)
        for k in range(n):
            key = te.load(B, (k * 32, 0), (64, 64))
            p = te.minimum(te.abs(te.dot(q, key.T)), 5).astype(te.float16)
            acc = te.dot(p, key if shares else te.load(C, (k * 32, 0), (64, 64)), acc)
            if third:
                top = te.maximum(top, te.dot(te.load(A, (k, 64), (third, 64)), te.load(C, (k, 64), (64, 64))))
        te.atomic_add(Y, (0, 0), acc)
        te.atomic_add(Z, (0, 0), top)


def is_staggered(compiled):
    before, now = (len(named(after(compiled, name), "tile.mma")) for name in ("async-mma", "overlap-dots"))
    return now > before


@pytest.mark.parametrize(
    "n, settings, staggers",
    [
        (3, {"shares": True, "stages": 2, "M": 128}, True),
        (3, {"shares": True, "stages": 1}, False),
        (3, {"third": 64, "stages": 2}, True),
        (3, {"third": 64, "stages": 1}, False),
        (3, {"third": 16}, True),
        thorough(3, {"stages": 1}, True),
        thorough(0, {"shares": True}, True),
        thorough(1, {"shares": True, "M": 192, "warps": 12}, True),
        thorough(3, {"shares": True, "cluster": 2}, True),
    ],
)
def test_the_last_dots_run_late_if_the_producer_can_go_on(run_sm_90, n, settings, staggers):
    compiled = agreeing(run_sm_90, attends, *problem(n), **settings)
    assert is_staggered(compiled) == staggers
    assert ("tile.take_turn" in names_in(compiled)) == ("M" in settings)


@pytest.mark.parametrize("copied", [False, True])
def test_the_barrier_for_an_invariant_operand_is_in_no_warpgroups_turn(run_sm_90, copied):
    def projects(A, B, C, T, Y, Z, n):
        q, acc = te.load(A, (0, 0), (128, 64)), te.zeros((128, 64), te.float32)
        weights = te.load(C, (0, 4), (64, 64)) if copied else te.load(C, (0, 0), (64, 64)) * 2
        for k in range(n):
            acc = te.dot(te.dot(q, te.load(B, (k * 64, 0), (64, 64))).astype(te.float16), weights, acc)
        te.store(Y, (0, 0), acc)

    assert "tile.take_turn" in names_in(agreeing(run_sm_90, projects, *problem(3)))


def test_a_wait_counts_no_mma_sync_among_the_dots_that_may_run_on():
    module = te.kernel(attends).compile(*problem(3), third=16, target="sm_90").module("tile")
    assert {wait.attrs["pending"] for wait in named(module, "tile.mma_wait")} == {0, 1}


def test_the_last_stage_is_not_released_to_the_next_tile_before_its_dot():
    compiled = te.kernel(attends).compile(*problem(3), shares=True, third=16, stages=2, target="sm_90")
    assert is_staggered(compiled)
    simulate(compiled.module("thread"), problem(3), resident_blocks=1)
    assert [op.name for op in named(compiled.module("tile"), "tile.mma_wait", "ring.release")][
        -3
    ] == "tile.mma_wait"
