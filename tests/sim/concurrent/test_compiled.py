"""Kernels in the language, compiled and run on simulated ranks."""

import numpy as np
import pytest

import tileexplore as te
from tests.sim.concurrent.signals import SEEDS
from tileexplore import distributed as dist
from tileexplore.sim.checked.faults import Deadlock, Fault


@te.kernel
def shift(X, Y, Out, flags, *, ORDER="release", WAIT=1):
    for i in te.grid(2):
        right = (dist.rank() + 1) % dist.ranks()
        dist.put(Y, i * 128, X, i * 128, 128, right)
        dist.signal(flags, i, rank=right, order=ORDER)
        dist.wait(flags, i, ">=", WAIT)
        te.store(Out, i * 128, te.load(Y, i * 128, 128))


def run_shift(seed, **constants):
    def main(mesh):
        x, out = mesh.shard(np.arange(768, dtype=np.float32), 0), np.zeros(256, np.float32)
        shift(x, mesh.symmetric(256, te.float32), out, mesh.symmetric(2, te.uint64), **constants)
        return out

    return dist.launch(main, 3, backend="sim", seed=seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_ring_shift_and_its_mistakes(seed):
    np.testing.assert_array_equal(np.concatenate(run_shift(seed)), np.roll(np.arange(768), 256))
    with pytest.raises(Fault, match=r"race on Y\[\d+\] on rank .: read before its signal") as caught:
        run_shift(seed, WAIT=0)
    assert {party.loc.text.strip()[:8] for party in caught.value.parties} == {"dist.put", "te.store"}
    with pytest.raises(Fault, match=r"missing fence for Y.*: the signal does not release it"):
        run_shift(seed, ORDER="relaxed")


@te.kernel
def meet_twice(Y):
    for i in te.grid(3):
        dist.barrier()
        te.store(Y, i * 32, te.zeros(32, Y.dtype))
        dist.barrier()


@pytest.mark.parametrize("ranks", [2, 4])
def test_a_barrier_names_the_rank_that_stays_away(ranks):
    def main(mesh):
        y = mesh.symmetric(96, te.float32)
        for _ in range(1 if mesh.rank == 1 else 2):
            meet_twice(y)

    with pytest.raises(Deadlock, match="waits at a barrier for rank 1") as caught:
        dist.launch(main, ranks, backend="sim")
    assert (caught.value.finished, caught.value.cycle) == ((1,), ())


@te.kernel
def reverse(X, Y, flags):
    for i in te.grid(len(X)):
        X[i] = i
        dist.signal(flags, 0, scope="gpu")
        dist.wait(flags, 0, ">=", len(X), scope="gpu")
        Y[i] = X[len(X) - 1 - i]


def test_a_grid_that_waits_for_itself_must_fit_the_gpu():
    def run(tiles):
        x, y = np.zeros((2, tiles), np.int32)
        reverse(x, y, np.zeros(1, np.int32), backend="sim")
        return y.tolist()

    assert run(20) == list(range(19, -1, -1))
    with pytest.raises(te.ArgumentError, match="5000"):
        run(5000)


@te.kernel
def hold(X, flags, tiles):
    for i in te.grid(tiles):
        kept = te.load(X, i * 8192, 8192)
        dist.signal(flags, 0, scope="gpu")
        dist.wait(flags, 0, ">=", tiles, scope="gpu")
        te.store(X, i * 8192, kept + 1)


def test_registers_limit_how_many_tiles_fit():
    x = np.zeros(8192, np.float32)
    used = hold.compile(x, np.zeros(1, np.int32), 1, target="sm_90", warps=4).resources
    if used.registers is None:
        pytest.skip("needs NVRTC")
    fit = 132 * used.blocks_per_sm
    assert fit < 132 * te.hardware.blocks_per_sm("sm_90", 0, used.threads, used.shared_bytes)

    def run(flags):
        with pytest.raises(te.ArgumentError, match=rf"(?s)(?=.*\b{fit}\b).*{fit + 1}"):
            hold(x, flags, fit + 1, backend="sim", target="sm_90", warps=4)

    run(np.zeros(1, np.int32))
    dist.launch(lambda mesh: run(mesh.symmetric(1, te.int32)), 1, backend="sim")


def test_the_reference_leaves_signals_to_the_simulator():
    x, y, flags = *np.zeros((2, 3), np.int32), np.zeros(1, np.int32)
    with pytest.raises(te.ArgumentError, match='use backend="sim"'):
        reverse(x, y, flags, backend="reference")
    result = reverse.compile(x, y, flags).check(x, y, flags)
    assert result and [each.outcome for each in result.stages[:2]] == ["skipped", "ran"]


@te.kernel
def poll(flags, *, SIGNALS):
    for i in te.grid(2):
        if i == 0:
            dist.signal(flags, 0, SIGNALS)
        else:
            while dist.read(flags, 0) < 2:
                pass


def test_a_loop_that_polls():
    poll(np.zeros(1, np.int32), SIGNALS=2, backend="sim")
    with pytest.raises(Deadlock, match=r"loops until flags\[0\] changes from 1"):
        poll(np.zeros(1, np.int32), SIGNALS=1, backend="sim")
