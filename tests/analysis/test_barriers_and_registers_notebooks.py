"""nbval runs the two lessons as they are stored. This checks their exercises, which are stored unsolved."""

import json
import re
import runpy
from pathlib import Path

import pytest

LESSONS = Path(__file__).parents[2] / "notebooks" / "diagnostics"


@pytest.mark.parametrize("name", ["02_register_pressure", "03_barriers"])
def test_the_exercise_refuses_the_starter_and_accepts_the_solution(name, tmp_path, capsys):
    cells = json.loads((LESSONS / f"{name}.ipynb").read_text(encoding="utf-8"))["cells"]
    first, *_, starter, check = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    (solution,) = re.findall(r"(?s)```python\n(.*?)```", "".join(cells[-1]["source"]))
    for number, (attempt, verdict) in enumerate([("", "Not yet"), (solution, "Right")]):
        script = tmp_path / f"attempt{number}.py"  # a kernel needs its source in a file
        script.write_text("\n".join([first, starter, attempt, check]), encoding="utf-8")
        runpy.run_path(str(script))
        assert capsys.readouterr().out.startswith(verdict)
