"""docs/limits.md is true: what lies inside a limit compiles, and what lies past it is refused."""

import cProfile
import inspect
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import tileexplore as te
from support.growth import GROWTH, compile_fully, dots, grids, loads_and_stores, shared_buffers
from tests.lang.running import graph
from tileexplore import files
from tileexplore.bench import cases
from tileexplore.codegen.cuda import source
from tileexplore.ir import host, types
from tileexplore.lang import context, forms
from tileexplore.lang.frontend import statements
from tileexplore.lang.ops import ptx
from tileexplore.layout.text import tokens
from tileexplore.views import view
from tileexplore.views.explorer import controls

STATED = {
    "elements of a tile or shared tensor": context.MAX_TILE_ELEMENTS,
    "axes of a tile": context.MAX_TILE_RANK,
    "elements of one tile in one thread, for machine code": source.MAX_THREAD_CELLS,
    "items of one unrolled loop or comprehension": context.MAX_UNROLL,
    "ops in a kernel": context.MAX_OPS,
    "statements and expressions, once unrolled and inlined": context.MAX_STEPS,
    "depth of inlined helpers": context.MAX_INLINE_DEPTH,
    "depth of run-time loops and branches": context.MAX_NESTING,
    "matrices in a batched dot": context.MAX_DOT_BATCH,
    "tensors and scalars in one argument": forms.MAX_ITEMS,
    "depth of tuples in one argument": forms.MAX_DEPTH,
    "characters of inline PTX": ptx.MAX_TEXT,
    "registers that inline PTX takes and gives": ptx.MAX_REGISTERS,
    "blocks in one launch": host.MAX_BLOCKS,
    "extent of a tensor's axis": types.HUGE_SIDE_LIMIT,
    "characters of a pasted layout": tokens.MAX_CHARACTERS,
    "characters of the text around it, such as a module": tokens.MAX_TEXT,
    "depth of brackets in a pasted layout": tokens.MAX_DEPTH,
    "items of one list in a pasted layout": tokens.MAX_ITEMS,
    "depth of brackets in a results file": files.MAX_DEPTH,
    "configurations in one dict of a sweep's space": cases.MOST_CANDIDATES,
    "values of one of the explorer's controls": controls.MOST_VALUES,
    "bytes of a saved page": view.MOST_PAGE_BYTES,
}
CHAIN = 201


@pytest.fixture
def short_stack():
    """Shorter than CHAIN, so that no test needs a chain of a thousand to show recursion."""
    result(kernel("pass"))  # imports need more
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 150)
    yield
    sys.setrecursionlimit(usual)


def test_the_manual_states_each_limit():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.*?) \| ([\d,]+) \|", page.partition("## How compiling")[0], re.MULTILINE)
    assert {what: int(number.replace(",", "")) for what, number in rows} == STATED


def kernel(body, before=""):
    """It stores `x`, which starts as a tile of X."""
    lines = ["x = te.load(X, 0, 4)", *body.split("\n"), "te.store(Y, 0, x)"]
    return te.kernel(
        f"def add(x, n):\n    return add(x + 1, n - 1) if n else x\n"
        f"def kernel(X, Y):\n    {before}\n    for i in te.grid(1):\n        " + "\n        ".join(lines)
    )


def result(kernel):
    x, y = np.arange(4, dtype=np.float32), np.zeros(4, np.float32)
    compiled = kernel.compile(x, y)
    assert not [found for found in compiled.diagnostics if found.severity == "error"]
    assert "__global__" in compiled.inspect_ir("cuda")
    compiled(x, y, backend="sim")
    return y.tolist()


def elifs(depth):
    arms = (f"if X[1] == {depth - 1 - k}:\n    x = x + {k + 1}" for k in range(depth - 1))
    return "\nel".join(arms)


@pytest.mark.parametrize(
    ("limit", "body", "added"),
    [
        (context.MAX_TILE_ELEMENTS, "x = x + te.max(te.ones({}))".format, 1),
        (context.MAX_TILE_RANK, lambda n: f"x = (x[{'None, ' * (n - 1)}] + 1).reshape(4)", 1),
        (context.MAX_UNROLL, "n = 0\nfor k in tuple(range({})):\n    n += 1\nx = x + n".format, 4096),
        (context.MAX_INLINE_DEPTH, lambda n: f"x = add(x, {n - 1})", 31),
        (context.MAX_NESTING, elifs, 63),
    ],
    ids=["elements", "axes", "unrolling", "inlining", "nesting"],
)
def test_at_a_limit_and_one_past(limit, body, added):
    assert result(kernel(body(limit))) == [added + k for k in range(4)]
    with pytest.raises(te.CompileError, match=f"{limit} .*at most|at most {limit}") as caught:
        result(kernel(body(limit + 1)))
    assert caught.value.loc.line > 1


