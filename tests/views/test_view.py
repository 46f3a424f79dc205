import subprocess
import sys

import pytest

from tileexplore.errors import ArgumentError
from tileexplore.views.bundle import bundle
from tileexplore.views.show import show
from tileexplore.views.view import View


def test_display_forms_are_deterministic(module):
    first, second = (View(module, {"text": "a"}, "echo")._repr_mimebundle_() for _ in range(2))
    assert first["text/plain"] == "<echo>"
    assert first["text/html"] == second["text/html"] != View(module, {"text": "b"}, "echo").html()


def test_html_and_save_need_no_notebook_libraries(module, tmp_path):
    script = f"""
import pathlib, sys
sys.modules.update(dict.fromkeys(["IPython", "anywidget", "ipywidgets", "traitlets", "matplotlib"]))
from tileexplore.views.view import View
view = View(pathlib.Path({str(module)!r}), {{}}, "echo")
view.save({str(tmp_path / "page.html")!r})
print(sorted(view._repr_mimebundle_()))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "['text/html', 'text/plain']\n", result.stderr
    assert "<title>echo</title>" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("missing/page.html", "write 'missing/page.html': no such directory"),
        (".", "it is a directory"),
        ("x" * 999, "too long"),
        (None, "expected a file's path, got None"),
        ("a\0b", "expected a file's path"),
    ],
    ids=range(5),
)
def test_save_names_a_bad_path(module, tmp_path, monkeypatch, path, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ArgumentError, match=message):
        View(module, {}, "echo").save(path)


def test_bundle_refuses_other_module_forms(tmp_path):
    (tmp_path / "bad.js").write_text("export default 1;")
    with pytest.raises(SyntaxError, match=r"bad\.js"):
        bundle(tmp_path / "bad.js")


def test_bundle_leaves_out_jsdoc(tmp_path):
    (tmp_path / "typed.js").write_text(
        "/**\n * @param {Data} unheard\n */\nexport function draw(kept) {} /* */"
    )
    assert "unheard" not in bundle(tmp_path / "typed.js")
    assert "function draw(kept) {}" in bundle(tmp_path / "typed.js")


def test_show_names_a_type_without_a_view():
    with pytest.raises(ArgumentError, match="but got dict"):
        show({})
