"""Atomics that give back the old value, against NumPy; and locks, counters and queues built of them."""

import numpy as np
import pytest

import tileexplore as te
from tests.lang.features import everywhere, ops_of, refused
from tests.lang.running import text
from tests.passes.running import run_mostly_on_sm_90  # noqa: F401

UPDATES = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "xchg": lambda old, new: new,
    "cas": lambda old, new: np.where(old == 3, new, old),
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@te.kernel
def each_update(T, X, Old, *, names, shape, shared=False):
    for _ in te.grid(1):
        for row, name in enumerate(names):
            target, compared = T[row], [3] * (name == "cas")
            if shared:
                target = te.shared(40, T.dtype)
                te.store(target, 0, te.load(T[row], 0, 40))
            old = getattr(te, f"atomic_{name}")(target, 3, *compared, te.load(X, 0, shape))
            # Every thread must have its elements, and not just the one that wrote them.
            te.store(Old[row], (0, 0), te.broadcast_to(old, (32, *(shape or (1,)))))
            if shared:
                te.store(T[row], 0, te.load(target, 0, 40))


@pytest.mark.parametrize(
    ("dtype", "shape", "shared"),
    [
        *((dtype, (48,), False) for dtype in ("int32", "uint64", "int8", "float16", "float32", "float64")),
        *((dtype, (), False) for dtype in ("int64", "float32")),
        ("int32", (48,), True),
        ("float32", (), True),
    ],
)
def test_each_update_gives_what_it_found(run, dtype, shape, shared):
    names = tuple(UPDATES)[: 5 if "float" in dtype else 8]
    t, x = (np.tile(np.arange(40) % 7, (len(names), 1)).astype(dtype), (np.arange(48) % 5 - 2).astype(dtype))
    count, want, old = 37 if shape else 1, t.copy(), np.zeros((len(names), 32, *(shape or (1,))), dtype)
    for row, name in enumerate(names):
        want[row, 3 : 3 + count] = UPDATES[name](t[row, 3 : 3 + count], x[:count])
        old[row, :, :count] = t[row, 3 : 3 + count]
    for after, found in everywhere(run, each_update, t, x, old + 1, names=names, shape=shape, shared=shared):
        assert (after == want).all() and (found == old).all()


