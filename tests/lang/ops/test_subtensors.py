"""Slices, masks and run-time choices, against NumPy."""

import numpy as np
import pytest

import tileexplore as te
from tests.lang.features import everywhere, ops_of, refused
from tileexplore.bench.checking.footprints import find_race

RANDOM = np.random.default_rng(0)


def halves(*shape):
    return RANDOM.integers(-2, 3, shape).astype(np.float16)


@te.kernel
def copy_part(X, Y, Length, a, b, c, d):
    for _ in te.grid(1):
        part = X[a:b, c:d]
        te.store(Y[1:][:6, -5:], (-1, 0), te.load(part, (-2, 0), (8, 8), fill=-1))
        Length[0], Length[1], Length[2] = len(part), part.shape[1], part[1:][0, 0]


@pytest.mark.parametrize("bounds", [(2, 5, 1, 4), (-4, 99, -99, -2), (5, 2, 0, 9)])
def test_slices_are_clamped_as_in_numpy(run, bounds):
    x, (a, b, c, d) = np.arange(90, dtype=np.int32).reshape(10, 9), bounds
    part, tile, want = x[a:b, c:d], np.full((8, 8), -1), np.zeros((9, 9), np.int32)
    tile[2 : 2 + len(part), : min(part.shape[1], 8)] = part[:6, :8]
    want[1:7, 4:] = tile[1:7, :5]
    for y, length in everywhere(run, copy_part, x, 0 * want, np.zeros(3, int), *bounds):
        assert (y == want).all() and list(length) == [*part.shape, part[1, 0] if len(part) > 1 else 0]


@te.kernel
def packed_attention(Q, K, V, Starts, Out, *, B=64, D=64):
    for s, h, i in te.grid(len(Starts) - 1, Q.shape[1], 2):
        q, k, v, out = (T[Starts[s] : Starts[s + 1], h] for T in (Q, K, V, Out))
        top, total, acc, rows = -np.inf, 1, te.zeros((B, D)), te.load(q, (i * B, 0), (B, D))
        for j in range(0, len(k), B):
            scores = te.dot(rows, te.load(k, (j, 0), (B, D)).T)
            scores = te.where(j + te.arange(B) < len(k), scores, -np.inf)
            weights, rescale, top, total = te.softmax_online(scores, top, total, scale=0.125)
            acc = te.dot(weights.astype(V.dtype), te.load(v, (j, 0), (B, D)), acc * rescale)
        te.store(out, (i * B, 0), acc / total)


def test_packed_sequences_keep_the_fast_path_and_see_no_neighbour(run):
    starts = np.array([0, 5, 5, 80, 83, 100], np.int32)
    q, k, v = halves(3, 104, 2, 64)
    v[80:83] = v[100:] = np.nan
    want = np.full(q.shape, 7, np.float32)
    for rows in map(slice, starts, starts[1:]):
        weights = np.exp(np.einsum("qhd,khd->hqk", q[rows], k[rows], dtype=np.float32) / 8)
        want[rows] = np.einsum("hqk,khd->qhd", weights / weights.sum(2, keepdims=True), v[rows])
    for (out,) in everywhere(run, packed_attention, q, k, v, starts, np.full_like(q, 7)):
        np.testing.assert_allclose(out, want, atol=5e-3)
    compiled = packed_attention.latest
    if run.target == "sm_90":
        assert {"tma.load", "tma.store", "tile.roles"} <= ops_of(compiled) and "tile.cp_async" not in ops_of(
            compiled
        )
        assert not [path for path, _ in compiled.lowering.fallbacks if path in ("copy", "prefetch")]


@te.kernel
def masked_product(A, B, Where, C):
    for _ in te.grid(1):
        batch, origin, count, depth = Where[0], Where[1], Where[2], Where[3]
        real = te.arange(64)[:, None] < count
        a = te.load(A[batch, 0, :, : 8 * max(depth, 0)], (origin, 0), (64, 64), mask=real)
        te.store(C, (0, 0), te.dot(a, te.load(B, (0, 0), (64, 64))), mask=real)


