"""The simulator on what the compiler makes."""

from dataclasses import replace

import numpy as np
import pytest

import tileexplore as te
from tests.sim.programs import small_integers
from tileexplore.ir.core import Region
from tileexplore.kernels.matmul import gemm
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.simulator import simulate

# bar.warp.sync is left out: the one before a stage's release orders nothing that wgmma.wait has not.
SYNCHRONIZATION = (
    *("bar.sync", "fence.proxy.async", "mbarrier.init", "mbarrier.arrive", "mbarrier.wait"),
    *("cp.async.commit", "cp.async.wait", "cp.bulk.commit", "cp.bulk.wait"),
    *("wgmma.fence", "wgmma.commit", "wgmma.wait"),
)
SMALL = {"BM": 64, "BN": 64, "BK": 64, "persistent": True}
CONFIGURATIONS = [
    {"target": "sm_80", "stages": 1},
    {"target": "sm_80", "stages": 3, "BM": 128, "BN": 128},
    {"target": "sm_90", "stages": 1},
    {"target": "sm_90", "stages": 3, "BM": 128},
]


def problem(m, n, k):
    a, b = small_integers((m, k), te.bfloat16.dtype, 1), small_integers((k, n), te.bfloat16.dtype, 2)
    return [a, b, np.zeros((m, n), a.dtype)], (a.astype(np.float32) @ b.astype(np.float32)).astype(a.dtype)


def without(op, victim, renamed):
    """`op` with one op inside it deleted. What that passed through goes straight to its users."""
    args = tuple(renamed.get(arg, arg) for arg in op.args)
    if op is victim:
        renamed.update(zip(op.results, args, strict=False))
        return None
    regions = tuple(
        Region(region.params, tuple(filter(None, [without(inner, victim, renamed) for inner in region.ops])))
        for region in op.regions
    )
    return replace(op, args=args, regions=regions)


def case(*values, is_thorough):
    return pytest.param(*values, marks=[pytest.mark.thorough] * is_thorough)


@pytest.mark.parametrize(
    ("options", "seed"),
    [
        case(options, seed, is_thorough=seed != (1, 0, 2, 1)[n])
        for n, options in enumerate(CONFIGURATIONS)
        for seed in range(3)
    ],
    ids=str,
)
def test_a_ragged_gemm_is_clean_under_every_schedule(options, seed):
    arguments, expected = problem(136, 72, 200)
    module = gemm.compile(*arguments, **SMALL | options).module("thread")
    simulate(module, arguments, seed=seed, lockstep=seed == 0, resident_blocks=1 + seed)
    np.testing.assert_array_equal(arguments[2], expected)


@pytest.mark.parametrize(
    "options", [case(options, is_thorough=options["stages"] == 1) for options in CONFIGURATIONS], ids=str
)
def test_deleting_any_barrier_wait_or_fence_is_caught(options):
    # Sized so that each one is needed: a block takes several tiles, and a ring is reused within each.
    # (With some tiles a thread refills only elements that it read itself, and one barrier is spare.)
    arguments, _ = problem(256, 64, 256)
    module = gemm.compile(*arguments, **SMALL | options).module("thread")
    victims = [op for op in module.walk() if op.name in SYNCHRONIZATION]
    assert len(victims) >= 5
    missed = []
    for seed, victim in enumerate(victims):
        try:
            simulate(without(module, victim, {}), arguments, seed=seed, resident_blocks=1)
        except Fault as fault:
            assert fault.parties and all(party.loc for party in fault.parties), str(fault)
        else:
            missed.append((seed, victim.name, victim.loc.line))
    assert not missed


@te.kernel
def transpose(X, Y, *, wait=True, barrier=True):
    for _ in te.grid(1):
        staged = te.shared((32, 32), te.float32)
        te.copy_async(staged, X, (0, 0))
        if wait:
            te.wait()
        if barrier:
            te.barrier()
        te.store(Y, (0, 0), te.load(staged, (0, 0), (32, 32)).T)


@pytest.mark.parametrize("mistake", [{}, {"wait": False}, {"barrier": False}], ids=str)
def test_a_users_mistake_is_reported_at_the_users_lines(mistake):
    x, y = small_integers((32, 32), np.float32), np.zeros((32, 32), np.float32)
    options = {"backend": "sim", "target": "sm_80", "sync": "manual", **mistake}
    if not mistake:
        transpose(x, y, **options)
        np.testing.assert_array_equal(y, x.T)
        return
    with pytest.raises(te.SimulationError) as caught:
        transpose(x, y, **options)
    assert (caught.value.kind, caught.value.buffer) == ("race", "staged")
    assert "te.copy_async(staged" in str(caught.value) and "te.load(staged" in str(caught.value)
    assert not y.any()


@te.kernel
def log_of_difference(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], 256)):
        logarithm = te.log(te.load(X, (i * 256,), (256,), fill=2) - 1)
        te.store(Y, (i * 256,), logarithm * 2)


def test_the_first_nan_has_the_users_name():
    x = np.full(1000, 3, np.float32)
    x[600] = 0
    arguments = [x, np.zeros_like(x)]
    with pytest.raises(Fault) as caught:
        simulate(log_of_difference.compile(*arguments).module("thread"), arguments, find_nan=True)
    assert (caught.value.value, caught.value.parties[0].block) == ("logarithm", 2)
    assert "te.log(" in caught.value.loc.text
