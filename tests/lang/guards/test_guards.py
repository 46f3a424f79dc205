"""What a kernel reads while it compiles is followed, and state that it would freeze is refused."""

import os

import numpy as np
import pytest

import tileexplore as te
from tests.lang.running import graph
from tileexplore.lang.source.definition import capture
from tileexplore.sim.reference import interpret

IMPORTS = (
    "import argparse, array, collections, dataclasses, enum, functools, itertools, json, logging, operator\n"
    "import os, pathlib, random, sys, time, types\n"
)
COUNTER = "class C:\n n = 0\n def step(self):\n  self.n += 1\n  return self.n\n"


def define(before, body):
    if "torch" in before:
        pytest.importorskip("torch")
    lines = "".join(f"        {line}\n" for line in body.split("\n"))
    return capture(f"{IMPORTS}{before}\ndef kernel(zero, Y):\n    for _ in te.grid(1):\n{lines}").function


def result(built):
    interpret(built.module, [0, y := np.zeros(4)])
    return y.tolist()


@pytest.fixture(autouse=True)
def outside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SIZE", "2")
    (tmp_path / "size").write_text("2")


SET_SIZE, WRITE_SIZE = "os.environ['SIZE'] = '3'", "pathlib.Path('size').write_text('3')"
# What is defined first, what the kernel stores (2), and the statement that makes that 3.
FOLLOWED = [
    ("", "int(os.environ['SIZE'])", SET_SIZE),
    ("", "2 + ('OTHER' in os.environ or os.environ.get('SIZE') == '3')", SET_SIZE),
    ("def f(): return int(os.getenv('SIZE'))", "f()", SET_SIZE),
    ("def f(x): return x + int(os.getenv('SIZE'))", "f(zero)", SET_SIZE),
    ("def f():\n import os as o\n return int(o.getenv('SIZE'))", "f()", SET_SIZE),
    ("def f():\n n = int(os.getenv('SIZE'))\n return lambda x: x + n", "f()(zero)", SET_SIZE),
    ("class C:\n def __init__(s): s.n = int(os.getenv('SIZE'))", "C().n", SET_SIZE),
    ("", "sum(map(int, map(os.getenv, ['SIZE'])))", SET_SIZE),
    ("", "int(pathlib.Path('size').read_text())", WRITE_SIZE),
    ("", "float(np.loadtxt('size'))", WRITE_SIZE),
    ("def f():\n with open('size') as file: return {'n': json.load(file)}", "f()['n']", WRITE_SIZE),
    ("G = collections.deque([1, 1])", "len(G)", "G.append(1)"),
    ("G = collections.deque([1, 1])", "sum([x for x in G])", "G[0] = 2"),
    ("G = collections.deque([1, 2])", "max(*G)", "G[0] = 3"),
    ("G = collections.deque()", "3 if G else 2", "G.append(1)"),
    ("G = collections.deque([[2]])", "G[0][0]", "G[0][0] = 3"),
    ("G = collections.deque([types.SimpleNamespace(n=2)])", "list(G)[0].n", "G[0].n = 3"),
    ("G = array.array('f', [2])", "f'{G[0]}' == '3.0' and 3 or 2", "G[0] = 3"),
    ("B = bytearray([2]); G = memoryview(B)", "G[0]", "B[0] = 3"),
    ("D = {'n': 2}; G = types.MappingProxyType(D)", "dict(**G)['n']", "D['n'] = 3"),
    ("D = {'n': 2}; G = D.values()", "sum(G)", "D['n'] = 3"),
    ("D = {'n': 2}; get = D.get", "get('n')", "D['n'] = 3"),
    ("G = collections.ChainMap({'n': 2})", "G['n']", "G.maps[0]['n'] = 3"),
    ("G = collections.OrderedDict(a=2, b=3)", "[*G.values()][0]", "G.move_to_end('a')"),
    ("G = collections.defaultdict(lambda: 2)", "G['n']", "G['n'] = 3"),
    ("G = collections.UserList([2])", "G[0]", "G[0] = 3"),
    ("G = np.array([[2], None], object)", "G[0][0]", "G[0][0] = 3"),
    ("G = argparse.Namespace()", "2 + hasattr(G, 'n')", "G.n = 1"),
    ("G = argparse.Namespace(n=2)", "vars(G)['n']", "G.n = 3"),
    ("class C: pass\nG = C()\ndef f(): return getattr(G, 'n' + 'n', 2)", "f()", "C.nn = 3"),
    ("class C: n = 2\nG = C()", "G.n", "G.n = 3"),
    ("class C: pass\nG = C()", "getattr(G, 'n', 2)", "G.n = 3"),
    ("G = types.ModuleType('settings')", "getattr(G, 'n', 2)", "G.n = 3"),
    ("class C: n = 2\nclass D(C): pass", "D().n", "D.n = 3"),
    ("class C: n = 2\nG = C()", "operator.attrgetter('n')(G)", "G.n = 3"),
    ("class C: __slots__ = 'n'\nG = C(); G.n = 2", "G.n", "G.n = 3"),
    ("D = {'n': 2}\nclass C:\n def __getattr__(s, k): return D[k]\nG = C()", "G.n", "D['n'] = 3"),
    ("class C:\n n = 2\n def __add__(s, x): return x + s.n\nG = C()", "G + zero", "G.n = 3"),
    ("class C:\n n = 2\n def __call__(s): return s.n\nG = C()", "G()", "C.__call__ = lambda s: 3"),
    ("@dataclasses.dataclass(frozen=True)\nclass C: n: list\nG = C([2])", "G.n[0]", "G.n[0] = 3"),
    ("class M(enum.Enum): A = 2; B = 3\nG = M.A", "G.value * (G in M)", "G = M.B"),
    ("G = functools.partial(lambda x: x[0], L := [2])", "G()", "L[0] = 3"),
    ("N = 2\n@functools.cache\ndef f(): return N", "f()", "N = 3; f.cache_clear()"),
    ("def f(): return f.n\nf.n = 2", "f()", "f.n = 3"),
    ("N = 2\ndef f(): yield N", "next(f())", "N = 3"),
    ("N = 2", "random.Random(0).randint(N, N) + np.random.default_rng(0).integers(1)", "N = 3"),
    ("import torch\nG = torch.ones(2)", "G.sum().item()", "G.numpy()[0] = 2"),
    ("import torch\nG = torch.ones(2)", "float(G[0] + 1)", "G.data[0] = 2"),
    (
        "import torch\nG = torch.nn.Linear(2, 1)",
        "G.weight.shape[1]",
        "G.weight = torch.nn.Linear(3, 1).weight",
    ),
    ("import torch\nG = torch.nn.Dropout()", "2 if G.training else 3", "G.eval()"),
    ("import torch\nclass C(torch.nn.Module):\n def f(s): return s.n\nG = C(); G.n = 2", "G.f()", "G.n = 3"),
]


