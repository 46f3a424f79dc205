"""Control flow on scalars. Python itself is the oracle: each kernel here also runs as a plain function."""

import itertools
import random

import numpy as np
import pytest

import tileexplore as te
from tests.lang.running import graph, run, text
from tileexplore.lang.source.definition import capture
from tileexplore.sim.reference import interpret

KERNELS = []


def case(function):
    KERNELS.append(function)
    return function


def assert_as_python(kernel, values):
    module, function = graph(kernel, 0, 0, np.zeros(8)).module, capture(kernel).function
    for a, b in itertools.product(values, repeat=2):
        expected, got = np.zeros(8), np.zeros(8)
        function(a, b, expected)
        interpret(module, [a, b, got])
        assert got.tolist() == expected.tolist(), f"a={a}, b={b}\n{kernel}"


@case
def branches(a, b, Y):
    if a > b:
        x = a
    elif a == b:
        x = 0.5
    else:
        x = -b
        Y[1] = 7
    Y[0] = x


@case
def logic(a, b, Y):
    Y[0] = a and b
    Y[1] = a or b or 9
    Y[2] = not a
    Y[3] = -1 < a <= b < 4
    Y[4] = a if a > 0 and not b > 2 else b * 2
    Y[5] = a in (1, 2, b)
    Y[6] = (a, 1) != (b, 1)
    Y[7] = (a > 0) + (b > 0)


def noted(Y, value):
    Y[7] += 1
    return value


@case
def short_circuit(a, b, Y):
    Y[0] = a > 0 and noted(Y, b) > 0
    Y[1] = a > 0 or noted(Y, b) > 0
    Y[2] = a < b < noted(Y, 3)


@case
def pythons_functions(a, b, Y):
    Y[0] = min(a, b, 2) + max((a, b))
    Y[1] = abs(a) + int(b / 2) + float(a) + round(b / 2)
    Y[2], Y[3] = divmod(a, 3)
    Y[4] = sum(x * x for x in (a, b))
    Y[5] = any(x > 2 for x in (a, b)) + all([a, b])
    Y[-1] = bool(a) + len(Y) + isinstance(a, int)


@case
def ranges(a, b, Y):
    for i in range(a, b):
        for j in range(b, i, -2):
            Y[0] += i * j
    for i in reversed(range(a, b, 2)):
        Y[1] = Y[1] * 3 + i
    for i in reversed(range(3)):
        Y[2] = Y[2] * 3 + i


@case
def constants_become_run_time(a, b, Y):
    x, y, count, total = 0, 1, 0, 0
    for _ in range(a):
        x, y = y, x + y
        if count > 2:
            total += 0.5
        count = count + 1
    Y[0], Y[1] = x, total


@case
def first_iteration_is_not_special(a, b, Y):
    count = 0
    for k in range(a):
        if k > 0:
            Y[0] += 1 / count
        count = count + 1


@case
def containers_are_carried(a, b, Y):
    sums, pair, named = [0, 0], (1, "same"), {"n": 0}
    alias = sums
    for k in range(a):
        sums[1] += k
        pair = (pair[0] * 2, "same")
        if k > b:
            named["n"] += 1
    Y[0], Y[1], Y[2] = alias[1], pair[0], named["n"] + len(pair[1])


def bumped(items, a):
    if a > 0:
        items[0] += 5
        return items
    return items


@case
def returned_list_keeps_its_change(a, b, Y):
    items = [b, 1]
    Y[0] = bumped(items, a)[0]
    Y[1] = items[0]


@case
def iterators(a, b, Y):
    squares = (n * n for n in (1, 2, 3))
    Y[0], Y[1] = next(squares), next(squares)
    pairs, total = zip((1, 2), (a, b), strict=True), 0
    for _ in range(1):
        for weight, x in pairs:
            total += weight * x
    Y[2] = total


@case
def whiles(a, b, Y):
    while a > 0 and b != 2:
        a -= 2
        Y[0] += a
    n = 0
    while True:
        n += 1
        if n * n > b:
            break
    Y[1] = n
    while n < 3:
        n += 1
    else:
        Y[2] = n


@case
def long_while_on_constants(a, b, Y):
    n = 0
    while n < 70:
        Y[0] += a
        n += 1


def first_multiple(a, b):
    for k in range(1, 6):
        if k == 2:
            continue
        if k * a > b:
            return k, True
    return -1, False


@case
def exits(a, b, Y):
    Y[0], Y[1] = first_multiple(a, b)
    for k in (1, 2, 3):
        if k > a:
            break
        Y[2] += k
    else:
        Y[3] = 1
    if b < 0:
        return
    Y[4] = 1


@case
def closures(a, b, Y):
    total = 0

    def add(x, *more, scale=2):
        nonlocal total
        total += scale * (x + sum(more))

    for k in range(a):
        add(k, b, 1)
    add(b, scale=3)
    first, *rest = map(lambda x: x + total, (1, 2, 3))  # noqa: C417
    Y[0], Y[1] = first, rest[-1]


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_computes_what_python_does(kernel):
    assert_as_python(kernel, [-3, 0, 1, 2, 6])


