"""The printed IR of every op in every dtype: run on the CPU against NumPy, and compiled for each family."""

import functools
import math

import numpy as np
import pytest

from support.llvm.on_cpu import CpuModule
from tests.codegen.cuda import edges
from tests.codegen.cuda.programs import module_of
from tests.codegen.cuda.test_elementwise import every_op, results
from tileexplore import dtypes as dt
from tileexplore.codegen.generators import codegen_for
from tileexplore.hardware.targets import find_target
from tileexplore.ir.elementwise import ELEMENTWISE

MOST_ULPS = 4


def printed(dtype, target):
    target = find_target(target)
    return codegen_for(target, "llvm").emit(module_of(every_op(dtype)), target)


@functools.cache
def on_cpu(dtype):
    return CpuModule(printed(dtype, "gfx942"))


def result(name, dtype, *inputs, to=None):
    cases = list(edges.cases(dtype))
    outputs = results(on_cpu(dtype), dtype.name, [*inputs, *inputs, *inputs][:3], [each for _, each in cases])
    return outputs[cases.index((name, to or dtype))]


def usual(*names):
    return [d if d.name in names else pytest.param(d, marks=pytest.mark.thorough) for d in dt.ALL]


@pytest.mark.parametrize(
    "dtype", usual("bool", "int8", "uint32", "int64", "bfloat16", "float32", "float64"), ids=str
)
def test_every_op_means_what_the_ir_says(x86, dtype):
    inputs, (names, dtypes) = edges.operands(dtype), zip(*edges.cases(dtype), strict=True)
    outputs = results(on_cpu(dtype), dtype.name, inputs, dtypes)
    problems = [edges.problem(name, inputs, actual) for name, actual in zip(names, outputs, strict=True)]
    assert not any(problems), "\n".join(filter(None, problems))


@pytest.mark.parametrize("target", ["gfx942", "sm_80"])
@pytest.mark.parametrize("dtype", usual("int8", "float16"), ids=str)
def test_every_op_has_machine_code(dtype, target):
    source = printed(dtype, target)
    binary = codegen_for(find_target(target), "llvm").build(source, find_target(target))
    assert binary.reports[source.entry_names[dtype.name]].registers > 0


@pytest.mark.parametrize("small", [dt.float8_e4m3fn, dt.float8_e5m2], ids=str)
def test_8_bit_floats_are_ml_dtypes_own_on_every_chip(x86, small):
    floats, codes = edges.rounding_cases(), np.arange(256, dtype=np.uint8).view(small.dtype)
    with np.errstate(all="ignore"):
        encoded, decoded = floats.astype(small.dtype), codes.astype(np.float32)
    assert result("arith.cast", dt.float32, floats, to=small).tobytes() == encoded.tobytes()
    assert not edges.mismatches("cast", result("arith.cast", small, codes, to=dt.float32), decoded).any()


@pytest.mark.parametrize("dtype", [dt.float32, dt.float64], ids=str)
def test_our_math_functions_are_close_over_the_whole_range(x86, dtype):
    random, limits, count = np.random.default_rng(0), np.finfo(dtype.dtype), 4000
    anywhere = np.frombuffer(random.bytes(count * dtype.itemsize), dtype.dtype)
    near = [random.uniform(-size, size, count) for size in (1, 4, 100, math.log(limits.max), 2.0**31)]
    x = np.concatenate([anywhere, *near, np.arange(count) * math.pi / 2], dtype=dtype.dtype)
    y = random.uniform(-30, 30, len(x)).astype(dtype.dtype)
    cases, worst = list(edges.cases(dtype)), {}
    outputs = results(on_cpu(dtype), dtype.name, [x, y, y], [each for _, each in cases])
    for (name, _), actual in zip(cases, outputs, strict=True):
        if name.partition(".")[2] in edges.APPROXIMATE - {"fma"}:
            info = ELEMENTWISE[name]
            with np.errstate(all="ignore"):
                wide = np.float64 if name == "math.erf" else np.longdouble
                exact = info.function(*(each.astype(wide) for each in (x, y)[: info.arity]))
                nearest = exact.astype(dtype.dtype)
                ulps = np.abs(actual - exact) / np.spacing(np.abs(nearest))
            is_normal = np.isfinite(nearest) & (np.abs(nearest) >= limits.smallest_normal)
            np.testing.assert_array_equal(actual[~np.isfinite(nearest)], nearest[~np.isfinite(nearest)], name)
            worst[name] = round(float(ulps[is_normal].max()), 1)
    assert len(worst) == 13 and max(worst.values()) <= MOST_ULPS, worst
