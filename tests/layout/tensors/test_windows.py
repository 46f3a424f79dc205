import random
from math import prod

import numpy as np
import pytest

from tests.layout.examples import RMSNORM, SMALL, random_distribution
from tileexplore import layout as L


def load_all(window):
    return L.assemble_tile(L.simulate_block(lambda tid: window.load(), window.tile_distribution))


def padded(view, amount):
    pads = [L.PadTransform(length, amount, amount) for length in view.shape]
    return L.transform_tensor_view(view, pads, [[0], [1]], [[0], [1]])


@pytest.mark.parametrize(
    "seed", [*range(10), *(pytest.param(k, marks=pytest.mark.thorough) for k in range(10, 20))]
)
def test_random_windows_agree_with_numpy(seed):
    rng = random.Random(seed)
    while prod((dist := random_distribution(rng)).get_p_lengths()) > 36:
        pass
    rows, columns = dist.get_lengths()
    shape, (i, j) = (rows + 1, columns + 2), (rng.randint(0, 5), rng.randint(0, 6))
    source, target = np.arange(1, prod(shape) + 1).reshape(shape), np.zeros(shape[::-1], int)
    read = L.make_tile_window(
        padded(L.make_naive_tensor_view_packed(source, shape), 2), [rows, columns], [0, 1], dist
    )
    L.move_tile_window(read, [i, j - 1])
    write = L.make_tile_window(
        padded(L.make_naive_tensor_view(target, shape, [1, shape[0]]), 2), [rows, columns], [i, j]
    )

    covered = np.s_[i : i + rows, j : j + columns]
    np.testing.assert_array_equal(load_all(read), np.pad(source, 2)[covered])
    L.simulate_block(lambda tid: L.store_tile(write, L.load_tile(read)), dist)
    expected = np.pad(np.zeros(shape, int), 2)
    expected[covered] = np.pad(source, 2)[covered]
    np.testing.assert_array_equal(target.T, expected[2:-2, 2:-2])


def test_rmsnorm_needs_64_vector_accesses():
    data = np.arange(256 * 256).reshape(256, 256)
    window = L.make_tile_window(
        L.make_naive_tensor_view_packed(data, [256, 256], 4), [256, 256], [0, 0], RMSNORM
    )
    assert (window.get_num_of_access(), window.vector_dim_y, window.scalars_per_vector) == (64, 3, 4)
    np.testing.assert_array_equal(load_all(window), data)


def test_vectors_follow_the_memory_strides():
    data = np.arange(64)
    rows = L.make_naive_tensor_view_packed(data, [8, 8], 2)
    keep = L.PassThroughTransform(8)
    columns = L.transform_tensor_view(rows, [keep, keep], [[0], [1]], [[1], [0]])
    assert [a.offset for a in L.make_tile_window(rows, [8, 8], [0, 0], SMALL).get_accesses()] == [
        0,
        2,
        34,
        32,
    ]
    assert [a.offset for a in L.make_tile_window_linear(rows, [8, 8], [0, 0], SMALL).get_accesses()] == [
        0,
        2,
        32,
        34,
    ]
    for view in (columns, L.make_naive_tensor_view_packed(data, [8, 8])):
        assert L.make_tile_window(view, [8, 8], [0, 0], SMALL).get_num_of_access() == 8


def test_a_vector_is_valid_if_its_first_element_is_and_says_when_that_matters():
    view = L.make_naive_tensor_view_packed(np.arange(1, 49), [8, 6], 4)
    window = L.make_tile_window(L.pad_tensor_view(view, [8, 8], [False, True]), [8, 8], [0, 0], SMALL)
    L.set_global_thread_position(0, 1)
    with pytest.warns(UserWarning, match=r"vector of 4 at \[0, 4\] crosses padding"):
        assert window.load().get_thread_buffer()[:4].tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize(
    ("operation", "combine"),
    [("SET", lambda a, b: b), ("ADD", np.add), ("ATOMIC_ADD", np.add), ("ATOMIC_MAX", np.maximum)],
)
def test_update_applies_the_views_operation_and_stays_put(operation, combine):
    source, target = np.arange(64).reshape(8, 8), np.full((8, 8), 30)
    read = L.make_tile_window(L.make_naive_tensor_view_packed(source, [8, 8]), [8, 8], [0, 0], SMALL)
    view = L.make_naive_tensor_view_packed(target, [8, 8], 4, dst_in_mem_op=L.MemoryOperation[operation])
    write = L.make_tile_window(view, [8, 8], [0, 0], SMALL)
    L.simulate_block(lambda tid: L.update_tile(write, read.load()), SMALL)
    np.testing.assert_array_equal(target, combine(30, source))
    assert write.get_window_origin() == [0, 0]


