import pytest

import tileexplore as te
from tests.passes.oracle import after, agreeing, named
from tests.passes.pipelining.kernels import problem
from tests.passes.running import run_sm_90, thorough  # noqa: F401


def scaled(A, B, C, T, Y, Z, n, *, first=0, step=1, M=64, N=64, stores=False):
    acc = te.zeros((M, N), te.float32)
    for k in range(first, n, step):
        product = te.dot(te.load(A, (k * 16, 0), (M, 64)), te.load(B, (k * 8, 0), (64, N)))
        acc = acc + product * (te.load(T, (k,), (M,))[:, None] * T[k + 9]).astype(te.float32)
        if stores:
            te.store(Z, (0, 0), acc)
    te.store(Y, (0, 0), acc)


def pending(compiled):
    return [wait.attrs["pending"] for wait in named(after(compiled, "schedule-dots"), "tile.mma_wait")]


@pytest.mark.parametrize(
    ("n", "settings"),
    [
        (0, {}),
        (5, {"stages": 4}),
        (8, {"first": 1, "step": 2, "M": 128}),
        thorough(1, {}),
        thorough(-(2**63), {"first": 7}),
        thorough(2, {"first": 7}),
        thorough(9, {"stages": 5, "first": -2}),
    ],
    ids=str,
)
def test_a_second_product_is_in_flight_while_the_first_is_scaled(run_sm_90, n, settings):  # noqa: F811
    assert pending(agreeing(run_sm_90, scaled, *problem(n), **settings)) == [1, 0, 0]


@pytest.mark.parametrize(
    "settings",
    [{"stages": 3}, {"overlap": False}, {"stores": True}, {"M": 128, "N": 192}, {"specialize": False}],
    ids=str,
)
def test_it_needs_stages_registers_and_a_loop_that_only_reads(settings):
    assert pending(te.kernel(scaled).compile(*problem(4), target="sm_90", **settings)) == [0]


def test_ptxas_keeps_both_in_flight():
    compiled = te.kernel(scaled).compile(*problem(4), M=128, N=128, target="sm_90")
    assert pending(compiled) == [1, 0, 0]
    assert not compiled.binary.notes and not compiled.resources.spill_bytes


@pytest.mark.parametrize(("n", "stages"), [(13, 4), (41, 4), (200, 5)])
def test_the_time_model_cuts_the_pairs_and_the_producers_loop_alike(n, stages):
    compiled = te.kernel(scaled).compile(*problem(n), stages=stages, target="sm_90")
    (own,) = compiled.analysis.ledger.launched.values()
    waits = [visit.weight for visit in own.program.compute if visit.step.name == "ring.wait"]
    fills = [visit.weight for visit in own.program.producer if visit.step.name == "ring.acquire"]
    assert len(waits) == len(fills) and sum(waits) == pytest.approx(sum(fills))
