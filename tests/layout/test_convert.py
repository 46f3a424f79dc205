import random
from math import prod

import numpy as np
import pytest

from tests.layout.examples import grid, offsets, on_each_dim, packed, random_chain, random_distribution
from tests.layout.test_reference_vectors import CASES, descriptor
from tileexplore import layout as L
from tileexplore.linear.digits import LANE, OFFSET, REG, WARP, Digit, Layout, Swizzle


def applied(layout, shape):
    return np.broadcast_to(layout.apply(dict(enumerate(grid(shape))), OFFSET), shape)


def test_distributions_and_register_layouts_round_trip():
    rng = random.Random(0)
    for _ in range(60):
        dist = random_distribution(rng, rank := rng.randint(1, 3))
        layout, table = L.layout_from_distribution(dist), dist.calculate_all_indices()
        inputs = dict(
            zip([WARP, LANE, REG], grid([*dist.get_p_lengths(), prod(dist.get_y_lengths())]), strict=True)
        )
        for x in range(rank):
            np.testing.assert_array_equal(table[..., x].reshape(inputs[REG].shape), layout.apply(inputs, x))
        back = L.distribution_from_layout(layout, rank)
        np.testing.assert_array_equal(back.calculate_all_indices(), table)
        assert L.layout_from_distribution(back) == layout


@pytest.mark.parametrize(
    ("digits", "message"),
    [
        ([Digit(LANE, 4, 0, 2)], "X0 has a gap"),
        ([Digit(LANE, 4, 1, 1), Digit(REG, 2, 1, 2)], "X1 has an overlap"),
        ([Digit(REG, 2, None, 0)], "repeats an element within a thread"),
        ([Digit(LANE, 4, 2, 1)], "lane has the digit 4:1@x2"),
        ([Digit(0, 4, OFFSET, 1)], "a register layout maps"),
    ],
)
def test_a_layout_with_no_distribution_says_why(digits, message):
    with pytest.raises(L.LayoutError, match=message):
        L.distribution_from_layout(Layout(digits), 2)


def test_shared_layouts_and_descriptors_round_trip():
    rng = random.Random(0)
    for _ in range(60):
        digits = [
            Digit(rng.randrange(2), rng.choice([2, 3, 4]), OFFSET, rng.choice([0, 1, 2, 8, 24]))
            for _ in range(4)
        ]
        layout = Layout(digits, rng.choice([None, Swizzle(2, 1, 2), Swizzle(1, 0, -2)]))
        shape = [layout.size(0), layout.size(1)]
        assert L.layout_from_descriptor(L.descriptor_from_layout(layout, shape)) == layout

        shape[1] = rng.randint(1, shape[1])
        desc = L.descriptor_from_layout(layout, shape)
        np.testing.assert_array_equal(offsets(desc), applied(layout, shape))
        np.testing.assert_array_equal(offsets(desc), applied(L.layout_from_descriptor(desc), shape))
        assert offsets(desc).max() < desc.get_element_space_size()


def test_random_chains_convert_exactly_or_not_at_all():
    rng, converted = random.Random(3), 0
    for _ in range(100):
        desc, expected = random_chain(rng, depth=2)
        try:
            layout = L.layout_from_descriptor(desc)
        except L.LayoutError:
            continue
        converted += 1
        np.testing.assert_array_equal(applied(layout, desc.get_lengths()), expected)
    assert converted > 30


def test_xor_becomes_the_swizzle_that_it_equals():
    desc = L.transform_tensor_descriptor(
        packed(64, 8, 8), [L.XorTransform([64, 8]), L.PassThroughTransform(8)], [[0, 1], [2]], [[0, 1], [2]]
    )
    desc = L.transform_tensor_descriptor(
        desc, [L.PassThroughTransform(64), L.MergeTransform([8, 8])], [[0], [1, 2]], [[0], [1]]
    )
    assert L.layout_from_descriptor(desc) == Layout(
        [Digit(0, 64, OFFSET, 64), Digit(1, 64, OFFSET, 1)], Swizzle(3, 3, 3)
    )
    recorded = descriptor(CASES["descriptors"][3]["steps"])
    np.testing.assert_array_equal(
        applied(L.layout_from_descriptor(recorded), recorded.get_lengths()), offsets(recorded)
    )


def xor_over(desc):
    return L.transform_tensor_descriptor(desc, [L.XorTransform(desc.get_lengths())], [[0, 1]], [[0, 1]])


@pytest.mark.parametrize(
    ("desc", "message"),
    [
        (on_each_dim(packed(4), L.PadTransform(4, 0, 1)), r"element \[4\] is padding"),
        (on_each_dim(packed(8), L.SliceTransform(8, 2, 6)), r"element \[0\] is at 2"),
        (xor_over(L.make_naive_tensor_descriptor([8, 8], [9, 1])), r"dimensions \[0, 1\] interact"),
        (L.from_cute("4:-1"), "dimension 0 has stride -1"),
        (xor_over(packed(4096, 4096)), "too many elements"),
    ],
)
def test_a_descriptor_with_no_layout_says_why(desc, message):
    with pytest.raises(L.LayoutError, match=message):
        L.layout_from_descriptor(desc)


def test_a_layout_must_cover_the_shape():
    with pytest.raises(L.LayoutError, match="dimension 1 has length 2, but the layout covers only 1"):
        L.descriptor_from_layout(Layout([Digit(0, 4, OFFSET, 1)]), [4, 2])
