import linecache
import re
import sys

import pytest

import tileexplore as te

COPY = """\
@te.kernel
def copy(X, Y, *, N=64):
    for i in te.grid(te.cdiv(X.shape[0], N)):
        te.store(Y, (i * N,), te.load(X, (i * N,), (N,)))
"""


def as_ipython_7(compiler, monkeypatch):
    """It keeps each cell's name, but not its number. `make test-oldest` runs the real one."""
    if hasattr(compiler, "format_code_name"):
        monkeypatch.delattr(type(compiler), "format_code_name")
        monkeypatch.setattr(linecache, "_ipython_cache", compiler._filename_map, raising=False)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    module = pytest.importorskip("IPython.core.interactiveshell")
    from traitlets.config import Config

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    shell = module.InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    shell.display_formatter.active_types = shell.display_formatter.format_types
    shell.run = lambda cell: shell.run_cell(cell, store_history=True)
    shell.run("%load_ext tileexplore\nimport tileexplore as te\nx = te.spec(1024, te.float32)").raise_error()
    yield shell
    module.InteractiveShell.clear_instance()


def printed(capsys):
    return re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)


def test_a_compile_error_points_at_the_kernel_and_the_call(shell, capsys):
    shell.run(COPY.replace("(N,))", "(N, N))"))
    shell.run("pass\ncopy.compile(x, x)")
    heading, *lines = printed(capsys).splitlines()
    assert heading.startswith("CompileError: ")
    assert lines[0] == "  Cell In[2], line 4, in copy"
    assert set(lines[2].strip()) == {"^"}
    assert lines[3:] == ["  Cell In[3], line 2", "    copy.compile(x, x)"]


@pytest.mark.parametrize("header", ["", "\n\n", "%%time\n", "%%capture\n", "%time pass\n"])
def test_cells_keep_their_numbers_under_ipython_7(shell, monkeypatch, header):
    as_ipython_7(shell.compile, monkeypatch)
    shell.run("def helper(x):\n    return x.nothing")
    shell.run(header + COPY.replace("(N,))", "helper(N))")).raise_error()
    with pytest.raises(te.CompileError) as caught:
        shell.ev("copy.compile(x, x)")
    places = [(at.file, at.line) for at in caught.value.loc.chain()]
    assert places[:2] == [("Cell In[2]", 2), ("Cell In[3]", 4 + header.count("\n"))]


def test_a_lesson_finds_its_helpers_unless_the_user_has_others(shell, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [path for path in sys.path if not path.endswith("notebooks")])
    monkeypatch.setitem(sys.modules, "course", None)  # so that it is put back
    del sys.modules["course"]
    shell.run("from course import check").raise_error()
    del sys.modules["course"]
    (tmp_path / "course.py").write_text("mine = 1")
    sys.path.append(str(tmp_path))
    shell.run("from course import mine").raise_error()


def test_an_argument_error_cites_its_line_once(shell, capsys):
    shell.run(COPY)
    shell.run("copy.compile(x, x, warps=0)")
    text = printed(capsys)
    assert text.count("Cell In[3], line 1") == 1
    assert "Traceback" not in text and ".py" not in text


def test_other_errors_keep_their_traceback(shell, capsys):
    shell.run("1 / 0")
    assert "Traceback" in printed(capsys)


def test_a_compiled_kernel_displays_as_its_explorer(shell):
    shell.run(COPY)
    value = shell.ev("copy.compile(x, x)")
    forms, _ = shell.display_formatter.format(value)
    assert "data-tileexplore" in forms["text/html"]
    assert forms["text/plain"] == repr(value)


@pytest.mark.parametrize("cell", [COPY, COPY.partition("\n")[2]], ids=["decorated", "plain"])
def test_the_magic_defines_and_explores_its_kernel(shell, cell):
    explorer = shell.run(f"%%tile x, x, N=[32, 64]\n{cell}").result
    assert repr(explorer) == "<Explorer of copy, over N>"
    assert explorer.compiled.kernel is shell.user_ns["copy"]
    source = explorer.compiled.source
    assert (source.file, source.first_line) == ("Cell In[2]", 2)


@pytest.mark.parametrize("gap", ["", "\n\n"])
@pytest.mark.parametrize(
    ("right", "wrong", "line", "message"),
    [
        ("N)):", "N))", 4, "SyntaxError: expected ':'"),
        (
            "        te.store",
            "    te.store",
            5,
            "IndentationError: expected an indented block after 'for' statement on line {}",
        ),
        ("    for", "    break\n    for", 4, "SyntaxError: 'break' outside loop"),
    ],
    ids=range(3),
)
def test_the_magic_cites_a_syntax_error_at_its_line_and_nothing_else(
    shell, capsys, gap, right, wrong, line, message
):
    cell = f"%%tile x, x\n{gap}{COPY.replace(right, wrong)}"
    shell.run(cell)
    heading, place, text, _ = printed(capsys).splitlines()
    assert heading == f"CompileError: {message.format(4 + len(gap))}"
    assert place == f"  Cell In[2], line {line + len(gap)}"
    assert text.strip() == cell.split("\n")[line + len(gap) - 1].strip()


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (f"%%tile x x\n{COPY}", "takes a call's arguments"),
        ("%%tile\ny = 1", "has no def"),
        (f"%%tile\n{COPY}", "X, Y"),
    ],
)
def test_the_magic_explains_a_mistake(shell, capsys, cell, message):
    assert isinstance(shell.run(cell).error_in_exec, te.TileError)
    text = printed(capsys)
    assert message in text and "get_ipython" not in text
