"""The generated host function against the interpreter of ir/host.py."""

import itertools

import numpy as np
import pytest

import tileexplore as te
from tileexplore import dtypes
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.elementwise import ELEMENTWISE, evaluate
from tileexplore.ir.host import Placement, TensorMap, launches
from tileexplore.ir.types import ScalarType
from tileexplore.runtime.cuda.host import compile_host


def generated(module, arguments):
    functions = {op.attrs["name"]: op for op in module.region.ops if op.name == "thread.func"}
    bind = compile_host(
        module, functions, dict.fromkeys(functions, 7), lambda fields: lambda at: fields._replace(address=at)
    )
    placements = [a._replace(address=-1) if isinstance(a, Placement) else None for a in arguments]
    return bind(*placements)(*(a.address if isinstance(a, Placement) else a for a in arguments))


def interpreted(module, arguments):
    found = launches(module, arguments, lambda function: 7)
    return [
        (f, n, tuple(a if isinstance(a, TensorMap) else a.item() for a in given)) for f, n, given in found
    ]


@te.kernel
def passes(X, count, scale):
    step, total = 1, 0
    while step < X.shape[0]:
        for i in te.grid(te.cdiv(X.shape[0], step)):
            X[i] = scale * step
        step, total = step * 2, total + step
    for turn in range(count, 0, -2):
        if turn % 3 == 0:
            for i in te.grid(turn + total):
                X[i] = scale / turn


@pytest.mark.parametrize(("length", "count"), [(0, 0), (5, 9), (100, -1), (1, 12)])
def test_control_flow(length, count):
    module = passes.compile(te.spec(8, te.float32), 1, 0.5).module("thread")
    arguments = [Placement(4096, (length,), (1,)), count, 0.1]
    assert generated(module, arguments) == interpreted(module, arguments)
    assert bool(generated(module, arguments)) == bool(length)


def test_tensor_maps_and_a_grid_that_is_too_large():
    module = te.kernels.gemm.compile(*[te.spec((512, 512), te.float16)] * 3, target="sm_90").module("thread")
    arguments = [Placement(2**40 * k, (200, 312), (320, 1)) for k in (1, 2, 3)]
    assert generated(module, arguments) == interpreted(module, arguments)
    with pytest.raises(te.ArgumentError, match="tiles at most"):
        generated(module, [Placement(256, (2**30, 2**30), (2**30, 1))] * 3)


def edges(dtype):
    if dtype.is_integer:
        limits = np.iinfo(dtype.dtype)
        return [n for n in (0, 1, 7, -1, -7, limits.min, limits.max) if limits.min <= n <= limits.max]
    numbers = (0.0, -0.0, 0.1, -7.5, 3e38, 1e-40, np.inf, np.nan) if dtype.is_float else (False, True)
    with np.errstate(over="ignore"):
        return [np.asarray(number, dtype.dtype).item() for number in numbers]


TYPES = [
    dtypes.bool,
    dtypes.int8,
    dtypes.int64,
    dtypes.uint64,
    dtypes.bfloat16,
    dtypes.float32,
    dtypes.float64,
]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_every_scalar_op_on_edge_values(dtype):
    function = Op("thread.func", attrs={"name": "f"})
    for name, info in ELEMENTWISE.items():
        if dtype.kind not in info.kinds.split() or info.arity > 2 or not name.startswith("arith."):
            continue
        for to in TYPES if name == "arith.cast" else [dtypes.bool if info.gives_bool else dtype]:
            params, result = tuple(Value(ScalarType(dtype)) for _ in range(info.arity)), Value(ScalarType(to))
            launch = Op("host.launch", (Constant(1, dtypes.int64), result), attrs={"function": "f"})
            host = Op("host.func", regions=(Region(params, (Op(name, params, (result,)), launch)),))
            module = Op("tile.module", regions=(Region((), (function, host)),))
            run = compile_host(module, {"f": function}, {}, None)(*params)
            for numbers in itertools.product(edges(dtype), repeat=info.arity):
                expected = evaluate(name, [np.asarray(number, dtype.dtype) for number in numbers], to).item()
                assert repr(run(*numbers)[0][2][0]) == repr(expected), (name, numbers)
