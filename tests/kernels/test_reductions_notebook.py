"""nbval runs the lesson with its exercise unsolved. This checks that the exercise can be solved."""

import json
import re
import runpy
from pathlib import Path

NOTEBOOK = Path(__file__).parents[2] / "notebooks/optimisations/00_reductions.ipynb"


def test_the_exercise_accepts_only_the_whole_solution(tmp_path, capsys):
    setup, *_, starter, check, answer = (
        "".join(cell["source"]) for cell in json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"][1:]
    )
    (solution,) = re.findall(r"(?s)```python\n(.*?)```", answer)
    attempts = {
        starter: "Not yet: the values are wrong",
        solution.replace("ROWS=4", "ROWS=1"): "Not yet: the values are right",
        solution: "Right",
    }
    for number, (attempt, verdict) in enumerate(attempts.items()):
        script = tmp_path / f"attempt{number}.py"
        script.write_text("\n".join([setup.removeprefix("%load_ext tileexplore"), attempt, check]))
        runpy.run_path(str(script))
        assert capsys.readouterr().out.startswith(verdict)
