import copy
import pickle
import random
from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
import sympy

from tests.layout.examples import Opaque, offsets, on_each_dim, packed
from tileexplore import layout as L

INVERTIBLE = [
    L.PassThroughTransform(5),
    L.PadTransform(4, 2, 1),
    L.EmbedTransform([3, 4, 2], [40, 1, 8]),
    L.EmbedTransform([3, 2], [2, 3]),  # interleaved, so that division cannot invert it
    L.EmbedTransform([3, 2], [-2, 1]),
    L.UnmergeTransform([2, 3, 4]),
    L.MergeTransform([2, 1, 3, 4]),
    L.OffsetTransform(4, 3),
    L.SliceTransform(10, 3, 8),
    L.FreezeTransform(2),
    L.XorTransform([6, 4]),
    L.SwizzleTransform(32, 2, 1, 2),
    L.SwizzleTransform(16, 1, 1, -2),
]
MANY_TO_ONE = [L.ReplicateTransform([2, 3]), L.InsertTransform(3), L.ModuloTransform(3, 8)]


class Reverse(L.Transform):
    def __init__(self, length):
        self.length = length

    def get_upper_lengths(self):
        return [self.length]

    def calculate_lower_index(self, upper):
        return [self.length - 1 - upper[0]]


class Table(Reverse):
    """Written for ints alone, with a list for its state. A negative entry is padding."""

    def __init__(self, table):
        super().__init__(len(table))
        self._table = table

    def calculate_lower_index(self, upper):
        return [self._table[upper[0]]]

    def is_valid_upper_index(self, upper):
        return self._table[upper[0]] >= 0


def points(transform):
    return [list(point) for point in product(*map(range, transform.get_upper_lengths()))]


@pytest.mark.parametrize("transform", [*INVERTIBLE, Reverse(5), Table([2, 0, 1])], ids=repr)
def test_inverse_undoes_the_map(transform):
    for upper in points(transform):
        assert transform.calculate_upper_index(transform.calculate_lower_index(upper)) == upper


@pytest.mark.parametrize("transform", [t for t in INVERTIBLE if t.get_upper_lengths()], ids=repr)
def test_inverse_takes_arrays(transform):
    upper = np.transpose(points(transform))
    back = transform.calculate_upper_index(transform.calculate_lower_index(upper))
    np.testing.assert_array_equal(np.broadcast_arrays(*back), upper)


@pytest.mark.parametrize("transform", [*INVERTIBLE, *MANY_TO_ONE, Reverse(5)], ids=repr)
def test_sympy_agrees_with_numbers(transform):
    us = sympy.symbols(f"u:{transform.get_num_of_upper_dimension()}", integer=True)
    ls = sympy.symbols(f"l:{transform.get_num_of_lower_dimension()}", integer=True)
    down, up = transform.sympy_upper_to_lower(us), transform.sympy_lower_to_upper(ls)
    for upper in points(transform):
        lower = transform.calculate_lower_index(upper)
        assert [e.subs(zip(us, upper, strict=True)) for e in down] == lower
        assert [e.subs(zip(ls, lower, strict=True)) for e in up] == transform.calculate_upper_index(lower)


def test_embed_inverse_agrees_with_brute_force():
    rng = random.Random(0)
    for _ in range(100):
        embed = L.EmbedTransform(
            [rng.randint(1, 3) for _ in range(3)], [rng.randint(-1, 9) for _ in range(3)]
        )
        for lower in rng.sample(range(-2, 25), 8):
            found = [upper for upper in points(embed) if np.dot(upper, embed.strides) == lower]
            if len(found) == 1:
                assert embed.calculate_upper_index([lower]) == found[0]
            else:
                with pytest.raises(L.LayoutError, match="ambiguous" if found else "no upper index"):
                    embed.calculate_upper_index([lower])


def test_many_to_one_inverses_pick_the_smallest():
    assert [t.calculate_upper_index(t.calculate_lower_index(points(t)[-1])) for t in MANY_TO_ONE] == [
        [0, 0],
        [0],
        [1],
    ]


