"""The mesh model against closed forms, the simulator's count of bytes, and times worked out by hand."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

import tileexplore as te
from tileexplore import distributed as dist
from tileexplore.analysis.mesh import engine
from tileexplore.analysis.mesh.model import predict
from tileexplore.analysis.time.rates import RATES as FITTED
from tileexplore.distributed.kernels.parts import product
from tileexplore.errors import ArgumentError
from tileexplore.hardware.gpus import GPUS
from tileexplore.hardware.links import find_links
from tileexplore.lang.meshes import Hidden

US, HALF, SINGLE = 1e-6, te.float16, te.float32
# Round figures: a launch takes 5 µs, a hop 1 µs and 4,000 bytes 1 µs. Only products take an SM any time.
LINKS = {"bandwidth": 4e9, "latency": US, "network_bandwidth": 1e9, "network_latency": 10 * US}
RATES = replace(FITTED, launch_seconds=5 * US, call_seconds=0)
ROUND = GPUS["H100"]._replace(name="round", gigahertz=1e7, dram_terabytes=1e9, tensor_flops=2 * 64**3 / 1e10)


def run(kernel, *args, rates=RATES, links=LINKS, **constants):
    compiled = kernel.compile(*args, **constants)
    places = {hidden: k for k, hidden in enumerate(compiled.graph.hidden, len(compiled.parameters))}
    with patch.object(engine, "gpu_of", (lambda _: ROUND) if rates is RATES else engine.gpu_of):
        return predict(compiled.analysis, places.get(Hidden("rank")), find_links(links), rates)


def flags(mesh, count=64):
    return dist.spec(count, te.uint64, mesh)


def vectors(mesh, length=1000):
    return te.spec(length, SINGLE), dist.spec(length, SINGLE, mesh), flags(mesh)


def ring(ranks, size):
    return size * np.roll(np.eye(ranks, dtype=int), 1, axis=1)


def to_all(ranks, size):
    return size * (1 - np.eye(ranks, dtype=int))


@te.kernel
def shift(X, Y, F, *, WAIT_FIRST=False, COUNT=1):
    for i in te.grid(te.cdiv(len(X), 1024)):
        if WAIT_FIRST:
            dist.wait(F, i, ">=", COUNT)
        dist.put(Y, i * 1024, X, i * 1024, 1024, (dist.rank() + 1) % dist.ranks(), signal=(F, i))
        dist.wait(F, i, ">=", COUNT)


def test_a_put_with_a_signal_takes_its_bytes_and_three_hops():
    trace = run(shift, *vectors(4))
    # The data's hop, the acknowledgement's that the release waits for, and the signal's.
    assert trace.seconds == pytest.approx((5 + 1 + 3) * US)
    assert (trace.traffic() == ring(4, 4000)).all() and (trace.traffic(("signal",)) == ring(4, 8)).all()
    assert sorted((a.source, a.target, a.stalled) for a in trace.arrows) == [
        (r, (r + 1) % 4, True) for r in range(4)
    ]
    assert all((a.sent, a.seen) == pytest.approx((8 * US, 9 * US)) for a in trace.arrows)
    assert (trace.alone, trace.hidden) == (pytest.approx(5 * US), 0)


def test_blocks_share_a_port_and_nodes_are_joined_by_the_network():
    assert run(shift, *vectors(4, 10_000)).seconds == pytest.approx((5 + 10 + 3) * US)
    assert run(shift, *vectors(4), links=LINKS | {"node_size": 2}).seconds == pytest.approx((5 + 4 + 30) * US)
    assert run(shift, *vectors(1)).seconds == pytest.approx(5 * US)


def test_gets_from_one_rank_queue_at_its_port():
    @te.kernel
    def fetch(X, Y, F):
        dist.get(X, 0, Y, 0, 1024, 0)

    trace = run(fetch, *vectors(4))
    assert trace.seconds == pytest.approx((5 + 3 * 1 + 2) * US)
    assert trace.traffic().tolist() == [[0, 4000, 4000, 4000], *[[0] * 4] * 3]


def test_a_barrier_waits_for_the_last_rank_and_a_put_outside_the_mesh_is_dropped():
    @te.kernel
    def late(X, Y, F):
        dist.put(Y, 0, X, 0, 1024, dist.rank() * 9 + 1)
        dist.barrier()

    trace = run(late, *vectors(3))
    assert trace.seconds == pytest.approx((5 + 1 + 2 + 1) * US) and trace.traffic().sum() == 4000
    assert [(arrow.source, arrow.target) for arrow in trace.arrows] == [(0, 1), (0, 2)]


@te.kernel(warps=4)
def both(X, Y, F, A, C, *, SIDE_BY_SIDE):
    for block in te.grid(2):
        if block == 0:
            dist.put(Y, 0, X, 0, 16384, 1 - dist.rank(), signal=(F, 0))
        else:
            if not SIDE_BY_SIDE:
                dist.wait(F, 0, ">=", 1)
            te.store(C, (0, 0), product(A, A, 0, 0, te.zeros((64, 64)), 64))


@pytest.mark.parametrize(("side_by_side", "time", "hidden"), [(True, 5 + 20, 1), (False, 5 + 13 + 20, 0)])
def test_communication_is_hidden_only_beside_work(side_by_side, time, hidden):
    matrices = te.spec((64, 20 * 64), HALF), te.spec((64, 64), SINGLE)
    trace = run(both, *vectors(2, 10_000), *matrices, SIDE_BY_SIDE=side_by_side)
    assert (trace.seconds, trace.alone) == pytest.approx((time * US, 25 * US), rel=1e-3)
    assert trace.communicating == pytest.approx(12 * US) and trace.hidden == pytest.approx(hidden, abs=1e-3)


def test_a_kernel_that_never_synchronises_takes_what_the_time_model_says():
    @te.kernel
    def local(A, C, F):
        for i, j in te.grid(32, 32):
            te.store(C, (i * 128, j * 128), product(A, A, i * 128, j * 128, te.zeros((128, 128)), 64))

    arguments = *[te.spec((4096, 4096), HALF)] * 2, flags(2)
    trace = run(local, *arguments, rates=FITTED)
    assert trace.seconds == pytest.approx(local.latest.analysis.ledger.seconds, rel=0.15)
    assert trace.hidden is None


def library_cases(p, m=72, n=136, k=264):
    """Each kernel's tensors, as (shape, dtype, is symmetric), and its traffic. No extent is a whole tile."""
    own, shared = (lambda *s, t=HALF: (s, t, False)), (lambda *s, t=HALF: (s, t, True))
    marks, v = shared(4 * p, t=te.uint64), 9000
    pieces = np.diff(np.minimum(np.arange(4) * 4096, v))
    summed = 2 * np.bincount(np.arange(3) % p, pieces, p).astype(int)  # the bytes that each rank sums
    return {
        "ring_shift": ([own(v), shared(v), marks], ring(p, 2 * v)),
        "all_gather": ([own(v), shared(p, v), marks], to_all(p, 2 * v)),
        "all_to_all": ([own(p, v), shared(p, v), marks], to_all(p, 2 * v)),
        "reduce_scatter": ([shared(p, v), own(v)], to_all(p, 2 * v)),
        "all_reduce": ([shared(v), shared(v)], to_all(p, np.add.outer(summed, summed))),
        "all_gather_gemm": (
            [own(m, k), own(k, n), own(p * m, n), shared(p * m, k), marks],
            to_all(p, 2 * m * k),
        ),
        "gemm_reduce_scatter": (
            [own(p * m, k), own(k, n), own(m, n), shared(p, m, n, t=SINGLE), marks],
            to_all(p, 4 * m * n),
        ),
    }


