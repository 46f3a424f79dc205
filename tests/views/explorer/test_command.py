"""`tileexplore report`."""

import json
import subprocess
import sys

import pytest

from support.browser import ROOT
from tests.views.explorer import kernels
from tileexplore.cli import main
from tileexplore.views.explorer.export import as_text

GEMM = "gemm --shape 256 256 256 --option BM=64 --option BN=64 --option target=sm_80"
COPY = """
import tileexplore as te
print("importing")

def fetch(X, start, N):
    return te.load(X, (start,), (N,))

def copy(X, Y, start, *, N=64):
    for i in te.grid(1):
        te.store(Y, (0,), fetch(X, start, N))
"""


@pytest.fixture
def report(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(COPY)
    (tmp_path / "wide.py").write_text(COPY, "utf-16")
    (tmp_path / "script.py").write_text("import sys\nsys.exit(0)\n")
    (tmp_path / "broken.py").write_text("x = 1\nx / 0\n")
    return lambda line, *more: (main(["report", *line.split(), *more]), *capsys.readouterr())


def test_text_gives_the_line_the_cause_and_the_fix(report):
    status, out, _ = report(f"{GEMM} --option swizzle=none")
    assert status == 0
    assert "warning [bank-conflict]\n    acc = te.dot(a, b, acc" in out
    assert 'Fix: use swizzle="xor"' in out and "ptxas" in out and "predicted" in out


def test_text_shows_a_source_edit(report):
    _, out, _ = report("", f"{kernels.__file__}:columns")
    assert (
        '-         S = te.shared((32, 32), te.float32, swizzle="none")\n    +         S = te.shared(' in out
    )


def test_json_has_a_version_and_each_configuration(report):
    status, out, err = report(f"{GEMM} --option swizzle=none,xor --json --strict")
    found = json.loads(out)
    assert (found["format"], found["version"]) == ("tileexplore report", 1)
    bad, good = found["reports"]
    assert (bad["settings"]["swizzle"], good["settings"]["swizzle"]) == ("none", "xor")
    conflict = next(each for each in bad["findings"] if each["code"] == "bank-conflict")
    assert conflict["fixes"][0]["changes"] == {"swizzle": "xor"}
    assert bad["verdict"]["seconds"] > good["verdict"]["seconds"] > 0 < conflict["saves_seconds"]
    assert all(access["wavefronts"] == access["ideal"] for access in good["shared_accesses"])
    assert good["resources"]["registers"] > 0
    assert status == 1 and "--strict" in err


def test_strict_passes_a_clean_kernel_from_a_file(report):
    tensors = "--argument 256:float16 --argument 256:float16"
    status, out, _ = report(f"mine.py:copy {tensors} --argument 0 --json --strict")
    (found,) = json.loads(out)["reports"]
    assert status == 0 and found["kernel"] == "copy"
    assert [(each["line"], each["helper"]) for each in found["global_accesses"]] == [(6, "fetch"), (10, None)]
    assert "6 in fetch  X" in as_text(found)


@pytest.mark.parametrize(("name", "encoding"), [("SAVED.Py", "utf-8-sig"), ("saved.pyw", "latin-1")])
def test_a_file_as_windows_saves_it_reads_as_a_clean_one(report, tmp_path, name, encoding):
    first = "# coding: latin-1" if encoding == "latin-1" else "#"
    (tmp_path / name).write_text(f"{first}{COPY}# größe\n", encoding, newline="\r\n")
    arguments = "--argument 64:int8 --argument 64:int8 --argument 0"
    clean = report(f"mine.py:copy {arguments}")[1]
    assert report(f"{name}:copy {arguments}")[:2] == (0, clean.replace("mine.py", name))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gem", "expected a library kernel"),
        ("mine.py", "expected file.py:name"),
        ("C:\\MINE.PY", "expected file.py:name"),
        ("wide.py:copy", "save it as UTF-8"),
        (f"{'long' * 99}.py:copy", "file name too long"),
        ("absent.py:copy", "expected a Python file"),
        ("mine.py:paste", "has no kernel 'paste'"),
        ("broken.py:x", "at line 2: ZeroDivisionError"),
        ("script.py:x --strict", "at line 2: SystemExit"),
        ("mine.py:copy", "give --argument"),
        ("mine.py:copy --argument 4by4", "such as 1024x1024:float16"),
        ("mine.py:copy --shape 4", "for library kernels"),
        ("gemm --option warps=4,99", "warps must be"),
        ("gemm --option warps=4,8 --limit 1", "make 2 configurations"),
        ("gemm --option BM=-1", "does not compile"),
        ("gemm -o nowhere/page.html", "no such directory"),
    ],
)
def test_a_mistake_gets_one_line(report, line, message):
    status, _, err = report(line)
    assert status == 1 and message in err.splitlines()[-1] and "Traceback" not in err


def test_a_page_needs_no_jupyter(tmp_path):
    blocked = ["IPython", "ipywidgets", "anywidget", "traitlets", "jupyterlab"]
    arguments = ["report", f"{kernels.__file__}:scale", "--limit", "1", "-o", str(tmp_path / "page.html")]
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked}))\n"
    script += f"from tileexplore.cli import main; sys.exit(main({arguments}))"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
    assert "<title>Explorer of scale" in (tmp_path / "page.html").read_text()
