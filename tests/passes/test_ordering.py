"""No pass lets two accesses to the same memory change places."""

import numpy as np
import pytest

import tileexplore as te
from tests.passes.data import assert_same, names_in, notes_of, ops_of, poisoned, product, whole

dist = te.distributed


@te.kernel
def logs_its_sum(Q, K, V, Log, flags, *, signals):
    q, out = te.load(Q, (0, 0), (64, 64)), te.zeros((64, 64), te.float32)
    for n in range(K.shape[0]):
        te.store(Log[n], (0, 0), out)
        if signals:
            dist.signal(flags, 0)
        else:
            Log[n, 0, 0] = 99
        scores = te.dot(q, te.load(K[n], (0, 0), (64, 64)))
        out = te.dot(scores.astype(te.float16), te.load(V[n], (0, 0), (64, 64)), out)


def logging_problem():
    return whole(64, 64), whole(2, 64, 64), whole(2, 64, 64, seed=1), poisoned(2, 64, 64), np.zeros(1, "i4")


def test_a_store_of_the_second_dots_sum_stays_before_a_later_store():
    q, k, v, log, _ = arguments = logging_problem()
    logs_its_sum(*arguments, signals=False, backend="sim", target="sm_90")
    expected = np.stack([np.zeros((64, 64)), product(product(q, k[0]), v[0])])
    expected[:, 0, 0] = 99
    assert_same(log, expected)
    assert "result is stored" in notes_of(logs_its_sum.latest, "pipeline")[0]


def test_it_stays_before_a_signal_too():
    compiled = logs_its_sum.compile(*logging_problem(), signals=True, target="sm_90")
    touches = [op.name for op in ops_of(compiled) if op.args and op.args[0].name in ("Log", "flags")]
    assert touches == ["tile.store", "sync.signal"]


@pytest.mark.parametrize("second", [te.atomic_add, te.atomic_max])
def test_only_atomics_of_one_kind_may_pass_each_other(second):
    @te.kernel
    def update(X, Y):
        x = te.load(X, 0, 256)
        te.atomic_add(Y, 0, x)
        second(Y, 100, x)

    x, y = whole(256, dtype=np.int32), np.zeros(356, np.int32)
    update(x, y, backend="sim")
    expected = np.pad(x, (0, 100))
    expected[100:] = (np.add if second is te.atomic_add else np.maximum)(expected[100:], x)
    assert_same(y, expected)
    assert ("tile.barrier" in names_in(update.latest)) == (second is te.atomic_max)


def test_a_flag_is_set_before_the_block_adds_to_it():
    @te.kernel
    def restart(flags):
        dist.signal(flags, 40, 5, combine="set")
        te.atomic_add(flags, 0, te.full(64, 1, te.int32))

    names = [op.name for op in ops_of(restart.compile(te.spec((64,), te.int32)))]
    assert "tile.barrier" in names[names.index("sync.signal") : names.index("tile.atomic")]


@te.kernel
def copies_then(X, Y, flags, *, signals):
    S = te.shared((512,), X.dtype)
    te.copy_async(S, X, 0)
    if signals:
        dist.signal(flags, 0)
    te.store(X, 0, te.zeros(512, X.dtype))
    te.wait()
    te.store(Y, 0, te.load(S, 0, 512))


@pytest.mark.parametrize("signals", [False, True])
def test_a_copy_ends_before_its_source_is_overwritten(signals):
    x, y = whole(512, dtype=np.float32), poisoned(512)
    expected = x.copy()
    copies_then(x, y, np.zeros(1, np.int32), signals=signals, backend="sim")
    assert_same(y, expected)
    names = [op.name for op in ops_of(copies_then.latest) if op.name != "tile.splat"]
    assert names[names.index("tile.wait") :][1:3] == [
        "tile.barrier",
        "sync.signal" if signals else "tile.store",
    ]


