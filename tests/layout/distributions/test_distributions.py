import random
from itertools import product
from math import prod

import numpy as np
import pytest
import sympy

from tests.layout.examples import RMSNORM, SMALL, random_distribution
from tileexplore import layout as L


def test_rmsnorm_formula():
    warp, lane, *y = sympy.symbols("warp lane y0 y1 y2 y3", integer=True)
    assert RMSNORM.calculate_index([warp, lane], y) == [
        64 * y[0] + 32 * (warp // 2) + 4 * (lane // 8) + y[1],
        64 * y[2] + 32 * (warp % 2) + 4 * (lane % 8) + y[3],
    ]
    assert RMSNORM.ys_to_d_descriptor.calculate_offset([1, 2, 3, 1]) == 109
    assert RMSNORM.calculate_all_indices()[64 + 9, 109].tolist() == [70, 229]
    assert RMSNORM.ps_ys_to_xs_adaptor.top_dimension_hidden_ids == [10, 11, 2, 5, 6, 9]


def test_each_element_has_one_owner_for_each_replica():
    rng = random.Random(0)
    for _ in range(40):
        dist = random_distribution(rng)
        table = dist.calculate_all_indices()
        counts = np.zeros(dist.get_lengths(), int)
        np.add.at(counts, (table[..., 0], table[..., 1]), 1)
        assert (counts == prod(dist.get_r_lengths())).all()

        x = [rng.randrange(length) for length in dist.get_lengths()]
        owners = dist.calculate_owners(x)
        places = [[L.flat(p, dist.get_p_lengths()), L.flat(y, dist.get_y_lengths())] for p, y in owners]
        assert places == np.argwhere((table == x).all(-1)).tolist()
        replicas = sorted(tuple(dist.calculate_rs_index_from_ps_index(p)) for p, _ in owners)
        assert replicas == list(product(*map(range, dist.get_r_lengths())))


def test_detail_lists_spans_in_h_order():
    encoding = L.TileDistributionEncoding(
        [2, 3], [[4, 5, 6], [7]], [[0, 1], [0, 2]], [[0, 1], [1, 0]], [1, 1], [2, 0]
    )
    detail = encoding.detail
    assert detail.rhs_lengthss == [[2, 3], [4, 5, 6], [7]]
    assert detail.ys_lengths == [6, 4]
    assert detail.distributed_spans_lengthss == [[4, 6], []]
    assert detail.rhs_major_minor_to_ys == [[-1, -1], [1, -1, 0], [-1]]
    assert (detail.ys_to_span_major, detail.ys_to_span_minor) == ([0, 0], [1, 0])
    assert detail.does_p_own_r == [[True, False], [False, True]]
    assert detail.ps_over_rs_derivative == [[5, 0], [0, 7]]

    tensor = L.make_static_distributed_tensor("int32", L.make_static_tile_distribution(encoding))
    tensor[L.make_tile_distributed_index([3, 5]), L.make_tile_distributed_index([])] = 9
    assert (
        tensor.get_element([5, 3]) == tensor.get_thread_buffer()[23] == tensor.get_thread_buffer().sum() == 9
    )
    with pytest.raises(L.LayoutError, match=r"y\[1\] must be in \[0, 4\), got 4"):
        tensor.set_element([0, 4], 1)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (([], [[4, 2]], [[1]], [[0]], [], []), r"\(1, 1\), H\[1\] of X0, has length 2 but no P or Y"),
        (([2], [[4]], [[1]], [[0]], [], []), r"R\[0\], has length 2"),
        (([], [[4]], [[1]], [[0]], [1], [0]), r"H\[0\] of X0, is claimed by P0 and Y0"),
        (([2], [[4]], [[1]], [[0]], [0], [0]), "Y0 names .* only a P can claim an R"),
        (([], [[4]], [[2]], [[0]], [], []), r"P0 names factor \(2, 0\)"),
        (([], [[4]], [[1]], [[0]], [1], [1]), r"Y0 names factor \(1, 1\), but X0 has only"),
        (([], [[4]], [[1]], [[0, 0]], [], []), "P0 needs a minor for each major"),
        (([], [[4, 0]], [[1]], [[0]], [], []), r"hs_lengthss\[0\]\[1\]"),
    ],
)
def test_a_bad_encoding_names_its_factor(fields, message):
    with pytest.raises(L.LayoutError, match=message):
        L.TileDistributionEncoding(*fields)


