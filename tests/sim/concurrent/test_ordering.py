"""Litmus tests: which patterns hand data from one block or rank to another, by the PTX memory model."""

import numpy as np
import pytest

from tests.sim.concurrent.signals import SEEDS, Signalling, ints, on_ranks
from tests.sim.programs import TRUE, line_of
from tileexplore import dtypes as dt
from tileexplore.ir.core import Constant
from tileexplore.ir.types import I32, ScalarType
from tileexplore.sim.checked.faults import Fault

RELAXED, GPU, BLOCK = {"order": "relaxed"}, {"scope": "gpu"}, {"scope": "block"}


def outcome(run):
    try:
        run()
    except Fault as fault:
        return f"{fault.kind}: {fault.message}"
    return "ordered"


def send(k, on, fence, signal):
    k.put("data", k.tid, k.tid + 1, on)
    if fence:
        k.fence(fence)
    k.signal("flags", 0, on=on, **signal)


def receive(k, wait, fence):
    k.wait("flags", 0, **wait)
    if fence:
        k.fence(fence)
    k.put("out", k.tid, k.get("data", 31 - k.tid))


@pytest.mark.parametrize(
    ("before", "signal", "wait", "after", "between_blocks", "between_ranks"),
    [
        (None, {}, {}, None, "ordered", "ordered"),
        ("system", RELAXED, RELAXED, "system", "ordered", "ordered"),
        (None, RELAXED, {}, None, "the signal does not release it", "the signal does not release it"),
        (None, {}, RELAXED, None, "the wait does not acquire it", "the wait does not acquire it"),
        (None, RELAXED, RELAXED, None, "release it, and the wait", "release it, and the wait"),
        (None, GPU, {}, None, "ordered", "signal releases at gpu scope, which does not reach another rank"),
        (None, {}, GPU, None, "ordered", "wait acquires at gpu scope"),
        ("gpu", RELAXED, {}, None, "ordered", "signal releases at gpu scope"),
        ("system", RELAXED | GPU, {}, None, "ordered", "signal releases at gpu scope"),
        (None, {}, RELAXED, "gpu", "ordered", "wait acquires at gpu scope"),
        (None, BLOCK, {}, None, "does not reach another block", "signal releases at block scope"),
        (None, {}, RELAXED | BLOCK, "system", "wait acquires at block scope", "wait acquires at block scope"),
    ],
)
def test_passing_a_message(before, signal, wait, after, between_blocks, between_ranks):
    k = Signalling(blocks=2, data=ints(32), out=ints(32), flags=ints(1))
    with k.in_block(0):
        send(k, None, before, signal)
    with k.in_block(1):
        receive(k, wait, after)

    def main(rank):
        with rank.call() as k:
            receive(k, wait, after) if rank.rank else send(k, 1, before, signal)
        assert not rank.rank or rank.arrays["out"].tolist() == list(range(32, 0, -1))

    for seed in SEEDS:
        for found, expected in (
            (outcome(lambda seed=seed: k.run(seed=seed)), between_blocks),
            (outcome(lambda seed=seed: on_ranks(2, main, seed)), between_ranks),
        ):
            assert expected in found
            assert found.startswith(("ordered", "fence: missing fence for data["))


@pytest.mark.parametrize("late", ["write", "fence", "barrier"])
def test_a_release_covers_only_what_is_before_it(late):
    k = Signalling(64, 2, data=ints(64), flags=ints(1))
    with k.in_block(0):
        if late == "fence":
            k.fence()
        if late != "write":
            k.put("data", k.tid, 1)
        with k.only(k.tid < 1):
            k.update("flags", 0, order="relaxed" if late == "fence" else "release")
        if late == "write":
            k.sync()
            k.put("data", k.tid, 1)
    with k.in_block(1):
        k.wait("flags", 0)
        k.get("data", k.tid)
    expected = "fence: missing fence for data" if late == "fence" else "race: race on data"
    assert all(expected in outcome(lambda seed=seed: k.run(seed=seed)) for seed in SEEDS)


@pytest.mark.parametrize(("readers", "expected"), [(1, "ordered"), (2, "race")])
def test_an_acquire_needs_a_barrier_to_reach_other_threads(readers, expected):
    k = Signalling(blocks=2, data=ints(32), flags=ints(1))
    with k.in_block(0):
        send(k, None, None, {})
    with k.in_block(1):
        with k.only(k.tid < 1):
            k.new("atomic.wait", I32, k.at("flags"), 1, compare="eq", order="acquire", scope="gpu")
        k.load("data", k.tid + 7, mask=k.tid < readers)
    assert outcome(k.run).startswith(expected)


