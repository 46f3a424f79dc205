"""Ranks in one process: their hosts, symmetric memory, delivery and traffic."""

import threading
from dataclasses import replace

import numpy as np
import pytest

from tests.sim.concurrent.signals import SEEDS, Signalling, ints, on_ranks
from tests.sim.programs import TRUE
from tileexplore.errors import ArgumentError
from tileexplore.ir.core import Op, Region
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.simulator import simulate
from tileexplore.sim.world import World


def test_the_seed_orders_the_ranks_and_a_synchronisation_point_gathers_values():
    def order(seed):
        world, seen = World(4, seed), []
        gathered = world.run(lambda rank: (seen.append(rank), world.meet(rank, "sum", rank * 2))[1])
        assert gathered == [[0, 2, 4, 6]] * 4
        return tuple(seen)

    assert order(1) == order(1)
    assert len({order(seed) for seed in range(8)}) > 3


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_ends_every_rank(error):
    def main(rank):
        if rank.rank == 1:
            raise error("lost")
        with rank.call() as k:
            k.wait("flags", 0)

    threads = threading.active_count()
    with pytest.raises(error) as caught:
        on_ranks(3, main)
    assert getattr(caught.value, "rank", None) == (1 if error is ValueError else None)
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    ("meetings", "expected"),
    [
        (["barrier", "gather"], "rank 1 waits for all ranks to meet for gather"),
        (["a", None], "finished: rank 1"),
    ],
)
def test_ranks_that_miss_a_synchronisation_point(meetings, expected):
    world = World(2)
    with pytest.raises(Fault, match=expected):
        world.run(lambda rank: meetings[rank] and world.meet(rank, meetings[rank]))


def test_misuse():
    world = World(2)
    with pytest.raises(ArgumentError, match="while its ranks are running"):
        world.meet(0, "barrier")
    with pytest.raises(ArgumentError, match=r"int32 \(1,\) on rank 0, int32 \(2,\) on rank 1"):
        world.run(lambda rank: world.share(rank, ints(rank + 1)))
    with pytest.raises(ArgumentError, match="delivery"):
        World(2, delivery="soon")
    k = Signalling(data=ints(1))
    k.get("data", 0, on=0)
    with pytest.raises(ArgumentError, match="data must be a symmetric tensor"):
        k.run()


def test_traffic_counts_data_in_the_direction_it_moves():
    def main(rank):
        with rank.call() as k:
            k.put("out", k.tid, k.get("out", k.tid, on=rank.rank))
            if rank.rank == 0:
                k.put("data", k.tid, 1, on=1)
                with k.only(k.tid < 3):
                    k.get("data", k.tid, on=2)
            k.do("red.global", k.address("flags", 0, on=2), TRUE, 1, combine="add")
            k.signal("flags", 1, on=rank.right)

    world = World(3)
    assert on_ranks(3, main, world=world)[2]["flags"].tolist() == [96, 1, 0, 0]
    assert world.traffic.tolist() == [[0, 128, 128], [0, 0, 128], [12, 0, 0]]


@pytest.mark.parametrize(
    ("delivery", "fence", "landed"),
    [("early", None, 1), ("late", None, 0), ("late", "gpu", 0), ("late", "system", 1)],
)
def test_a_late_write_lands_at_a_system_fence(delivery, fence, landed):
    arrays, seen = {}, []

    def main(rank):
        arrays[rank.rank] = rank.arrays["data"]
        rank.world.meet(rank.rank, "start")
        if rank.rank == 0:
            with rank.call() as k:
                k.put("data", k.tid, 1, on=1)
                k.fence(fence or "block")
                k.store("tile", 0, 0)  # for the observer

    on_ranks(2, main, world=World(2, delivery=delivery, observe=lambda _: seen.append(arrays[1][0])))
    assert (seen, arrays[1].sum()) == ([landed], 32)


def test_views_of_symmetric_memory_keep_their_bounds():
    def shift(count):
        world = World(2)

        def main(rank):
            world.share(rank, array := ints(11))
            k = Signalling(part=array[3:8])
            with k.only(k.tid < count):
                k.put("part", k.tid, rank + 1, on=1 - rank)
            world.simulate(rank, k.module(), [array[3:8]])
            return array

        return world.run(main)

    assert shift(5)[0].tolist() == [0] * 3 + [2] * 5 + [0] * 3
    with pytest.raises(Fault, match="out of bounds: byte 20 of `part` on rank"):
        shift(6)


@pytest.mark.parametrize("size", [0, 8])
def test_an_empty_tensor_is_symmetric_too(size):
    world = World(2)

    def main(rank):
        world.share(rank, array := ints(size))
        k = Signalling(part=array[:0])
        k.put("part", 0, 1, on=1 - rank)
        world.simulate(rank, k.module(), [array[:0]])

    with pytest.raises(Fault, match="out of bounds: byte 0 of `part` on rank"):
        world.run(main)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_host_that_reads_what_a_peer_writes_needs_the_wait(seed):
    def main(rank, waits):
        with rank.call() as k:
            k.put("data", k.tid, 1, rank.right)
            k.signal("flags", 0, on=rank.right)
            if waits:
                k.wait("flags", 0)
        rank.world.touch(rank.rank, rank.arrays["data"])

    on_ranks(2, lambda rank: main(rank, True), seed)
    with pytest.raises(Fault, match=r"data\[0\] on rank .: read before its signal") as caught:
        on_ranks(2, lambda rank: main(rank, False), seed)
    assert {party.block for party in caught.value.parties} == {0, None}


@pytest.mark.parametrize("fails", [False, True])
def test_a_collective_sees_and_changes_the_arrays(fails):
    k = Signalling(x=ints(32))
    k.put("x", k.tid, k.get("x", k.tid) + 1)
    module = k.module(launches=2)
    host, function = module.region.ops
    *ops, launch = host.region.ops
    body = Region(host.region.params, (*ops, Op("mesh.clear", host.region.params), launch))
    module = replace(module, regions=(Region((), (replace(host, regions=(body,)), function)),))

    def collective(item):
        k.arrays["x"] *= 10 + item.positions[0]
        if fails:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) if fails else np.errstate():
        simulate(module, [k.arrays["x"]], collective=collective)
    assert (k.arrays["x"] == (0 if fails else 11)).all()