@pytest.mark.parametrize(("before", "expression", "change"), FOLLOWED)
def test_a_read_is_followed(before, expression, change):
    kernel = define(before, f"Y[0] = {expression}")
    built = graph(kernel, 0, np.zeros(4))
    assert result(built)[0] == 2 and built.is_current() and built.is_current()
    exec(change, kernel.__globals__)
    assert not built.is_current()
    assert result(graph(kernel, 0, np.zeros(4)))[0] == 3


# What is defined first, what the kernel makes, and an expression that gives something new each time.
MADE = [
    (COUNTER, "c = C()", "c.step()"),
    (COUNTER, "c = C()", "[c.step(), c.n][1]"),
    (COUNTER + "def f(c): return te.sum(te.full(1, c.step()))", "c = C()", "f(c)"),
    (COUNTER + "def f(c):\n yield c.step()", "c = C()", "next(f(c))"),
    ("def make(n=0):\n def f():\n  nonlocal n\n  n += 1\n  return n\n return f", "f = make()", "f()"),
    ("", "c = [4, 3, 2, 1]", "c.pop()"),
    ("", "pop = [4, 3, 2, 1].pop", "pop()"),
    ("", "c = types.SimpleNamespace(rest=[4, 3, 2, 1])", "c.rest.pop()"),
    ("", "c = collections.deque([1, 2, 3, 4])", "c.popleft()"),
    ("def f(c): return next(c)", "c = itertools.count(1)", "f(c)"),
    ("", "c = itertools.count(1)", "[*itertools.islice(c, 1)][0]"),
    ("def f(a):\n a += 1\n return a[0]", "c = np.zeros(1)", "f(c)"),
    ("", "c = random.Random(5)", "c.randrange(100)"),
    ("", "c = np.random.default_rng(5)", "c.integers(100)"),
]


