import numpy as np
import pytest

import tileexplore as te
from tileexplore.bench.checking.checks import Expected, bits, poison
from tileexplore.runtime.reports.tolerances import usual_tolerance


@pytest.mark.parametrize("dtype", [te.bfloat16, te.float16, te.float32], ids=str)
def test_rounding_passes_and_one_missing_step_does_not(dtype):
    a, b = np.random.default_rng(0).standard_normal((2, 64, 4096), np.float32)
    expected = Expected("C", a @ b.T, usual_tolerance([dtype]))
    output = (a.astype(float) @ b.T).astype(dtype.dtype)
    assert expected.mismatch(output) is None
    for wrong in (np.nan, np.inf, a[3, 64:] @ b[5, 64:]):
        output[3, 5] = wrong
        assert "1 of 4096 elements are wrong: C[3, 5] is" in expected.mismatch(output)


def test_nan_and_infinity_must_match_and_do_not_widen_the_allowance():
    expected = Expected("Y", np.array([np.nan, np.inf, 1, 0.0], np.float32), 1e-4)
    assert expected.mismatch(np.array([np.nan, np.inf, 1, -0.0], np.float32)) is None
    assert "Y[2] is 1.01" in expected.mismatch(np.array([np.nan, np.inf, 1.01, 0], np.float32))
    unwritten = np.array([0, np.inf, 1, 0], np.float32)
    bits(unwritten)[0] = poison(te.float32)
    assert "Y[0] was not written" in expected.mismatch(unwritten)
    assert "should be left alone" in Expected("Y", unwritten, 0).mismatch(
        np.array([0, np.inf, 1, 0], np.float32)
    )


def test_integers_are_exact():
    expected = Expected("Y", np.array(2**60), 1.0)
    assert expected.mismatch(np.array(2**60)) is None and expected.mismatch(np.array(2**60 + 1))
