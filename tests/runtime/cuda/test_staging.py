"""Copies to and from a stand-in device, whose memory is a NumPy buffer. test_gpu.py uses a real one."""

import ctypes
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import tileexplore as te
from tileexplore.runtime.arguments.facts import alias_numbers, facts_of
from tileexplore.runtime.arguments.packing import pack
from tileexplore.runtime.arguments.tensors import describe
from tileexplore.runtime.cuda.staging import host_copies, on_device, on_host


class HostDevice:
    ordinal = 0
    upload = download = staticmethod(ctypes.memmove)

    @contextmanager
    def memory(self, size):
        buffer = np.full(size + 256, 0xFF, np.uint8)
        yield buffer.ctypes.data + -buffer.ctypes.data % 256

    def copy_rows(self, to, source, width, count, is_upload):
        assert width <= min(to[1], source[1])
        for row in range(count):
            ctypes.memmove(to[0] + row * to[1], source[0] + row * source[1], width)

    def synchronize(self):
        pass


def cells(tensor):
    return replace(tensor, device=None).as_array()


@pytest.mark.parametrize("staged", [on_device, on_host])
def test_copies_keep_facts_and_aliasing_and_only_outputs_return(staged):
    base, other = np.arange(60, dtype=np.int16).reshape(6, 10), np.ones(5, np.float32)
    expected = base.copy()
    values = [describe(base[1:, 1:]), 3, describe(base[::-2, 1::3]), describe(other), describe(other[:0])]
    with staged(HostDevice(), values, [2, 4]) as copies:
        assert copies[1] == 3
        assert alias_numbers(copies) == {0: 0, 2: 0}
        for position in (0, 2, 3):
            assert copies[position].address != values[position].address
            assert facts_of(copies[position]) == facts_of(values[position])
            np.testing.assert_array_equal(cells(copies[position]), cells(values[position]))
        cells(copies[2])[...] = -1
        cells(copies[3])[...] = -1
        assert cells(copies[0])[0, 0] == -1
    expected[::-2, 1::3] = -1
    np.testing.assert_array_equal(base, expected)
    assert (other == 1).all()


def test_the_gaps_of_an_output_are_not_written():
    base = np.zeros(10)
    with on_device(HostDevice(), [describe(base[::2])], [0]) as (copy,):
        cells(copy)[...] = 1
        base[1::2] = 2  # as another thread might
    assert base.tolist() == [1, 2] * 5


@pytest.mark.parametrize("staged", [on_device, on_host])
def test_nothing_returns_after_an_error(staged):
    base = np.zeros(10)
    with pytest.raises(ZeroDivisionError), staged(HostDevice(), [describe(base)], [0]) as (copy,):
        cells(copy)[...] = 1
        raise ZeroDivisionError
    assert not base.any()


def random_view(random, base):
    """Of a matrix whose rows are far apart."""
    first, last = sorted(random.integers(0, 12, 2))
    view = base[random.integers(3) :: random.choice([1, 2, 3]), first : last + 1 : random.choice([1, 1, 2])]
    view = view[:: random.choice([1, -1]), :: random.choice([1, 1, -1])]
    diagonal = as_strided(view, [min(view.shape)], [sum(view.strides)])
    return [view, view.T, diagonal, view[:, 0], view[0]][random.integers(5)]


@pytest.mark.parametrize("staged", [on_device, on_host])
@pytest.mark.parametrize("seed", range(20))
def test_memory_follows_the_views_and_their_overlaps_stay(staged, seed):
    random = np.random.default_rng(seed)
    base = np.zeros((24, 2**16 + random.integers(5)), random.choice([np.uint8, np.int16, np.float64]))
    base[:, :12] = random.integers(0, 100, (24, 12))
    expected, state = base.copy(), random.bit_generator.state
    views = [random_view(random, base) for _ in range(3)]
    random.bit_generator.state = state
    twins = [random_view(random, expected) for _ in range(3)]
    values = list(map(describe, views))
    assert sum(block.size for block in pack(values)) < 2**17 + 2**13
    with staged(HostDevice(), values, [0, 2]) as copies:
        for position in (0, 2):
            for array in (cells(copies[position]), twins[position]):
                array += 1 + position
        for value, copy, twin in zip(values, copies, twins, strict=True):
            assert facts_of(copy) == facts_of(value)
            np.testing.assert_array_equal(cells(copy), twin)
    np.testing.assert_array_equal(base, expected)


def test_a_row_and_a_column_that_share_nothing_are_copied_apart():
    base = np.arange(2.0**18).reshape(512, 512)
    views = [base[1:, 0], base[7, 1:], np.broadcast_to(base[:, 0], (2**30, 512))]
    values = list(map(describe, views))
    assert sum(block.size for block in pack(values)) < 2**15
    for copy, view in zip(host_copies(values), views, strict=True):
        np.testing.assert_array_equal(cells(copy)[-9:], view[-9:])


def test_exhausted_memory_is_reported_at_the_call():
    x = np.ones((1, 4), np.float32)

    def choose(*_):
        return np.empty(2**60, np.uint8)

    with pytest.raises(te.TileError, match="the host is out of memory") as caught:
        te.kernel(te.kernels.add.source.function, choose=choose)(x, x, x)
    assert isinstance(caught.value, MemoryError) and caught.value.loc.file == __file__