@pytest.mark.parametrize("where", [(1, 3, 40, 5), (0, -7, 20, 8), (2, 0, 64, 8)])
def test_tma_clips_each_axis_and_an_origin_before_the_tensor(run, where):
    (batch, origin, count, depth), a, b = where, halves(2, 1, 50, 64), halves(64, 64)
    padded = np.zeros((3, 200, 64), np.float32)
    padded[:2, 64:114, : 8 * depth] = a[:, 0, :, : 8 * depth]
    want = np.ones((64, 64), np.float32)
    want[:count] = padded[batch, 64 + origin :][:count] @ b
    for (c,) in everywhere(run, masked_product, a, b, np.array(where), np.ones_like(want)):
        assert (c == want).all()
    assert run.target != "sm_90" or "tile.cp_async" not in ops_of(masked_product.latest)


MASKS = {
    "rows": (lambda i, j, n: i < n, True),
    "box": (lambda i, j, n: (n - 3 >= j) & ~(i <= 2) & (j > 0) & (n > 0), True),
    "scalar": (lambda i, j, n: n > 99, True),
    "triangle": (lambda i, j, n: j <= i, False),
    "stripes": (lambda i, j, n: (i + j) % 3 == 0, False),
}


@te.kernel
def masked(X, Loaded, Stored, Added, n, *, mask):
    for a, b in te.grid(2, 2):
        at, keep = (8 * a, 8 * b), mask(8 * a + te.arange(8)[:, None], 8 * b + te.arange(8), n)
        te.store(Loaded, at, te.load(X, at, (8, 8), fill=-1, mask=keep))
        te.store(Stored, at, te.load(X, at, (8, 8)), mask=keep)
        te.atomic_add(Added, at, te.load(X, at, (8, 8)), keep)


@pytest.mark.parametrize("name", MASKS)
def test_masks(run, name):
    (mask, is_box), x = MASKS[name], np.arange(210, dtype=np.int32).reshape(14, 15)
    keep = mask(*np.indices(x.shape), 11)
    for loaded, stored, added in everywhere(run, masked, x, *np.ones((3, 14, 15), np.int32), 11, mask=mask):
        assert (loaded == np.where(keep, x, -1)).all() and (stored == np.where(keep, x, 1)).all()
        assert (added == 1 + x * keep).all()
    ops = ops_of(masked.latest, "graph")
    assert is_box == ops.isdisjoint(["tile.gather", "tile.scatter"]) and ("scf.if" in ops) == (
        name == "triangle"
    )


def test_gathers_scalars_and_copies_stop_at_a_slice(run):
    @te.kernel
    def kernel(X, Y, n):
        for _ in te.grid(1):
            places, buffer = te.arange(-2, 6), te.shared(8, X.dtype)
            te.scatter(Y[0, 1:n], places + 1, te.gather(X[2:n], places, fill=-1))
            te.copy_async(buffer, X[:n], 0)
            te.wait()
            te.store(Y[1], 0, te.load(buffer, 0, 8, mask=places != 0))
            te.store(Y[2], 0, te.load(X, 1, (), fill=7, mask=n > 9))
            te.store(Y[2], 1, 3, mask=n > 9)

    for (y,) in everywhere(run, kernel, np.arange(10, 20), np.ones((3, 8), int), 5):
        assert y.tolist() == [[1, -1, 12, 13, 14, 1, 1, 1], [10, 11, 0, 13, 14, 0, 0, 0], [7] + [1] * 7]


@te.kernel
def chosen_product(Xs, W, Y, Z, first):
    for i in te.grid(4):
        x = Xs[i - 1]
        out = Y if first and i < 3 else Z[:, :64]
        te.store(
            out, (64 * i, 0), te.dot(te.load(x, (0, 0), (64, 64)), te.load(W, (0, 0), (64, 64))) + len(x)
        )


