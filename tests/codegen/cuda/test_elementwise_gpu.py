"""Every elementwise op, cast and atomic in every dtype, from the public language, against NumPy.

Each test runs on the reference backend too, which checks the test itself where there is no GPU.
"""

import re

import numpy as np
import pytest

import tileexplore as te
from tests.codegen.cuda import edges
from tileexplore import dtypes as dt
from tileexplore.ir.elementwise import ELEMENTWISE

pytestmark = pytest.mark.parametrize("backend", ["reference", pytest.param("cuda", marks=pytest.mark.gpu)])

OPERATORS = "add+ sub- mul* div/ floordiv// mod% pow** and& or| xor^ shl<< shr>> eq== ne!= lt< le<= gt> ge>="
SPELLINGS = {name: f"a {symbol} b" for name, symbol in re.findall(r"(\w+)(\S+)", OPERATORS)} | {
    "neg": "-a",
    "not": "~a",
    "min": "te.minimum(a, b)",
    "max": "te.maximum(a, b)",
    "select": "te.where(a < b, b, c)",
    "cast": "a.astype(te.{result})",
    "bitcast": "a.view(te.{result})",
}
COMPILERS_OWN = ("arith.quot", "arith.rem", "arith.mulhi")


def public_cases(dtype):
    return [(name, result) for name, result in edges.cases(dtype) if name not in COMPILERS_OWN]


def every_op(dtype):
    """A kernel that writes case i to row i of the output that has its dtype."""
    lines = [
        f"def every_op(A, B, C, {', '.join(f'out_{result}' for result in dt.ALL)}):",
        "    for i in te.grid(A.shape[0] // 256):",
        *(f"        {name.lower()} = te.load({name}, (i * 256,), (256,))" for name in "ABC"),
    ]
    for row, (name, result) in enumerate(public_cases(dtype)):
        short = name.partition(".")[2]
        call = f"te.{short}({', '.join('abc'[: ELEMENTWISE[name].arity])})"
        value = SPELLINGS.get(short, call).format(result=result)
        lines.append(f"        te.store(out_{result}[{row}], (i * 256,), {value})")
    return te.kernel("\n".join(lines))


def arguments(dtype):
    inputs = edges.operands(dtype)
    return inputs, [np.zeros((len(public_cases(dtype)), inputs[0].size), result.dtype) for result in dt.ALL]


@pytest.mark.parametrize("dtype", dt.ALL, ids=str)
def test_every_op(backend, dtype):
    inputs, outputs = arguments(dtype)
    every_op(dtype)(*inputs, *outputs, backend=backend, warps=4)
    problems = [
        edges.problem(name, inputs, outputs[dt.ALL.index(result)][row])
        for row, (name, result) in enumerate(public_cases(dtype))
    ]
    assert not any(problems), "\n".join(filter(None, problems))


@te.kernel
def convert(X, Y, Z):
    for i in te.grid(te.cdiv(X.shape[0], 4096)):
        x = te.load(X, (i * 4096,), (4096,))
        te.store(Y, (i * 4096,), x)
        te.store(Z, (i * 4096,), x)


@pytest.mark.parametrize("target", [None, "sm_80"])
def test_fp8_rounding_is_bit_exact_with_ml_dtypes(backend, target):
    floats = edges.rounding_cases()
    outputs = [np.zeros(floats.size, small.dtype) for small in (te.float8_e4m3fn, te.float8_e5m2)]
    convert(floats, *outputs, backend=backend, **({"target": target} if target else {}))
    for actual in outputs:
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(actual.view(np.uint8), floats.astype(actual.dtype).view(np.uint8))


@te.kernel
def combine(X, Total, Low, High):
    for i in te.grid(X.shape[0]):
        x = te.load(X[i], (0,), (128,))
        te.atomic_add(Total, (0,), x)
        te.atomic_min(Low, (0,), x)
        te.atomic_max(High, (0,), x)


@pytest.mark.parametrize("dtype", [d for d in dt.ALL if d.is_integer or d.itemsize > 1], ids=str)
def test_atomics_from_many_blocks(backend, dtype):
    # Small whole numbers, so that sums are exact in any order.
    whole = np.random.default_rng(0).integers(0 if dtype.kind == "uint" else -9, 10, (24, 100))
    total, low, high = (np.full(100, 1, dtype.dtype) for _ in range(3))
    combine(whole.astype(dtype.dtype), total, low, high, backend=backend)
    expected = [whole.sum(0) + 1, whole.min(0, initial=1), whole.max(0, initial=1)]
    np.testing.assert_array_equal(np.array([total, low, high]).astype(np.int64), expected)