@pytest.mark.parametrize(("name", "statement"), [("MAX_OPS", "x = x + 1"), ("MAX_STEPS", "pass")])
def test_unrolled_loops_within_each_other_are_stopped(monkeypatch, name, statement):
    monkeypatch.setattr(context, name, 1000)
    with pytest.raises(te.CompileError, match=r"1000 .*at most"):
        result(kernel(f"for a in [0] * 4096:\n for b in [0] * 4096:\n  for c in [0] * 4096: {statement}"))


@pytest.mark.parametrize(
    "body",
    ["x = te.maximum(x * 0.5 + b, x)", "te.store(Y, b, x)", "x += a if b else 1", "n = a * b", "if b: pass"],
)
def test_a_loop_that_must_pass_a_limit_is_refused_unread(monkeypatch, body):
    kinds, iterate = [], statements.Frame.iterate
    monkeypatch.setattr(statements.Frame, "iterate", lambda *a: [kinds.append(a[2]), iterate(*a)])
    with pytest.raises(te.CompileError, match="at most"):
        result(kernel(f"for a in tuple(range(4096)):\n for b in tuple(range(4096)):\n  {body}"))
    assert kinds == ["grid"]


@pytest.mark.parametrize(
    "body",
    [
        "x = te.maximum(x * 0.5 + a, x)",
        "y = y * 2 + 1\n y = a",
        "x = x + 1 if a < 2 else x",
        "if a > 1: continue\n x = x + 1",
        "if a == 2: y = 0\n y += 1",
        "for y in (1, 2): x = x - y * 2",
        "for b in tuple(range(20 - a)): x = x / 2",
        "for b in [0] * 2:\n  z = y * y\n else: y = 1",
        "t = t * 1 + 0",
    ],
)
def test_the_forecast_never_exceeds_the_work(monkeypatch, body):
    builders, forecasts = set(), []

    def foresee(self, ops, steps):
        builders.add(self)
        forecasts.append((self.count + ops, self.steps + steps))

    monkeypatch.setattr(context.GraphBuilder, "foresee", foresee)
    lines = f"def kernel(X):\nx = y = te.load(X, 0, 4); t = te.arange(4)\nfor a in tuple(range(20)):\n {body}"
    graph(lines.replace("\n", "\n "), np.ones(4))
    (builder,) = builders
    assert all(ops <= builder.count and steps <= builder.steps for ops, steps in forecasts)


def test_a_vast_range_is_refused_before_python_lists_it():
    with pytest.raises(te.CompileError, match="at most 4096 items"):
        result(kernel("for k in tuple(range(10**18)): pass"))


def test_a_vast_expression_gets_our_error():
    for terms in (700, 20_000):
        with pytest.raises(te.CompileError):
            result(kernel("x = " + " + ".join("x" * terms)))


def test_a_tile_that_would_keep_nvrtc_for_minutes_is_refused():
    compiled = kernel("x = te.load(X, 0, 2**20)").compile(*np.ones((2, 4), np.float32), warps=4)
    with pytest.raises(te.CompileError, match=r"1024 of .* needs 8192") as caught:
        compiled.inspect_ir("ptx")
    assert "2**20" in caught.value.loc.text


def test_a_long_chain_of_host_arithmetic(short_stack):
    before = f"n = len(X) + 8\n    for k in [1] * {CHAIN}: n = n ^ len(Y)"
    assert result(kernel("x = x + n", before)) == [8, 9, 10, 11]


def test_a_long_chain_of_index_tiles(short_stack):
    body = f"at = te.arange(4)\nfor k in [1] * {CHAIN}: at = at ^ 3\nx = te.gather(X, (at,))"
    assert result(kernel(body)) == [3, 2, 1, 0]


def test_barriers_in_a_deep_nest_of_loops():
    """Each level used to double the work."""
    loops = "".join(f"{' ' * depth}while te.sum(x) < 10:\n" for depth in range(16))
    assert result(kernel(f"x = te.load(X, 0, 1024)\n{loops}{' ' * 16}x = x + 1")) == [1, 2, 3, 4]


def calls(text):
    profile = cProfile.Profile()
    profile.runcall(compile_fully, text)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize(
    "growth",
    [
        loads_and_stores,
        grids,
        pytest.param(shared_buffers, marks=pytest.mark.thorough),
        pytest.param(dots, marks=pytest.mark.thorough),
    ],
    ids=lambda growth: growth.__name__,
)
def test_work_grows_in_line_with_size(growth):
    """Counts are exact, so a parabola through three small sizes shows a square term that is still tiny."""
    compile_fully(growth(5) + "# fills the caches")
    a, b, c = (calls(growth(n)) for n in (1, 3, 5))
    steps = (10 * GROWTH[growth] - 1) / 2
    linear, square = a + (b - a) * steps, (a - 2 * b + c) * steps * (steps - 1) / 2
    assert square < 0.5 * linear