@pytest.mark.parametrize(("before", "made", "step"), MADE)
def test_the_kernels_own_state_advances_when_unrolled_and_is_refused_at_run_time(before, made, step):
    names = dict(define(before.replace("te.sum(te.full(1, c.step()))", "c.step()"), "pass").__globals__)
    exec(made, names)
    built = graph(define(before, f"{made}\nfor j in (0, 1, 2, 3): Y[j] = {step}"), 0, np.zeros(4))
    assert result(built) == [eval(step, names) for _ in range(4)] and built.is_current()
    for head in ("for j in range(4):", "if zero:", "while Y[0] < 3:"):
        with pytest.raises(te.CompileError, match=r"run-time|inside the loop"):
            graph(define(before, f"{made}\n{head} Y[0] = {step}"), 0, np.zeros(4))


@pytest.mark.parametrize(
    ("before", "body"),
    [
        (COUNTER + "c = C()", "Y[0] = c.step()"),
        (COUNTER + "c = C()", "c.step(); Y[0] = c.n"),
        (COUNTER + "c = C()", "Y[0] = c.n; c.step()"),
        ("N = 0\ndef f():\n global N\n N += 1\n return N // 100", "Y[0] = f()"),
        ("L = []", "L.append(1); Y[0] = len(L)"),
        ("L = [1, 1, 1]", "Y[0] = L.pop()"),
        ("L = collections.deque([1, 1, 1])", "Y[0] = L.pop()"),
        ("L = itertools.repeat(1)", "Y[0] = next(L)"),
        ("L = (x for x in (1, 2))", "for x in L: Y[0] = x"),
        ("G = np.random.default_rng()", "Y[0] = G.integers(2)"),
        ("", "Y[0] = np.random.default_rng().random()"),
        ("", "Y[0] = random.randrange(2)"),
        ("def f(): return np.random.randint(2)", "Y[0] = f()"),
        ("import torch", "Y[0] = torch.randint(2, ()).item()"),
        ("import torch\nT = torch.ones(())", "T.add_(1); Y[0] = T.item()"),
        ("", "Y[0] = time.perf_counter_ns()"),
        ("", "Y[0] = int(open('size').read())"),
        ("def f(x): yield x + int(os.getenv('SIZE'))", "Y[0] = next(f(zero))"),
    ],
)
def test_what_cannot_be_followed_is_refused_at_its_line(before, body):
    with pytest.raises(te.CompileError, match=r"compiled once|run it again") as caught:
        graph(define(before, body), 0, np.zeros(4))
    assert body in [*caught.value.loc.chain()][-1].text


def test_an_iterator_given_twice_advances_for_both():
    body = "items = iter([1, 2, 3, 4])\nfor j, (a, b) in enumerate(zip(items, items)): Y[j] = 10 * a + b"
    assert result(graph(define("", body), 0, np.zeros(4))) == [12, 34, 0, 0]


def test_a_list_inside_an_object_is_carried_by_a_loop():
    body = "c = types.SimpleNamespace(n=[0])\nfor j in range(4):\n c.n[0] += 2\n Y[j] = c.n[0]"
    assert result(graph(define("", body), 0, np.zeros(4))) == [2, 4, 6, 8]


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("def f():\n log.append(1); print('hello'); time.sleep(0)\n return 2", "Y[0] = f()"),
        (
            "N = 0\ndef f():\n global N\n N += 1; log.append(1)\n return 2",
            "Y[0] = f()",
        ),
        ("def f():\n logging.getLogger('a').info('b'); log.append(1)\n return 2", "Y[0] = f()"),
        ("", "log.append(1); print('hello', os.getpid()); Y[0] = 2"),
        ("def f():\n print('hello')\n return int(os.getenv('SIZE'))", "Y[0] = f()"),
        ("D = {}\ndef f(n):\n if n not in D: D[n] = n; log.append(1)\n return D[n]", "Y[0] = f(1) * f(2)"),
    ],
)
def test_side_effects_are_not_repeated_by_later_calls(before, body, capsys):
    kernel = define(f"log = []\n{before}", body)
    built = graph(kernel, 0, np.zeros(4))
    log, printed = list(kernel.__globals__["log"]), capsys.readouterr().out
    assert result(built)[0] == 2 and built.is_current() and printed.count("hello") <= 1
    assert kernel.__globals__["log"] == log and not capsys.readouterr().out


def test_a_read_that_now_fails_is_reported_at_its_line():
    kernel = te.kernel(define("", "Y[0] = int(os.environ['SIZE'])"))
    kernel(0, y := np.zeros(4), backend="reference")
    del os.environ["SIZE"]
    with pytest.raises(te.CompileError, match="KeyError"):
        kernel(0, y, backend="reference")