def specs(tensors, mesh):
    return [dist.spec(shape, t, mesh) if shared else te.spec(shape, t) for shape, t, shared in tensors]


@pytest.mark.parametrize("name", library_cases(3))
def test_traffic_has_its_closed_form(name):
    tensors, expected = library_cases(3)[name]
    trace = run(getattr(dist.kernels, name), *specs(tensors, 3))
    assert trace.traffic().tolist() == expected.tolist() and not trace.stuck and not trace.guesses


@pytest.mark.parametrize("name", ["all_gather", "all_reduce", "gemm_reduce_scatter"])
def test_tile_batches_change_no_byte_and_little_time(name, monkeypatch):
    scale = {"all_gather": 20, "all_reduce": 60}.get(name)
    tensors, _ = library_cases(3, m=600, n=1096)[name]
    if scale:
        tensors = [((*s[:-1], s[-1] * scale) if t is HALF else s, t, shared) for s, t, shared in tensors]
    arguments, real = specs(tensors, 3), {"rates": FITTED, "links": "nvlink"}
    exact = run(getattr(dist.kernels, name), *arguments, **real)
    monkeypatch.setattr(engine, "_LARGE", 0)
    batched = run(getattr(dist.kernels, name), *arguments, **real)
    assert exact.largest_batch == 1 < batched.largest_batch and not batched.stuck
    for kinds in (("put", "load", "store"), ("signal",)):
        assert (exact.traffic(kinds) == batched.traffic(kinds)).all()
    for site in (site for site in exact.sites if site.number in exact.windows):
        assert sorted(exact.boxes(site).tolist()) == sorted(batched.boxes(site).tolist())
    assert batched.seconds == pytest.approx(exact.seconds, rel=0.1)


