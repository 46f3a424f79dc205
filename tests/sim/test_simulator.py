"""Arguments of every form, and the options of `simulate`."""

import numpy as np
import pytest

from tests.sim.programs import TRUE, Kernel
from tileexplore import dtypes as dt
from tileexplore.errors import ArgumentError
from tileexplore.ir.types import I64, ArrayType
from tileexplore.sim import simulator
from tileexplore.sim.checked.faults import Fault


def strided(k, name, index):
    return k.to(index, dt.int64) * k.from_host("host.stride", I64, name, axis=0)


def doubling(x, out, blocks=1, threads=32):
    k = Kernel(threads, blocks, x=x, out=out)
    t = k.block * threads + k.tid
    inside = t < len(out)
    k.store("out", strided(k, "out", t), k.load("x", strided(k, "x", t), mask=inside) * 2, inside)
    return k


@pytest.mark.parametrize(
    "views",
    [
        lambda a: (a[:30], a[40:70]),
        lambda a: (a[89::-3], a[119:89:-1]),
        lambda a: (a[:60:2], a[1:60:2]),
        lambda a: (a[5:35], a[5:35]),
        lambda a: (np.broadcast_to(a[7:8], (30,)), a[40:70]),
        lambda a: (a[:0], a[:0]),
    ],
)
def test_any_strides_and_overlaps(views):
    got, expected = np.arange(120, dtype=np.float32), np.arange(120, dtype=np.float32)
    doubling(*views(got)).run()
    x, out = views(expected)
    out[...] = 2 * x
    np.testing.assert_array_equal(got, expected)


def test_overlapping_arguments_can_race():
    a = np.zeros(40, np.float32)
    with pytest.raises(Fault, match="race on x"):
        doubling(a[:32], a[1:33]).run()


def test_a_gap_between_elements_is_out_of_bounds():
    k = Kernel(x=np.zeros((8, 8), np.int32)[:, :7])
    k.load("x", k.tid)
    with pytest.raises(Fault, match="out of bounds") as caught:
        k.run()
    assert (caught.value.buffer, caught.value.address, caught.value.parties[0].thread) == ("x", 28, 7)


def test_one_instruction_may_reach_two_arguments():
    k = Kernel(x=np.full(32, 1, np.int32), y=np.full(32, 2, np.int32), out=np.zeros(32, np.int32))
    address = k.apply("select", k.tid % 2 > 0, k.at("x", k.tid), k.at("y", k.tid))
    k.store("out", k.tid, k.new("ld.global", k.tid.value.type, address, TRUE, 0, vector=1))
    k.run()
    assert k.arrays["out"].tolist() == [2, 1] * 16


def test_addresses_keep_their_alignment():
    buffer, out = np.zeros(64, np.uint8), np.zeros(1, np.int64)
    for start in range(16):
        k = Kernel(x=buffer[start:], out=out)
        k.store("out", 0, k.at("x"))
        k.run()
        assert out[0] % 256 == buffer[start:].ctypes.data % 256


def test_a_fault_leaves_the_arrays_as_they_were():
    x, out = np.ones(32, np.float32), np.zeros(32, np.float32)
    x.flags.writeable = False
    k = doubling(x, out)
    k.store("x", k.tid, k.load("out", k.tid))
    with pytest.raises(Fault, match=r"read-only argument: x\[0\]"):
        k.run()
    assert not out.any()


def test_an_interrupt_leaves_the_arrays_as_they_were():
    def interrupt(access):
        raise KeyboardInterrupt

    k = doubling(np.ones(32, np.float32), np.zeros(32, np.float32))
    k.store("tile", 0, 1)
    with pytest.raises(KeyboardInterrupt):
        k.run(observe=interrupt)
    assert not k.arrays["out"].any()


@pytest.mark.parametrize("lockstep", [True, False])
def test_chosen_blocks_run_alone(lockstep):
    k = doubling(np.ones(32000, np.float32), np.zeros(32000, np.float32), blocks=1000)
    k.run(blocks=[999, 5, 5], lockstep=lockstep)
    assert k.arrays["out"].reshape(-1, 32).all(axis=1).nonzero()[0].tolist() == [5, 999]
    assert k.arrays["out"].sum() == 128


def test_thousands_of_blocks_with_progress(monkeypatch, capsys):
    x = np.arange(383_999, dtype=np.float32)
    k = doubling(x, np.zeros_like(x), blocks=3000, threads=128)
    monkeypatch.setattr(simulator, "PROGRESS_DELAY", 0)
    k.run(progress=False)
    np.testing.assert_array_equal(k.arrays["out"], 2 * x)
    assert not capsys.readouterr().err
    k.run()
    assert "/3000" in capsys.readouterr().err


@pytest.mark.parametrize("lockstep", [True, False])
def test_an_observer_sees_each_warps_addresses(lockstep):
    k, seen = Kernel(threads=64, buffers=[("tile", 2048)]), []
    k.store("tile", k.tid * 16 + k.iota(2, 1024), k.iota(8), mask=k.tid < 40)
    k.sync()
    with k.only(k.warp > 0):
        k.new("ldmatrix", ArrayType(2, dt.int32), k.at("tile", k.tid % 32 * 32), count=2, transpose=False)
    k.run(observe=seen.append, lockstep=lockstep)
    found = {(a.op.name, a.warp, a.instruction, a.size): a.addresses[a.active].tolist() for a in seen}
    assert len(seen) == 5
    assert found["st.shared", 0, 1, 16] == list(range(1024, 1536, 16))
    assert found["st.shared", 1, 0, 16] == list(range(512, 640, 16))
    assert found["ldmatrix", 1, 0, 16] == list(range(0, 512, 32))


def test_the_seed_orders_the_warps():
    k = Kernel(threads=128)
    k.store("tile", k.tid * 4, 1)

    def order(seed):
        seen = []
        k.run(seed=seed, lockstep=False, observe=lambda access: seen.append(access.warp))
        return tuple(seen)

    assert order(1) == order(1)
    assert len({order(seed) for seed in range(8)}) > 3


@pytest.mark.parametrize(
    "options", [{"blocks": [1]}, {"blocks": 0}, {"timing": "soon"}, {"resident_blocks": 0}]
)
def test_bad_options(options):
    with pytest.raises(ArgumentError, match=next(iter(options))):
        Kernel().run(**options)


@pytest.mark.parametrize("arguments", [[], [np.zeros(4)], [np.zeros((2, 2), np.int32)], [[1, 2]]])
def test_bad_arguments(arguments):
    with pytest.raises(ArgumentError, match="got"):
        simulator.simulate(Kernel(x=np.zeros(4, np.int32)).module(), arguments)
