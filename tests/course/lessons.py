"""Reads the course's notebooks, and runs their cells as plain Python: the GPU's machine has no Jupyter."""

import ast
import contextlib
import io
import json
import re
from pathlib import Path

from tileexplore.foreign.cuda.kernel import kernels_of_cell

COURSE = Path(__file__).parents[2] / "notebooks"


def source(cell):
    return "".join(cell["source"])


def printed(cell):
    return "".join("".join(output.get("text", "")) for output in cell["outputs"])


class Lesson:
    """Its last four cells are the exercise: the task, the starter, the check and the folded solution."""

    def __init__(self, path):
        self.path, self.name = path, path.stem
        self.cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
        self.task, self.starter, self.check, self.ending = self.cells[-4:]
        self.code = [cell for cell in self.cells if cell["cell_type"] == "code"]

    @property
    def setup(self):
        """What the exercise needs: the first code cell, and any that are tagged `setup`."""
        return [self.code[0], *(c for c in self.code[1:] if "setup" in c["metadata"].get("tags", ()))]

    @property
    def solution(self):
        (code,) = re.findall(r"(?s)<details>.*?```python\n(.*?)```\s*</details>", source(self.ending))
        return code


class Learner:
    """Runs cells in one namespace. Each goes in a file, where a kernel can find its source."""

    def __init__(self, folder):
        self.folder, self.names, self.count = folder, {"__name__": "lesson"}, 0

    def run(self, code):
        """Gives what it prints, and the value of its last line."""
        self.count += 1
        if code.startswith("%%cuda\n"):
            kernels = kernels_of_cell(code.removeprefix("%%cuda\n"), f"cell {self.count}", 2)
            self.names |= {kernel.name: kernel for kernel in kernels}
            return "", None
        path = self.folder / f"cell{self.count}.py"
        path.write_text(code := re.sub(r"(?m)^%.*", "", code), encoding="utf-8")
        cell = ast.parse(code)
        last = cell.body.pop().value if isinstance(cell.body[-1], ast.Expr) else None
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(cell, path, "exec"), self.names)
            value = last and eval(compile(ast.Expression(last), path, "eval"), self.names)
        return output.getvalue(), value

    def verdict(self, lesson, answer):
        self.run(answer)
        return self.run(source(lesson.check))[0]


LESSONS = [Lesson(path) for path in sorted(COURSE.glob("*.ipynb"))]
