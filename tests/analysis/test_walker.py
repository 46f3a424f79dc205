import itertools

import numpy as np
import pytest

import tileexplore as te
from tileexplore import dtypes
from tileexplore.analysis.memory.visits import Visits
from tileexplore.analysis.walker import compute, sample
from tileexplore.ir.core import Op, Value
from tileexplore.ir.elementwise import ELEMENTWISE, evaluate
from tileexplore.ir.types import ScalarType


@pytest.mark.parametrize("count", [0, 1, 8, 9, 10**12])
def test_a_sample_has_both_ends_and_stands_for_all(count):
    numbers, weights = zip(*sample(count, 8), strict=True) if count else ((), ())
    assert sum(weights) == count and len(set(numbers)) == min(count, 8)
    assert not count or (numbers[0], numbers[-1]) == (0, count - 1)


@pytest.mark.parametrize("dtype", [dtypes.int8, dtypes.uint32, dtypes.int64])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "quot", "min", "max", "lt", "ne", "mod"])
def test_scalar_arithmetic_is_the_ir_s(name, dtype):
    limits, name = np.iinfo(dtype.dtype), f"arith.{name}"
    result = dtypes.bool if ELEMENTWISE[name].gives_bool else dtype
    op = Op(name, (Value(ScalarType(dtype)),) * 2, (Value(ScalarType(result)),))
    for pair in itertools.product([limits.min, 0, 3, 100, limits.max], repeat=2):
        assert compute(op, pair) == evaluate(name, [np.asarray(n, dtype.dtype) for n in pair], result)


@te.kernel
def mark(Y, n):
    for i, j, k in te.grid(2, 5, 3):
        step = 0
        for turn in range(n, 0, -2):
            step += turn
        while step % 4:
            step += 1
        if j > k:
            te.atomic_add(Y, (i, j, k + step), te.ones((1, 1, 1), te.int32))


@pytest.mark.parametrize("order", ["row", "column", 2])
def test_the_origins_are_those_that_the_kernel_writes(order):
    y = np.zeros((2, 5, 20), np.int32)
    compiled = mark.compile(y, 5, order=order)
    compiled(y, 5, backend="reference")
    visits = Visits(compiled.module("tile"), compiled.analysis.arguments, 64, 64)
    (found,) = visits.windows.values()
    assert (
        sorted(visit.origin for visit in found) == list(map(tuple, np.argwhere(y).tolist())) and visits.exact
    )


def test_a_deep_nest_of_long_loops_is_counted_without_being_run():
    loops = "".join(f"{'  ' * depth}    for i{depth} in range(n):\n" for depth in range(12))
    kernel = te.kernel(f"def nest(X, n):\n  for _ in te.grid(3):\n{loops}{' ' * 30}X[i11] = i0")
    visits = kernel.compile(te.spec(10, "int64"), 10).analysis.visits
    assert list(visits.executions.values()) == [pytest.approx(3 * 10**12)] and not visits.exact
