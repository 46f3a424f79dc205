"""Variables are shared and expressions inlined, so programs run on the CPU to show that nothing is lost."""

import itertools

import numpy as np
import pytest

from tests.codegen.cuda.on_cpu import CpuModule
from tests.codegen.cuda.programs import Program, module_of
from tileexplore import dtypes as dt
from tileexplore.ir.core import Constant, Value
from tileexplore.ir.elementwise import evaluate
from tileexplore.ir.types import I64, ArrayType, HandleType, ScalarType

pytestmark = pytest.mark.usefixtures("no_undefined_behaviour")
LENGTH = 4
ARRAY = ArrayType(LENGTH, dt.int64)
COMBINE = {"add": np.add, "min": np.minimum, "max": np.maximum}


def interpret(region, arguments, values, memory):
    """Thread IR in NumPy, with every value kept apart. An address is a byte offset into `memory`."""
    values.update(zip(region.params, arguments, strict=True))

    def get(value):
        return np.asarray(value.value, value.dtype.dtype) if isinstance(value, Constant) else values[value]

    def run(inner, arguments=()):
        return interpret(inner, arguments, values, memory)

    for op in region.body:
        args = [get(arg) for arg in op.args]
        if op.name == "scf.for":
            results = args[3:]
            for index in range(*args[:3]):
                results = run(op.region, [np.int64(index), *results])
        elif op.name == "scf.while":
            results = args
            while run(op.regions[0], results)[0]:
                results = run(op.regions[1], results)
        elif op.name == "scf.if":
            results = run(op.regions[0 if args[0] else 1])
        elif op.name == "st.global":
            memory[args[0] // 8], results = args[2], []
        else:
            results = [compute(op, args, memory)]
        values.update(zip(op.results, results, strict=True))
    return [get(value) for value in region.yielded]


def compute(op, args, memory):
    match op.name:
        case "thread.iota" | "thread.view":
            indices = np.indices(op.attrs["shape"]).reshape(len(op.attrs["shape"]), -1)
            places = op.attrs["offset"] + np.array(op.attrs["strides"]) @ indices
            return args[0][places[0] if op.result.is_scalar else places] if args else places
        case "thread.splat":
            return np.full(op.result.length, args[0])
        case "thread.concat":
            return np.hstack(args)
        case "thread.reduce":
            return COMBINE[op.attrs["combine"]].reduce(args[0].reshape(op.result.length, -1), axis=1)
        case "thread.scan":
            return (
                COMBINE[op.attrs["combine"]].accumulate(args[0].reshape(-1, op.attrs["run"]), axis=1).ravel()
            )
        case "ld.global":
            return memory[args[0] // 8]
    return evaluate(op.name, args, op.result.dtype)


class RandomProgram(Program):
    """Few names and recent operands, so that variables are often taken over."""

    def __init__(self, seed):
        super().__init__(f"random{seed}")
        self.rng = np.random.default_rng(seed)
        base = self.param("memory")
        arrays = [self.load(self.arith("add", base, 32 * i), LENGTH, dt.int64, called="x") for i in range(2)]
        for i, array in enumerate(self.grow(arrays, 2)[-3:]):
            self.store(self.arith("add", base, 32 * i), array)

    def pick(self, pool):
        return pool[-min(self.rng.geometric(0.4), len(pool))]

    def called(self):
        return str(self.rng.choice(["", "", "x", "x", "r"]))

    def scalar(self, pool):
        place = {"shape": (1,), "strides": (0,), "offset": int(self.rng.integers(LENGTH))}
        return self.value("thread.view", I64, self.pick(pool), **place)

    def grow(self, pool, depth):
        pool = list(pool)
        for _ in range(self.rng.integers(1, 4) + depth):
            is_nested = depth and self.rng.random() < 0.35
            pool += self.nested_op(pool, depth - 1) if is_nested else [self.plain_op(pool)]
        return pool

    def plain_op(self, pool):
        a, b, called = self.pick(pool), self.pick(pool), self.called()
        combine = str(self.rng.choice(list(COMBINE)))
        match self.rng.integers(10):
            case 0:
                return self.value("thread.view", ARRAY, a, shape=(2, 2), strides=(1, 2), offset=0)
            case 1:
                return self.view(a, LENGTH, offset=3, stride=-1)
            case 2:
                return self.value("thread.scan", ARRAY, a, combine=combine, run=2, called=called)
            case 3:
                a = self.value("thread.view", ARRAY, a, shape=(2, 2), strides=(-1, 2), offset=1)
                pairs = self.value("thread.reduce", ArrayType(2, dt.int64), a, combine=combine)
                return self.value("thread.concat", ARRAY, self.scalar(pool), pairs, self.scalar(pool))
            case 4:
                return self.arith("add", self.scalar(pool), self.iota(LENGTH, 3, offset=1), called=called)
            case 5:
                return self.value("thread.splat", ARRAY, self.scalar(pool), called=called)
        return self.arith(str(self.rng.choice(["add", "sub"])), a, self.arith("mul", b, 3), called=called)

    def nested_op(self, pool, depth):
        initial = [self.pick(pool) for _ in range(self.rng.integers(1, 4))]

        def body(*carried):
            inner = self.grow([*pool, *carried], depth)
            return [self.pick(inner) for _ in initial]

        match self.rng.integers(3):
            case 0:
                stop = self.arith("and", self.scalar(pool), 3)
                return self.loop((0, stop, 1), initial, lambda _, *carried: body(*carried))
            case 1:
                condition = self.arith("eq", self.arith("and", self.scalar(pool), 2), 0)
                return self.several("scf.if", [condition], initial, [self.region((), body) for _ in range(2)])

        def test(count, *carried):
            limit = self.arith("and", self.scalar(self.grow([*pool, *carried], 0)), 3)
            return [self.arith("lt", count, limit)]

        def turn(count, *carried):
            return [self.arith("add", count, 1), *body(*carried)]

        start = [Constant(0, dt.int64), *initial]
        regions = [self.region([Value(v.type, v.name) for v in start], fill) for fill in (test, turn)]
        return self.several("scf.while", start, start, regions)[1:]


@pytest.mark.parametrize(
    "seeds", [range(20), pytest.param(range(20, 60), marks=pytest.mark.thorough)], ids=str
)
def test_random_programs_compute_what_their_ir_does(tmp_path, seeds):
    functions = [RandomProgram(seed).function() for seed in seeds]
    cpu = CpuModule(module_of(*functions), tmp_path)
    for function, seed in itertools.product(functions, range(4)):
        actual = np.random.default_rng(seed).integers(-1000, 1000, 3 * LENGTH)
        expected = actual.copy()
        cpu.run(function.attrs["name"], actual)
        interpret(function.region, [np.int64(0)], {}, expected)
        np.testing.assert_array_equal(actual, expected, function.attrs["name"])


def test_loops_are_pythons_range_even_at_the_limits_of_the_index(tmp_path):
    top = 2**31 - 1
    bounds = [(0, 5, 1), (5, 0, -1), (0, 7, 3), (7, -3, -4), (3, 3, 1), (5, 0, 1), (0, 5, -1), (0, 5, 0)]
    bounds += [(top - 5, top, 4), (-top + 5, -top - 1, -4), (-top - 1, top, top), (top, -top - 1, -top - 1)]

    def kernel(name, constants):
        p = Program(name)
        out, *given = p.param("out"), *(p.cast(p.param(n), dt.int32) for n in ("start", "stop", "step"))
        limits = [g if c is None else Constant(c, dt.int32) for g, c in zip(given, constants, strict=True)]
        counter = p.value("counter.new", HandleType("counter"))

        def turn(index):
            count = p.value("counter.next", ScalarType(dt.int64), counter)
            place = p.arith("add", out, p.arith("mul", p.arith("min", count, 7), 8))
            p.effect("st.global", place, Constant(True, dt.bool), p.cast(index, dt.int64), vector=1)

        p.loop(limits, [], turn)
        return p.function()

    forms = [(b, constants) for b in bounds for constants in (b, (None, None, b[2]), (None, None, None))]
    cpu = CpuModule(module_of(*(kernel(f"loop{i}", form[1]) for i, form in enumerate(forms))), tmp_path)
    for i, (limits, _) in enumerate(forms):
        seen = np.full(8, 99)
        cpu.run(f"loop{i}", seen, *limits)
        assert [index for index in seen if index != 99] == (list(range(*limits)) if limits[2] else [])
