"""The distributed library on overlapping arguments and mixed dtypes."""

from itertools import combinations

import numpy as np
import pytest

import tileexplore as te
from support.problems import COLLECTIVES, PRODUCTS, SQUARE, small_options

dist = te.distributed
SHAPES = {  # on one rank
    "ring_shift": "X8 Y8",
    "all_gather": "X8 Y18",
    "all_to_all": "X18 Y18",
    "reduce_scatter": "X18 Y8",
    "all_reduce": "X8 Y8",
    "all_gather_gemm": "A88 B88 C88 G88",
    "gemm_reduce_scatter": "A88 B88 C88 I188",
    **dict.fromkeys(SQUARE, "A88 B88 C88 S288 T288"),
}


@pytest.mark.parametrize("name", [*COLLECTIVES, *PRODUCTS, *SQUARE])
def test_a_partial_overlap_with_what_is_written_is_refused(name):
    shapes = [tuple(map(int, word[1:])) for word in SHAPES[name].split()]
    harmless = [(0, 1)] * (name not in COLLECTIVES) + [(0, 2), (1, 2)] * (name == "gemm_reduce_scatter")

    def main(mesh):
        flags = [] if "reduce" in name and name in COLLECTIVES else [mesh.symmetric(4, te.uint32)]
        for pair in sorted(set(combinations(range(len(shapes)), 2)) - set(harmless)):
            arguments, shared = (
                [mesh.symmetric(s, te.float32) for s in shapes],
                mesh.symmetric((2, 8, 9), te.float32),
            )
            for shift, place in enumerate(pair):
                leading = [0] * (3 - len(shapes[place])) + [slice(side) for side in shapes[place][:-1]]
                arguments[place] = shared[(*leading, slice(shift, shift + 8))]
            with pytest.raises(te.ArgumentError, match="overlaps"):
                getattr(dist.kernels, name)(*arguments, *flags, **small_options(name))

    dist.launch(main, (1, 1) if name in SQUARE else 1, backend="sim")


def test_a_sum_is_as_wide_as_its_output():
    def main(mesh):
        x, y = mesh.symmetric(8, te.int8), mesh.symmetric(8, te.int32)
        x[:] = 100
        dist.kernels.all_reduce(x, y, BLOCK=32)
        return y.numpy().tolist()

    assert dist.launch(main, 2, backend="sim") == [[200] * 8] * 2


def test_rows_are_gathered_for_an_empty_product():
    def main(mesh):
        shapes = (8, 8), (8, 0), (16, 0)
        a, b, c = (mesh.shard(np.full(shape, mesh.rank + 1, np.float16), None) for shape in shapes)
        gathered, flags = mesh.symmetric((16, 8), te.float16), mesh.symmetric(8, te.uint32)
        dist.kernels.all_gather_gemm(a, b, c, gathered, flags, **small_options("all_gather_gemm"))
        return gathered.numpy()[:, 0].tolist()

    assert dist.launch(main, 2, backend="sim") == [[1] * 8 + [2] * 8] * 2


def test_a_scattered_product_may_replace_its_operand():
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 2, 144, 144)).astype(np.float16)

    def main(mesh):
        left, right = mesh.shard(a[mesh.rank], None), mesh.shard(b[mesh.rank], None)
        inbox, flags = mesh.symmetric((2, 72, 144), te.float32), mesh.symmetric(8, te.uint32)
        dist.kernels.gemm_reduce_scatter(left, right, left[:72], inbox, flags, BM=64)
        return left.numpy()[:72]

    results = dist.launch(main, 2, backend="sim")
    np.testing.assert_array_equal(np.concatenate(results), (a.astype(float) @ b).sum(0))
