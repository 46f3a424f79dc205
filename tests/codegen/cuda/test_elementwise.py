"""The printed C++ of every op in every dtype: run on the CPU against NumPy, and compiled for the GPU."""

import numpy as np
import pytest

import tileexplore as te
from support.llvm.as_ptx import run_as_ptx
from tests.codegen.cuda import edges
from tests.codegen.cuda.on_cpu import CpuModule
from tests.codegen.cuda.programs import TRUE, Program, module_of
from tileexplore import dtypes as dt
from tileexplore.codegen.cuda.nvrtc import compile_cuda
from tileexplore.codegen.cuda.printer import to_cuda
from tileexplore.ir.core import Constant
from tileexplore.ir.elementwise import ELEMENTWISE, evaluate
from tileexplore.ir.types import ScalarType

pytestmark = pytest.mark.usefixtures("no_undefined_behaviour")
INTEGERS = [dtype for dtype in dt.ALL if dtype.is_integer]
SLOT = 8  # bytes between one result and the next of its row


def mapping(name, dtype, compute):
    """A kernel that applies `compute` to each triple of inputs, and writes each result to its own row."""
    p = Program(name)
    sources, out, count = [p.param(n) for n in "ABC"], p.param("out"), p.param("count")

    def turn(i):
        offset, zero = p.arith("mul", i, dtype.itemsize), Constant(0, dtype)
        addresses = (p.arith("add", source, offset) for source in sources)
        inputs = [p.value("ld.global", ScalarType(dtype), at, TRUE, zero, vector=1) for at in addresses]
        for row, result in enumerate(compute(p, *inputs)):
            place = p.arith("mul", p.arith("add", p.arith("mul", count, row), i), SLOT)
            p.effect("st.global", p.arith("add", out, place), TRUE, result, vector=1)

    p.loop((0, count, 1), [], turn, "i")
    return p.function()


def results(cpu, name, inputs, dtypes):
    out = np.zeros((len(dtypes), len(inputs[0]), SLOT), np.uint8)
    cpu.run(name, *inputs, out, len(inputs[0]))
    return [row.view(dtype.dtype)[:, 0] for row, dtype in zip(out, dtypes, strict=True)]


def every_op(dtype):
    def compute(p, a, b, c):
        for name, result in edges.cases(dtype):
            args = [p.arith("lt", a, b), b, c] if name == "arith.select" else [a, b, c]
            if name in ("arith.quot", "arith.rem"):  # a CPU traps where a GPU gives rubbish
                args[1] = p.arith("max", b, 1)
            yield p.value(name, ScalarType(result), *args[: ELEMENTWISE[name].arity])

    return mapping(dtype.name, dtype, compute)


@pytest.fixture(scope="module")
def cpu(tmp_path_factory):
    return CpuModule(module_of(*map(every_op, dt.ALL)), tmp_path_factory.mktemp("cpu"))


@pytest.mark.parametrize("dtype", dt.ALL, ids=str)
def test_every_op_means_what_the_ir_says(cpu, dtype):
    inputs, (names, dtypes) = edges.operands(dtype), zip(*edges.cases(dtype), strict=True)
    outputs = results(cpu, dtype.name, inputs, dtypes)
    problems = [edges.problem(name, inputs, actual) for name, actual in zip(names, outputs, strict=True)]
    assert not any(problems), "\n".join(filter(None, problems))


@pytest.mark.parametrize("small", [dt.float8_e4m3fn, dt.float8_e5m2], ids=str)
def test_fp8_conversions_are_bit_exact_with_ml_dtypes(cpu, small):
    def converted(values, source, result):
        cases = list(edges.cases(source))
        outputs = results(cpu, source.name, [values] * 3, [dtype for _, dtype in cases])
        return outputs[cases.index(("arith.cast", result))]

    floats = edges.rounding_cases()
    codes = np.arange(256, dtype=np.uint8).view(small.dtype)
    with np.errstate(all="ignore"):
        encoded, decoded = floats.astype(small.dtype), codes.astype(np.float32)
    assert converted(floats, dt.float32, small).tobytes() == encoded.tobytes()
    assert not edges.mismatches("cast", converted(codes, small, dt.float32), decoded).any()


