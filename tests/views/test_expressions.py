import operator
import random

import numpy as np
import pytest

from tileexplore.views.expressions import Expression
from tileexplore.views.formulas import typeset

SPELLING = {"⋅": "*", "−": "-", "mod": "%", "⊕": "^", "⌊": "(", "⌋": ")"}


def as_python(node):
    """What a reader of the MathML would compute."""
    if isinstance(node, str):
        return SPELLING.get(node, node.replace("−", "-"))
    tag, *children = node
    parts = list(map(as_python, children))
    return f"({parts[0]})//({parts[1]})" if tag == "mfrac" else "".join(parts)


def random_program(rng, depth):
    """A function of x0 and x1 that works on arrays and expressions alike."""
    if not depth:
        return operator.itemgetter(rng.randrange(2))
    a, b = random_program(rng, depth - 1), random_program(rng, rng.randrange(depth))
    n, m = rng.choice([2, 3, 4, 8, 12]), rng.choice([-3, 2, 4, 6, 8, 32])
    return rng.choice(
        [
            lambda x: a(x) * m + b(x),
            lambda x: m - a(x),
            lambda x: a(x) // n,
            lambda x: a(x) % n,
            lambda x: a(x) ^ b(x),
            lambda x: a(x) ^ m,
            lambda x: a(x) * b(x),
            lambda x: a(x) // n * m + a(x) % n,
            lambda x: a(x) // n % 2 * n + a(x) % n,
        ]
    )


def test_typeset_formulas_compute_what_the_program_does():
    rng = random.Random(0)
    for _ in range(600):
        lengths = [rng.choice([1, 4, 6, 8, 32]) for _ in range(2)]
        program = random_program(rng, rng.randrange(1, 5))
        x0, x1 = np.indices(lengths)
        formula = program([Expression.index(f"x{k}", n) for k, n in enumerate(lengths)]).simplified()
        text = as_python(typeset(formula))
        expected = program([x0, x1])
        assert np.all(eval(text, {"x0": x0, "x1": x1}) == expected), text
        assert formula.bounds()[0] <= expected.min() <= expected.max() <= formula.bounds()[1]


@pytest.mark.parametrize(
    ("program", "text"),
    [
        (lambda a, b: (8 * a + b) // 8, "x0"),
        (lambda a, b: (8 * a + b) % 16, "8*(x0%2)+x1"),
        (lambda a, b: a // 8 * 8 + a // 2 % 4 * 2 + a % 2, "x0"),
        (lambda a, b: a // 4 % 2 * 4 + a % 4, "x0%8"),
        (lambda a, b: (8 * a + b) ^ a % 8, "8*x0+(x1^(x0%8))"),
    ],
)
def test_simplification(program, text):
    formula = program(Expression.index("x0", 64), Expression.index("x1", 8)).simplified()
    assert as_python(typeset(formula)) == text
