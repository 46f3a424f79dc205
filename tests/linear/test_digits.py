import numpy as np
import pytest
import sympy

from tests.layout.examples import Opaque
from tileexplore.linear.digits import LANE, OFFSET, REG, Digit, Layout, Swizzle

tensor_layouts = pytest.importorskip("tensor_layouts")


def test_equal_maps_compare_equal():
    whole = Layout([Digit(LANE, 8, 0, 1), Digit(REG, 2, None, 0)])
    pieces = Layout(
        [Digit(REG, 2, 1, 0), Digit(LANE, 2, 0, 1), Digit(LANE, 1, 1, 5), Digit(LANE, 4, 0, 2)],
        Swizzle(0, 3, 3),
    )
    assert whole == pieces and hash(whole) == hash(pieces)
    assert whole != Layout([Digit(LANE, 4, 0, 2), Digit(LANE, 2, 0, 1), Digit(REG, 2, None, 0)])
    assert (whole.size(LANE), whole.size("warp"), whole.span(0), whole.span(1)) == (8, 1, 8, 1)
    assert str(whole.renamed({0: 1})) == "layout<reg=(2:_), lane=(8:1@x1)>"


def test_swizzles_agree_with_cute():
    for bits, base, shift in [(3, 3, 3), (2, 0, 4), (1, 2, -3), (2, 1, -2)]:
        expected = list(map(tensor_layouts.Swizzle(bits, base, shift), range(600)))
        assert Swizzle(bits, base, shift).apply(np.arange(600)).tolist() == expected


def test_apply_agrees_on_every_kind_of_index():
    layout = Layout(
        [Digit(0, 6, OFFSET, 8), Digit(1, 8, OFFSET, 1), Digit(1, 3, OFFSET, 48)], Swizzle(2, 1, 2)
    )
    oracle = tensor_layouts.compose(
        tensor_layouts.Swizzle(2, 1, 2), tensor_layouts.Layout((6, (8, 3)), (8, (1, 48)))
    )
    symbols = sympy.symbols("i j", integer=True)
    formula = layout.apply(dict(enumerate(symbols)), OFFSET)
    table = layout.apply(dict(enumerate(np.indices((6, 24)))), OFFSET)
    for i, j in list(np.ndindex(6, 24))[::5]:
        assert layout.apply({0: i, 1: j}, OFFSET) == table[i, j] == oracle(i, j)
        assert layout.apply({0: Opaque(i), 1: Opaque(j)}, OFFSET).value == oracle(i, j)
        assert formula.subs(zip(symbols, (i, j), strict=True)) == oracle(i, j)
    assert layout.unswizzled().apply({0: 1}, OFFSET) == 8
