"""Copies to and from a stand-in device, whose memory is a NumPy buffer. test_gpu.py uses a real one."""

import ctypes
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from tileexplore.runtime.facts import alias_numbers, facts_of
from tileexplore.runtime.staging import on_device, on_host
from tileexplore.runtime.tensors import describe


class HostDevice:
    ordinal = 0
    upload = download = staticmethod(ctypes.memmove)

    @contextmanager
    def memory(self, size):
        buffer = np.full(size + 256, 0xFF, np.uint8)
        yield buffer.ctypes.data + -buffer.ctypes.data % 256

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