@te.kernel
def tangle(X, Y, F):
    """Windows over both edges, peers outside the mesh, and branches and loops that depend on the rank."""
    me = dist.rank()
    for i in te.grid(3):
        to = me + 1
        for turn in range(me + i):
            dist.get(X, (turn * 3 - 2, i * 16), Y[0], (-1, me - 2), (4, 16), to - 3)
            to = (to * 5 + turn) % 7
        if (i ^ me) & 1:
            te.atomic_add(dist.peer(Y, (i % 2, dist.rank(1)))[1], (me, 9 * i), te.full((8, 8), 1.0, SINGLE))
        else:
            te.store(X, (me, i * 16), te.load(dist.peer(Y, 3 - me)[0], (i * 3, 8), (8, 16)))


def test_traffic_is_what_the_simulator_counts():
    from tileexplore.distributed.simulated import run_simulated
    from tileexplore.sim.world import World

    def main(mesh):
        tangle(
            np.zeros((9, 44), np.float32), mesh.symmetric((2, 7, 20), SINGLE), mesh.symmetric(64, te.uint64)
        )

    run_simulated(world := World(4), (("x", 2), ("y", 2)), main)
    trace = run(tangle, te.spec((9, 44), SINGLE), dist.spec((2, 7, 20), SINGLE, (2, 2)), flags((2, 2)))
    assert trace.traffic().tolist() == world.traffic.tolist() and len(np.unique(world.traffic)) > 5


def test_summa_s_traffic_is_what_the_simulator_counts():
    from tileexplore.distributed.simulated import run_simulated
    from tileexplore.sim.world import World

    shapes, small = [(24, 40), (40, 16)], {"BM": 32, "BN": 32, "BK": 32}

    def main(mesh):
        slots = [mesh.symmetric((2, *shape), HALF) for shape in shapes]
        a, b = (np.zeros(shape, np.float16) for shape in shapes)
        dist.kernels.summa(
            a, b, np.zeros((24, 16), np.float32), *slots, mesh.symmetric(16, te.uint64), **small
        )

    run_simulated(world := World(4), (("x", 2), ("y", 2)), main)
    own = [*(te.spec(shape, HALF) for shape in shapes), te.spec((24, 16), SINGLE)]
    slots = [dist.spec((2, *shape), HALF, (2, 2)) for shape in shapes]
    trace = run(dist.kernels.summa, *own, *slots, flags((2, 2), 16), **small)
    assert trace.traffic().tolist() == world.traffic.tolist() and world.traffic[0].tolist() == [
        0,
        1920,
        1280,
        0,
    ]


@pytest.mark.parametrize(
    ("sharding", "adds", "size", "pairs", "time"),
    [
        ("y", False, 4000, [(0, 1), (1, 0), (2, 3), (3, 2)], 5 + 1 + 1 + 5),
        ("y", True, 4000, None, 5 + 5 + 5 + 3 + 1),
        (None, True, 2 * 1000, None, 5 + 5 + 5 + 2 * (0.75 + 1)),
    ],
)
def test_collectives_between_launches(sharding, adds, size, pairs, time):
    @te.kernel
    def use(X, Y, *, ADDS):
        for i in te.grid(2):
            if ADDS:
                te.atomic_add(dist.whole(X), i * 1024, te.load(Y, 0, 1024))
            else:
                te.store(Y, i * 1024, te.load(dist.whole(X), i * 1024, 1024))

    trace = run(use, dist.spec(1000, SINGLE, (2, 2), sharding, False), te.spec(2000, SINGLE), ADDS=adds)
    expected = to_all(4, size) * [[pairs is None or (i, j) in pairs for j in range(4)] for i in range(4)]
    assert (trace.traffic(("collective",)) == expected).all() and trace.seconds == pytest.approx(time * US)


def test_a_deadlock_says_who_waits_for_whom():
    trace = run(shift, *vectors(4), WAIT_FIRST=True)
    assert [(s.rank, s.awaited, s.flag[2], s.holds) for s in trace.stuck] == [
        (rank, {(rank - 1) % 4}, (0,), 0) for rank in range(4)
    ]
    assert not trace.traffic().any()
    short = run(shift, *vectors(2), COUNT=2)
    assert [(s.awaited, s.holds, s.wanted) for s in short.stuck] == [(set(), 1, 2)] * 2


def test_a_barrier_that_one_rank_skips_is_a_deadlock():
    @te.kernel
    def skip(F):
        if dist.rank() != 1:
            dist.barrier()

    assert [(s.rank, s.awaited) for s in run(skip, flags(3)).stuck] == [(0, {1}), (2, {1})]