def test_a_choice_keeps_tma_and_an_index_outside_has_no_elements(run):
    xs, w = (halves(64, 64), halves(40, 128)[:, :64]), halves(64, 64)
    want = np.zeros((256, 64), np.float32)
    want[64:128], want[128:192] = xs[0] @ w + 64, np.pad(xs[1], ((0, 24), (0, 0))) @ w + 40
    for y, z in everywhere(
        run, chosen_product, xs, w, np.ones_like(want), np.ones((256, 72), np.float32), True
    ):
        assert (y[:192] == want[:192]).all() and (y[192:] == 1).all() and z.sum() == z.size - 64 * 64
    compiled = chosen_product.latest
    assert compiled.written == [3, 4]
    assert run.target != "sm_90" or ops_of(compiled) & {"tma.load", "tile.cp_async"} == {"tma.load"}


@te.kernel
def smooth(A, B, steps):
    source, target = A, B
    for _ in range(steps):
        for i in te.grid(2):
            te.store(target, 32 * i, te.load(source, 32 * i - 1, 32) + te.load(source, 32 * i + 1, 32))
        source, target = target, source


def test_a_loop_swaps_two_tensors_of_different_strides(run):
    a = [np.arange(60, dtype=np.float32)]
    for _ in range(3):
        a.append(np.convolve(a[-1], [1, 0, 1], "same"))
    for first, second in everywhere(run, smooth, a[0], np.zeros(120, np.float32)[::2], 3):
        assert (first == a[2]).all() and (second == a[3]).all()


def test_a_write_through_a_view_is_ordered_before_a_read_of_its_tensor(run):
    @te.kernel
    def kernel(A, B, Y, n):
        for _ in te.grid(1):
            te.store((A if n > 0 else B)[n:], 0, te.arange(256))
            te.store(Y, 0, te.load(A, 0, 256))

    for _, _, y in everywhere(run, kernel, *np.zeros((3, 256), int), 37):
        assert (y == np.maximum(np.arange(256) - 37, 0)).all()


@pytest.mark.parametrize(("overlap", "race"), [(0, None), (1, "writes B[4]")])
def test_a_sweep_finds_races_through_views(overlap, race):
    @te.kernel
    def kernel(A, B, n):
        for i in te.grid(3):
            te.store((A if i == 2 else B)[4 * i : 4 * i + 4 + n], 0, te.arange(8) + i)

    args = (np.zeros(16, int), np.zeros(16, int), overlap)
    found = find_race(kernel.compile(*args).graph.module, kernel.bind(args, {}).values, lambda: args)
    assert race in found if race else found is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("X[::2]", "takes no step"),
        ("X[:0.5]", "must be an integer"),
        ("te.shared(8, te.int32)[:n]", "cannot be sliced"),
        ("te.load(X, (0, 0), (4, 8), mask=te.arange(4) < n)", r"write mask\[:, None\]"),
        ("te.store(X, (0, 0), te.ones((4, 8)), mask=n)", "needs a bool mask"),
        ("len(X if n else Y)", "float32.*but the tensor Y .int32"),
        ("(X, Y)[n]", "tensors of one type"),
        ("te.assert_disjoint(X[:n], Y)", "cannot take a slice"),
    ],
)
def test_errors(line, message):
    refused(line, message)


def test_loops_are_not_fused_across_a_slice_of_what_they_write(run):
    @te.kernel
    def kernel(X, T, Y, n):
        for i in te.grid(4):
            te.store(T[n:], 32 * i, te.load(X, 32 * i, 32))
        for i in te.grid(4):
            te.store(Y, 32 * i, te.load(T, 32 * i, 32))

    for _, y in everywhere(run, kernel, np.arange(128), *np.zeros((2, 128), int), 5):
        assert (y == np.maximum(np.arange(128) - 5, 0)).all()


