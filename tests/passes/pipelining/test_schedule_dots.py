import pytest

import tileexplore as te
from tests.passes.data import notes_of
from tests.passes.oracle import agreeing, named
from tests.passes.pipelining.kernels import backward, chain, problem
from tests.passes.running import thorough


def pending_counts(compiled):
    return [wait.attrs["pending"] for wait in named(compiled.module("tile"), "tile.mma_wait")]


@pytest.mark.parametrize(
    "n, settings",
    [
        (3, {}),
        (2, {"stages": 1, "M": 128}),
        thorough(0, {}),
        thorough(3, {"specialize": False}),
        thorough(1, {"M": 128}),
    ],
)
def test_five_dots_overlap(run_sm_90, n, settings):
    assert max(pending_counts(agreeing(run_sm_90, backward, *problem(n), **settings))) > 0


@pytest.mark.thorough
def test_three_warpgroups_have_too_few_registers_for_that(run_sm_90):
    compiled = agreeing(run_sm_90, backward, *problem(3), M=192, warps=12, stages=2)
    assert any("too few registers" in note for note in notes_of(compiled, "pipeline"))


def test_ptxas_does_not_serialise_them():
    assert not te.kernel(backward).compile(*problem(3), M=128, target="sm_90").binary.notes


def test_nor_does_it_wait_before_a_carried_sum_is_scaled():
    @te.kernel
    def decays(A, B, C, T, Y, Z, n):
        acc = te.zeros((64, 64), te.float32)
        for k in range(n):
            a = te.load(A, (k * 64, 0), (64, 64))
            te.store(Z, (k * 64, 0), te.dot(a, te.load(B, (k * 64, 0), (64, 64))))
            acc = te.dot(a, te.load(C, (k * 64, 0), (64, 64)), acc * 0.5)
        te.store(Y, (0, 0), acc)

    compiled = decays.compile(*problem(3), target="sm_90")
    assert max(pending_counts(compiled)) > 0 and not compiled.binary.notes


def test_they_run_one_at_a_time_if_asked_to():
    assert not any(pending_counts(te.kernel(backward).compile(*problem(3), target="sm_90", overlap=False)))


@pytest.mark.parametrize("stages", [1, 2])
def test_a_chain_has_one_wait_and_holds_its_stages_until_then(run_sm_90, stages):
    module = agreeing(run_sm_90, chain, *problem(4), stages=stages).module("tile")
    steps = [op.name for op in named(module, "tile.mma", "tile.mma_wait", "ring.release")]
    assert steps == ["tile.mma", "tile.mma", "tile.mma_wait", "ring.release", "ring.release"]


def test_a_stage_with_no_mbarriers_is_kept_while_its_dot_is_in_flight(run_sm_90):
    def mixed(A, B, C, T, Y, Z):
        first = te.dot(te.load(A, (0, 0), (64, 64)), te.load(A, (64, 0), (64, 64)))
        second = te.dot(te.load(B, (0, 0), (64, 64), fill=1), te.load(C, (0, 0), (64, 64), fill=1))
        te.store(Y, (0, 0), first * second)

    module = agreeing(run_sm_90, mixed, *problem(0)[:-1], vector=4).module("tile")
    assert all(len(wait.operands("buffers")) == 2 for wait in named(module, "tile.mma_wait"))