@pytest.mark.parametrize(
    ("copies", "waits"),
    [
        (["copy(S[0], 0)", "copy(S[1], 1)", "copy(S[0], 2)"], 2),
        (["for k in range(3): copy(S[k % 2], k)"], 2),
        (["copy(S[1], 1)", "for k in range(0, 3, 2): copy(S[0], k)"], 2),
        (["for k in range(2): copy(S[k], 2 - k)"], 1),
        (["for j in range(2):", "    for k in range(2): copy(S[k], 3 - j - k)"], 2),
    ],
)
def test_a_copy_waits_for_an_earlier_one_into_the_same_place_only(copies, waits):
    lines = ["S = te.shared((2, 128), X.dtype)", "copy = lambda to, k: te.copy_async(to, X[k], (0,))"]
    lines += [*copies, "te.store(Y, (0, 0), te.load(S, (0, 0), (2, 128)))"]
    kernel = te.kernel("def k(X, Y):\n  for _ in te.grid(1):\n" + "".join(f"    {x}\n" for x in lines))
    x, y = whole(4, 128, dtype=np.float32), poisoned(2, 128)
    kernel(x, y, backend="sim")
    assert_same(y, x[[2, 1]])
    assert [op.name for op in ops_of(kernel.latest)].count("tile.wait") == waits


@te.kernel
def stale(T, Y, *, reads_whole):
    first = te.load(dist.whole(T) if reads_whole else T, 0, 32)
    for _ in te.grid(1):
        (te.store if reads_whole else te.atomic_add)(T if reads_whole else dist.whole(T), 0, te.arange(32))
    for _ in te.grid(1):
        te.store(Y, 0, first)


def sharded():
    return dist.spec((32,), te.int64, 2, sharding=0, symmetric=False)


@pytest.mark.parametrize("reads_whole", [False, True])
def test_a_load_is_not_repeated_after_a_write_to_the_shard_or_the_whole(reads_whole):
    with pytest.raises(te.CompileError, match="is read here, outside the grid"):
        stale.compile(sharded(), te.spec((32,), te.int64), reads_whole=reads_whole).module("schedule")


def test_the_grid_that_writes_a_shard_may_use_the_whole_as_it_was():
    @te.kernel
    def swap(T):
        theirs = te.load(dist.whole(T), 32 - 32 * dist.rank(), 32)
        for _ in te.grid(1):
            te.store(T, 0, theirs)

    def main(mesh):
        swap(part := mesh.shard(np.arange(64), 0))
        return part.gather()

    assert_same(dist.launch(main, 2, backend="sim")[0], np.roll(np.arange(64), 32))


def test_statements_outside_a_grid_see_each_others_writes_to_a_shard_or_the_whole():
    @te.kernel
    def steps(T, Y):
        te.store(T, 0, te.full(32, dist.rank() + 1, T.dtype))
        te.store(Y[0], 0, te.load(dist.whole(T), 0, 64))
        for _ in te.grid(1):
            Y[2, 0] = 9
        te.atomic_add(dist.whole(T), 0, te.full(64, 10, T.dtype))
        te.store(Y[1], 0, te.load(T, 0, 32))

    def main(mesh):
        steps(mesh.shard(np.zeros(64, np.int64), 0), y := np.zeros((3, 64), np.int64))
        return y[:2]

    assert_same(dist.launch(main, 2, backend="sim")[1], np.repeat([[1, 2], [22, 0]], 32, axis=1))


def test_tma_never_reaches_a_peer():
    @te.kernel
    def remote(A, B, C):
        a, b = te.load(A, (0, 0), (64, 64)), te.load(dist.peer(B, 1), (0, 0), (64, 64))
        te.store(dist.peer(C, 1), (0, 0), a @ b)

    compiled = remote.compile(*[dist.spec((64, 64), te.float16, 2)] * 3, target="sm_90")
    assert [op.args[1].name for op in ops_of(compiled) if op.name in ("tma.load", "tma.store")] == ["A"]