@pytest.mark.parametrize("small", [dt.float8_e4m3fn, dt.float8_e5m2], ids=str)
def test_the_hardwares_fp8_decoding_gives_every_value(small):
    @te.kernel
    def widen(X, Y):
        te.store(Y, 0, te.load(X, 0, 256))

    codes, floats = np.arange(256, dtype=np.uint8).view(small.dtype), np.zeros(256, np.float32)
    run_as_ptx(widen.compile(codes, floats, target="sm_90"), [codes, floats])
    assert not edges.mismatches("cast", floats, codes.astype(np.float32)).any()


def random_tree(rng, dtype, depth):
    """Nested (op, operands...), whose leaves are inputs' numbers and constants."""
    if depth == 0:
        return (
            int(rng.integers(3))
            if rng.random() < 0.6
            else Constant(rng.choice(edges.edge_values(dtype)), dtype)
        )
    names = "add sub mul neg not and or xor shl shr floordiv mod cdiv min max abs fma select widen"
    name = rng.choice(names.split())
    arity = {"select": 4, "widen": 1}.get(name) or ELEMENTWISE[f"arith.{name}"].arity
    return name, *(random_tree(rng, dtype, rng.integers(depth)) for _ in range(arity))


def fold_tree(tree, dtype, leaf, apply):
    if not isinstance(tree, tuple):
        return leaf(tree)
    name, *args = tree[0], *(fold_tree(child, dtype, leaf, apply) for child in tree[1:])
    if name == "widen":
        wide = apply("arith.cast", args, dt.int64)
        return apply("arith.cast", [apply("arith.shr", [wide, leaf(Constant(9, dt.int64))], dt.int64)], dtype)
    if name == "select":
        args = [apply("arith.lt", args[:2], dt.bool), *args[2:]]
    return apply(f"arith.{name}", args, dtype)


def test_nested_integer_expressions_keep_their_types_and_brackets(tmp_path):
    rng = np.random.default_rng(1)
    forests = {dtype: [random_tree(rng, dtype, 3) for _ in range(60)] for dtype in INTEGERS}

    def kernel(dtype):
        def compute(p, *inputs):
            def apply(name, args, result):
                return p.value(name, ScalarType(result), *args)

            for tree in forests[dtype]:
                yield fold_tree(tree, dtype, lambda x: inputs[x] if isinstance(x, int) else x, apply)

        return mapping(dtype.name, dtype, compute)

    cpu = CpuModule(module_of(*map(kernel, INTEGERS)), tmp_path)
    for dtype, forest in forests.items():
        inputs = edges.operands(dtype)

        def leaf(x, inputs=inputs):
            return inputs[x] if isinstance(x, int) else np.full(len(inputs[0]), x.value, x.dtype.dtype)

        for tree, actual in zip(forest, results(cpu, dtype.name, inputs, [dtype] * len(forest)), strict=True):
            np.testing.assert_array_equal(actual, fold_tree(tree, dtype, leaf, evaluate), f"{dtype}: {tree}")


def test_literals_are_exact(tmp_path):
    def kernel(dtype):
        return mapping(dtype.name, dtype, lambda *_: (Constant(x, dtype) for x in edges.edge_values(dtype)))

    cpu = CpuModule(module_of(*map(kernel, dt.ALL)), tmp_path)
    for dtype in dt.ALL:
        values = edges.edge_values(dtype)
        actual = np.concatenate(results(cpu, dtype.name, [values[:1]] * 3, [dtype] * len(values)))
        assert not edges.mismatches("cast", actual, values).any(), dtype


@pytest.mark.usefixtures("needs_nvrtc")
@pytest.mark.parametrize(
    ("target", "dtypes"),
    [
        ("sm_80", [dt.bool, dt.int8, dt.uint64, dt.float8_e5m2, dt.bfloat16, dt.float32]),
        ("sm_90", [dt.float32, dt.float8_e4m3fn]),
        pytest.param("sm_80", dt.ALL, marks=pytest.mark.thorough),
    ],
    ids=["sm_80", "sm_90", "every dtype"],
)
def test_every_op_compiles(target, dtypes):
    source = to_cuda(module_of(*map(every_op, dtypes)))
    binary = compile_cuda(source, target)
    assert set(binary.reports) == set(source.entry_names.values())
    assert "warning" not in binary.log
    for instruction in ("max.NaN.f32", "min.NaN.f32", "ex2.approx.ftz.f32", "div.full.f32"):
        assert instruction in binary.ptx
    assert ("satfinite" in binary.ptx) == (target == "sm_90")
