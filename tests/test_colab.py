"""The first lesson, alone in a folder, in a real kernel. `make test-oldest` runs it with Colab's versions."""

import re

import pytest

from tests.course.lessons import LESSONS, source

pytestmark = pytest.mark.thorough

WIDGET = "application/vnd.jupyter.widget-view+json"
# All that anywidget uses of Colab's own package.
COLAB = """
import sys, types
sys.modules["google.colab.output"] = types.SimpleNamespace(
    enable_custom_widget_manager=lambda: None, _widgets=types.SimpleNamespace(_installed_url="manager.js")
)
"""
SCALE = """@te.kernel
def scale(X, Y, *, N=64):
    for i in te.grid(te.cdiv(X.shape[0], N)):
        te.store(Y, (i * N,), twice(te.load(X, (i * N,), (N,))))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a cell after the lesson's. It gives the cell's number, its text and its result."""
    manager = pytest.importorskip("jupyter_client.manager")
    folder = str(tmp_path_factory.mktemp("content"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", folder)
        kernel, client = manager.start_new_kernel(cwd=folder, startup_timeout=300)

    def run_cell(code, status="ok"):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=300)["content"]
        contents = [message["content"] for message in messages]
        text = "".join(each.get("text", "") + "\n".join(each.get("traceback", ())) for each in contents)
        assert reply["status"] == status, text
        result = next((each["content"] for each in messages if each["msg_type"] == "execute_result"), None)
        return reply["execution_count"], re.sub(r"\x1b\[[\d;]*m", "", text), result

    try:
        for code in (COLAB, *map(source, LESSONS[0].code)):
            run_cell(code)
        yield run_cell
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def test_the_exercise_is_checked(run):
    assert run(source(LESSONS[0].check))[1].startswith("Not yet: C is wrong")
    run(LESSONS[0].solution)
    assert run(source(LESSONS[0].check))[1].startswith("Right")


@pytest.mark.parametrize("code", ["explorer", "explorer.compiled"])
def test_a_view_names_the_widget_manager(run, code):
    result = run(code)[2]
    assert WIDGET in result["data"]
    assert result["metadata"][WIDGET]["colab"]["custom_widget_manager"]["url"] == "manager.js"


def test_a_control_moves_the_explorer(run):
    run("explorer.widget()._reply(None, {'id': 0, 'body': {'move': {'BN': '128'}}}, ())")
    assert run("print(explorer.compiled.constants['BN'])")[1] == "128\n"


@pytest.mark.parametrize("header", ["", "\n\n", "%%time\n", "%%capture\n", "%%tile x, y\n"])
def test_a_kernel_runs_and_its_errors_cite_both_cells(run, header):
    run("x, y = np.ones((2, 100), np.float32)\ndef twice(x):\n    return 2 * x")
    kernel = run(header + SCALE)[0]
    run("scale(x, y)\nassert (y == 2).all()")
    helper = run("\ndef twice(x):\n    return x.nothing")[0]
    call, text, _ = run("pass\nscale(x, y)", "error")
    places = [(int(cell), int(line)) for cell, line in re.findall(r"Cell In\[(\d+)\], line (\d+)", text)]
    assert places == [(helper, 3), (kernel, 4 + header.count("\n")), (call, 2)]
