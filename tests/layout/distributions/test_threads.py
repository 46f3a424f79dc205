import numpy as np
import pytest

from tests.layout.examples import RMSNORM, SMALL
from tileexplore import layout as L


@pytest.mark.parametrize("warp_size", [32, 64])
def test_a_block_transposes_through_shared_memory(warp_size):
    dist = L.make_2d_static_tile_distribution(L.BLOCK_RAKED, 16, 16, 2, 128, warp_size=warp_size)
    source, shared = np.arange(256).reshape(16, 16), np.zeros(256, int)

    def window(data, strides):
        return L.make_tile_window(L.make_naive_tensor_view(data, [16, 16], strides), [16, 16], [0, 0], dist)

    read, write, read_back = window(source, [16, 1]), window(shared, [1, 16]), window(shared, [16, 1])

    def thread(tid):
        write.store(read.load())
        yield
        assert dist.get_partition_index() == [tid // warp_size, tid % warp_size]
        return read_back.load()

    np.testing.assert_array_equal(L.assemble_tile(L.simulate_block(thread, 128, warp_size)), source.T)


def test_the_chosen_thread_survives_a_failed_simulation():
    L.set_global_thread_position(1, 9)
    with pytest.raises(ZeroDivisionError):
        L.simulate_block(lambda tid: 1 / (tid - 3), SMALL)
    assert RMSNORM.calculate_index() == [4, 36]
    with pytest.raises(L.LayoutError, match="lane 9, but P1 has 4 lanes"):
        SMALL.get_partition_index()


def test_a_wrong_warp_size_is_an_error():
    with pytest.raises(L.LayoutError, match="64 lanes, but the block's warps have 32"):
        L.simulate_block(lambda tid: RMSNORM.get_partition_index(), 128)


def test_a_barrier_that_some_threads_skip_is_an_error():
    def thread(tid):
        if tid != 2:
            yield

    with pytest.raises(L.LayoutError, match="thread 0 waits at a barrier that thread 2 never reaches"):
        L.simulate_block(thread, 4)


def test_replicas_must_agree():
    dist = L.make_static_tile_distribution(L.make_reduce_tile_distribution_encoding(SMALL.encoding, [1]))
    shares = L.simulate_block(lambda tid: L.make_static_distributed_tensor("float32", dist), dist)
    shares[0].set_element([1], 5)
    with pytest.raises(L.LayoutError, match=r"replicas of element \[4\] disagree"):
        L.assemble_tile(shares)
