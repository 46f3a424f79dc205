import numpy as np
import pytest

import tileexplore as te
from tests.passes.running import run_mostly_on_sm_90, thorough  # noqa: F401


def cells(shape, dtype=np.float32):
    return np.random.default_rng(0).integers(1, 100, shape).astype(dtype)


def names(compiled):
    return {op.name for op in compiled.module("tile").walk()}


@te.kernel
def apply(X, Y, n, *, SHAPE, F):
    for _ in te.grid(1):
        y = F(te.load(X, (0,) * X.ndim, SHAPE), n)
        te.store(Y, (0,) * Y.ndim, y)


def check(run, x, function, expected, n=0, **options):
    options |= {"SHAPE": x.shape, "F": function}
    for call in (
        lambda y: apply(x, y, n, backend="reference", **options),
        lambda y: run(apply, x, y, n, **options),
    ):
        y = np.full(expected.shape, 101, expected.dtype)
        compiled = call(y)
        assert y.tobytes() == expected.tobytes(), f"{y} != {expected}"
    return compiled


SUBSCRIPTS = [
    np.s_[3:13, 5],
    np.s_[-1],
    np.s_[::-1],
    np.s_[:, ::-3],
    np.s_[1::2, None, 7:30],
    np.s_[..., 8:],
    np.s_[4:5, -9:-1:2],
]


@pytest.mark.parametrize(("shape", "dtype", "warps"), [((16, 64), "float16", 4), ((13, 37), "int64", 3)])
@pytest.mark.parametrize("key", SUBSCRIPTS, ids=range(len(SUBSCRIPTS)))
def test_subscripts_are_numpys(run, shape, dtype, warps, key):
    x = cells(shape, dtype)
    check(run, x, lambda tile, n: tile[key], x[key], warps=warps)


@pytest.mark.parametrize("dtype", ["bool", "float8_e4m3fn", "float32", "float64"])
def test_one_row_or_element_keeps_its_bits_and_reads_zero_outside(run, dtype):
    x = np.tile(np.array([-0.0, np.nan, 3, 0]), (8, 16)).astype(dtype)
    x[5] = x[5, ::-1].copy()
    for n in (5, 8, -1):
        row = x[5] if n == 5 else np.zeros_like(x[0])
        check(run, x, lambda tile, n: te.broadcast_to(tile[n], (3, 64)), np.tile(row, (3, 1)), n)
    check(run, x, lambda tile, n: te.full(4, tile[n, 3]), np.repeat(x[5, 3:4], 4), 5)


@pytest.mark.parametrize(
    ("function", "road"),
    [
        (lambda t, n: t[:, 1::2], "tile.take"),
        (lambda t, n: t[16:], "tile.take"),
        (lambda t, n: t[:, ::-1], "warp.shuffle"),
        (lambda t, n: t[::-1], "block.shuffle"),
    ],
)
def test_a_slice_takes_the_cheapest_road(run, function, road):
    x = cells((32, 64))
    found = names(check(run, x, function, function(x, 0), warps=4))
    assert road in found and ("tile.shared.alloc" in found) == (road == "block.shuffle")


@pytest.mark.parametrize(
    ("shape", "lengths", "axis"),
    [
        ((4, 32), (4, 32), 1),
        ((8, 64), (1, 64), 1),
        ((3, 20), (3, 7), 1),
        ((9, 12), (20, 1), 0),
        ((900,), (300,), 0),
    ],
)
def test_shuffle(run, shape, lengths, axis):
    @te.kernel
    def shuffle(X, I, Y):
        for _ in te.grid(1):
            origin = (0,) * X.ndim
            te.store(Y, origin, te.shuffle(te.load(X, origin, shape), te.load(I, origin, lengths), axis))

    x, side = cells(shape), shape[axis]
    places = np.random.default_rng(1).integers(-2, side + 2, lengths)
    places.flat[0] = 2**32 + 1
    inside = (places >= 0) & (places < side)
    expected = np.take_along_axis(x, places * inside, axis) * inside
    for call in (lambda *args: shuffle(*args, backend="reference"), lambda *args: run(shuffle, *args)):
        y = np.full_like(expected, np.nan)
        call(x, places, y)
        np.testing.assert_array_equal(y, expected)


def test_index_tiles(run):
    x = cells((6, 16))
    check(run, x, lambda t, n: t[:, n + te.arange(4)], x[:, 9:13], 9)
    check(run, x, lambda t, n: t[0][t.astype(te.int32) % 16], x[0][x.astype(int) % 16])


@pytest.mark.parametrize("shape", [(32, 64), (5, 11)])
@pytest.mark.parametrize("axis", [0, -1])
def test_concatenate(run, shape, axis):
    x = cells(shape, np.float16)
    parts = lambda t: [t, t[:3] if axis == 0 else t[:, :3], t.astype("float32") * 2]  # noqa: E731
    check(run, x, lambda t, n: te.concatenate(parts(t), axis), np.concatenate(parts(x), axis))


def test_equal_parts_are_joined_in_registers(run):
    x = cells((32, 64))
    compiled = check(run, x, lambda t, n: te.concatenate([t, -t]), np.concatenate([x, -x]))
    assert "tile.shared.alloc" not in names(compiled)


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, t: xp.concatenate([t[:, 64:], -t[:, :64]], 1),
        lambda xp, t: xp.stack([t[:, 1::2], -t[:, ::2]], -1).reshape(32, 128),
    ],
    ids=["halves", "pairs"],
)
def test_equal_parts_are_split_and_joined_in_registers(run, function):
    x = cells((32, 128))
    compiled = check(run, x, lambda t, n: function(te, t), function(np, x))
    assert not {"tile.shared.alloc", "warp.shuffle"} & names(compiled)


