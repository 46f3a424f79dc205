import ast
import re
from pathlib import Path
from urllib.request import url2pathname

import pytest

import tileexplore as te
from docs.site import contents
from tests.docs import examples
from tileexplore import manual
from tileexplore.diagnostics import Diagnostic
from tileexplore.errors import Location


def emitted_codes():
    """The first argument of each `Diagnostic(...)` and `context.note(...)` in the package."""
    codes = set()
    for path in Path(te.__file__).parent.rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        if "Diagnostic(" not in text and ".note(" not in text:
            continue
        for call in ast.walk(ast.parse(text)):
            if isinstance(call, ast.Call) and re.search(
                r"\bDiagnostic$|context\.note$", ast.unparse(call.func)
            ):
                code = call.args[0]
                if path.name != "context.py":  # `note` itself
                    assert isinstance(code, ast.Constant), f"{path}:{call.lineno} must spell out its code"
                    codes.add(code.value)
    return codes


def test_each_code_has_a_page_whose_example_provokes_it():
    pages = {page.stem: page for page in (manual.PAGES / "diagnostics").glob("*.md")}
    assert set(pages) == emitted_codes()
    overview = (manual.PAGES / "diagnostics.md").read_text(encoding="utf-8")
    for code, page in pages.items():
        # test_examples.py checks that the example prints this.
        assert page in examples.pages()
        assert f"[{code}]" in examples.BLOCK.search(page.read_text(encoding="utf-8"))["output"]
        assert f"(diagnostics/{code}.md)" in overview


@pytest.mark.parametrize("code", ["bank-conflict", "fusion"])
def test_a_diagnostic_leads_to_its_page(code, tmp_path, monkeypatch):
    monkeypatch.setattr(manual, "SITE", tmp_path)
    found = Diagnostic(code, "note", "why", Location("kernel.py", 3))
    topic = re.fullmatch(rf"line 3: note \[{code}\] why \(see `tileexplore docs (.*)`\)", str(found))[1]
    assert manual.text(topic).startswith(f"# {code}\n") and manual.text(topic).endswith(found.link)
    assert Path(url2pathname(found.link.removeprefix("file://"))).read_text().startswith(f"# {code}\n")

    built = tmp_path / "docs" / "diagnostics" / f"{code}.html"
    built.parent.mkdir(parents=True)
    built.touch()
    assert found.link == built.as_uri()


def test_a_diagnostics_html_explains_it_with_no_path_and_keeps_names_as_text():
    html = Diagnostic("barrier", "error", "<script> is read")._repr_html_()
    assert "&lt;script&gt; is read" in html and '<code>sync="manual"</code>' in html
    assert "tileexplore docs barrier" in html and str(manual.PAGES) not in html


def test_the_list_of_pages_names_each_once():
    names = [line.split()[0] for line in manual.text().splitlines() if line.startswith(" ")]
    assert sorted(map(manual.source, names)) == sorted(manual.PAGES.rglob("*.md")), "see manual.CONTENTS"
    assert {"language", "bank-conflict", "fusion", "diagnostics/fusion"} < set(names)


def test_the_readme_ends_with_the_contents():
    readme, tables = (examples.ROOT / "README.md").read_text(encoding="utf-8"), contents.readme_tables()
    assert readme.endswith(tables), f"end README.md with:\n{tables}"


@pytest.mark.parametrize(
    ("topic", "hint"), [("bank-conflicts", "'bank-conflict'"), ("../README", "lists them")]
)
def test_an_unknown_page_is_refused(topic, hint):
    with pytest.raises(te.ArgumentError, match=hint):
        manual.text(topic)


def test_the_names_that_the_manual_uses_exist():
    for page in [examples.ROOT / "README.md", *manual.PAGES.rglob("*.md")]:
        for path in set(re.findall(r"(?<![\w.])te((?:\.\w+){1,2})", page.read_text(encoding="utf-8"))):
            if (page.name, path) == ("extending.md", ".flip"):  # the op that it shows how to add
                continue
            owner = te
            for name in path.split(".")[1:]:
                assert hasattr(owner, name), f"{page.name} speaks of te{path}"
                owner = getattr(owner, name)
