"""Each fence and wait round a gather's stages, a bulk reduction and overlapped dots is needed."""

import pytest

import tileexplore as te
from tests.passes.oracle import named
from tests.passes.pipelining.kernels import backward, gathers, problem
from tileexplore.ir.rewriter import Rewriter
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.simulator import simulate


class Weakener(Rewriter):
    """Deletes one op of Thread IR, or lets one more dot run on past a wait."""

    def __init__(self, victim):
        super().__init__()
        self.victim = victim

    def visit(self, op):
        if op is not self.victim:
            self.keep(op)
        elif op.name == "wgmma.wait":
            self.keep(op.with_attrs(pending=op.attrs["pending"] + 1))


def survivors(module, victims):
    """The positions of those that the simulator does not miss."""
    assert victims
    simulate(module, problem(3))
    found = []
    for position, victim in enumerate(victims):
        try:
            simulate(Weakener(victim).run(module), problem(3))
            found.append(position)
        except Fault:
            pass
    return found


@pytest.fixture(scope="module")
def gathering():
    return te.kernel(gathers).compile(*problem(3), stages=2, target="sm_90").module("thread")


@pytest.fixture(scope="module")
def reducing():
    @te.kernel
    def adds(A, B, C, T, Y, Z, n):
        for k in range(3):
            a, scales = te.load(A, (k * 64, 0), (64, 64)), te.load(T, (k * 64,), (64,))
            te.atomic_add(Y, (k * 32, 0), te.dot(a, a) * scales.astype(te.float32))

    return adds.compile(*problem(3), stages=2, target="sm_90").module("thread")


def in_loops(module, name):
    """Of the loops that wait for stages."""
    loops = [loop for loop in named(module, "scf.for") if named(loop, "mbarrier.wait")]
    return list(dict.fromkeys(op for loop in loops for op in named(loop, name)))


@pytest.mark.parametrize("name", ["fence.proxy.async", "cp.async.arrive", "mbarrier.wait"])
def test_a_gathers_stage(gathering, name):
    assert not survivors(gathering, in_loops(gathering, name))


@pytest.mark.parametrize("name", ["fence.proxy.async", "cp.bulk.wait", "bar.sync"])
def test_a_bulk_reduction(reducing, name):
    assert not survivors(reducing, in_loops(reducing, name))


def test_overlapped_dots():
    module = te.kernel(backward).compile(*problem(3), stages=1, target="sm_90").module("thread")
    waits = named(module, "wgmma.wait")
    assert any(wait.attrs["pending"] for wait in waits) and not survivors(module, waits)


def test_an_operand_that_is_stored_before_a_loop_is_fenced_once():
    @te.kernel
    def halved(A, B, C, T, Y, Z, n):
        a, acc = te.load(A, (0, 0), (64, 64)) / 2, te.zeros((64, 64), te.float32)
        for k in range(n):
            acc = te.dot(a, te.load(B, (k * 64, 0), (64, 64)), acc)
        te.store(Y, (0, 0), acc)

    module = halved.compile(*problem(3), persistent=False, target="sm_90").module("thread")
    assert not in_loops(module, "fence.proxy.async") and not in_loops(module, "bar.sync")
    assert not survivors(module, named(module, "fence.proxy.async"))
