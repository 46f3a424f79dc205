"""Jobs, meshes and tensors, on simulated ranks."""

import functools
import pickle
import re
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import tileexplore as te
from tests.distributed import checks
from tests.distributed.checks import add_wholes, refusal, shift
from tileexplore.bench.cases import make_case

dist = te.distributed
simulate = functools.partial(dist.launch, backend="sim")


def test_a_rank_knows_its_place():
    found = simulate(lambda m, n: (m.rank * n, m.coordinates, m.size, m.shape, m.axes), dict(a=2, b=3), 10)
    assert found[5] == (50, (1, 2), 6, (2, 3), ("a", "b"))
    assert [each[0] for each in found] == [0, 10, 20, 30, 40, 50]


def test_ranks_share_one_compilation(monkeypatch):
    monkeypatch.setattr(shift, "_compilations", {})
    simulate(checks.check_shift, 3, seed=2)
    assert len(shift._compilations) == 1


@pytest.mark.parametrize("mesh", [1, (3, 1, 2)], ids=str)
def test_collectives(mesh):
    simulate(checks.check_collectives, mesh)


@pytest.mark.parametrize("mesh", [2, pytest.param((2, 2), marks=pytest.mark.thorough)], ids=str)
def test_what_the_gpu_tests_run(mesh):
    simulate(checks.check_everything, mesh)


def test_views_and_writes():
    def main(mesh):
        rows, flags = mesh.symmetric((2, 8), te.float32), mesh.symmetric(4, te.uint64)
        rows[0] = mesh.rank + 1
        shift(rows[0], rows[1], flags[2:], 1)
        return np.asarray(rows)[:, 0].tolist(), flags.numpy().tolist()

    assert simulate(main, 2) == [([1, 2], [0, 0, 1, 0]), ([2, 1], [0, 0, 1, 0])]


def test_ordinary_tensors_mix_with_mesh_tensors():
    torch = pytest.importorskip("torch")

    def main(mesh):
        y = mesh.symmetric(8, te.float32)
        shift(torch.full((8,), mesh.rank + 1.0), y, mesh.symmetric(1, te.uint64), 1)
        return y.numpy()[0]

    assert simulate(main, 2) == [2, 1]


def test_bad_tensors_are_refused():
    def main(mesh):
        tensor = mesh.symmetric(4, te.int8)
        for step, message in [
            (lambda: mesh.shard([1, 2], 0), "got list"),
            (lambda: mesh.shard(np.zeros(3), 0), "must divide evenly"),
            (lambda: mesh.shard(np.zeros(4, complex), 0), "expected a dtype"),
            (lambda: mesh.shard(np.zeros(4), 0, symmetric=1), "True or False"),
            (lambda: mesh.symmetric("N", te.int8), "whole numbers"),
            (tensor.gather, "has no sharding"),
            (lambda: tensor[[0, 1]], "numbers and forward slices"),
            (lambda: tensor[::-1], "numbers and forward slices"),
            (lambda: tensor[4], "cannot index"),
            (lambda: tensor.__setitem__(..., np.ones((2, 4))), "expected int8 of shape (4,)"),
            (lambda: tensor.__setitem__(0, 300), "expected int8"),
        ]:
            assert message in refusal(step)

    simulate(main, 2)


@pytest.mark.parametrize(
    ("versions", "shown"),
    [
        ([(4, te.int32), (8, te.int32)], ["shape (4,)", "shape (8,)"]),
        ([(4, te.int32), (4, te.float32)], ["int32", "float32"]),
        ([(4, te.int32, 0), (4, te.int32)], ["sharding (0,)", "int32"]),
    ],
)
def test_ranks_must_allocate_alike(versions, shown):
    with pytest.raises(te.ArgumentError, match="same collective steps") as caught:
        simulate(lambda mesh: mesh.symmetric(*versions[mesh.rank]), 2)
    assert all(text in line for text, line in zip(shown, caught.value.message.splitlines()[1:], strict=True))


def test_ranks_must_take_steps_in_one_order():
    with pytest.raises(te.SimulationError, match=r"(?s)mesh.barrier\(\).*allocation"):
        simulate(lambda mesh: mesh.symmetric(4, te.int32) if mesh.rank else mesh.barrier(), 2)


@te.kernel
def scribble(Y, axis):
    """To the other rank along an axis of a 2 x 2 mesh."""
    te.store(dist.peer(Y, dist.rank() ^ (2 >> axis)), 0, te.full(4, 1, te.float32))


@pytest.mark.parametrize("read", ["numpy", "bool", "copy"])
def test_the_host_may_not_read_what_a_peer_is_writing(read):
    def main(mesh, waits):
        y, copy = mesh.symmetric(4, te.float32), mesh.shard(np.zeros(4, np.float32), None)
        scribble(y, 0)
        if waits:
            mesh.barrier()
        if read == "copy":
            copy[...], y = y, copy
        return bool(y[0]) if read == "bool" else y.numpy().tolist() == [1] * 4

    assert simulate(main, (2, 2), True) == [True] * 4
    with pytest.raises(te.SimulationError, match="read before its signal"):
        simulate(main, (2, 2), False)


def test_a_gather_orders_only_the_ranks_that_it_moves_data_between():
    def main(mesh, sharding):
        y, other = mesh.symmetric(4, te.float32), mesh.shard(np.zeros(2), sharding)
        scribble(y, 1)
        other.gather()
        return y.numpy()[0]

    assert simulate(main, (2, 2), "y") == [1] * 4
    for sharding in ("x", None):
        with pytest.raises(te.SimulationError, match="read before its signal"):
            simulate(main, (2, 2), sharding)


