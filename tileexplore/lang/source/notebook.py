"""What IPython knows of the cell that a function came from. IPython is never imported here."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any


def _shell() -> Any:
    module = sys.modules.get("IPython")
    return module.get_ipython() if module else None


def _blank_lines(text: str) -> int:
    """IPython drops a cell's leading blank lines, which the editor still counts."""
    return text[: len(text) - len(text.lstrip())].count("\n")


def _history(shell: Any) -> list[str]:
    return shell.history_manager.input_hist_raw if shell.history_manager else []


def _cell_number(shell: Any, filename: str, text: str) -> int | None:
    """None if the name is no cell's."""
    if hasattr(shell.compile, "format_code_name"):
        label = shell.compile.format_code_name(filename)
        return int(label[1].removeprefix("In[").removesuffix("]")) if label else None
    # IPython 7 records a cell's name but not its number: it is the newest cell with this text.
    if filename not in getattr(linecache, "_ipython_cache", ()):
        return None
    cells = list(enumerate(shell.history_manager.input_hist_parsed if shell.history_manager else []))
    cells += [(number, body) for number, body, _ in _magic_bodies(shell)]
    return max((number for number, cell in cells if _is_same(cell, text)), default=shell.execution_count)


def _is_same(cell: str, text: str) -> bool:
    return cell.strip().splitlines() == text.strip().splitlines()


def cell_of(filename: str, text: str) -> tuple[str, int] | None:
    """The label of the cell that was compiled under this name, and how many of its lines were dropped."""
    shell = _shell()
    if shell is None or (number := _cell_number(shell, filename, text)) is None:
        return None
    history = _history(shell)
    if number < len(history) and _is_same(shell.transform_cell(history[number]), text):
        return f"Cell In[{number}]", _blank_lines(history[number])
    # A magic such as %%capture runs its body as a cell of its own.
    under_magic = ((cell, offset) for cell, body, offset in _magic_bodies(shell) if _is_same(body, text))
    number, offset = next(under_magic, (number, 0))
    return f"Cell In[{number}]", offset


def magic_bodies(filename: str) -> Iterator[tuple[str, str, int]]:
    """Label, text and line offset of each cell under a magic such as %%time, newest first.

    Those magics compile their body under a name like "<timed exec>", and keep no source.
    """
    shell = _shell()
    if shell is not None and filename.startswith(("<timed", "<magic", "<string")):
        yield from ((f"Cell In[{number}]", body, offset) for number, body, offset in _magic_bodies(shell))


def _magic_bodies(shell: Any) -> Iterator[tuple[int, str, int]]:
    cells = list(enumerate(_history(shell)))
    frame: FrameType | None = sys._getframe()
    while frame:  # a cell that runs silently is not in the history
        if frame.f_code.co_name == "run_cell_magic" and isinstance(frame.f_locals.get("cell"), str):
            cells.insert(0, (shell.execution_count, f"%%\n{frame.f_locals['cell']}"))
        frame = frame.f_back
    for number, cell in reversed(cells):
        body = cell
        while body.lstrip().startswith("%%"):
            body = body.lstrip().partition("\n")[2]
        if body != cell:
            offset = cell.count("\n") - body.count("\n") + _blank_lines(body)
            yield number, shell.transform_cell(body), offset