@pytest.mark.parametrize(
    ("space", "flags"), [("GLOBAL", [False, True]), ("LDS", [True, True]), ("GENERIC", [False, False])]
)
def test_linear_windows_load_the_same_values(space, flags):
    data = np.arange(120).reshape(10, 12)
    view = L.make_naive_tensor_view_packed(data, [10, 12], address_space=L.AddressSpace[space])
    window = L.make_tile_window_linear(view, [8, 8], [1, 3], SMALL)
    assert window.linear_bottom_dims == flags
    np.testing.assert_array_equal(load_all(window), data[1:9, 3:11])


def test_linear_dimensions_must_be_affine_and_unpadded():
    view = L.make_naive_tensor_view_packed(np.arange(64), [8, 8])
    with pytest.raises(L.LayoutError, match="dimension 1 is padded"):
        L.make_tile_window_linear(padded(view, 1), [8, 8], [0, 0], SMALL, [False, True])
    swizzled = L.transform_tensor_view(view, [L.XorTransform([8, 8])], [[0, 1]], [[0, 1]])
    with pytest.raises(L.LayoutError, match="dimension 1 are not constant"):
        L.make_tile_window_linear(swizzled, [8, 8], [0, 0], SMALL, [False, True])


def test_gather_and_scatter_take_each_threads_pages():
    source, target = np.arange(20 * 12).reshape(20, 12), np.zeros((20, 12), int)
    rows = np.array([17, 3, 9, 0, 12, 5, 19, 8])

    def thread(tid):
        pages = [12 * rows[SMALL.calculate_index(y=[y, 0])[0]] for y in range(2)]
        read, write = (
            L.make_tile_scatter_gather(
                L.make_naive_tensor_view_packed(data, [20, 12], 4), [8, 8], [5, 0], SMALL, [0, 0]
            )
            for data in (source, target)
        )
        read.update_page_idx(pages)
        write.update_page_idx(pages)
        read.move([1, 4])
        write.store(read.load())
        return read.load()

    np.testing.assert_array_equal(L.assemble_tile(L.simulate_block(thread, SMALL)), source[rows, 4:])
    np.testing.assert_array_equal(target[rows, :8], source[rows, 4:])
    assert target.sum() == source[rows, 4:].sum()


def test_a_shuffle_changes_slots_only():
    swapped = L.make_static_tile_distribution(
        L.TileDistributionEncoding.from_factors(
            RMSNORM.encoding.rhs_lengthss, RMSNORM.encoding.p_factors, [(2, 3), (1, 0), (1, 3), (2, 0)]
        )
    )
    view = L.make_naive_tensor_view_packed(np.arange(256 * 256), [256, 256])
    before, after = (L.make_tile_window(view, [256, 256], [0, 0], dist).load() for dist in (RMSNORM, swapped))
    out = L.make_static_distributed_tensor("float32", swapped)
    L.shuffle_tile(out, before)
    np.testing.assert_array_equal(
        out.get_thread_buffer(), after.get_thread_buffer().astype("float32"), strict=True
    )
    with pytest.raises(L.LayoutError, match="H lengths"):
        L.shuffle_tile(L.make_static_distributed_tensor("float32", SMALL), before)


def test_mismatches_are_named():
    view = L.make_naive_tensor_view_packed(np.zeros(64), [8, 8])
    with pytest.raises(L.LayoutError, match="dimension 1 of the window has length 4, but X1 has length 8"):
        L.make_tile_window(view, [8, 4], [0, 0], SMALL)
    with pytest.raises(L.LayoutError, match="hs_lengthss"):
        L.make_tile_window(view, [8, 8], [0, 0], SMALL).store(
            L.make_static_distributed_tensor(float, RMSNORM)
        )
    with pytest.raises(L.LayoutError, match=r"page_idx \(for Y0\) must have 2 entries"):
        L.make_tile_scatter_gather(view, [8, 8], [0, 0], SMALL, [0])
