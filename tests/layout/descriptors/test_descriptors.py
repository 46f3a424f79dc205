import random

import numpy as np
import pytest
import sympy

from tests.layout.examples import Opaque, grid, im2col, on_each_dim, packed, random_chain
from tileexplore import layout as L
from tileexplore.errors import ArgumentError


def chains(count):
    rng = random.Random(1)
    return [(rng, *random_chain(rng, depth=4)) for _ in range(count)]


def test_random_chains_agree_with_numpy():
    for _, desc, expected in chains(100):
        offsets, valid = desc.offset_and_validity(grid(desc.get_lengths()))
        np.testing.assert_array_equal(np.where(valid, offsets, -1), expected, err_msg=repr(desc))


def test_ints_symbols_and_ir_values_agree():
    for rng, desc, _ in chains(60):
        symbols = sympy.symbols(f"x:{desc.get_num_of_dimension()}", integer=True)
        formulas = [sympy.sympify(part) for part in desc.offset_and_validity(symbols)]
        for _ in range(4):
            index = [rng.randint(-1, length) for length in desc.get_lengths()]
            expected = list(desc.offset_and_validity(index))
            assert [
                f.xreplace(dict(zip(symbols, map(sympy.Integer, index), strict=True))) for f in formulas
            ] == expected
            opaque = desc.offset_and_validity([Opaque(i) for i in index])
            assert [getattr(part, "value", part) for part in opaque] == expected


def test_a_remainder_of_a_remainder_is_right_in_sympy():
    desc = L.transform_tensor_descriptor(
        L.make_naive_tensor_descriptor([2, 5], [100, 1]), [L.MergeTransform([2, 5])], [[0, 1]], [[0]]
    )
    desc = on_each_dim(on_each_dim(desc, L.EmbedTransform([4], [2])), L.ModuloTransform(4, 9))
    x = sympy.Symbol("x", integer=True)
    assert [desc.calculate_offset([x]).subs(x, n) for n in range(5)] == [0, 2, 4, 101, 0]


def test_a_moved_coordinate_equals_a_fresh_one():
    for rng, desc, _ in chains(40):
        index = np.zeros(desc.get_num_of_dimension(), int)
        coord = L.make_tensor_coordinate(desc, index)
        for _ in range(5):
            before, step = coord.copy(), [rng.randint(-3, 3) for _ in index]
            change = L.move_tensor_adaptor_coordinate(desc, coord, step)
            index += step
            assert coord.get_hidden_index() == L.make_tensor_coordinate(desc, index).get_hidden_index()
            assert change == [desc.calculate_offset(index) - before.get_offset()]
            assert before.get_index() + step == coord.get_index() == index.tolist()


def test_validity_with_and_without_the_top_check():
    desc = on_each_dim(packed(3, 4), L.PadTransform(3, 1, 0), L.PassThroughTransform(4))
    coord = L.make_tensor_coordinate(desc, [0, 1])
    checks = (L.coordinate_has_valid_offset, L.coordinate_has_valid_offset_assuming_top_index_is_valid)
    assert (coord.get_offset(), [check(desc, coord) for check in checks]) == (-3, [False, False])
    L.move_tensor_coordinate(desc, coord, [1, 4])
    assert (coord.get_offset(), [check(desc, coord) for check in checks]) == (5, [False, True])
    assert packed(3).offset_and_validity([Opaque(1)], check_top=False)[1] is True
    with pytest.raises(L.LayoutError, match="another"):
        L.move_tensor_coordinate(packed(4, 4), coord, [0, 1])


def test_large_arrays_agree_with_their_parts():
    desc = im2col(2, 7, 7, 3)
    index = np.random.default_rng(0).integers(-2, 100, (2, 3, 50_001))
    rows = [desc.offset_and_validity(index[:, row]) for row in range(3)]
    for whole, parts in zip(desc.offset_and_validity(index), zip(*rows, strict=True), strict=True):
        np.testing.assert_array_equal(whole, np.array(parts), strict=True)


@pytest.mark.parametrize("start", [-5, 0, 2**31 - 2000, 2**31 - 1000, 2**40])
def test_digits_of_arrays_agree_with_those_of_ints(start):
    values, lengths = range(start, start + 2000), [2, 7, 1, 8, 3]
    digits = np.broadcast_arrays(*L.unflat(np.array(values), lengths))
    assert np.transpose(digits).tolist() == [L.unflat(value, lengths) for value in values]


def test_narrow_index_arrays_do_not_overflow():
    assert packed(3, 2**31).calculate_offset([np.array([2], np.uint8), np.int32(5)]).tolist() == [2**32 + 5]


