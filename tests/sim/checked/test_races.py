"""Each race is found in every interleaving, and the program without it runs clean."""

import pickle
from contextlib import nullcontext
from random import Random

import numpy as np
import pytest

from tests.sim.programs import TRUE, Kernel, line_of
from tileexplore import dtypes as dt
from tileexplore.errors import SimulationError
from tileexplore.sim.checked.faults import Fault

SCHEDULES = [{}, *({"lockstep": False, "seed": seed} for seed in range(6))]


def faults(k, *kinds):
    found = []
    for options in SCHEDULES:
        with pytest.raises(Fault) as caught:
            k.run(**options)
        assert caught.value.kind in kinds, str(caught.value)
        found.append(caught.value)
    return found


def check(k, *kinds):
    """With no kinds, the kernel must run clean."""
    if kinds:
        return faults(k, *kinds)
    return [k.run(**options) for options in SCHEDULES]


def test_a_race_names_both_threads_both_lines_and_the_element():
    k = Kernel(threads=64, buffers=[("first", 16), ("tile", 256)], out=np.zeros(64, np.int32))
    k.store("tile", k.tid * 4, k.tid)
    k.store("out", k.tid, k.load("tile", (k.tid ^ 32) * 4))
    lines = {"writes": line_of('k.store("tile"'), "reads": line_of('k.store("out"')}
    for fault in faults(k, "race"):
        assert {party.action: party.loc.line for party in fault.parties} == lines
        writer, reader = sorted(fault.parties, key=lambda party: party.action, reverse=True)
        assert reader.thread == writer.thread ^ 32
        assert (fault.space, fault.buffer, fault.address) == ("shared", "tile", 1024 + 4 * writer.thread)
        text = str(fault)
        assert f"byte {4 * writer.thread} of `tile`" in text
        assert all(
            f"thread {party.thread} " in text and party.loc.text.strip() in text for party in fault.parties
        )
        assert isinstance(fault, SimulationError) and str(pickle.loads(pickle.dumps(fault))) == text


@pytest.mark.parametrize(
    ("partner", "barrier", "kinds"),
    [(0, None, ()), (1, None, ["race"]), (1, "warp", ()), (32, "warp", ["race"]), (32, "block", ())],
)
@pytest.mark.parametrize("space", ["tile", "out"])
@pytest.mark.parametrize("order", ["write read", "read write", "write write"])
def test_what_each_barrier_orders(order, space, partner, barrier, kinds):
    k, scale = Kernel(threads=64, out=np.zeros(64, np.int32)), 4 if space == "tile" else 1
    k.store(space, k.tid * scale, 0)
    k.sync()
    for action, cell in zip(order.split(), (k.tid, k.tid ^ partner), strict=True):
        k.load(space, cell * scale) if action == "read" else k.store(space, cell * scale, k.tid)
        if barrier:
            k.sync() if barrier == "block" else k.do("bar.warp.sync")
    check(k, *kinds)


