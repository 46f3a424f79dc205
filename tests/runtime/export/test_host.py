"""Each elementwise op of a launcher against ir/elementwise.py, on values at the edges."""

import ctypes
import itertools
from pathlib import Path

import numpy as np
import pytest

from support.export.mocked import build
from tileexplore import dtypes
from tileexplore.ir.core import Op, Region, Value
from tileexplore.ir.elementwise import ELEMENTWISE, cast, evaluate
from tileexplore.ir.types import ScalarType
from tileexplore.runtime.export import host
from tileexplore.runtime.export.host import HostWriter, c_type

QUICK = (dtypes.int64, dtypes.uint8, dtypes.float32, dtypes.bfloat16)
INEXACT = ("arith.pow", *(name for name in ELEMENTWISE if name.startswith("math.")))


def edges(dtype):
    if dtype.is_float:
        numbers = [0, 1, 0.1, 2.5, 7, 300, 464.1, 65520, 1e20, 3e-3, 3e-8, 1e-39, np.inf, np.nan]
        return cast(np.array([*numbers, *np.negative(numbers)]), dtype)
    bits = 8 * dtype.itemsize
    return np.array(
        [0, 1, 2, 3, 7, bits - 1, bits, -1, -2, -7, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1]
    ).astype(dtype.dtype)


def ops_of(dtype):
    for name, info in ELEMENTWISE.items():
        if dtype.kind in info.kinds.split() and name not in ("arith.quot", "arith.rem"):
            given = [dtypes.bool if name == "arith.select" else dtype, *[dtype] * (info.arity - 1)]
            results = {
                "arith.cast": dtypes.ALL,
                "arith.bitcast": [dtypes.as_dtype(f"uint{8 * dtype.itemsize}")],
            }.get(name, [dtypes.bool if info.gives_bool else dtype])
            for result in results:
                yield Op(name, tuple(Value(ScalarType(each)) for each in given), (Value(ScalarType(result)),))


def function(number, op):
    writer = HostWriter(Op("module", regions=(Region((), (Op("host.func"),)),)))
    reads = [
        f"auto {writer.name(arg)} = (({c_type(arg.dtype)} *)in[{k}])[i];" for k, arg in enumerate(op.args)
    ]
    writer.write(Region((), (op,)))
    body = " ".join([*reads, *writer.lines, f"out[i] = {writer.name(op.result)};"])
    head = f'extern "C" void f{number}(int n, {c_type(op.result.dtype)} *out, void **in)'
    return f"{head} {{ for (int i = 0; i < n; ++i) {{ {body} }} }}"


@pytest.mark.parametrize(
    "chosen",
    [QUICK, pytest.param([each for each in dtypes.ALL if each not in QUICK], marks=pytest.mark.thorough)],
)
def test_each_op_gives_what_numpy_gives(mock_driver, tmp_path, chosen):
    ops = [op for dtype in chosen for op in ops_of(dtype)]
    includes = [f"#include <{name}>" for name in ("algorithm", "cmath", "cstdint", "cstring", "limits")]
    arithmetic = Path(host.__file__).with_name("arithmetic.h")
    text = [
        *includes,
        "namespace te {",
        f'#include "{arithmetic}"',
        "}",
        *itertools.starmap(function, enumerate(ops)),
    ]
    (tmp_path / "ops.cpp").write_text("\n".join(text))
    library = build(tmp_path / "ops.so", tmp_path / "ops.cpp")
    for number, op in enumerate(ops):
        operands = [each.ravel() for each in np.meshgrid(*(edges(arg.dtype) for arg in op.args))]
        dtype, expected = op.result.dtype, evaluate(op.name, operands, op.result.dtype)
        found, pointers = np.zeros_like(expected), (ctypes.c_void_p * 3)(*(a.ctypes.data for a in operands))
        library[f"f{number}"](len(found), ctypes.c_void_p(found.ctypes.data), pointers)
        case = f"{op.name} of {op.operand('a').dtype} to {dtype}"
        if dtype.is_float:
            slack = 2.0 ** {1: -2, 2: -7, 4: -21, 8: -50}[dtype.itemsize] * (op.name in INEXACT)
            np.testing.assert_allclose(found.astype(float), expected.astype(float), slack, err_msg=case)
        else:
            np.testing.assert_array_equal(found, expected, case)