@pytest.mark.parametrize("lane", [64, -1, np.array([0, 64]), np.array([[3], [-1]])])
def test_a_thread_out_of_range_is_refused(lane):
    with pytest.raises(L.LayoutError, match=r"p\[1\] must be in \[0, 64\), got (64|-1)"):
        RMSNORM.calculate_index([0, lane])


def test_an_unclaimed_factor_of_length_one_is_zero():
    dist = L.make_static_tile_distribution(L.TileDistributionEncoding([1], [[1, 4, 1]], [[1]], [[1]], [], []))
    assert dist.calculate_all_indices().tolist() == [[[0]], [[1]], [[2]], [[3]]]


def test_every_slice_keeps_its_identity_or_is_refused():
    rng, made = random.Random(2), 0
    for _ in range(40):
        dist = random_distribution(rng, rank=1)
        table = dist.calculate_all_indices().reshape(-1, *dist.get_y_lengths())
        for begin, end in product(range(dist.get_lengths()[0] + 1), repeat=2):
            try:
                sliced, origins, lengths = L.slice_distribution_from_x(dist, [begin], [end])
            except L.LayoutError:
                continue
            made += end - begin < dist.get_lengths()[0]
            box = table[:, *(slice(o, o + n) for o, n in zip(origins, lengths, strict=True))]
            np.testing.assert_array_equal(box.ravel(), begin + sliced.calculate_all_indices().ravel())
            assert sliced.get_lengths() == [end - begin]
    assert made > 20


def test_a_slice_keeps_its_origin_past_a_thread_factor_of_length_one():
    dist = L.make_static_tile_distribution(
        L.TileDistributionEncoding([], [[2, 1, 4]], [[1]], [[1]], [1, 1], [0, 2])
    )
    assert L.slice_distribution_from_x(dist, [6], [8])[1:] == ([1, 2], [1, 2])


@pytest.mark.parametrize(
    ("begin", "end", "message"),
    [
        (0, 32, r"H\[1\] of X0, belongs to a P"),
        (32, 96, "belongs to a P"),
        (0, 192, "not a product"),
        (2, 66, "too short"),
    ],
)
def test_a_bad_slice_names_its_factor(begin, end, message):
    with pytest.raises(L.LayoutError, match=message):
        L.slice_distribution_from_x(RMSNORM, [begin, 0], [end, 256])


@pytest.mark.parametrize(
    ("pattern", "rows"), [(L.THREAD_RAKED, [0, 1]), (L.WARP_RAKED, [0, 8]), (L.BLOCK_RAKED, [0, 32])]
)
def test_raked_rows_on_32_lanes(pattern, rows):
    dist = L.make_2d_static_tile_distribution(pattern, 64, 32, 8, 128)
    assert dist.get_p_lengths() == [4, 32]
    assert np.unique(dist.calculate_all_indices()[0, :, 0]).tolist() == rows
    with pytest.raises(L.LayoutError, match=r"y_per_tile \(48\) must be a multiple"):
        L.make_2d_static_tile_distribution(pattern, 48, 32, 8, 128)


def test_distributions_are_values():
    again = L.make_static_tile_distribution(eval(repr(SMALL.encoding), vars(L)))
    assert again.encoding.detail and len({SMALL, again, RMSNORM}) == 2
    with pytest.raises(L.LayoutError, match="not the encoding's"):
        L.TileDistribution(SMALL.ps_ys_to_xs_adaptor, SMALL.ys_to_d_descriptor, RMSNORM.encoding)