def test_random_programs_agree_with_a_brute_force_search():
    """Two accesses race unless one thread makes both, or a barrier that both threads pass lies between."""
    random, verdicts = Random(0), []
    for trial in range(150):
        k, events = Kernel(threads=64, buffers=[("tile", 32)]), []
        k.store("tile", k.tid * 4, 0, mask=k.tid < 8)
        k.sync()
        for _ in range(random.randint(2, 7)):
            action = random.choice(["read", "read", "write", "atomic", "warp", "block"])
            size = 4 if action == "atomic" else random.choice([1, 4, 16])
            start, first = random.randrange(0, 32, size), random.choice([0, 1, 31])
            threads = range(first, first + (1 if action == "write" else random.choice([1, 2])))
            mask = (k.tid >= threads.start) & (k.tid < threads.stop)
            if action == "read":
                k.load("tile", start, size, dt.uint8, mask)
            elif action == "write":
                k.store("tile", start, k.to(k.iota(size), dt.uint8), mask)
            elif action == "atomic":
                k.do("red.shared", k.at("tile", start), mask, 1, combine="add")
            else:
                k.sync() if action == "block" else k.do("bar.warp.sync")
            events.append((action, set(range(start, start + size)), threads))
        racy = False
        for j, (second, cells, threads) in enumerate(events):
            for i, (first, other_cells, others) in enumerate(events[:j]):
                pair, between = {first, second}, {event[0] for event in events[i:j]}
                if (
                    cells & other_cells
                    and pair not in ({"read"}, {"atomic"})
                    and not pair & {"warp", "block"}
                ):
                    apart = any(
                        a != b and (a // 32 != b // 32 or "warp" not in between)
                        for a in threads
                        for b in others
                    )
                    racy |= apart and "block" not in between
        verdicts.append(racy)
        with pytest.raises(Fault, match="race") if racy else nullcontext():
            k.run(**SCHEDULES[trial % 3])
    assert 30 < sum(verdicts) < 120


@pytest.mark.parametrize("modulus", [8, 32])
def test_replicas_may_write_one_value_and_read_it_back(modulus):
    k = Kernel(threads=96, out=np.zeros(96, np.int32))
    k.store("tile", k.tid % modulus * 4, k.tid % modulus)
    k.store("out", k.tid, k.load("tile", k.tid % modulus * 4))
    check(k)
    np.testing.assert_array_equal(k.arrays["out"], np.arange(96) % modulus)
    with k.only(k.warp < 1):
        k.do("bar.warp.sync")
        k.store("tile", 0, 5)
    check(k, "race")


@pytest.mark.parametrize("value", [lambda k: k.tid, lambda k: k.warp])
def test_replicas_may_not_write_different_values(value):
    k = Kernel(threads=64)
    k.store("tile", 0, value(k))
    check(k, "race")


@pytest.mark.parametrize("first", ["read", "write", "atomic"])
@pytest.mark.parametrize("second", ["read", "write", "atomic"])
def test_blocks_share_an_element_only_by_reads_or_by_atomics(first, second):
    k = Kernel(blocks=5, out=np.zeros((2, 4), np.int32))
    for block, action in ((1, first), (3, second)):
        with k.only(k.apply("eq", k.block, block) & (k.tid < 1)):
            if action == "atomic":
                k.do("red.global", k.at("out", 6), TRUE, 1, combine="add")
            else:
                k.load("out", 6) if action == "read" else k.store("out", 6, 1)
    if first == second != "write":
        check(k)
        return
    for fault in faults(k, "race"):
        assert [party.block for party in fault.parties] == [1, 3]
        assert (fault.buffer, fault.address) == ("out", 24) and "out[1, 2]" in str(fault)


def test_blocks_race_even_on_equal_values_but_launches_do_not():
    k = Kernel(blocks=2, out=np.zeros(32, np.int32))
    k.store("out", k.tid, k.load("out", k.tid) + 1)
    check(k, "race")
    k.blocks = 1
    k.run(launches=3)
    assert (k.arrays["out"] == 3).all()
    k = Kernel(blocks=2, out=np.zeros(32, np.int32))
    k.store("out", k.tid, 1)
    check(k, "race")


@pytest.mark.parametrize(
    ("pending", "barrier", "partner", "kinds"),
    [
        (1, False, 0, ()),
        (2, False, 0, ["race"]),
        (1, False, 32, ["race"]),
        (1, True, 32, ()),
        (2, True, 32, ["race"]),
    ],
)
def test_cp_async_groups(pending, barrier, partner, kinds):
    k = Kernel(threads=64, x=np.arange(64, dtype=np.int32))
    for stage in range(2):
        k.do("cp.async", k.at("tile", k.tid * 4 + 256 * stage), k.at("x", k.tid), TRUE, 4, bytes=4)
        k.do("cp.async.commit")
    k.do("cp.async.wait", pending=pending)
    if barrier:
        k.sync()
    k.load("tile", (k.tid ^ partner) * 4)
    check(k, *kinds)
    k.load("tile", k.tid * 4 + 256)
    check(k, "race")


def test_ldmatrix_reads_for_the_whole_warp():
    for synced in (False, True):
        k = Kernel()
        k.store("tile", k.tid * 16, k.iota(4))
        if synced:
            k.do("bar.warp.sync")
        k.new("ldmatrix", k.iota(4).value.type, k.at("tile", k.tid * 16), count=4, transpose=False)
        check(k, *[] if synced else ["race"])


def ring(without="", expected=128):
    """An elected lane of warp 1 feeds warp 0 through one stage."""
    x, buffers = np.arange(128, dtype=np.int32), [("slot", 128), ("full", 8), ("empty", 8)]
    k = Kernel(threads=64, buffers=buffers, x=x, out=np.zeros_like(x))

    def step(name, *args, label="", **attrs):
        if (label or name) != without:
            k.do(name, *args, **attrs)

    with k.only(k.tid < 1):
        step("mbarrier.init", k.at("full"), count=1)
        step("mbarrier.init", k.at("empty"), count=1)
        step("fence.proxy.async")
    step("bar.sync", id=0, threads=64)

    def produce(index):
        step("mbarrier.wait", k.at("empty"), index % 2 ^ 1, label="wait for empty")
        step("mbarrier.arrive", k.at("full"), bytes=expected, label="expect")
        k.do("cp.bulk.load", k.at("slot"), k.tensor_map("x", (32,)), k.at("full"), index * 32)

    def consume(index):
        step("mbarrier.wait", k.at("full"), index % 2, label="wait for full")
        k.store("out", index * 32 + k.tid, k.load("slot", k.tid * 4))
        step("fence.proxy.async", label="fence after the read")
        step("bar.warp.sync")
        with k.elected():
            step("mbarrier.arrive", k.at("empty"), label="release")

    with k.only(k.warp > 0), k.elected():
        k.repeat((0, 4, 1), [], produce)
    with k.only(k.warp < 1):
        k.repeat((0, 4, 1), [], consume)
    return k


def test_a_ring_runs():
    check(k := ring())
    np.testing.assert_array_equal(k.arrays["out"], k.arrays["x"])


@pytest.mark.parametrize(
    ("without", "kinds"),
    [
        ("fence.proxy.async", ["proxy-fence"]),
        ("bar.sync", ["race", "mbarrier"]),
        ("mbarrier.init", ["mbarrier"]),
        ("wait for empty", ["race", "mbarrier"]),
        ("wait for full", ["race", "mbarrier", "uninitialized"]),
        ("fence after the read", ["proxy-fence"]),
        ("bar.warp.sync", ["race"]),
        ("expect", ["deadlock"]),
        ("release", ["deadlock"]),
    ],
)
def test_a_ring_needs_every_step(without, kinds):
    check(ring(without), *kinds)


@pytest.mark.parametrize(("expected", "phrase"), [(144, "16 fewer bytes"), (112, "16 more bytes")])
def test_a_deadlock_says_who_waits_for_what(expected, phrase):
    for fault in faults(ring(expected=expected), "deadlock"):
        consumer, producer = sorted(fault.parties, key=lambda party: party.thread)
        assert (consumer.thread, producer.thread) == (0, 32)
        assert "`full`" in consumer.action and phrase in consumer.action
        assert "`empty`" in producer.action and "0 of 1 arrivals" in producer.action


def test_timing_decides_how_too_few_expected_bytes_show():
    k = Kernel(buffers=[("slot", 256), ("full", 8)], x=np.arange(64, dtype=np.int32))
    full = k.mbarrier("full")
    with k.elected():
        for half in range(2):
            k.do("cp.bulk.load", k.at("slot", 128 * half), k.tensor_map("x", (32,)), full, 32 * half)
        k.do("mbarrier.arrive", full, bytes=128)
    k.do("mbarrier.wait", full, 0)
    k.load("slot", k.tid * 8)
    for timing, kind in (("early", "deadlock"), ("late", "race")):
        with pytest.raises(Fault) as caught:
            k.run(timing=timing)
        assert caught.value.kind == kind


@pytest.mark.parametrize(("barrier", "kinds"), [(False, ["race"]), (True, ())])
def test_one_threads_wait_covers_others_only_through_a_barrier(barrier, kinds):
    k = Kernel(threads=64, buffers=[("slot", 256), ("full", 8)], x=np.arange(64, dtype=np.int32))
    full = k.mbarrier("full")
    with k.only(k.tid < 1):
        k.do("mbarrier.arrive", full, bytes=256)
        k.do("cp.bulk.load", k.at("slot"), k.tensor_map("x", (64,)), full, 0)
        k.do("mbarrier.wait", full, 0)
    if barrier:
        k.sync()
    k.load("slot", k.tid * 4)
    check(k, *kinds)


@pytest.mark.parametrize(
    ("steps", "kinds"),
    [
        ("write fence sync store commit wait sync write", ()),
        ("copy land fence sync store commit wait", ()),
        ("write sync store commit wait", ["proxy-fence"]),
        ("fence write sync store commit wait", ["proxy-fence"]),
        ("copy fence land sync store commit wait", ["proxy-fence"]),
        ("write fence store commit wait", ["race"]),
        ("write fence sync store commit sync write", ["race"]),
        ("write fence sync store wait sync write", ["race"]),
        ("write fence sync store commit wait write", ["race"]),
        ("write fence sync store commit wait sync store commit wait", ["race"]),
        ("write fence sync store commit", ["unfinished"]),
    ],
)
def test_tma_stores(steps, kinds):
    k = Kernel(threads=64, x=np.arange(64, dtype=np.int32), out=np.zeros(64, np.int32))
    for step in steps.split():
        if step == "write":
            k.store("tile", k.tid * 4, k.tid)
        elif step == "copy":
            k.do("cp.async", k.at("tile", k.tid * 4), k.at("x", k.tid), TRUE, 4, bytes=4)
            k.do("cp.async.commit")
        elif step == "land":
            k.do("cp.async.wait", pending=0)
        elif step in ("fence", "sync"):
            k.sync() if step == "sync" else k.do("fence.proxy.async")
        else:
            args = (k.at("tile"), k.tensor_map("out", (64,)), 0) if step == "store" else ()
            with k.only(k.tid < 1):
                k.do(f"cp.bulk.{step}", *args, **{"pending": 0} if step == "wait" else {})
    check(k, *kinds)
    np.testing.assert_array_equal(k.arrays["out"], 0 if kinds else k.arrays["x"])


@pytest.mark.parametrize(
    ("steps", "kinds"),
    [
        ("write proxy sync fence mma commit wait use sync write", ()),
        ("write proxy sync fence mma commit mma commit wait use", ()),
        ("write sync fence mma commit wait", ["proxy-fence"]),
        ("write proxy fence mma commit wait", ["race"]),
        ("write proxy sync mma commit wait", ["wgmma"]),
        ("write proxy sync fence mma commit use wait", ["wgmma"]),
        ("write proxy sync fence mma wait use", ["wgmma"]),
        ("write proxy sync fence mma commit wait use mma commit wait", ["wgmma"]),
        ("write proxy sync fence mma commit sync write wait", ["race"]),
        ("write proxy sync fence mma commit wait write", ["race"]),  # the other warpgroup may still read
        ("write proxy sync fence mma commit", ["unfinished"]),
    ],
)
def test_wgmma(steps, kinds):
    k = Kernel(threads=256, buffers=[("tile", 2048)])
    acc, operand = k.zeros(4), k.descriptor(0, 128, 256, 0)
    for step in steps.split():
        if step == "write":
            k.store("tile", k.tid * 8, k.iota(2, 0))
        elif step in ("fence", "wait"):
            (acc,) = k.pinned(f"wgmma.{step}", acc, **{"pending": 0} if step == "wait" else {})
        elif step in ("mma", "use"):
            acc = k.wgmma(operand, operand, acc, 8) if step == "mma" else acc + 1
        else:
            k.sync() if step == "sync" else k.do("wgmma.commit" if step == "commit" else "fence.proxy.async")
    check(k, *kinds)
