import numpy as np
import pytest

import tileexplore as te
from tileexplore.kernels.registry import LIBRARY, find_entry


@pytest.mark.parametrize("name", LIBRARY)
def test_an_entry_compiles_with_no_warning(name):
    entry = LIBRARY[name]
    assert getattr(te.kernels, name) is entry.kernel
    warnings = [
        found for found in entry.kernel.compile(*entry.specs()).diagnostics if found.severity != "note"
    ]
    assert not warnings


def test_bad_names_and_shapes():
    with pytest.raises(te.ArgumentError, match=r"\(add, .*gemm.*got 'gem'"):
        find_entry("gem")
    with pytest.raises(te.ArgumentError, match=r"M N K, got \(4, 4\)"):
        find_entry("gemm").specs((4, 4))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (
            [(4, 8), (9, 6), (4, 6)],
            r"B must have shape \(K, N\) with K = 8, since A is \(4, 8\), but got \(9, 6\)",
        ),
        ([(4, 8), (8, 6), (4, 5)], "C must .* N = 6, since B is"),
        ([(2, 4, 8), (8, 6), (4, 6)], "A must .* of rank 2, got .* of rank 3"),
    ],
)
def test_named_extents_catch_mismatched_shapes(shapes, message):
    a, b, c = (np.ones(shape, np.float16) for shape in shapes)
    with pytest.raises(te.ArgumentError, match=message) as caught:
        te.kernels.gemm(a, b, c)
    assert caught.value.loc.file == __file__ and (c == 1).all()
