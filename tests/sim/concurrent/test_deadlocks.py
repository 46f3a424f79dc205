"""Who waits for whom; full GPUs; and loops that spin."""

import pickle

import pytest

from tests.sim.concurrent.signals import SEEDS, Signalling, ints, on_ranks
from tests.sim.programs import line_of
from tileexplore.sim.checked.faults import Deadlock


def stuck(run):
    with pytest.raises(Deadlock) as caught:
        run()
    assert caught.value.kind == "deadlock"
    return caught.value


def test_a_ring_that_waits_before_it_signals():
    def main(rank):
        with rank.call(blocks=4) as k:
            k.wait("flags", k.block)
            k.signal("flags", k.block, on=rank.right)

    line, fault = line_of("k.signal("), stuck(lambda: on_ranks(3, main))
    assert fault.cycle == ((0, 0), (2, 0), (1, 0))
    assert (len(fault.waiters), len(fault.parties)) == (12, 3)
    waiter = fault.waiters[6]
    assert waiter[:8] == (1, 2, "flags", "flags[2] on rank 1", ">=", 1, 0, ())
    assert [(sender.rank, sender.block, sender.loc.line) for sender in waiter.awaited] == [(0, 2, line)]
    assert "rank 0 waits for rank 2, which waits for rank 1, which waits for rank 0" in str(fault)
    assert "so too blocks 1-3" in str(fault)
    assert (
        str(fault) == str(stuck(lambda: on_ranks(3, main, seed=1))) == str(pickle.loads(pickle.dumps(fault)))
    )


def test_a_rank_that_finishes_without_its_signal_is_found_by_symmetry():
    def main(rank):
        with rank.call() as k:
            if rank.rank != 2:
                k.signal("flags", 0, on=rank.right)
            k.wait("flags", 0)

    fault = stuck(lambda: on_ranks(4, main))
    assert (fault.finished, fault.cycle) == ((0, 1, 2), ())
    assert [(waiter.rank, waiter.awaited) for waiter in fault.waiters] == [(3, ((2, None, None),))]


def test_a_kernel_waits_for_a_rank_that_is_at_a_synchronisation_point():
    def main(rank):
        with rank.call() as k:
            k.signal("flags", 0, on=1)
            if rank.rank:
                k.wait("flags", 0, 3)
        rank.world.meet(rank.rank, "barrier")

    line, fault = line_of(".meet("), stuck(lambda: on_ranks(2, main))
    assert (fault.waiters[0].value, [sender.rank for sender in fault.waiters[0].signalled]) == (2, [0, 1])
    assert (fault.parties[1].rank, fault.parties[1].block, fault.parties[1].loc.line) == (0, None, line)


def grid_barrier(blocks, shared_bytes=0):
    k = Signalling(32, blocks, [("tile", shared_bytes)], data=ints(blocks), out=ints(blocks), flags=ints(1))
    k.put("data", k.block, k.block)
    k.signal("flags", 0, scope="gpu")
    k.wait("flags", 0, blocks, scope="gpu")
    k.put("out", k.block, k.get("data", blocks - 1 - k.block))
    return k


def test_a_barrier_needs_room_for_every_block():
    k = grid_barrier(60)
    k.run()
    assert k.arrays["out"].tolist() == list(range(59, -1, -1))
    fault = stuck(lambda: grid_barrier(8).run(resident_blocks=5))
    assert (len(fault.waiters), len(fault.unstarted[None])) == (5, 3)
    assert tuple(sender.block for sender in fault.waiters[0].awaited) == fault.unstarted[None]
    assert "3 of the 8 blocks cannot start" in str(fault)


def test_an_h100_holds_one_large_block_on_each_of_132_sms():
    assert len(stuck(grid_barrier(133, shared_bytes=120_000).run).unstarted[None]) == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_a_lock_made_of_a_loop(seed):
    k = Signalling(blocks=12, total=ints(1), lock=ints(1))
    with k.once():
        k.spin([], lambda: k.update("lock", 0, 1, combine="cas", order="acquire") > 0)
    with k.once():
        k.put("total", 0, k.get("total", 0) + 1)
    k.set("lock", 0, 0)
    k.run(seed=seed)
    assert k.arrays["total"][0] == 12


@pytest.mark.parametrize("signalled", [True, False])
def test_a_loop_that_counts_its_trips_and_polls_flags_in_turn(signalled):
    def main(rank):
        with rank.call() as k, k.once():
            if rank.rank:
                k.spin([0, 0], lambda at, _: k.peek("flags", at) < 1, lambda at, n: [(at + 1) % 3, n + 1])
            elif signalled:
                k.update("flags", 2, on=1)

    if signalled:
        assert on_ranks(2, main)[1]["flags"][2] == 1
    else:
        cells = {waiter.cell for waiter in stuck(lambda: on_ranks(2, main)).waiters}
        assert cells == {f"flags[{cell}] on rank 1" for cell in range(3)}


def test_a_loop_that_gives_up_is_no_deadlock():
    k = Signalling(out=ints(1), flags=ints(1))
    with k.once():
        k.put("out", 0, *k.spin([0], lambda n: (k.peek("flags", 0) < 1) & (n < 50), lambda n: [n + 1]))
    k.run()
    assert k.arrays["out"][0] == 50


def test_the_culprits_come_before_any_number_of_bystanders():
    def main(rank):
        with rank.call() as k:
            k.wait("flags", 0)
            for other in {10: [11], 11: range(11)}.get(rank.rank, ()):
                k.signal("flags", 0, on=other)

    fault = stuck(lambda: on_ranks(12, main))
    assert [party.rank for party in fault.parties[:2]] == [10, 11] == sorted(rank for rank, _ in fault.cycle)
    assert "It starts with ranks 10-11, which ranks 0-9 can only wait for." in str(fault)
    assert "4 more groups wait here, of ranks 6-9" in str(fault)
