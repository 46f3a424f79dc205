import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from tileexplore.errors import ArgumentError
from tileexplore.views.bundle import bundle
from tileexplore.views.show import show
from tileexplore.views.view import View

AWKWARD = "</script><!-- <img src=x onerror=alert(1)> \"'`${x} $a$ größe 行 \u2028"

ECHO = """
import { greet as hello } from "./helper.js";
export function draw(root, data, host) {
  const button = document.createElement("button");
  button.textContent = hello(data.text);
  button.onclick = () => host.ask(20).then((n) => (button.textContent = n), (e) => (button.textContent = e));
  host.listen((message) => (button.textContent = message));
  root.append(button);
}
"""


@pytest.fixture
def module(tmp_path):
    (tmp_path / "helper.js").write_text('export const greet = (text) => "</script>" + text;\n')
    (tmp_path / "helper.css").write_text("/* a comment */ .te-view button { width: 123px; }")
    (tmp_path / "echo.js").write_text(ECHO)
    return tmp_path / "echo.js"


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


def test_save_names_a_bad_path(module, tmp_path):
    with pytest.raises(ArgumentError, match=r"cannot save the page as .*missing"):
        View(module, {}, "echo").save(tmp_path / "missing" / "page.html")


def test_bundle_refuses_other_module_forms(tmp_path):
    (tmp_path / "bad.js").write_text("export default 1;")
    with pytest.raises(SyntaxError, match=r"bad\.js"):
        bundle(tmp_path / "bad.js")


def test_show_names_a_type_without_a_view():
    with pytest.raises(ArgumentError, match="but got dict"):
        show({})


@pytest.mark.browser
def test_saved_page_keeps_text_as_text_and_follows_the_system_theme(module, saved, page, expect):
    root = saved(View(module, {"text": AWKWARD}, AWKWARD))
    assert root.locator("button").text_content() == "</script>" + AWKWARD
    assert page.title().strip() == AWKWARD.strip()
    expect(root.locator("button")).to_have_css("width", "123px")
    expect(root).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(root).to_have_css("background-color", "rgb(22, 25, 29)")


@pytest.mark.browser
def test_the_same_view_twice_in_a_page(module, page):
    page.set_content(View(module, {"text": "a"}, "echo").html() * 2)
    assert page.locator(".te-view button").count() == 2


@pytest.mark.browser
def test_live_view_talks_to_python(module, lab, lab_page, expect):
    source = f"""
import pathlib
from tileexplore.views.view import View
class Echo(View):
    def answer(self, n):
        return n + 1
Echo(pathlib.Path({str(module)!r}), {{"text": "a"}}, "echo")"""
    outputs = lab.run(lab_page, "echo", [source, "'tileexplore' in get_ipython().extension_manager.loaded"])
    outputs[0].locator("button").click()
    expect(outputs[0].locator("button")).to_have_text("21")
    expect(outputs[1]).to_contain_text("True")
    assert not lab_page.evaluate(
        "jupyterapp.isPluginActivated('@jupyterlab/apputils-extension:announcements')"
    )
    assert lab.info["hostname"] == "127.0.0.1"
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(lab.info["url"] + "api/contents")
