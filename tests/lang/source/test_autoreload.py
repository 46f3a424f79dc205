"""Kernels and helpers that were imported by name follow their file under %autoreload."""

import subprocess
import sys

import pytest

MODULE = """import tileexplore as te

def shifted(x):
    return x + 100

class Scale:
    def of(self, x):
        return x * 1

@te.kernel
def inner(Y, *, N=5):
    Y[0] = Scale().of(shifted(Y[0])) + N
"""
SESSION = """
import os, pathlib, time
from IPython.core.interactiveshell import InteractiveShell

shell, file = InteractiveShell.instance(), pathlib.Path("mine.py")
for cell in (
    "%load_ext autoreload",
    "%autoreload 2",
    "import numpy as np, tileexplore as te; from mine import inner",
    "@te.kernel\\ndef outer(Y): inner(Y)",
):
    shell.run_cell(cell)
edits = [("", ""), ("+ 100", "+ 200"), ("x * 1", "x * 2"), ("N=5", "N=7"), ("+ N", "- N")]
for count, (old, new) in enumerate(edits):
    file.write_text("# a new line\\n" + file.read_text().replace(old, new))
    os.utime(file, (time.time() + 5 * count + 5,) * 2)
    shell.run_cell("for k in inner, outer: y = np.zeros(1, int); k(y, backend='reference'); print(y[0])")
"""


def test_edits_of_helpers_methods_defaults_and_bodies(tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    (tmp_path / "mine.py").write_text(MODULE)
    done = subprocess.run([sys.executable, "-c", SESSION], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == [str(n) for n in (105, 205, 405, 407, 393) for _ in "ab"], done.stderr
