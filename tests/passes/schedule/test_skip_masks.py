import numpy as np
import pytest

import tileexplore as te
from tests.passes.data import assert_same, ops_of, poisoned, product, whole

MASKS = {
    "causal": (lambda row, column: column <= row + 20, True),
    "band": (lambda row, column: ~((column - 2 * row > 90) | (-column >= 5 - row)), True),
    "bounded": (lambda row, column: (column * -1 > -100) & (row >= 0), True),
    "striped": (lambda row, column: (column + row) % 2 < 1, False),
}


@pytest.mark.parametrize("name", MASKS)
@pytest.mark.parametrize("inverted", [False, True])
def test_a_mask_is_skipped_only_where_it_hides_nothing(name, inverted):
    mask, is_affine = MASKS[name]

    @te.kernel
    def masked(A, B, C):
        for n in range(0, C.shape[1], 32):
            s = te.load(A, (0, 0), (16, 16)) @ te.load(B, (0, n), (16, 32))
            seen = mask(te.arange(16)[:, None], n + te.arange(32))
            te.store(C, (0, n), te.where(seen, 99, s) if inverted else te.where(seen, s, 99))

    a, b, c = whole(16, 16), whole(16, 192), poisoned(16, 192)
    masked(a, b, c, backend="sim", target="sm_80")
    assert_same(c, np.where(mask(*np.ogrid[:16, :192]) != inverted, product(a, b), 99))
    assert any(op.name == "scf.if" for op in ops_of(masked.latest, "schedule")) == is_affine


@pytest.mark.parametrize("step, count", [(lambda c: c + 1, 1200), (lambda c: c + c, 40)])
def test_a_very_long_mask_is_simply_applied(step, count):
    @te.kernel
    def masked(A):
        for n in range(A.shape[0]):
            column, a = n + te.arange(16), te.load(A, (0, 0), (16, 16))
            for _ in tuple(range(count)):
                column = step(column)
            te.store(A, (n, 0), te.where(column < 9, a @ a, 0))

    assert not any(op.name == "scf.if" for op in ops_of(masked.compile(whole(16, 16)), "schedule"))
