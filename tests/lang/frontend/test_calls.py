"""Helpers, and the guards that notice when something that a kernel read has changed."""

import dataclasses
import functools
import types

import numpy as np
import pytest

import tileexplore as te
from tests.lang.running import graph, run
from tileexplore.lang.frontend.graph import build_graph
from tileexplore.lang.source.definition import capture
from tileexplore.sim.reference import interpret


def power_of_two_above(n):
    try:
        for power in range(64):
            if 2**power >= n:
                return 2**power
    finally:
        pass


def scaled(x, scale=2, *, negate=False):
    if negate:
        return -x * scale
    return x * scale


def fresh_tile(log, n):
    log.append(n)
    return te.ones(n)


def twice(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(function(*args, **kwargs))

    return wrapper


@dataclasses.dataclass
class Shift:
    by: int

    def __call__(self, x):
        return self.shifted(x) if x > 0 else x

    def shifted(self, x):
        return x + self.by


def test_every_kind_of_helper():
    def kernel(a, Y, *, epilogue, shift):
        log = []
        Y[0] = te.sum(fresh_tile(log, power_of_two_above(5))) + len(log)
        Y[1] = scaled(a) + scaled(a, negate=True, scale=10)
        Y[2] = epilogue(a)
        Y[3] = shift(a)
        Y[4] = functools.partial(scaled, scale=5)(a)
        Y[5] = twice(scaled)(a)
        Y[6] = functools.reduce(lambda x, y: x * y, [a, a, 2])
        Y[7] = next(size for size in sorted({8, 4, 2}, key=lambda s: -s) if size < 5)

    got = run(kernel, 3, np.zeros(8), epilogue=lambda x: x if x < 0 else x + 1, shift=Shift(4))
    assert got.tolist() == [9, -24, 4, 7, 15, 12, 18, 4]


def test_a_kernel_inlines_another():
    @te.kernel
    def fill(Y, *, value=1):
        for i in te.grid(len(Y)):
            Y[i] += value

    def kernel(Y):
        fill(Y)
        fill(Y[...], value=2)

    assert run(kernel, np.zeros(2)).tolist() == [3, 3]
    assert [source.name for source in graph(kernel, np.zeros(2)).sources] == ["kernel", "fill"]


def test_a_helper_with_no_source_still_works_on_tiles():
    def kernel(a, Y, *, helper):
        Y[0] = helper(a)

    assert run(kernel, 3, np.zeros(1), helper=eval("lambda x: x * 2 + 1"))[0] == 7


# What is defined first, what the kernel stores (2), and the statement that makes that 3.
CHANGES = [
    ("G = 2", "G", "G = 3"),
    ("G = [1, [2]]", "G[1][0]", "G[1][0] = 3"),
    ("G = [1, 1]", "len(G)", "G.append(1)"),
    ("G = {'n': 2}", "G.get('n')", "G['n'] = 3"),
    ("G = np.array([1, 1])", "G.sum()", "G[0] = 2"),
    ("G = types.SimpleNamespace(n=2)", "G.n", "G.n = 3"),
    ("G = types.SimpleNamespace(n=2)", "getattr(G, 'n')", "G.n = 3"),
    ("G = [types.SimpleNamespace(n=[2])]", "G[0].n[0]", "G[0].n[0] = 3"),
    ("G = types.ModuleType('settings'); G.n = 2", "G.n", "G.n = 3"),
    ("class G: n = 2", "G.n", "G.n = 3"),
    ("class G: n = 2\ndef g(c): return c.n\ndef f(): return g(G)", "f()", "G.n = 3"),
    ("N = 2\nclass G:\n def __init__(self): self.n = N", "G().n", "N = 3"),
    ("class C:\n n = 2\n pair = property(lambda s: [s.n])\nG = C()", "G.pair[0]", "G.n = 3"),
    ("class C:\n n = 2\n v = property(lambda s: types.SimpleNamespace(n=s.n))\nG = C()", "G.v.n", "G.n = 3"),
    ("class C:\n n = 2\n def get(self): return self.n\nG = C()", "G.get()", "G.n = 3"),
    ("def f(): return 2", "f()", "def f(): return 3"),
    ("def f(): return 2\ndef g(): return 3", "f()", "f.__code__ = g.__code__"),
    ("def f(x, n=2): return x + n", "f(zero)", "f.__defaults__ = (3,)"),
    ("G = 2\ndef f(x): return x + G", "f(zero)", "G = 3"),
    ("G = 2\ndef g(): return G\ndef f(): return g()", "f()", "G = 3"),
    ("def make(n): return lambda x: x + n\nf = make(2)", "f(zero)", "f.__closure__[0].cell_contents = 3"),
    ("def make(n): return lambda: n\nf = make(2)", "f()", "f.__closure__[0].cell_contents = 3"),
    ("", "abs(-2)", "def abs(x): return 3"),
]


@pytest.mark.parametrize(("before", "expression", "change"), CHANGES)
def test_a_change_outside_the_kernel_is_noticed(before, expression, change):
    source = capture(f"import types\n{before}\ndef kernel(zero, Y):\n    Y[0] = {expression}\n")
    names, y = source.function.__globals__, np.zeros(1)
    for expected in (2, 3):
        built = graph(source.function, 0, y)
        interpret(built.module, [0, y])
        names["unrelated"] = expected
        assert y[0] == expected and built.is_current()
        if expected == 2:
            exec(change, names)
            assert not built.is_current()


def test_equal_values_of_one_type_are_no_change():
    def kernel(Y, *, sizes):
        Y[0] = scale * sizes[0] * settings.offset

    scale, sizes, settings = 1000.0, [1], types.SimpleNamespace(offset=float("nan"), other=1)
    built = graph(kernel, np.zeros(1), sizes=sizes)
    scale, settings.offset, settings.other = float("1000"), float("nan"), 2
    assert built.is_current()
    scale = 1000
    assert not built.is_current()
    scale, sizes[0] = 1000.0, 2
    assert not built.is_current()


def test_code_replaced_in_place_is_read_again():
    def kernel():
        _tile = te.zeros(2)

    def edited():
        _tile = te.zeros(3)

    source = capture(kernel)
    built = build_graph(source, [], {})
    kernel.__code__ = edited.__code__
    assert not built.is_current()
    assert build_graph(source, [], {}).module.region.ops[0].region.ops[0].result.shape == (3,)
