"""What each remote operation means, on simulated ranks and on processes that share a GPU."""

import operator

import numpy as np
import pytest

import tileexplore as te

dist = te.distributed
COMPARISONS = {"==": operator.eq, "!=": operator.ne, ">": operator.gt, ">=": operator.ge}
COMPARISONS |= {"<": operator.lt, "<=": operator.le}


def local(mesh, array):
    return mesh.shard(np.asarray(array), None)


@te.kernel
def who(Out):
    numbers = dist.rank(), dist.rank("x"), dist.rank(-1), dist.ranks(), dist.ranks("x"), dist.ranks(1)
    for place, number in enumerate(numbers):
        Out[place] = number


def test_ranks_count_in_row_major_order():
    def main(mesh):
        who(out := local(mesh, np.zeros(6, np.int64)))
        return out.numpy().tolist()

    assert dist.launch(main, (2, 3), backend="sim") == [[r, r // 3, r % 3, 6, 2, 3] for r in range(6)]


@te.kernel
def halo(X, Left, Sums):
    dist.barrier()
    for _ in te.grid(1):
        te.store(Left, 0, te.load(dist.peer(X, dist.rank() - 1), 0, 8, fill=-1))
        te.atomic_add(dist.peer(Sums, dist.rank() + 1), 0, te.load(X, 0, 8))
    dist.barrier()


def peers_take_loads_and_atomics_and_have_no_cells_outside_the_mesh(mesh):
    whole = np.arange(8 * mesh.size, dtype=np.int32)
    left, sums = local(mesh, np.zeros(8, np.int32)), mesh.symmetric(8, te.int32)
    halo(mesh.shard(whole, 0, symmetric=True), left, sums)
    before = whole.reshape(-1, 8)[mesh.rank - 1]
    np.testing.assert_array_equal(left, before if mesh.rank else -1)
    np.testing.assert_array_equal(sums, before if mesh.rank else 0)


@te.kernel
def exchange(X, Y, Z, *, scope, blocking, SHAPE=(12, 40)):
    dist.barrier()
    for _ in te.grid(1):
        other = dist.rank() ^ 1
        dist.put(Y[1], (-2, 8), X, (0, 0), SHAPE, other, scope=scope, blocking=blocking)
        dist.get(Z.T, (0, 0), X, (1, 4), SHAPE, other, scope=scope, blocking=blocking)
        if not blocking:
            dist.quiet()
        te.store(Z, (0, 0), te.load(Z, (0, 0), (40, 16)) + 1)
    dist.barrier()


def windows_move_the_cells_that_both_tensors_have(mesh):
    whole = np.arange(mesh.size * 10 * 36, dtype=np.int16).reshape(-1, 36)
    x, theirs = mesh.shard(whole, 0, symmetric=True), whole.reshape(-1, 10, 36)[mesh.rank ^ 1]
    want_y, want_z = np.zeros((2, 9, 48), np.int16), np.ones((40, 16), np.int16)
    want_y[1, :8, 8:44] = theirs[2:]
    want_z[:32, :9] += theirs[1:, 4:].T
    for scope, blocking in (("block", True), ("block", False), ("warp", True), ("warp", False)):
        y, z = mesh.symmetric(want_y.shape, te.int16), local(mesh, np.zeros_like(want_z))
        exchange(x, y, z, scope=scope, blocking=blocking)
        np.testing.assert_array_equal(y, want_y)
        np.testing.assert_array_equal(z, want_z)


@te.kernel
def await_each(flags, Out, values):
    for place, compare in enumerate(COMPARISONS):
        dist.signal(flags, place, values[place], rank=dist.rank() ^ 1, combine="set")
        Out[place] = dist.wait(flags, place, compare, 0 if compare in ("!=", "<", ">") else values[place])


def a_wait_ends_on_each_comparison_and_gives_what_it_saw(mesh):
    values = np.array([5, 6, 7, 8, -9, -10])  # no comparison holds of the zeros that the flags start at
    for dtype in (te.int32, te.int64):
        await_each(mesh.symmetric(6, dtype), out := local(mesh, values * 0), local(mesh, values))
        np.testing.assert_array_equal(out, values)


@te.kernel
def update(flags, Old, top):
    for place, combine in enumerate(("add", "min", "max", "and", "or", "xor", "set")):
        Old[place] = dist.atomic(flags, place, combine, top, scope=("block", "gpu", "system")[place % 3])
    Old[7] = dist.atomic(flags, 7, "cas", top, expected=12, order="acquire")
    Old[8] = dist.atomic(flags, 8, "cas", top, expected=13, order="release")
    Old[9] = dist.read(flags, 0, order="relaxed")


def atomics_give_the_old_value_and_mind_the_sign(mesh):
    for dtype in (np.int32, np.uint32, np.int64, np.uint64):
        flags, old = local(mesh, np.full(9, 12, dtype)), local(mesh, np.zeros(10, dtype))
        start, top = np.array([12], dtype), np.array([-6]).astype(dtype)
        update(flags, old, top[0])
        ufuncs = (np.add, np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor)
        np.testing.assert_array_equal(
            flags, np.concatenate([*(f(start, top) for f in ufuncs), top, top, start])
        )
        np.testing.assert_array_equal(old, [12] * 9 + [6])


@te.kernel
def rotate(X, Y, steps, *, across):
    """Each tile passes its row on, again and again, to the next tile or the next rank."""
    for i in te.grid(X.shape[0]):
        row = te.load(X[i], 0, 64)
        for _ in range(steps):
            target = dist.peer(Y, (dist.rank() + 1) % dist.ranks()) if across else Y
            te.store(target[(i + 1) % X.shape[0]], 0, row)
            dist.barrier() if across else dist.grid_barrier()
            row = te.load(Y[i], 0, 64)
            dist.barrier() if across else dist.grid_barrier()
        te.store(X[i], 0, row)


def barriers_serve_grids_of_any_size_in_turn(mesh):
    for tiles, across in ((3, False), (2, True), (5, False)) + ((100, True),) * (mesh.backend == "cuda"):
        whole = np.arange(mesh.size * tiles * 64, dtype=np.float32).reshape(-1, tiles, 64)
        x = local(mesh, whole[mesh.rank])
        rotate(x, mesh.symmetric((tiles, 64), te.float32), 2, across=across)
        np.testing.assert_array_equal(x, np.roll(whole, (2 * across, 2), (0, 1))[mesh.rank])


@te.kernel
def count_under_lock(lock, Total):
    for _ in te.grid(3):
        while dist.atomic(lock, 0, "cas", 1, expected=0, rank=0) != 0:
            pass
        total = dist.peer(Total, 0)
        te.store(total, 0, te.load(total, 0, 40) + 1)
        dist.signal(lock, 0, 0, rank=0, combine="set")
    dist.barrier()


def a_lock_can_be_built_from_atomics(mesh):
    count_under_lock(mesh.symmetric(1, te.int32), total := mesh.symmetric(40, te.int32))
    np.testing.assert_array_equal(total, 0 if mesh.rank else 3 * mesh.size)


@te.kernel
def spread(X, Y):
    for _ in range(2):
        for i in te.grid(dist.ranks()):
            te.atomic_add(dist.whole(Y), i * 4, te.load(dist.whole(X), i * 4, 4) * (dist.rank() + 1))
        te.store(X, 0, te.load(X, 0, 4) + 1)


def the_whole_is_gathered_again_after_a_write_and_summed_into_the_parts(mesh):
    whole, weight = np.arange(4.0 * mesh.size, dtype=np.float32), sum(range(1, mesh.size + 1))
    for sharding in (0, None):
        spread(mesh.shard(whole, 0), y := mesh.shard(np.ones_like(whole), sharding))
        np.testing.assert_array_equal(y.gather(), 1 + weight * (2 * whole + 1))


JOBS = [
    peers_take_loads_and_atomics_and_have_no_cells_outside_the_mesh,
    windows_move_the_cells_that_both_tensors_have,
    a_wait_ends_on_each_comparison_and_gives_what_it_saw,
    atomics_give_the_old_value_and_mind_the_sign,
    barriers_serve_grids_of_any_size_in_turn,
    a_lock_can_be_built_from_atomics,
    the_whole_is_gathered_again_after_a_write_and_summed_into_the_parts,
]


@pytest.mark.parametrize("job", JOBS)
def test_on_simulated_ranks(job):
    dist.launch(job, 2, backend="sim")


@pytest.mark.gpu
@pytest.mark.parametrize("ranks", [2, 4])
def test_on_the_gpu(ranks):
    dist.launch(lambda mesh: [job(mesh) for job in JOBS], ranks, backend="cuda", timeout=100)


@te.kernel
def chain(X, flags):
    for i in te.grid(X.shape[0]):
        dist.wait(flags, 0, "==", i, scope="gpu")
        te.store(X[i], 0, te.load(X[i - 1], 0, 32) + 1)
        dist.signal(flags, 0, scope="gpu")


@pytest.mark.parametrize("backend", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_blocks_of_one_gpu_signal_with_no_mesh_and_must_all_be_resident(backend):
    chain(x := np.zeros((6, 32), np.int32), np.zeros(1, np.int32), backend=backend)
    np.testing.assert_array_equal(x.T, [range(1, 7)] * 32)
    with pytest.raises(te.ArgumentError, match="all 9000 must be resident at once, but the GPU holds"):
        chain(np.zeros((9000, 32), np.int32), np.zeros(1, np.int32), backend=backend)


def test_a_flag_outside_its_tensor_is_a_fault():
    with pytest.raises(te.SimulationError, match="outside flags"):
        chain(np.zeros((1, 32), np.int32), np.zeros(0, np.int32), backend="sim")


def compile_body(body, **options):
    text = f"def kernel(S, F, P, D):\n    dist = te.distributed\n    {body}\n"
    mesh, half = dict(x=2, y=2), te.float16
    tensors = dist.spec((256, 256), half, mesh), dist.spec(8, te.int32, mesh), te.spec((256, 256), half)
    return te.kernel(text).compile(
        *tensors, dist.spec((256, 256), half, mesh, "x", symmetric=False), **options
    )


MISTAKES = {
    "dist.peer(P, 0)": "needs a symmetric tensor, but the tensor P is not one",
    "dist.peer(S, 4)": r"rank 4 is outside the mesh, which is \(2, 2\)",
    "dist.peer(S, (0, 0, 0))": "2 coordinates, got 3",
    "dist.rank('z')": "the mesh's axes are 'x' or 0, 'y' or 1; got 'z'",
    "dist.whole(P)": "needs a sharded argument",
    "te.store(dist.whole(D), (0, 0), 1)": "only te.atomic_add has a meaning",
    "te.atomic_add(dist.whole(D), (0, 0), dist.whole(D)[1, 1])": "both read the whole of D and write to it",
    "dist.put(S, (0, 0), P, (0, 0), 8, 1)": "has 2 axes, but the shape has 1",
    "dist.put(F, 0, P[0], 0, 8, 1)": "equal dtypes, got int32 and float16",
    "dist.put(F, 0, F, 4, 4, 1, signal=F)": r"signal must be \(flags, index\)",
    "dist.get(F, 0, F, 4, 4, 1, scope='thread')": 'scope must be "block" or "warp"',
    "dist.signal(S, (0, 0))": "32-bit or 64-bit integers, but the tensor S is float16",
    "dist.signal(F, 0, 1.5)": "one integer, got 1.5",
    "dist.signal(F, 0, order='acquire')": 'order must be "release" or "relaxed"',
    "dist.wait(F, 0, 'ge', 1)": 'compare must be "==", "!="',
    "dist.atomic(F, 0, 'cas', 1)": "needs `expected`",
    "for i in te.grid(dist.read(F, 0)): pass": "a grid's extents must come from shapes",
    "n = dist.wait(F, 0, '>', 0)\n    for i in te.grid(2): P[i, 0] = n": "do it in that grid",
    "x = S[0, 0]; dist.barrier()\n    for i in te.grid(2): P[i, 0] = x": "S is read here, outside the grid",
}


@pytest.mark.parametrize("body", MISTAKES)
def test_a_mistake_is_refused_at_its_line(body):
    with pytest.raises(te.CompileError, match=MISTAKES[body]) as caught:
        compile_body(body).inspect_ir("schedule")
    assert caught.value.loc.line == 3


def test_an_atomic_on_a_symmetric_tensor_is_atomic_for_other_gpus_too():
    adds = "te.atomic_add(dist.peer(F, 1), 0, te.arange(8)); te.atomic_max(S, (0, 0), 1); "
    adds += "te.atomic_add(P, (0, 0), 1)"
    ptx = compile_body(adds).inspect_ir("ptx")
    assert all(
        word in ptx for word in ("red.sys.global.add.u32", "atom.sys.global.cas", "red.global.add.noftz")
    )


def test_ranks_need_a_mesh():
    with pytest.raises(te.CompileError, match="none is symmetric or sharded"):
        who.compile(te.spec(6, te.int64))


def test_the_schedule_shows_a_collective_only_where_one_is_needed():
    read = "for i in te.grid(2): P[i, 0] = dist.whole(D)[i, 0]"
    steps = [read, read, "D[0, 0] = 1", read, "te.atomic_add(dist.whole(D), (0, 0), 1)"]
    (function,) = compile_body("\n    ".join(steps)).module("schedule").region.ops
    names = [op.name.partition(".")[2] for op in function.region.ops]
    assert names == [
        "all_gather",
        "tile",
        "tile",
        "tile",
        "all_gather",
        "tile",
        "clear",
        "tile",
        "reduce_scatter",
    ]


GEMM = """for _ in te.grid(1):
        acc = te.zeros((64, 64))
        {before}
        for k in range(4):
            {inside}
            a = te.load(S, (0, k * 64), (64, 64))
            {between}
            acc = te.dot(a, te.load(D, (k * 64, 0), (64, 64)), acc)
        te.store(P, (0, 0), acc)"""


@pytest.mark.parametrize(
    "place, expected", [("before", ("tma", True)), ("inside", ("tma", False)), ("between", (None, False))]
)
def test_no_load_of_a_symmetric_tensor_moves_past_a_wait(place, expected):
    lines = dict.fromkeys(("before", "inside", "between"), "") | {place: "dist.wait(F, 0, '>', 0)"}
    load = next(
        op for op in compile_body(GEMM.format(**lines)).module("schedule").walk() if op.name == "tile.load"
    )
    assert (load.attrs.get("copy"), load.attrs.get("stages", 1) > 1) == expected
    assert not load.attrs.get("producer")