def random_block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        target, left, right = rng.choice("xyz"), rng.choice("xyzab"), rng.choice("xyzab123")
        test = f"{rng.choice('xyzab')} {rng.choice(['<', '>', '!='])} {rng.choice('xyzab012')}"
        kind = rng.choice(["set", "set", "write", "exit", *["if", "for", "tuple", "while"] * (depth > 0)])
        if kind == "set":
            lines.append(f"{target} = ({left} {rng.choice('+-*')} {right}) % 7")
        elif kind == "write":
            lines.append(f"Y[0] = (Y[0] * 3 + {left}) % 1009")
        elif kind == "exit":
            exit = rng.choice([f"return {left}, {right}, z", *["break", "continue"] * in_loop])
            lines += [f"if {test}:", f"    {target} = {right}", f"    {exit}"]
        else:
            n = f"n{depth}"
            lines += {
                "if": [f"if {test}:"],
                "for": [f"for {target} in range({rng.choice('ab2')}):"],
                "tuple": [f"for {target} in (1, {left}):"],
                "while": [f"{n} = 0", f"while {n} < {rng.choice('ab2')}:", f"    {n} += 1"],
            }[kind]
            lines += [f"    {line}" for line in random_block(rng, depth - 1, in_loop or kind != "if")]
            if rng.random() < 0.3:
                lines += ["else:", *(f"    {line}" for line in random_block(rng, depth - 1, in_loop))]
    return lines


@pytest.mark.parametrize(
    "seed", [*range(30), *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(30, 60))]
)
def test_random_program_computes_what_python_does(seed):
    body = ["x, y, z = 0, 1, a", *random_block(random.Random(seed), 2, False), "return x, y, z"]
    helper = "def helper(a, b, Y):\n" + "".join(f"    {line}\n" for line in body)
    assert_as_python(helper + "def kernel(a, b, Y):\n    Y[1], Y[2], Y[3] = helper(a, b, Y)\n", [0, 1, 3])


def test_types_membership_sets_and_iterators_are_pythons():
    source = """
import itertools
def kernel(a, b, Y):
    Y[0], Y[1] = type(a) is int, (a, b) in [(3, 1), (0, 0)]
    numbers = alias = {1, 2, 3, 4}
    numbers -= {1}
    numbers &= {1, 2, 3}
    numbers ^= {2}
    Y[2] = sum(alias)
    for k in range(a):
        counter = itertools.count(5)
        Y[3] += next(counter) * next(counter)
"""
    assert_as_python(source, [0, 1, 3])


def test_range_stays_a_loop_and_a_tuple_unrolls():
    def kernel(Y):
        for i in range(3):
            Y[i] = 1
        for i, x in enumerate(zip((1, 2), (3, 4), strict=True)):
            Y[i] = x[0]

    ir = text(kernel, np.zeros(3))
    assert (ir.count("scf.for"), ir.count("tile.store")) == (1, 3)


def test_a_scalar_start_grows_into_the_tile_that_the_loop_makes():
    def kernel(X, Y):
        best, totals = -float("inf"), [te.zeros((4,)) for _ in range(2)]
        for row in range(X.shape[0]):
            x = te.load(X[row], 0, 4)
            best = te.maximum(best, x)
            for power in (0, 1):
                totals[power] += x ** (power + 1)
        for row, tile in enumerate([best, *totals]):
            te.store(Y[row], 0, tile)

    x = np.arange(-12, 0, dtype=np.float32).reshape(3, 4)
    assert np.array_equal(run(kernel, x, np.zeros((3, 4))), [x.max(0), x.sum(0), (x * x).sum(0)])
    assert "f64, space=reg> (%row" not in text(kernel, x, np.zeros((3, 4)))


def test_a_loop_carries_only_what_is_used():
    def kernel(X, Y, *, GROW=False):
        n = 4
        x, y = te.load(X, 0, 8), te.load(X, 0, 4)
        for k in range(2):
            if k == 5:
                continue
            x, y = te.load(X, k, n), te.load(X, k, n)  # x is reused for another shape
            if GROW:
                n *= 2
            te.store(Y, k, x + y)

    ir = text(kernel, np.zeros(8), np.zeros(8))
    assert "scf.for 0, 2, 1 (%k: tile.scalar<i64>) {" in ir
    assert "scf.yield" not in ir


def test_tensors_swap_halves_in_a_loop():
    def kernel(Y):
        old, new = Y[0], Y[1]
        for _ in range(3):
            new[0] = old[0] + 1
            old, new = new, old

    assert run(kernel, np.zeros((2, 1))).tolist() == [[2], [3]]


def test_grids_run_in_order_under_host_control_flow():
    def kernel(steps, Y):
        width = 1
        for _ in range(steps):
            if width < Y.shape[0]:
                for i in te.grid(width):
                    if i == 3:
                        continue
                    Y[i] += 1
            width *= 2
        for i, j in te.grid(2, 1):
            Y[i + j] *= 10

    assert run(kernel, 5, np.zeros(6)).tolist() == [30, 20, 1, 0, 0, 0]


def test_what_a_loop_carries_has_one_order_in_every_process():
    """Tuned configurations and cubins are found by a hash of the IR."""
    names = [f"sum_{letter}" for letter in "qwertyuiop"]
    zeros = "; ".join(f"{name} = 0" for name in names)
    sums = "; ".join(f"{name} += X[k + {place}]" for place, name in enumerate(names))
    kernel = f"""
        def kernel(X):
            for i in te.grid(4):
                {zeros}
            for i in te.grid(4):
                {zeros}
                for k in range(len(X)):
                    {sums}
                X[i] = {" * ".join(names)}
    """
    (loop,) = (op for op in graph(kernel, np.zeros(16)).module.walk() if op.name == "scf.for")
    assert [result.name for result in loop.results] == names
