"""Objects that several tests share, and seeded random ones."""

import operator
from math import prod

import numpy as np

from tileexplore import layout as L

RMSNORM = L.make_static_tile_distribution(
    L.TileDistributionEncoding(
        [], [[4, 2, 8, 4], [4, 2, 8, 4]], [[1, 2], [1, 2]], [[1, 1], [2, 2]], [1, 1, 2, 2], [0, 3, 0, 3]
    )
)
# An 8x8 tile on 2 warps of 4 lanes.
# Slot (y0, y1) is row 4 * y0 + 2 * warp + lane // 2, column 4 * (lane % 2) + y1.
SMALL = L.make_static_tile_distribution(
    L.TileDistributionEncoding([], [[2, 2, 2], [2, 4]], [[1], [1, 2]], [[1], [2, 0]], [1, 2], [0, 1])
)


def packed(*lengths):
    return L.make_naive_tensor_descriptor_packed(lengths)


def on_each_dim(desc, *transforms):
    dims = [[dim] for dim in range(len(transforms))]
    return L.transform_tensor_descriptor(desc, transforms, dims, dims)


def grid(lengths):
    return list(np.indices(lengths))


def offsets(desc):
    return desc.calculate_offset(grid(desc.get_lengths()))


def im2col(n, h, w, c):
    """The 3x3 patches, with padding 1, of an NHWC image."""
    keep, slide = L.PassThroughTransform, L.EmbedTransform
    desc = on_each_dim(packed(n, h, w, c), keep(n), L.PadTransform(h, 1, 1), L.PadTransform(w, 1, 1), keep(c))
    patches = [keep(n), slide([h, 3], [1, 1]), slide([w, 3], [1, 1]), keep(c)]
    desc = L.transform_tensor_descriptor(desc, patches, [[0], [1], [2], [3]], [[0], [1, 3], [2, 4], [5]])
    merges = [L.MergeTransform([n, h, w]), L.MergeTransform([3, 3, c])]
    return L.transform_tensor_descriptor(desc, merges, [[0, 1, 2], [3, 4, 5]], [[0], [1]])


def random_chain(rng, depth=3):
    """A descriptor, and the array of its offsets made by NumPy alone, with -1 for padding."""
    lengths = [rng.choice([2, 3, 4, 6, 8]) for _ in range(rng.randint(1, 3))]
    desc, array = packed(*lengths), np.arange(prod(lengths)).reshape(lengths)
    for _ in range(depth):
        order = rng.sample(range(array.ndim), array.ndim)
        transform, array = _random_step(rng, array.transpose(order))
        used, made = transform.get_num_of_lower_dimension(), transform.get_num_of_upper_dimension()
        kept = order[used:]
        desc = L.transform_tensor_descriptor(
            desc,
            [transform, *(L.PassThroughTransform(desc.get_length(dim)) for dim in kept)],
            [order[:used], *([dim] for dim in kept)],
            [range(made), *([made + k] for k in range(len(kept)))],
        )
    return desc, array


def _random_step(rng, a):
    """A transform of the leading dimensions of `a`, and its effect."""
    n, rest = len(a), a.shape[1:]
    part = rng.choice([d for d in range(1, n + 1) if n % d == 0])
    left, right, begin, window = (
        rng.randint(0, 2),
        rng.randint(0, 2),
        rng.randrange(n),
        rng.randint(1, min(n, 3)),
    )
    steps = [
        (L.UnmergeTransform([part, n // part]), a.reshape(part, -1, *rest)),
        (
            L.PadTransform(n, left, right),
            np.pad(a, [(left, right)] + [(0, 0)] * len(rest), constant_values=-1),
        ),
        (L.SliceTransform(n, begin, n), a[begin:]),
        (L.OffsetTransform(n - begin, begin), a[begin:]),
        (L.ModuloTransform(n, n + 3), a.take(range(n + 3), axis=0, mode="wrap")),
        (
            L.EmbedTransform([n - window + 1, window], [1, 1]),
            np.stack([a[k : k + window] for k in range(n - window + 1)]),
        ),
        (L.InsertTransform(2), np.stack([a, a])),
        (L.ReplicateTransform([2, 1]), np.stack([a, a])[:, None]),
    ]
    if n % 4 == 0:
        steps += [(L.SwizzleTransform(n, 1, 0, -1), a[[k ^ (k & 1) << 1 for k in range(n)]])] * 2
    if rest:
        steps += [(L.MergeTransform([n, rest[0]]), a.reshape(-1, *rest[1:]))] * 4
        steps += [(L.FreezeTransform(begin), a[begin])]
    if rest and rest[0].bit_count() == 1:
        rows = [a[row][[column ^ row % rest[0] for column in range(rest[0])]] for row in range(n)]
        steps += [(L.XorTransform([n, rest[0]]), np.stack(rows))] * 3
    return rng.choice(steps)


def random_distribution(rng, rank=2):
    rhs = [
        [rng.choice([1, 2, 2, 3]) for _ in range(rng.randint(major > 0, 3 if major else 2))]
        for major in range(rank + 1)
    ]
    factors = [(major, minor) for major, row in enumerate(rhs) for minor in range(len(row))]
    owners = [[], [], []]  # warp, lane, Y
    for factor in rng.sample(factors, len(factors)):
        owners[rng.randrange(3 if factor[0] else 2)].append(factor)
    return L.make_static_tile_distribution(
        L.TileDistributionEncoding.from_factors(rhs, owners[:2], owners[2])
    )


class Opaque:
    """Stands in for an IR value: it has the same operators, and can be neither tested nor compared."""

    def __init__(self, value):
        self.value = value

    def __bool__(self):
        raise TypeError("no truth value")

    def __eq__(self, other):
        raise TypeError("no equality")


def _lifted(function):
    def apply(self, other):
        assert type(other) in (int, Opaque)
        return Opaque(function(self.value, getattr(other, "value", other)))

    return apply


for _name in ("add", "sub", "mul", "floordiv", "mod", "xor", "and", "lt", "le", "gt", "ge"):
    setattr(Opaque, f"__{_name}__", _lifted(getattr(operator, f"__{_name}__")))
for _name in ("add", "sub", "mul", "xor"):
    setattr(Opaque, f"__r{_name}__", _lifted(lambda a, b, name=_name: getattr(operator, name)(b, a)))
