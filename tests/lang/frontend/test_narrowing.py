"""A run-time Python integer fits the dtype that it meets, or the call is refused before it writes."""

import random

import numpy as np
import pytest

import tileexplore as te
from tests.lang.running import graph, text
from tileexplore.sim.reference import interpret


def source(body, extent="1"):
    lines = "".join(f"        {line}\n" for line in body.split("\n"))
    head = f"def kernel(X, Y, n):\n    Y[0] = 1\n    for i in te.grid({extent}):\n"
    return f"{head}        x = te.load(X, 0, 2)\n{lines}"


def outcome(built, n, dtype=np.int8, length=2):
    y = np.zeros(2, dtype)
    try:
        interpret(built.module, [np.ones(length, dtype), y, n])
    except te.ArgumentError as error:
        assert not y.any() and "does not fit" in error.message and error.loc.line > 4
        return None
    return y


def build(body, extent="1", dtype=np.int8):
    return graph(source(body, extent), np.ones(2, dtype), np.ones(2, dtype), 0)


MEETINGS = [
    *(
        f"te.store(Y, 0, {e})"
        for e in ("x + n", "n - x", "x // n", "x & n", "x << n", "te.where(x > 0, x, n)")
    ),
    *(f"te.store(Y, 0, {e})" for e in ("te.maximum(x, n)", "x.clip(0, n)", "te.load(X, 1, 2, fill=n)")),
    *(f"te.store(Y, 0, {e})" for e in ("te.full(2, n, X.dtype)", "te.gather(X, x, fill=n)")),
    *(
        f"Y[1] = {e}"
        for e in ("n", "X.dtype.dtype.type(n)", "min(X[0], n)", "te.cdiv(X[0], n)", "int(n * 1.0)")
    ),
    "te.atomic_add(Y, 1, n)",
    "te.scatter(Y, x, n)",
]


@pytest.mark.parametrize("body", MEETINGS)
def test_every_place_where_an_argument_meets_a_dtype(body):
    for dtype in (np.int8, np.uint16, np.int32):
        built, info = build(body, dtype=dtype), np.iinfo(dtype)
        fits = [
            outcome(built, n, dtype) is not None for n in (info.min - 1, info.min, info.max, info.max + 1)
        ]
        assert fits == [False, True, True, False]


@pytest.mark.parametrize(
    ("extent", "body", "last"),
    [
        ("n", "Y[1] = i", 128),
        ("n", "if i < 100 or n > 500: Y[1] = i", 500),
        ("n", "if i < 127 or n > 200: Y[1] = X[0] + i if i < 128 else X[0] + n", 200),
        ("n", "for k in range(i * 50, i * 50 + n): Y[1] = k - i * 50", 128),
        ("1", "for k in range(0, n, 100): Y[1] = k", 200),
        ("1", "for k in range(0, -n, -1): Y[1] = k", 129),
        ("1", "a, b = 0, 1\nfor k in range(n): a, b = b, a + b\nY[1] = a", 11),
        ("1", "a = 1\nwhile a < n: a *= 2\nY[1] = a", 64),
        ("1", "a = 0\nfor k in range(n):\n if X[k] > 0: a += 2\nY[1] = a", 63),
        ("1", "a = 0\nfor k in range(n):\n for j in range(3):\n  if X[k]: a += 1\nY[1] = a", 42),
        ("1", "a = -1\nfor k in range(n):\n if X[k] > 0: a = k\nY[1] = a", 128),
        ("1", "Y[1] = te.where(X[0] > 0, n, 0)", 127),
        ("1", "Y[1] = int(X[0]) + n", 0),
        ("1", "Y[1] = int(X[0] * 1.5) % n", 128),
        ("1", "Y[1] = len(X) * n", 63),
    ],
)
def test_indices_counters_and_shapes(extent, body, last):
    built = build(body, extent)
    assert outcome(built, last) is not None and outcome(built, last + 1) is None


def test_a_variable_that_takes_a_dtype_in_a_loop_or_branch():
    for body in ("a = n\nfor k in range(2): a = X[k]\nY[1] = a", "Y[1] = X[0] if X[1] > 1 else n"):
        built = build(body, dtype=np.int32)
        assert outcome(built, 2**31 - 1, np.int32) is not None and outcome(built, 2**31, np.int32) is None


def test_unsigned_dtypes_refuse_negatives():
    built = build("Y[1] = X[0] + n", dtype=np.uint64)
    assert outcome(built, 2**63 - 1, np.uint64)[1] == 2**63 and outcome(built, -1, np.uint64) is None


def test_a_negative_power_of_an_integer_is_refused():
    built = build("Y[1] = 2**n", dtype=np.int64)
    assert outcome(built, 5, np.int64)[1] == 32
    with pytest.raises(te.ArgumentError, match="-1 is a negative power"):
        interpret(built.module, [*np.ones((2, 2), np.int64), -1])


def test_comparisons_are_exact_and_astype_wraps():
    assert outcome(build("Y[1] = (X[0] < n) + 2 * (X[0] == n)"), 257)[1] == 1
    assert outcome(build("Y[1] = n.astype(te.int8)"), 300)[1] == 44


def test_what_plainly_fits_needs_no_check():
    assert "assert" not in text(
        source("for k in range(99): Y[1] = k + i % 4", "n"), *np.ones((2, 2), np.int8), 0
    )


def test_an_unbounded_integer_from_a_tensor():
    body = "steps = 0\nwhile X[steps] > 0: steps += 1\nY[1] = steps"
    assert outcome(build(body, dtype=np.int32), 0, np.int32, 300)[1] == 300
    assert outcome(build(body.replace("= steps", "= min(steps, 127)")), 0, length=300)[1] == 127
    with pytest.raises(te.CompileError, match="may not fit int8"):
        build(body)


def test_random_index_arithmetic_is_refused_exactly_when_python_overflows():
    rng = random.Random(0)

    def term(depth):
        if not depth:
            return rng.choice(["i", "k", "n", "a", "(-7)", "50"])
        form = rng.choice(
            ["{} + {}", "{} - {}", "{} * {}", "{} // ({} | 1)", "{} % ({} | 1)", "{} ^ {}"] * 2
            + ["min({}, {})", "max({}, {})", "{} & {}", "abs({})", "-{}", "{} >> 1", "{} << 2"]
        )
        return f"({form.format(term(depth - 1), term(rng.randrange(depth)))})"

    for _ in range(60):
        loop = (
            f"a = i\nfor k in range(-3, n, 2):\n a += {rng.choice(['3', 'k', '-i'])}\n Y[1] = k + {term(2)}"
        )
        built = build(loop, "n")
        for n in (0, 3, 9):
            stored = []
            for i in range(n):
                exec(loop.replace("Y[1] = ", "stored += ") + ",", {"i": i, "n": n, "stored": stored})
            assert (outcome(built, n) is not None) == all(-128 <= x < 128 for x in stored), loop


@pytest.mark.parametrize("backend", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_each_call_is_checked(backend):
    kernel = te.kernel(source("if i < 2: te.atomic_max(Y, 1, te.sum(x).astype(Y.dtype) + (n - i))", "4"))
    x, y = np.ones(2, np.int32), np.zeros(2, np.int32)
    if backend == "cuda":
        torch = pytest.importorskip("torch")
        x, y = torch.tensor(x).cuda(), torch.tensor(y).cuda()
    for n in (5, 6, 1 - 2**31):
        kernel(x, y, n, backend=backend)
    y[0] = 0
    with pytest.raises(te.ArgumentError, match="2147483648 does not fit int32"):
        kernel(x, y, 2**31, backend=backend)
    assert y.tolist() == [0, 8]