@pytest.mark.parametrize(("order", "expected"), [("acquire", "ordered"), ("relaxed", "race")])
def test_one_warp_signals_another(order, expected):
    k = Signalling(64, flags=ints(1))
    with k.only(k.tid < 1):
        k.new("atomic.wait", I32, k.at("flags"), 1, compare="eq", order=order, scope="block")
        k.load("tile", 0)
    with k.only(k.tid > 62):
        k.store("tile", 0, 5)
        k.update("flags", 0, scope="block")
    assert outcome(k.run).startswith(expected)


@pytest.mark.parametrize(("inner", "expected"), [({}, "ordered"), (RELAXED, "does not release")])
def test_a_chain_from_gpu_scope_to_system_scope(inner, expected):
    def main(rank):
        with rank.call(blocks=3) as k:
            k.put("data", k.block * 32 + k.tid, rank.rank + 1, rank.right)
            k.signal("flags", 0, **GPU, **inner)
            with k.in_block(0):
                k.wait("flags", 0, 3, **GPU)
                k.signal("flags", 1, on=rank.right)
            k.wait("flags", 1)
            k.put("out", k.block * 32 + k.tid, k.get("data", 95 - k.block * 32 - k.tid))
        assert (rank.arrays["out"] == rank.left + 1).all()

    for seed in SEEDS:
        assert expected in outcome(lambda seed=seed: on_ranks(3, main, seed, data=96, out=96, flags=2))


@pytest.mark.parametrize(("count", "expected"), [(3, "ordered"), (2, "read before its signal")])
def test_a_wait_for_too_few_signals_is_caught_under_every_seed(count, expected):
    k = Signalling(blocks=4, data=ints(96), flags=ints(1))
    with k.only(k.block < 3):
        k.put("data", k.block * 32 + k.tid, 1)
        k.signal("flags", 0)
    with k.in_block(3):
        k.wait("flags", 0, count)
        k.load("data", k.tid + k.iota(3, 32))
    assert all(expected in outcome(lambda seed=seed: k.run(seed=seed)) for seed in range(12))


def test_a_wait_sees_nothing_older_than_it_already_follows():
    k = Signalling(blocks=2, out=ints(1), flags=ints(2))
    with k.in_block(0):
        k.set("flags", 0, 1, order="relaxed")
        k.set("flags", 0, 2, order="relaxed")
        k.signal("flags", 1)
    with k.in_block(1):
        k.wait("flags", 1)
        with k.once():
            k.put("out", 0, k.new("atomic.wait", I32, k.at("flags"), 1, compare="ge", order="relaxed", **GPU))
    k.run()
    assert k.arrays["out"][0] == 2


@pytest.mark.parametrize(("how", "expected"), [("signal", "ordered"), ("set", "race")])
def test_an_update_passes_a_release_on_and_a_store_does_not(how, expected):
    k = Signalling(blocks=3, data=ints(32), out=ints(32), flags=ints(1))
    with k.in_block(0):
        send(k, None, None, {})
    with k.in_block(1):
        k.wait("flags", 0, **RELAXED)
        getattr(k, how)("flags", 0, 5, **RELAXED)
    with k.in_block(2):
        receive(k, {"value": 5}, None)
    assert (outcome(k.run) == "ordered") == (expected == "ordered")


@pytest.mark.parametrize("seed", range(6))
def test_a_read_before_its_signal_names_both_ends(seed):
    def main(rank):
        with rank.call() as k:
            if rank.rank == 0:
                k.put("data", k.tid, 0, on=1)  # the value that is there already
                k.signal("flags", 0, on=1)
            else:
                k.get("data", 9)
                k.wait("flags", 0)

    lines = {0: line_of("k.put("), 1: line_of("k.get(")}
    with pytest.raises(Fault, match=r"race on data\[9\] on rank 1: read before its signal") as caught:
        on_ranks(2, main, seed)
    assert {party.rank: party.loc.line for party in caught.value.parties} == lines
    assert (caught.value.buffer, caught.value.address) == ("data", 36)


