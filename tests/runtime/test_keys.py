from dataclasses import dataclass

import numpy as np

from tileexplore.runtime.keys import remember, value_key


@dataclass(frozen=True)
class Settings:
    scale: float


def values():
    numbers = [1, 1.0, True, "1", np.float32(1), np.float64(1), 0.0, -0.0, float("nan"), None]
    holders = [(1,), (1.0,), [1], [True], {"a": 1}, {"a": 1.0}, np.ones(2), np.ones((1, 2)), np.zeros(2)]
    return [*numbers, *holders, Settings(1), Settings(1.0), frozenset([1]), frozenset([1.0]), min, max]


def test_keys_are_equal_only_for_the_same_value_and_type():
    assert len(set(map(value_key, values()))) == len(values())
    assert set(map(value_key, values())) == set(map(value_key, values()))


def test_other_unhashable_values_never_share_a_key():
    value = {1}
    assert value_key(value) != value_key(value)


def test_a_table_stays_bounded_and_keeps_the_newest():
    table = {}
    for key in range(100):
        remember(table, key, key, limit=8)
        assert len(table) <= 8
    assert {96, 97, 98, 99} <= set(table)
