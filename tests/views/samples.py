"""Layout objects that the tests of the pictures share."""

import numpy as np

from tileexplore import layout as tl
from tileexplore.linear.digits import OFFSET, Digit, Layout, Swizzle


def distribution(*fields):
    return tl.make_static_tile_distribution(tl.TileDistributionEncoding(*fields))


def each(desc, *transforms):
    dims = [[k] for k in range(len(transforms))]
    return tl.transform_tensor_descriptor(desc, transforms, dims, dims)


class Triangle(tl.Transform):
    def get_upper_lengths(self):
        return [4, 4]

    def calculate_lower_index(self, upper):
        return [upper[0] * (upper[0] + 1) // 2 + upper[1]]

    def is_valid_upper_index(self, upper):
        return upper[1] <= upper[0]


class Branching(tl.Transform):
    def get_upper_lengths(self):
        return [6]

    def calculate_lower_index(self, upper):
        return [5 if upper[0] == 0 else upper[0] - 1]


rmsnorm = distribution([], [[4, 2, 8, 4]] * 2, [[1, 2], [1, 2]], [[1, 1], [2, 2]], [1, 1, 2, 2], [0, 3, 0, 3])
small = distribution([], [[2, 4], [4, 2]], [[1, 2]], [[1, 0]], [1, 2], [0, 1])
replicated = distribution([2, 2], [[2, 3], [2, 2]], [[0, 1], [2, 0]], [[0, 0], [0, 1]], [2, 1], [1, 1])
cube = distribution([], [[3], [2, 2], [4]], [[2, 3]], [[0, 0]], [2, 1], [1, 0])
huge = distribution([], [[128, 8, 4], [256, 4, 4]], [[1, 2]], [[1, 1]], [1, 1, 2, 2], [0, 2, 0, 2])

padded = each(
    tl.make_naive_tensor_descriptor([4, 6], [8, 1]), tl.PadTransform(4, 1, 1), tl.PadTransform(6, 1, 1)
)
patches = tl.transform_tensor_descriptor(
    padded,
    [tl.EmbedTransform([4, 3], [1, 1]), tl.EmbedTransform([6, 3], [1, 1])],
    [[0], [1]],
    [[0, 2], [1, 3]],
)
im2col = tl.transform_tensor_descriptor(
    patches, [tl.MergeTransform([4, 6]), tl.MergeTransform([3, 3])], [[0, 1], [2, 3]], [[0], [1]]
)
swizzled = Layout([Digit(0, 16, OFFSET, 64), Digit(1, 64, OFFSET, 1)], Swizzle(3, 3, 3))

matrix = tl.make_naive_tensor_view_packed(np.arange(14 * 20.0) + 1000, [14, 20], 2)
window = tl.make_tile_window(matrix, [8, 8], [2, 4], small)
gather = tl.make_tile_scatter_gather(matrix, [8, 8], [0, 4], small, [180, 40])
curve = tl.SpaceFillingCurve([6, 16], [0, 1], [1, 4])
sweep = tl.make_tile_sweeper(small, print, [2, 1])


def pitched(pitch):
    return tl.make_naive_tensor_descriptor([4, 6], [pitch, 1])


# One of every kind, and the corners: no dimensions, no threads, too many elements.
EVERYTHING = {
    "distribution": rmsnorm,
    "encoding": replicated.encoding,
    "three-dimensional distribution": cube,
    "huge distribution": huge,
    "reduced": tl.make_reduce_tile_distribution_encoding(rmsnorm.encoding, [1]),
    "reduced to a scalar": tl.make_reduce_tile_distribution_encoding(small.encoding, [0, 1]),
    "no threads": distribution([], [[4], [2]], [], [], [1, 2], [0, 0]),
    "distributed tensor": window.load(),
    "register layout with holes": Layout([Digit("lane", 4, 0, 2), Digit("reg", 2, None, 0)]),
    "shared layout": swizzled,
    "address layout": Layout([Digit("lane", 32, OFFSET, 4), Digit("reg", 4, OFFSET, 1)]),
    "descriptor": im2col,
    "four-dimensional descriptor": patches,
    "huge descriptor": tl.make_naive_tensor_descriptor_packed([2**20, 2**20]),
    "long descriptor": tl.make_naive_tensor_descriptor([10**6], [3]),
    "staged": "Sw<3,4,3>_smem_ptr[16b](0x400) o ((_8,_16),(_64,_1),(_1,_3)):((_64,_512),(_1,_0),(_0,_8192))",
    "long distribution": distribution([], [[16, 32, 4]], [[1]], [[1]], [1, 1], [0, 2]),
    "broadcast": tl.make_naive_tensor_descriptor([3, 4], [0, 1]),
    "scalar descriptor": tl.transform_tensor_descriptor(
        tl.make_naive_tensor_descriptor_packed([4]), [tl.FreezeTransform(2)], [[0]], [[]]
    ),
    "adaptor": small.ps_ys_to_xs_adaptor,
    "coordinate": tl.make_tensor_coordinate(padded, [2, 3]),
    "coordinate out of range": tl.make_tensor_coordinate(padded, [20, -3]),
    "view": tl.make_tensor_view(np.array([np.nan, np.inf, *range(30)]), padded),
    "buffer": tl.make_buffer_view([1, 2, 3]),
    "xor": tl.XorTransform([8, 8]),
    "merge": tl.MergeTransform([2, 3, 4]),
    "replicate": tl.ReplicateTransform([2, 3]),
    "freeze": tl.FreezeTransform(2),
    "negative offset": tl.OffsetTransform(6, -2),
    "user's transform": Triangle(),
    "branching transform": Branching(),
    "window": window,
    "bare window": tl.make_tile_window(matrix, [4, 4], [-2, 18]),
    "linear window": tl.make_tile_window_linear(matrix, [8, 8], [0, 0], small),
    "three-dimensional window": tl.make_tile_window(
        tl.make_naive_tensor_view_packed(np.arange(384), [6, 8, 8]), [3, 4, 4], [2, 1, 3], cube
    ),
    "one-dimensional window": tl.make_tile_window(
        tl.make_naive_tensor_view_packed(np.arange(99), [99]), [8], [20]
    ),
    "gather": gather,
    "sweep": sweep,
    "curve": curve,
    "three-dimensional curve": tl.SpaceFillingCurve([2, 3, 4], [2, 0, 1], [2, 1, 1]),
    "long curve": tl.SpaceFillingCurve([512, 512], [0, 1], [1, 1]),
}

AWKWARD = "</script><!-- <img src=x onerror=alert(1)> \"'`${x} $a$ größe 行 \u2028"