def test_a_cell_compares_by_its_value():
    def main(mesh):
        flags = mesh.symmetric(3, te.int32)
        flags[1] = 5
        assert (len(flags), [int(cell) for cell in flags], float(flags[1])) == (3, [0, 5, 0], 5.0)
        assert flags[0] == 0 and not flags[0] and flags[1] != flags[2]
        assert (flags == 0).tolist() == [True, False, True]

    simulate(main, 1)


def pair(mesh):
    return mesh.shard(np.ones((8, 16), np.float32), 0), mesh.shard(np.ones((8, 16), np.float32), (None, 0))


@pytest.mark.parametrize("travel", [lambda x: x, lambda x: pickle.loads(pickle.dumps(x))])
def test_tensors_can_be_read_but_not_used_after_their_job(travel):
    x, y = travel(simulate(pair, 2)[1])
    assert x.numpy().shape == (4, 16) and x.mesh.rank == 1
    for step in (lambda: add_wholes(x, y), x.gather, x.mesh.barrier, lambda: x.mesh.symmetric(1, te.int8)):
        assert "has ended" in refusal(step)
    assert (
        "X belongs to a job that has ended"
        in simulate(lambda m: refusal(lambda: add_wholes(x, pair(m)[1])), 2)[0]
    )
    assert (
        "X is on (x=2) and Y on (x=4)" in simulate(lambda m: refusal(lambda: add_wholes(x, pair(m)[1])), 4)[0]
    )


def test_a_rank_cannot_use_anothers_tensors():
    made = {}

    def main(mesh):
        made[mesh.rank] = pair(mesh)
        mesh.barrier()
        return refusal(lambda: add_wholes(*made[1 - mesh.rank]))

    assert "X belongs to rank 1" in simulate(main, 2)[0]


def test_only_the_job_runs_mesh_tensors():
    tuned = te.kernel.autotune(add_wholes, space=dict(warps=[2, 4]))

    def main(mesh):
        x, y = pair(mesh)
        assert 'got backend="reference"' in refusal(lambda: add_wholes(x, y, backend="reference"))
        assert "X lies on a mesh" in refusal(lambda: tuned(x, y))
        assert "X lies on a mesh" in refusal(lambda: add_wholes.compile(x, y).check(x, y))
        assert "X lies on a mesh" in refusal(
            lambda: make_case(add_wholes, lambda _: add_wholes.bind((x, y), {}), [{}])
        )
        add_wholes.compile(x, y)(x, y)
        return y.gather()[0, 0]

    assert simulate(main, 2) == [4, 4]


@pytest.mark.parametrize(
    ("args", "settings", "message"),
    [
        ((shift, 2), {}, "got a kernel"),
        ((2, 2), {}, "got int"),
        ((lambda mesh: (yield), 2), {}, "would not run"),
        ((pair, 2, "more"), {}, "the mesh and 1 more"),
        ((pair, 2), dict(backend="nccl"), "backend must be"),
        ((pair, 2), dict(backend="gloo", seed=1), "seed and delivery are for"),
        ((pair, 2), dict(seed=0.5), "seed must be"),
        ((pair, 2), dict(delivery="soon"), "delivery must be"),
        ((pair, 2), dict(timeout=0), "timeout must be"),
    ],
)
def test_bad_launches(args, settings, message):
    with pytest.raises(te.ArgumentError, match=message):
        dist.launch(*args, **settings)


def test_an_error_ends_the_job_and_names_its_rank():
    def main(mesh):
        _ = 1 / (mesh.rank - 2)
        mesh.barrier()

    before = threading.active_count()
    with pytest.raises(ZeroDivisionError) as caught:
        simulate(main, 4)
    assert (caught.value.rank, caught.value.__notes__) == (2, ["Raised on rank 2"])
    assert threading.active_count() == before
    with pytest.raises(dist.JobError, match="rank 1 ended with SystemExit: 3") as caught:
        simulate(lambda mesh: mesh.rank and sys.exit(3), 2)
    assert caught.value.rank == 1


def spin(mesh, interrupts=False):
    if interrupts:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    while True:
        threading.Event().wait(0.01)


def test_a_timeout_or_an_interrupt_stops_a_rank_that_loops(interruptible):
    before = threading.active_count()
    with pytest.raises(dist.JobError, match=r"(?s)timeout of 0.5 s.*in spin"):
        simulate(spin, 2, timeout=0.5)
    with pytest.raises(KeyboardInterrupt):
        simulate(spin, 2, True)
    assert threading.active_count() == before


def test_it_needs_no_torch(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    simulate(checks.check_add_wholes, 2)
    assert "torch" not in sys.modules
    importers = {
        path.stem
        for path in Path(dist.__file__).parent.glob("*.py")
        if re.search(
            r"^(import|from) (torch|.*(processes|peer_memory|collectives) import)", path.read_text(), re.M
        )
    }
    assert importers == {"processes", "peer_memory", "collectives"}


def test_each_rank_has_its_own_arguments():
    def main(mesh, values):
        values += mesh.rank
        mesh.barrier()
        return values[0]

    assert dist.launch(main, 3, values := np.ones(1), backend="sim") == [1, 2, 3] and values == 1
