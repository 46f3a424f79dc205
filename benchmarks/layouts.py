"""Time the mapping of a million indices through descriptors and a distribution."""

import platform
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median

import numpy as np

from tileexplore import layout as L

COUNT = 1_000_000
REPEATS = 15


def im2col(n: int, h: int, w: int, c: int) -> L.TensorDescriptor:
    """The patches of a 3x3 convolution with padding 1 over an NHWC image, a row for each."""
    keep, pad, slide = L.PassThroughTransform, L.PadTransform, L.EmbedTransform
    dims = [[0], [1], [2], [3]]
    desc = L.make_naive_tensor_descriptor_packed([n, h, w, c])
    desc = L.transform_tensor_descriptor(desc, [keep(n), pad(h, 1, 1), pad(w, 1, 1), keep(c)], dims, dims)
    patches = [keep(n), slide([h, 3], [1, 1]), slide([w, 3], [1, 1]), keep(c)]
    desc = L.transform_tensor_descriptor(desc, patches, dims, [[0], [1, 3], [2, 4], [5]])
    merges = [L.MergeTransform([n, h, w]), L.MergeTransform([3, 3, c])]
    return L.transform_tensor_descriptor(desc, merges, [[0, 1, 2], [3, 4, 5]], [[0], [1]])


def random_indices(lengths: Sequence[int]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.integers(length, size=COUNT) for length in lengths]


def report(name: str, function: Callable[[], object]) -> None:
    print(f"{median(timeit.repeat(function, number=1, repeat=REPEATS)) * 1e3:6.1f} ms  {name}")


def main() -> None:
    print(f"{COUNT:,} random indices, median of {REPEATS}; {platform.machine()}, NumPy {np.__version__}")
    descriptors = {
        "packed 1024x1024": L.make_naive_tensor_descriptor_packed([1024, 1024]),
        "swizzled 128x128": L.from_cute("Sw<3,3,3> o _0 o (_128,(_64,_2)):(_64,(_1,_8192))"),
        "im2col of 8x56x56x48": im2col(8, 56, 56, 48),
    }
    for name, desc in descriptors.items():
        report(
            f"{name}: offset and validity",
            partial(desc.offset_and_validity, random_indices(desc.get_lengths())),
        )
    factors = [4, 2, 8, 4]
    rmsnorm = L.make_static_tile_distribution(
        L.TileDistributionEncoding(
            [], [factors, factors], [[1, 2], [1, 2]], [[1, 1], [2, 2]], [1, 1, 2, 2], [0, 3, 0, 3]
        )
    )
    p, y = random_indices(rmsnorm.get_p_lengths()), random_indices(rmsnorm.get_y_lengths())
    report("RMSNorm 256x256: (p, y) to x", partial(rmsnorm.calculate_index, p, y))


if __name__ == "__main__":
    main()