@te.kernel
def scaled_sums(As, B, Scales, Rows, C, first, last):
    for i in te.grid(2):
        acc, rows = te.zeros((64, 64)), te.load(Rows, 0, 64)[:, None]
        for k in range(0, 128, 64):
            a = te.gather(As[i][first:last], (rows, k + te.arange(64)))
            acc += te.dot(a, te.load(B[:last], (k, 0), (64, 64))) * te.load(Scales[i, : 4 * last], k, 64)
        te.atomic_add(C[first:last], (first - 5, 0), acc)


def test_staged_gathers_and_vectors_and_bulk_sums_stop_at_a_slice(run):
    a, b, scales, rows = (
        halves(2, 80, 128),
        halves(128, 64),
        halves(2, 128).astype(np.float32),
        np.arange(64)[::-1],
    )
    for first, last in [(3, 25), (9, 70)]:
        want, real = np.zeros((80, 64), np.float32), np.arange(128) < last
        for i, k in np.ndindex(2, 2):
            depth = slice(64 * k, 64 * k + 64)
            left = np.pad(a[i, first:last], ((0, 64), (0, 0)))[rows, depth]
            acc = left @ (b * real[:, None])[depth] * (scales[i] * (np.arange(128) < 4 * last))[depth]
            for row in range(max(5 - first, 0), min(64, last - 2 * first + 5)):
                want[2 * first - 5 + row] += acc[row]
        for (c,) in everywhere(run, scaled_sums, tuple(a), b, scales, rows.copy(), 0 * want, first, last):
            assert (c == want).all()


def test_a_bulk_reduction_stops_at_a_slice(run):
    @te.kernel
    def kernel(A, B, Starts, C):
        for s in te.grid(2):
            a, c = (T[Starts[s] : Starts[s + 1]] for T in (A, C))
            for i in range(0, len(a), 64):
                product = te.dot(te.load(a, (i, 0), (64, 64)), te.load(B, (0, 0), (64, 64)))
                te.atomic_add(c, (i, 0), product + s)

    a, b, want = halves(100, 64), halves(64, 64), np.ones((100, 64), np.float32)
    want[2:90] += a[2:90] @ b + (np.arange(2, 90) >= 7)[:, None]
    for (c,) in everywhere(run, kernel, a, b, np.array([2, 7, 90]), np.ones_like(want)):
        assert (c == want).all()
    assert run.target != "sm_90" or "tile.atomic" not in ops_of(kernel.latest)


def test_a_slice_of_a_descriptors_view():
    @te.kernel
    def kernel(X, Y, n):
        te.store(Y, (0, 0), te.load(X[1:n, 2:], (0, -1), (3, 4), fill=-1))
        Y[2, 3] = X[1:n][1, 0] + X[1:n][n, 0]

    x, y = np.arange(20), np.zeros((3, 4), int)
    kernel(te.layout.make_naive_tensor_view(x, (4, 5), (5, 1)), y, 3)
    assert y.tolist() == [[-1, 7, 8, 9], [-1, 12, 13, 14], [-1, -1, -1, 10]]


def test_slices_on_a_mesh():
    @te.kernel
    def kernel(X, Y, n):
        for _ in te.grid(1):
            other = te.distributed.peer(Y, 1 - te.distributed.rank())
            te.store(other[1:n], 0, te.load(X[2:], 0, 8))
        te.distributed.barrier()

    def main(mesh):
        y = mesh.symmetric((6,), te.int64)
        kernel(np.arange(8) + 10 * mesh.rank, y, 4)
        return np.asarray(y.local).tolist(), kernel.latest

    (first, compiled), (second, _) = te.distributed.launch(main, 2, backend="sim")
    assert (first, second) == ([0, 12, 13, 14, 0, 0], [0, 2, 3, 4, 0, 0])
    assert te.show(compiled)


def test_a_sweep_checks_packed_sequences():
    q, k, v = halves(3, 80, 1, 64)
    sweep = te.sweep(packed_attention, q, k, v, np.array([0, 5, 80], np.int32), 0 * q, B=[64, 128])
    assert [point.status for point in sweep.wait().results.points] == ["ok", "ok"]
