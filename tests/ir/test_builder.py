"""Folding never changes a result."""

import itertools

import numpy as np
import pytest

from tileexplore import dtypes
from tileexplore.ir.builder import Builder
from tileexplore.ir.core import Constant, Value
from tileexplore.ir.elementwise import ELEMENTWISE, evaluate
from tileexplore.ir.types import BOOL, I64, ScalarType, TensorType


@pytest.mark.parametrize("dtype", [dtypes.bool, dtypes.int8, dtypes.uint8, dtypes.float32])
def test_a_fold_with_one_constant_holds_for_every_value(dtype):
    floats = np.float32([-0.0, 0, 1.5, np.inf, np.nan])
    values = floats if dtype.is_float else np.arange(256).astype(dtype.dtype)
    x, folds = Value(ScalarType(dtype)), 0
    names = [
        name for name, info in ELEMENTWISE.items() if info.arity == 2 and dtype.kind in info.kinds.split()
    ]
    for name, number, order in itertools.product(names, (0, 1, 2), (1, -1)):
        builder = Builder()
        result = builder.arith(name, *(x, number)[::order])
        if not builder.ops:
            expected = evaluate(name, (values, np.asarray(number).astype(dtype.dtype))[::order], result.dtype)
            assert np.all(expected == (values if result is x else result.value)), (name, number, order)
            folds += 1
    assert (folds == 0) == dtype.is_float  # x + 0 is not x at -0.0, nor x * 0 zero at NaN


def test_constants_fold_in_their_dtype():
    builder = Builder()
    assert [builder.arith(name, -7, 2).value for name in ("floordiv", "mod", "cdiv")] == [-4, 1, -3]
    assert builder.arith("add", Constant(127, dtypes.int8), 1) == Constant(-128, dtypes.int8)
    assert builder.cast(Constant(257.0, dtypes.float32), dtypes.bfloat16).value == 256
    assert not builder.ops


def test_a_tile_never_folds_to_a_scalar():
    tile = Value(TensorType((4,), dtypes.int64))
    assert Builder().arith("mul", tile, 0).type == tile.type
    assert Builder().arith("select", Constant(True, dtypes.bool), Value(I64), tile).type == tile.type


def test_when_follows_a_constant_condition():
    builder = Builder()
    for condition in (Constant(False, dtypes.bool), Constant(True, dtypes.bool), Value(BOOL)):
        with builder.when(condition):
            builder.effect("tile.barrier")
    assert [op.name for op in builder.ops] == ["tile.barrier", "scf.if"]
