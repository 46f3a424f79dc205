"""A kernel's source is found wherever it was written, and errors cite its line."""

import runpy
import sys

import numpy as np
import pytest

import tileexplore as te
from tests.lang.running import graph, run
from tileexplore.lang.source.definition import capture

KERNEL = "def kernel(Y, *, n=1):\n    größe = 2; Y[0] = größe // n\n"


def check(kernel, file, line):
    """KERNEL runs, and with n=0 blames the division."""
    assert run(kernel, np.zeros(1))[0] == 2
    with pytest.raises(te.CompileError, match="ZeroDivisionError") as caught:
        graph(kernel, np.zeros(1), n=0)
    loc = caught.value.loc
    assert (loc.file, loc.line, loc.text[loc.column : loc.end_column]) == (file, line, "größe // n")


@pytest.fixture
def shell(tmp_path, monkeypatch):
    module = pytest.importorskip("IPython.core.interactiveshell")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    started = module.InteractiveShell.instance()
    yield started
    started.history_manager.end_session()
    module.InteractiveShell.clear_instance()


@pytest.mark.parametrize(
    "header", ["", "\n\n", "%time x = 1\n", "%%time\n", "%%time\n\nx = 1\n", "\n%%time\n", "%%capture\n"]
)
def test_in_a_cell(shell, header):
    shell.run_cell("x = 0", store_history=True)
    shell.run_cell(header + KERNEL, store_history=True).raise_error()
    kernel = shell.user_ns["kernel"]
    shell.run_cell("%%time\n" + KERNEL.replace("2", "3"), store_history=True)
    check(kernel, "Cell In[2]", header.count("\n") + 2)


def test_under_a_magic_that_runs_outside_the_history(shell):
    cell = f"%%time\nimport tileexplore as te\n@te.kernel\n{KERNEL}"
    shell.run_cell(cell, store_history=False).raise_error()
    assert shell.user_ns["kernel"].source.first_line == 3


def test_a_helper_from_another_cell(shell):
    shell.run_cell("def helper(x):\n    return x.nothing", store_history=True)
    shell.run_cell("import math\ndef kernel(n):\n    helper(n + math.sqrt(2))", store_history=True)
    with pytest.raises(te.CompileError) as caught:
        graph(shell.user_ns["kernel"], 1)
    assert [(at.file, at.line) for at in caught.value.loc.chain()] == [("Cell In[1]", 2), ("Cell In[2]", 3)]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (KERNEL, 2),
        (KERNEL.replace("\n", "\r\n"), 2),
        (f"@te.kernel\n{KERNEL}def helper(): pass", 3),
        (f"import tileexplore as tx\n@tx.kernel.autotune(space={{}})\n{KERNEL}", 4),
        ("\n" + "".join(f"    {line}\n" for line in KERNEL.split("\n")), 3),
    ],
)
def test_from_a_string(text, line):
    check(text, "<string>", line)


def test_nested_in_a_crlf_file(tmp_path):
    path = tmp_path / "ядро.py"
    nested = "".join(f"    {line}\n" for line in KERNEL.split("\n"))
    path.write_bytes(
        f'def make():\n    """a\nb"""\n{nested}    return kernel\n'.replace("\n", "\r\n").encode()
    )
    kernel = runpy.run_path(str(path))["make"]()
    check(kernel, str(path), 5)
    source = capture(kernel)
    assert (source.first_line, source.loc.line, source.text) == (4, 4, nested.rstrip() + "\n")


def test_an_edited_file_is_never_taken_for_the_code_that_was_loaded(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text(KERNEL, "utf-8")
    old = runpy.run_path(str(path))["kernel"]
    path.write_text(KERNEL.replace("//", "+"), "utf-8")
    with pytest.raises(te.CompileError, match="has changed since kernel was defined"):
        capture(old)
    path.write_text(KERNEL.replace("2", "50"), "utf-8")
    assert run(runpy.run_path(str(path))["kernel"], np.zeros(1))[0] == 50


def test_lambdas_on_one_line_are_told_apart():
    def kernel(a, Y, *, steps):
        for place, step in enumerate(steps):
            Y[place] = step(a)

    steps = (lambda x: x + 1, lambda x: x * 5, (lambda n: lambda x: x - n)(2))
    assert run(kernel, 3, np.zeros(3), steps=steps).tolist() == [4, 15, 1]


def test_annotations_are_evaluated():
    signature = capture("def kernel(X: 'te.float32', Y: 'unknown', *, BM: int = 4): pass").signature
    assert [p.annotation for p in signature.parameters.values()] == [te.float32, "unknown", int]


def test_with_no_source_the_error_says_how_to_supply_it():
    names = {}
    exec(KERNEL, names)
    with pytest.raises(te.CompileError, match=r"cannot find the source of kernel.*pass its text"):
        capture(names["kernel"])


@pytest.mark.parametrize(
    ("kernel", "message", "line"),
    [
        (3, "a function or its source text, got int", None),
        ("x = 1", "must define a function", None),
        ("def kernel():\n    x = = 1", "invalid Python", 2),
        ("def kernel(): pass\nx = y", "NameError", 2),
        ("def kernel(*tensors): pass", r"cannot take \*tensors", 1),
        ("def kernel(): yield", "plain function", 1),
    ],
)
def test_what_is_no_kernel(kernel, message, line):
    with pytest.raises(te.CompileError, match=message) as caught:
        capture(kernel)
    assert (caught.value.loc and caught.value.loc.line) == line