@pytest.mark.parametrize(
    ("transform", "lower"),
    [
        (L.SliceTransform(10, 3, 8), [2]),
        (L.FreezeTransform(2), [1]),
        (L.ModuloTransform(3, 8), [3]),
        (L.MergeTransform([2, 3]), [0, 3]),
        (L.UnmergeTransform([2, 3]), [6]),
        (L.PassThroughTransform(3), [np.array([0, 3])]),
        (Reverse(3), [3]),
    ],
)
def test_inverse_raises_without_a_preimage(transform, lower):
    with pytest.raises(L.LayoutError, match="no upper index"):
        transform.calculate_upper_index(lower)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: L.XorTransform([4, 6]), r"lengths\[1\] must be a power of two, got 6"),
        (lambda: L.MergeTransform([4, 0]), r"lengths\[1\] must be at least 1"),
        (lambda: L.MergeTransform(4), "must be a list"),
        (lambda: L.EmbedTransform([2, 3], [1]), "strides must have 2 entries, got 1"),
        (lambda: L.PadTransform(4, -1, 0), "left_pad"),
        (lambda: L.SliceTransform(10, 3, 11), "end must be in"),
        (lambda: L.PassThroughTransform(2.0), "must be an integer"),
        (lambda: L.SwizzleTransform(64, 3, 0, 2), "shift"),
        (lambda: L.SwizzleTransform(48, 3, 3, 3), "multiple of the 64"),
        (lambda: L.MergeTransform([2, 3]).calculate_lower_index([1, 1]), "must have 1 entry"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(L.LayoutError, match=message):
        make()


def test_a_users_transform_works_on_every_kind_of_index():
    desc = on_each_dim(packed(2, 3), L.PassThroughTransform(2), Reverse(3))
    i, j = sympy.symbols("i j", integer=True)
    assert offsets(desc).tolist() == [[2, 1, 0], [5, 4, 3]]
    assert desc.calculate_offset([i, j]) == 3 * i + 2 - j
    assert desc.calculate_offset([Opaque(1), Opaque(0)]).value == 5


def test_a_users_transform_for_ints_alone_works_on_arrays_and_says_why_not_on_symbols():
    desc = on_each_dim(packed(3), Table([2, -1, 0]))
    np.testing.assert_array_equal(desc.offset_and_validity([np.arange(3)]), [[2, -1, 0], [True, False, True]])
    with pytest.raises(L.LayoutError, match=r"Table\.calculate_lower_index does not work on symbolic"):
        desc.calculate_offset([Opaque(1)])


def test_a_users_equality_test_is_not_taken_for_false_on_symbols():
    class FirstToLast(Reverse):
        def calculate_lower_index(self, upper):
            return [self.length - 1 if upper[0] == 0 else upper[0] - 1]

    class WithFormula(FirstToLast):
        def sympy_upper_to_lower(self, upper):
            return [(upper[0] - 1) % self.length]

    x = sympy.Symbol("x", integer=True)
    assert offsets(on_each_dim(packed(3), FirstToLast(3))).tolist() == [2, 0, 1]
    with pytest.raises(L.LayoutError, match="does not work on symbolic"):
        on_each_dim(packed(3), FirstToLast(3)).calculate_offset([x])
    assert on_each_dim(packed(3), WithFormula(3)).calculate_offset([x]).subs(x, 0) == 2


def test_a_users_transform_cannot_change_the_callers_indices():
    class Next(L.PassThroughTransform):
        def calculate_lower_index(self, upper):
            upper[0] += 1
            return upper

    index = np.arange(3)
    assert on_each_dim(packed(4), Next(4)).calculate_offset([index]).tolist() == [1, 2, 3]
    assert index.tolist() == [0, 1, 2]


def test_transforms_are_values():
    @dataclass
    class Field(Reverse):
        length: int

    class Slotted(Reverse):
        __slots__ = ("length",)

    for make in (
        L.InsertTransform,
        Reverse,
        Slotted,
        lambda n: Table([0] * n),
        lambda n: Table(np.arange(n)),
    ):
        used = make(3)
        assert len({used, make(3), copy.deepcopy(used), make(4)}) == 2
        with pytest.raises(AttributeError, match="immutable"):
            used.length = 5
    assert len({on_each_dim(packed(3), Field(n)) for n in (3, 3, 2)}) == 2
    searched = Reverse(3)
    assert searched.calculate_upper_index([0]) == [2] and searched == Reverse(3)
    assert L.InsertTransform(3) != L.PassThroughTransform(3)
    assert pickle.loads(pickle.dumps(INVERTIBLE)) == INVERTIBLE
    assert repr(Table([1, 0])) == "Table(length=2, _table=[1, 0])"