def test_an_unused_result_changes_nothing():
    def kernel(T, n):
        for _ in te.grid(1):
            old = te.atomic_add(T, 0, 1)
            for _ in range(n):
                old = te.atomic_or(T, 0, 2, mask=n > 2)  # noqa: F841
            te.atomic_max(T, 0, te.arange(8)) if n else None
        return te.atomic_min(T, 0, 1)

    graph = text(kernel, np.zeros(8, np.int32), 3)
    assert graph.count("tile.atomic") == 4 and "sync." not in graph and "fetch" not in graph


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_bitwise_updates_with_no_result(run, dtype):
    @te.kernel
    def kernel(T):
        for i in te.grid(3):
            te.atomic_or(T[0], 0, te.full(4, 1, T.dtype) << i)
            te.atomic_and(T[1], 0, ~(te.full(4, 1, T.dtype) << i))
            te.scatter(T[2], te.arange(7) // 2, 5, combine="xor")

    for (t,) in everywhere(run, kernel, np.full((3, 4), 10, dtype)):
        assert t.tolist() == [[15] * 4, [8] * 4, [10, 10, 10, 15]]


def test_atomics_on_a_dots_result(run):
    @te.kernel
    def kernel(A, T, Old):
        for _ in te.grid(1):
            square = te.dot(te.load(A, (0, 0), (64, 64)), te.load(A, (0, 0), (64, 64)))
            te.atomic_xor(T, (0, 0), square)
            te.store(Old, (0, 0), te.atomic_add(T, (0, 0), square))

    a = np.random.default_rng(0).integers(-2, 3, (64, 64))
    for t, old in everywhere(run, kernel, a.astype(np.int8), *np.ones((2, 64, 64), np.int32)):
        assert (old == a @ a ^ 1).all() and (t == old + a @ a).all()


def test_scatters_hand_out_places_and_fill_a_hash_table(run):
    @te.kernel
    def kernel(Keys, Counts, Sorted, Table):
        for i in te.grid(3):
            keys = te.load(Keys, 40 * i, 40, fill=-1)
            place = te.scatter(Counts, keys % 4, 1, keys >= 0, "add")
            te.scatter(Sorted, (keys % 4, place), keys, keys >= 0)
            slot, pending = keys % 16, keys >= 0
            while te.any(pending):
                found = te.scatter(Table, slot, keys, pending, "cas", expected=-1)
                slot, pending = slot + 1, pending & (found != -1)

    keys = np.random.default_rng(0).permutation(100).astype(np.int32)
    outputs = np.zeros(4, np.int32), np.zeros((4, 25), np.int32), np.full(128, -1, np.int32)
    for counts, by_bin, table in everywhere(run, kernel, keys, *outputs):
        assert (counts == 25).all() and (np.sort(by_bin).T.ravel() == np.arange(100)).all()
        assert sorted(table[table >= 0]) == list(range(100))


@te.kernel
def locked_sum(X, Lock, Total, *, order=None):
    for i in te.grid(len(X)):
        while te.atomic_cas(Lock, 0, 0, 1, order=order) != 0:
            pass
        te.store(Total, 0, te.load(Total, 0, 64) + te.load(X[i], 0, 64))
        te.atomic_xchg(Lock, 0, 0)


def locked_arguments():
    return np.arange(384, dtype=np.float32).reshape(6, 64), np.zeros(1, np.int32), np.zeros(64, np.float32)


def test_a_lock_orders_what_it_guards_however_many_tiles_there_are(run):
    x, *others = locked_arguments()
    for lock, total in everywhere(run, locked_sum, x, *others):
        assert lock == 0 and (total == x.sum(0)).all()
    assert "together" not in locked_sum.latest.functions[0].attrs


def test_a_lock_that_is_too_weak_or_never_free_is_reported():
    with pytest.raises(te.SimulationError, match="missing fence"):
        locked_sum(*locked_arguments(), order="relaxed", backend="sim")
    x, lock, total = locked_arguments()
    for backend, message in (("sim", "deadlock"), ("reference", "never released")):
        with pytest.raises(te.SimulationError, match=message):
            locked_sum(x, lock + 1, total, backend=backend)


def test_tiles_that_poll_must_all_be_resident(run):
    @te.kernel
    def chain(Flags, Sums):
        for i in te.grid(4):
            while i > 0 and te.atomic_cas(Flags, i - 1, 1, 1) != 1:
                pass
            Sums[i] = Sums[i - 1] + i
            te.atomic_add(Flags, i, 1, order="release")

    ((_, sums),) = everywhere(run, chain, *np.zeros((2, 4), np.int32), reference=False)
    assert list(sums) == [0, 1, 3, 6] and chain.latest.functions[0].attrs["together"]


@te.kernel
def queued_split_k(A, B, Next, Done, Parts, C, *, BK=64):
    for _ in te.grid(3):
        job = te.atomic_add(Next, 0, 1)
        while job < 4:
            tile, part, acc = job // 2, job % 2, te.zeros((64, 64))
            for k in range(128 * part, 128 * part + 128, BK):
                acc = te.dot(te.load(A, (64 * tile, k), (64, BK)), te.load(B, (k, 0), (BK, 64)), acc)
            te.store(Parts[tile, part], (0, 0), acc)
            if te.atomic_add(Done, tile, 1) == 1:
                te.store(C, (64 * tile, 0), acc + te.load(Parts[tile, 1 - part], (0, 0), (64, 64)))
            job = te.atomic_add(Next, 0, 1)


def queue_arguments():
    a, b = np.random.default_rng(0).integers(-2, 3, (2, 256, 256)).astype(np.float16)
    counters = np.zeros(1, np.int32), np.zeros(2, np.int32)
    return (
        a[:128],
        b[:, :64],
        *counters,
        np.zeros((2, 2, 64, 64), np.float32),
        np.zeros((128, 64), np.float32),
    )


def test_a_work_queue_with_split_k_counters(run):
    a, b, *others = queue_arguments()
    for *_, c in everywhere(run, queued_split_k, a, b, *others):
        assert (c == a.astype(np.float32) @ b).all()
    assert run.target != "sm_90" or "tma.load" in ops_of(queued_split_k.latest)


def test_a_sweep_passes_a_work_queue():
    results = te.sweep(queued_split_k, *queue_arguments(), BK=[32, 64]).wait().results
    assert [point.status for point in results.points] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("te.atomic_or(X, (0, 0), 1)", "needs a tensor of integers"),
        ("te.atomic_add(X, (0, 0), 1, order='release')", "only an atomic on one 32-bit"),
        ("te.atomic_add(Y, (0, 0), 1, sem='release')", "write order="),
        ("te.scatter(Y[0], te.arange(4), 1, combine='cas')", "needs `expected`"),
    ],
)
def test_errors(line, message):
    refused(line, message)