@pytest.mark.parametrize("acknowledged", [True, False])
@pytest.mark.parametrize("calls", [1, 3])
def test_reusing_a_buffer(calls, acknowledged):
    def main(rank):
        for call in range(calls):
            with rank.call() as k:
                for step in range(call * 3 // calls, (call + 1) * 3 // calls):
                    if acknowledged:
                        k.wait("flags", 1, step)
                    k.put("data", k.tid, step + 1, rank.right)
                    k.signal("flags", 0, on=rank.right)
                    k.wait("flags", 0, step + 1)
                    k.put("out", k.tid, k.get("out", k.tid) + k.get("data", k.tid))
                    k.signal("flags", 1, on=rank.left)
        assert (rank.arrays["out"] == 6).all()

    expected = "ordered" if acknowledged else "overwritten before it has been read"
    assert all(expected in outcome(lambda seed=seed: on_ranks(3, main, seed)) for seed in SEEDS)


@pytest.mark.parametrize(
    ("between", "expected"), [("signal", "ordered"), ("meet", "ordered"), (None, "race")]
)
def test_the_end_of_a_launch_orders_only_its_own_rank(between, expected):
    def main(rank):
        with rank.call() as k:
            k.put("data", k.tid, rank.rank + 1, rank.right)
        if between == "meet":
            rank.world.meet(rank.rank, "barrier")
        elif between:
            with rank.call() as k:
                k.signal("flags", 0, on=rank.right)
                k.wait("flags", 0)
        with rank.call() as k:
            k.put("out", k.tid, k.get("data", k.tid))
        assert expected == "race" or (rank.arrays["out"] == rank.left + 1).all()

    assert all(outcome(lambda seed=seed: on_ranks(3, main, seed)).startswith(expected) for seed in SEEDS)


@pytest.mark.parametrize(
    ("first", "second", "races"),
    [
        ("update", "update", False),
        ("update", "peek", False),
        ("update", "red", False),
        ("peek", "get", False),
        ("update", "get", True),
        ("update", "put", True),
        ("peek", "put", True),
        ("put", "put", True),
    ],
)
@pytest.mark.parametrize("apart", ["block", "tid"])
def test_atomics_race_only_with_ordinary_accesses(first, second, races, apart):
    k = Signalling(blocks=2, flags=ints(1))
    k.fence()
    for number, name in enumerate((first, second)):
        other = k.tid if apart == "block" else k.block
        with k.only(k.apply("eq", getattr(k, apart), number) & (other < 1)):
            if name == "red":
                k.do("red.global", k.at("flags"), TRUE, 1, combine="add")
            else:
                getattr(k, name)("flags", 0, *[1] * (name == "put"))
    assert all(outcome(lambda seed=seed: k.run(seed=seed)).startswith("race") == races for seed in SEEDS)


@pytest.mark.parametrize("writer", [0, 1])
@pytest.mark.parametrize("fence", ["after", "before", "shared"])
def test_tma_needs_a_global_proxy_fence_after_the_acquire(writer, fence):
    k = Signalling(blocks=2, buffers=[("tile", 1024), ("full", 8)], data=ints(32), flags=ints(1))
    tensor_map, full = k.tensor_map("data", (32,)), k.mbarrier("full")
    if fence == "before":
        k.do("fence.proxy.async", space="global")
    with k.in_block(writer):
        send(k, None, None, {})
    with k.in_block(1):
        k.wait("flags", 0)
        if fence != "before":
            k.do("fence.proxy.async", space="global" if fence == "after" else None)
        with k.elected():
            k.do("mbarrier.arrive", full, bytes=128)
            k.do("cp.bulk.load", k.at("tile"), tensor_map, full, 0)
        k.do("mbarrier.wait", full, 0)
    assert outcome(k.run).startswith("ordered" if fence == "after" else "proxy-fence")


@pytest.mark.parametrize("dtype", [dt.int32, dt.uint32, dt.int64, dt.uint64], ids=str)
def test_each_update_gives_what_numpy_does(dtype):
    old, new = np.array([np.iinfo(dtype.dtype).max - 1, 3], dtype.dtype)
    expected = {"set": new, "min": new, "max": old, "and": old & new, "or": old | new, "xor": old ^ new}
    expected |= {"add": (np.array([old]) + new)[0], "cas": old}
    k = Signalling(flags=np.full(9, old), out=np.zeros(9, dtype.dtype))
    with k.once():
        for cell, combine in enumerate([*expected, "cas"]):
            operands = k.at("flags", cell), Constant(3, dtype), Constant(int(old) if cell == 8 else 0, dtype)
            got = k.new("atomic.update", ScalarType(dtype), *operands, combine=combine, **RELAXED, **GPU)
            k.store("out", cell, got)
    k.run()
    assert k.arrays["flags"].tolist() == [*expected.values(), new]
    assert (k.arrays["out"] == old).all()


def test_a_trap_gives_its_message():
    k = Signalling()
    with k.only(k.tid > 30):
        k.do("thread.trap", message="no such flag")
    assert outcome(k.run) == "bounds: no such flag"