def test_halves_of_a_product_in_a_loop(run):
    def rotate(t, n):
        product = te.dot(t, t)
        for _ in range(n):
            product = te.concatenate([-product[:, 32:], product[:, :32]], axis=1)
        return product

    x = cells((64, 64), np.float16) % 4
    product = x.astype(np.float32) @ x.astype(np.float32)
    check(run, x, rotate, np.concatenate([product[:, 32:], -product[:, :32]], 1), 3)


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_dots_with_vectors(run, dtype):
    x = cells((24, 40), dtype)
    wide = x.astype("int32" if dtype == "int8" else "float32")
    check(run, x, lambda t, n: t @ t[0], wide @ wide[0])
    check(run, x, lambda t, n: te.dot(t[:, 1], t, 2), wide[:, 1] @ wide + 2)
    check(run, x, lambda t, n: te.full(1, te.dot(t[0], t[1])), wide[:1] @ wide[1])


@pytest.mark.parametrize(("shape", "axis"), [((3, 50), 1), ((70, 5), 0), ((700,), 0)])
def test_running_products_and_extremes(run, shape, axis):
    x = cells(shape, np.int16) - 50
    check(run, x, lambda t, n: te.cummax(t, axis), np.maximum.accumulate(x, axis))
    check(
        run,
        x.astype("float16"),
        lambda t, n: te.cummin(t, axis),
        np.minimum.accumulate(x.astype("float16"), axis),
    )
    check(run, x, lambda t, n: (t | 1).cumprod(axis), np.cumprod(x | 1, axis))


@pytest.mark.parametrize("axis", [None, 0, 2])
def test_argmax_and_several_axes_at_odd_sizes(run, axis):
    x = cells((5, 3, 333))
    check(run, x, lambda t, n: te.argmax(t, axis, keepdims=True), x.argmax(axis, keepdims=True))
    check(run, x, lambda t, n: te.sum(t, (1, axis or 0)), x.sum((1, axis or 0)))


def random_program(random):
    """A tile, and a chain of moves that takes NumPy's or our `concatenate`."""
    x = cells(
        tuple(random.choice([2, 3, 8, 16, 24, 64], random.integers(1, 3))), random.choice(["f2", "i1", "f8"])
    )
    steps, y = [], x
    for _ in range(3):
        axis = int(random.integers(y.ndim))
        side, step = y.shape[axis], int(random.choice([1, 1, 2, 4, -1, 3]))
        start = int(random.choice([0, side // 2, random.integers(side)]))
        key = (
            *[slice(None)] * axis,
            slice(start, random.choice([None, start + 8]) if step > 0 else None, step),
        )
        steps.append((key, axis, bool(random.integers(2))))
        y = moved(np, x, steps)
    return x, steps, y


def moved(library, tile, steps):
    for key, axis, joins in steps:
        tile = library.concatenate([tile[key], tile], axis) if joins else tile[key]
    return tile


@pytest.mark.parametrize("seed", [*range(6), *map(thorough, range(6, 10))])
def test_random_chains(run, seed):
    random = np.random.default_rng([seed, int(run.target[3:])])
    x, steps, expected = random_program(random)
    check(run, x, lambda t, n: moved(te, t, steps), expected, warps=int(random.choice([1, 2, 3, 4])))


def test_slices_of_one_tile_share_a_buffer(run):
    def neighbours(t, n):
        return t[:-2, 1:-1] + t[2:, 1:-1] + t[1:-1, :-2]

    x = cells((34, 66))
    compiled = check(run, x, neighbours, neighbours(x, 0))
    buffers = [op.result.shape for op in compiled.module("tile").walk() if op.name == "tile.shared.alloc"]
    assert buffers.count((34, 66)) == 1


@pytest.mark.parametrize(
    ("shape", "axis", "flip", "is_butterfly"),
    [((4, 256), 1, 9, True), ((16, 16), 0, 3, True), ((4, 24), 1, 8, False), ((4, 32), 1, 33, False)],
)
def test_indices_that_flip_bits_make_a_butterfly(run, shape, axis, flip, is_butterfly):
    @te.kernel
    def swap(X, Y):
        x, partners = te.load(X, (0, 0), shape), te.arange(shape[axis]) ^ flip
        te.store(Y, (0, 0), x[:, partners] if axis else x[partners])

    x, y, partners = cells(shape), np.zeros(shape, np.float32), np.arange(shape[axis]) ^ flip
    compiled = run(swap, x, y)
    np.testing.assert_array_equal(y, np.pad(x, (0, 64)).take(partners, axis)[: shape[0], : shape[1]])
    assert ("tile.butterfly" in compiled.inspect_ir("graph")) == is_butterfly


def test_indices_along_another_axis_make_no_butterfly(run):
    @te.kernel
    def pick(X, Y):
        te.store(
            Y,
            (0, 0),
            te.shuffle(te.load(X, (0, 0), (16, 16)), te.broadcast_to((te.arange(16) ^ 1)[:, None], (16, 16))),
        )

    x, y = cells((16, 16)), np.zeros((16, 16), np.float32)
    run(pick, x, y)
    np.testing.assert_array_equal(y.T, np.tile(x[np.arange(16), np.arange(16) ^ 1], (16, 1)))
