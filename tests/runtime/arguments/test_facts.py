import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tileexplore as te
from tileexplore.ir.types import Facts
from tileexplore.runtime.arguments.facts import alias_numbers, facts_of, overlaps_itself, repeats_offsets
from tileexplore.runtime.arguments.tensors import describe


def aligned(*shape, dtype=np.float16):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 256, np.uint8)
    start = -raw.ctypes.data % 256
    return raw[start : start + size].view(dtype).reshape(shape)


X = aligned(64, 64)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (X, Facts(1, 16, 16, True)),
        (X.T, Facts(0, 16, 16, True)),
        (X[:, 1:], Facts(1, 2, 2, True)),
        (X[:, 4:], Facts(1, 8, 8, True)),
        (X[:, :33], Facts(1, 16, 2, True)),
        (aligned(8, 34), Facts(1, 4, 4, True)),
        (X[::-1], Facts(1, 16, 16, False)),
        (X[:, ::-1], Facts(None, 2, 2, False)),
        (X[:, ::2], Facts(None, 2, 2, True)),
        (np.broadcast_to(X[0], (5, 64)), Facts(1, 16, 16, False)),
        (aligned(1, 33), Facts(1, 16, 2, True)),
        (X[0][None][::-1], Facts(1, 16, 16, True)),
        (aligned(64, 1), Facts(0, 16, 16, True)),
        (X[:, ::2][:, :1], Facts(1, 16, 2, True)),
        (aligned(1, 1), Facts(1, 16, 2, True)),
        (X[:, 1:1], Facts(1, 16, 16, False)),
        (X[0, 0, ...], Facts(None, 2, 2, True)),
        (te.spec((64, 64), "float16"), Facts(1, 16, 16, True)),
        (te.spec((64, 64), "float16", strides=(1, 64)), Facts(0, 16, 16, True)),
        (te.spec(2**30 + 16, "int8"), Facts(0, 16, 16, True, huge=True)),
        (te.spec((2, 16), "int8", strides=(2**40, 1)), Facts(1, 16, 16, False)),
    ],
)
def test_facts(array, expected):
    assert facts_of(describe(array)) == expected


def test_alias_numbers_follow_the_arguments():
    other = aligned(8)
    arrays = [other, X[:2], X[2:4], X[3:][::-1], other[4:], X[:0], te.spec(4, "int8"), te.spec(4, "int8")]
    assert alias_numbers([*map(describe, arrays), 3]) == {0: 0, 4: 0, 2: 1, 3: 1}


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-9, 9)), max_size=3))
def test_span_and_self_overlap_agree_with_listing_the_elements(axes):
    shape, strides = [side for side, _ in axes], [stride for _, stride in axes]
    tensor = describe(te.spec(shape, "int16", strides))
    offsets = [2 * int(np.dot(index, strides)) for index in itertools.product(*map(range, shape))]
    assert overlaps_itself(tensor) == (len(set(offsets)) < len(offsets))
    assert tensor.span == ((min(offsets), max(offsets) + 2) if offsets else (0, 0))


@pytest.mark.parametrize(("pitch", "repeats"), [(2047, True), (2048, False)])
def test_a_large_descriptor_is_checked_whole(pitch, repeats):
    assert repeats_offsets(te.layout.make_naive_tensor_descriptor([2100, 2048], [pitch, 1])) == repeats
