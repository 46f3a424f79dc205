"""Elementwise ops against Python's own arithmetic, NumPy and ml_dtypes."""

import itertools
import math
import operator

import ml_dtypes
import numpy as np
import pytest

from tileexplore import dtypes
from tileexplore.ir.elementwise import ELEMENTWISE, cast, evaluate

ON_INTEGERS = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "xor", "lt", "le", "gt", "ge", "eq", "ne")
    },
    "and": operator.and_,
    "or": operator.or_,
    "min": min,
    "max": max,
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "cdiv": lambda a, b: -(-a // b) if b else 0,
    "shl": lambda a, b: a << b if b >= 0 else 0,
    "shr": lambda a, b: a >> (b if b >= 0 else 64),
    "pow": lambda a, b: a**b if b >= 0 else a**-b * (abs(a) == 1),
}


@pytest.mark.parametrize("dtype", [dtypes.int8, dtypes.uint8, dtypes.int32])
@pytest.mark.parametrize("name", ON_INTEGERS)
def test_integers_are_pythons_wrapped(name, dtype):
    low, span = int(np.iinfo(dtype.dtype).min), 2 ** (8 * dtype.itemsize)
    pairs = list(itertools.product([n for n in (-128, -7, -1, 0, 1, 2, 9, 127) if n >= low], repeat=2))
    expected = [(ON_INTEGERS[name](a, b) - low) % span + low for a, b in pairs]
    assert evaluate(f"arith.{name}", np.array(pairs, dtype.dtype).T, dtype).tolist() == expected


@pytest.mark.parametrize("name", [name for name in ELEMENTWISE if name.startswith("math.")])
def test_functions_are_pythons(name):
    others = {"math.rsqrt": lambda x: x**-0.5, "math.rint": round}
    function, x = others.get(name) or getattr(math, name[5:]), [0.25, 1.5, 2.5]
    assert evaluate(name, [np.array(x)], dtypes.float64).tolist() == pytest.approx(list(map(function, x)))


@pytest.mark.parametrize("dtype", [dtype for dtype in dtypes.ALL if dtype.is_narrow_float])
def test_narrow_floats_round_as_numpy(dtype):
    a, b = np.random.default_rng(0).normal(size=(2, 200)).astype(dtype.dtype)
    for name, function in (("add", np.add), ("mul", np.multiply), ("max", np.maximum)):
        assert np.array_equal(evaluate(f"arith.{name}", [a, b], dtype), function(a, b))


def test_floats_become_integers_by_saturating_truncation():
    x = np.array([np.nan, -np.inf, -1.9, 1.9, 1e30])
    assert cast(x, dtypes.int64).tolist() == [0, -(2**63), -1, 1, 2**63 - 1]
    assert cast(x.astype(ml_dtypes.bfloat16), dtypes.uint8).tolist() == [0, 0, 0, 1, 255]


def test_fma_rounds_once():
    a = np.float32(1 + 2**-12)
    assert evaluate("arith.fma", [a, a, -(a * a)], dtypes.float32) == 2**-24
