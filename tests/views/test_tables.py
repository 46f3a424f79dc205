import numpy as np
import pytest

from tileexplore.views.tables import decode, encode, fitted

I, J, K = np.indices((3, 4, 5))


@pytest.mark.parametrize(
    ("values", "numbers"), [(0 * I, 0), (0 * I + 7, 1), (9 * I - K, 8), (I + (J ^ K), 23), (I * J * K, 60)]
)
def test_tables_are_exact_and_small(values, numbers):
    table = encode(values, values.shape)
    np.testing.assert_array_equal(decode(table, values.shape), values)
    assert sum(len(term["values"]) for term in table) == numbers


def test_fitted_cuts_the_longest_extent():
    assert fitted([100, 30], 4096) == [100, 30]
    assert fitted([1000, 48], 4096) == [64, 48]
    assert fitted([1, 9000], 4096) == [1, 4096]
