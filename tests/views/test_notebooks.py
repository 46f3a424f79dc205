"""nbval runs the lessons as they are stored. This checks the exercises, which are stored unsolved."""

import json
import re

import pytest

from tests.views.browser import ROOT
from tileexplore import layout as tl


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/layouts/*.ipynb")), ids=lambda path: path.stem)
def test_the_exercise_refuses_the_starter_and_accepts_the_solution(path, capsys):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    *lesson, check = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    (solution,) = re.findall(r"(?s)```python\n(.*?)```", "".join(cells[-1]["source"]))
    names = {}
    try:
        for source in lesson:
            exec(source, names)
        for attempt, verdict in (("", "Not yet"), (solution, "Right")):
            capsys.readouterr()
            exec(attempt + "\n" + check, names)
            assert capsys.readouterr().out.startswith(verdict)
    finally:
        tl.set_global_thread_position(0, 0)