def test_flags_follow_stores_locks_and_spins():
    @te.kernel
    def relay(F, *, START):
        te.store(F, 0, te.full(2, START, te.uint64))
        while dist.read(F, 0) < 7 + dist.rank():
            pass
        dist.signal(F, 0, 20, rank=dist.rank() + 1, combine="set")
        for _ in te.grid(3):
            while dist.atomic(F, 2, "cas", 1, expected=0, rank=0) != 0:
                pass
            dist.signal(F, 2, 0, rank=0, combine="set")

    trace = run(relay, flags(3), START=7)
    assert not trace.stuck and not trace.guesses
    assert [round(launch.end / US) for launch in trace.launches if launch.tiles == 1] == [5, 6, 7]
    assert [(s.rank, s.holds) for s in run(relay, flags(3), START=6).stuck] == [(0, 6), (1, 6), (2, 6)]


def test_what_depends_on_data_is_named_and_proves_no_deadlock():
    @te.kernel
    def route(X, Y, F, Routes):
        for i in te.grid(4):
            to = Routes[i]
            if to > 0:
                dist.put(Y, 0, X, 0, 1024, to)
            for _ in range(to):
                dist.signal(F, 0, rank=0)
        dist.wait(F, 0, ">=", 100)

    trace = run(route, *vectors(4), te.spec(4, te.int32))
    assert not trace.stuck and (trace.traffic() == to_all(4, 4000)).all()
    words = [" ".join(guess.split()[1:2]) for guess in trace.guesses.values()]
    assert words == ["condition", "rank", "loop's", "wait"]


def test_a_spin_on_a_flag_that_data_wrote_ends():
    @te.kernel
    def spin(F, Data):
        te.store(F, 0, te.load(Data, 0, 2))
        while dist.read(F, 0) < 5:
            pass

    trace = run(spin, flags(2), te.spec(2, te.uint64))
    assert not trace.stuck and "written as data" in " ".join(trace.guesses.values())


def test_what_a_call_refuses_the_model_refuses(monkeypatch):
    with pytest.raises(ArgumentError, match=r"asks for F\[64\] on rank"):
        run(shift, *vectors(2, 65 * 1024))
    with pytest.raises(ArgumentError, match="must be resident at once"):
        run(shift, *vectors(2, 5000 * 1024))
    tensors, _ = library_cases(3)["all_gather"]
    with pytest.raises(ArgumentError, match=r"Y must have the shape \(3, 8\)"):
        run(dist.kernels.all_gather, te.spec(8, HALF), *specs(tensors[1:], 3))
    monkeypatch.setattr(engine, "MOST_STEPS", 50)
    with pytest.raises(ArgumentError, match="follows up to 50 tiles"):
        run(shift, *vectors(2, 30 * 1024))


def test_a_while_loop_carries_a_rank_that_its_condition_does_not_read():
    @te.kernel
    def next_two(X, Y):
        for _ in te.grid(1):
            sent, peer = 0, dist.rank()
            while sent < len(X) // 500:
                sent, peer = sent + 1, (peer + 1) % dist.ranks()
                dist.put(Y, 0, X, 0, 1024, peer)

    traffic = run(next_two, *vectors(4)[:2]).traffic()
    assert (traffic == ring(4, 4000) + np.roll(ring(4, 4000), 1, axis=1)).all()


def test_a_rank_that_a_loop_leaves_behind_is_followed():
    @te.kernel
    def last_only(X, Y):
        for _ in te.grid(1):
            peer = dist.rank()
            for k in range(len(X) // 500):
                peer = (dist.rank() + k) % dist.ranks()
            dist.put(Y, 0, X, 0, 1024, peer)

    assert (run(last_only, *vectors(4)[:2]).traffic() == ring(4, 4000)).all()


@pytest.mark.parametrize("senders", [16, pytest.param(4, marks=pytest.mark.thorough)])
def test_a_slower_link_inside_the_nodes_is_no_gain(senders):
    """Fast links bring a node's ranks to the same far target at once, which must not hold them all back."""
    m, n, k = 512, 1024, 2048
    own = [te.spec(shape, HALF) for shape in ((m, k), (k, n), (16 * m, n))]
    arguments = *own, dist.spec((16 * m, k), HALF, 16), flags(16)
    fast, slow = (
        run(dist.kernels.all_gather_gemm, *arguments, SENDERS=senders, rates=FITTED, links=links).seconds
        for links in ("nvlink", "pcie")
    )
    assert 8 * 2 * m * k / 50e9 < fast <= slow
