import random

import numpy as np
import pytest

from tests.passes.text import function
from tileexplore import dtypes
from tileexplore.ir.builder import Builder
from tileexplore.ir.core import Constant, Value
from tileexplore.ir.elementwise import evaluate
from tileexplore.ir.query.ranges import Range, Ranges
from tileexplore.ir.types import ScalarType

BINARY = "add sub mul floordiv cdiv mod min max and or xor shl shr"


@pytest.mark.parametrize("dtype", [dtypes.int8, dtypes.uint8, dtypes.int64], ids=str)
def test_every_value_lies_in_its_range(dtype):
    """Random expressions, evaluated on every pair of small inputs. int8 wraps often."""
    for seed in range(150):
        pick, builder = random.Random(seed), Builder()
        values = {}
        for cells in np.meshgrid(np.arange(24), np.arange(24)):
            values[wide := Value(ScalarType(dtype))] = cells.astype(dtype.dtype)
            values[builder.arith("mod", wide, 24)] = values[wide]
        for _ in range(8):
            name, constant = (
                pick.choice(BINARY.split()),
                Constant(pick.randint(-8 * (dtype.kind == "int"), 16), dtype),
            )
            args = pick.sample([pick.choice(list(values)), pick.choice([*values, constant, constant])], 2)
            operands = [values.get(arg, np.asarray(constant.value, dtype.dtype)) for arg in args]
            values[builder.value(f"arith.{name}", ScalarType(dtype), *args)] = evaluate(
                f"arith.{name}", operands, dtype
            )
        ranges = Ranges(builder.ops)
        for value, seen in values.items():
            low, high, multiple = ranges[value]
            assert low <= int(seen.min()) and int(seen.max()) <= high, (seed, ranges[value])
            assert not (seen.astype(np.int64) % multiple).any(), (seed, ranges[value])


def test_loops_keep_what_they_can():
    looped = function("""
        %last = scf.for 96, 0, -32, 64 : I64 (%k: I64, %at: I64) {
          %next = arith.add %at, 16 : I64
          scf.yield %next
        }
    """)
    (loop,), ranges = looped.region.ops, Ranges([looped])
    assert ranges[loop.region.params[0]] == Range(1, 96, 32)
    assert ranges[loop.result].multiple == 16
    assert not ranges[loop.result].fits(dtypes.int32)