def test_guarantees_travel_upward():
    desc = L.make_naive_tensor_descriptor_packed([4, 24], 8)
    keep = L.PassThroughTransform(4)

    def after(transforms, lower, upper):
        return L.transform_tensor_descriptor(desc, transforms, lower, upper).guarantees

    unknown = (-1, -1)
    assert after([keep, L.PadTransform(24, 0, 8)], [[0], [1]], [[1], [0]]) == [(8, 1), unknown]
    assert after([keep, L.PadTransform(24, 8, 8)], [[0], [1]], [[0], [1]]) == [unknown, unknown]
    assert after([keep, L.SliceTransform(24, 0, 8)], [[0], [1]], [[0], [1]]) == [unknown, unknown]
    assert after([keep, L.UnmergeTransform([2, 12])], [[0], [1]], [[0], [1, 2]]) == [unknown, unknown, (4, 1)]
    assert after([L.MergeTransform([4, 24])], [[0, 1]], [[0]]) == [(8, 1)]
    assert after([L.MergeTransform([24, 4])], [[1, 0]], [[0]]) == [unknown]
    assert after([L.XorTransform([24, 4])], [[1, 0]], [[0, 1]]) == [(8, 1), unknown]


KEEP_3, KEEP_4 = L.PassThroughTransform(3), L.PassThroughTransform(4)


@pytest.mark.parametrize(
    ("transforms", "lower", "upper", "message"),
    [
        ([KEEP_3], [[0]], [[0]], "lower_dims leaves out dimension 1"),
        ([KEEP_3, KEEP_3], [[0], [0]], [[0], [1]], "lower_dims names dimension 0 more than once"),
        ([KEEP_3, KEEP_4], [[0], [1]], [[0], [2]], "upper_dims names dimension 2"),
        (
            [KEEP_3, KEEP_3],
            [[0], [1]],
            [[0], [1]],
            "dimension 1 has length 4, but transform 1, .* needs length 3",
        ),
        ([L.MergeTransform([4, 3])], [[0, 1]], [[0]], "dimension 0 has length 3"),
        (
            [KEEP_3, L.EmbedTransform([3, 3], [1, 1])],
            [[0], [1]],
            [[0], [1, 2]],
            "dimension 1 .* needs length 5",
        ),
        ([KEEP_3, L.FreezeTransform(4)], [[0], [1]], [[0], []], "dimension 1 has length 4"),
        ([KEEP_3, L.UnmergeTransform([2, 2])], [[0], [1]], [[0], [1]], "transform 1, .* has 2 upper"),
        ([KEEP_3, "merge"], [[0], [1]], [[0], [1]], r"transforms\[1\] must be a Transform"),
        ([KEEP_3, KEEP_4], [0, 1], [[0], [1]], r"lower_dims\[0\] must be a list"),
    ],
)
def test_a_bad_chain_names_its_dimension(transforms, lower, upper, message):
    with pytest.raises(L.LayoutError, match=message) as caught:
        L.transform_tensor_descriptor(packed(3, 4), transforms, lower, upper)
    assert isinstance(caught.value, ArgumentError) and isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    ("lower", "upper", "top", "message"),
    [
        ([[1], [0]], [[2], [1]], [2], "hidden dimension 1 is read before"),
        ([[0], [0]], [[1], [2]], [1, 2], "hidden dimension 0 is a top or lower dimension more than once"),
        ([[0], [1]], [[1], [2]], [], "hidden dimension 2 gets no value"),
        ([[0], [1]], [[1], [2]], [2, 3], "hidden dimension 3 leads nowhere"),
    ],
)
def test_bad_wiring_names_its_hidden_dimension(lower, upper, top, message):
    with pytest.raises(L.LayoutError, match=message):
        L.TensorAdaptor([KEEP_3, KEEP_3], lower, upper, [0], top)


@pytest.mark.parametrize(
    "index", [[1], [1, 2.5], [1, "2"], [1, None], [1, slice(2)], 3, [np.ones(2), 0], [[0, 1], [0, 1, 2]]]
)
def test_a_bad_index_is_refused(index):
    with pytest.raises(L.LayoutError, match="the index"):
        packed(3, 4).calculate_offset(index)


def test_a_false_stride_guarantee_is_refused():
    with pytest.raises(L.LayoutError, match="dimension 1 has stride 4, not the guaranteed 1"):
        L.make_naive_tensor_descriptor([4, 4], [1, 4], 4, 1)


def test_descriptors_are_values():
    assert len({im2col(1, 4, 4, 2), im2col(1, 4, 4, 2), im2col(1, 4, 4, 3)}) == 2
    assert packed(4) != L.make_naive_tensor_descriptor_packed([4], 4)
    assert repr(L.make_naive_tensor_descriptor([2, 3], [4, 1])) == (
        "TensorDescriptor(lengths=[2, 3], element_space_size=7, top=[1, 2], transforms=[\n"
        "  [0] <- EmbedTransform(lengths=[2, 3], strides=[4, 1]) <- [1, 2],\n])"
    )


def test_multi_index_is_a_vector():
    index = L.MultiIndex(2)
    index += L.MultiIndex(2, [3, 4]) - (1, 1)
    assert index == [2, 3] and index == (2, 3) and index != (2, 4)
