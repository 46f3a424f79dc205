"""Who runs the notebook, and which cell is running. IPython is never imported here."""

from __future__ import annotations

import enum
import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


class Frontend(enum.Enum):
    NONE = 0  # a script, a terminal, or a notebook that runs unattended, as under nbconvert
    LAB = 1  # JupyterLab and Notebook 7, where outputs and widgets share one page
    OTHER = 2  # Colab, VS Code and the like, where a widget lives only while it is displayed


@dataclass
class Cell:
    run: str  # the id of the request that last ran it
    on_leaving: list[Callable[[], object]] = field(default_factory=list)  # when it is run again, or deleted
    shown: list[Any] = field(default_factory=list)  # the views of this run
    replaced: list[Any] = field(default_factory=list)  # and of the last run that had any


_cells: dict[str, Cell] = {}


def shell() -> Any:
    module = sys.modules.get("IPython")
    return module.get_ipython() if module else None


def _request() -> dict[str, Any]:
    """The message that the kernel is answering."""
    return shell().get_parent() if hasattr(shell(), "kernel") else {}


def frontend() -> Frontend:
    request = _request()
    if not request or request["content"].get("allow_stdin") is False:
        return Frontend.NONE
    return Frontend.LAB if "deletedCells" in request["metadata"] else Frontend.OTHER


def running_cell() -> Cell:
    """One that never leaves, if the front end does not name its cells."""
    request = _request()
    if not (name := request.get("metadata", {}).get("cellId")):
        return Cell("")
    _watch(shell())
    return _cells.setdefault(name, Cell(request["header"]["msg_id"]))


@functools.cache
def _watch(ipython: Any) -> None:
    ipython.events.register("pre_run_cell", _before_cell)


def _before_cell(_info: Any) -> None:
    request = _request()
    metadata, run = request.get("metadata", {}), request.get("header", {}).get("msg_id")
    gone = [_cells.pop(name) for name in metadata.get("deletedCells", ()) if name in _cells]
    cell = _cells.get(name := metadata.get("cellId"))
    if cell and cell.run != run:  # a magic such as %%capture runs a cell within the cell
        _cells[name] = Cell(run, replaced=cell.shown or cell.replaced)
        gone.append(cell)
    for callback in (callback for cell in gone for callback in cell.on_leaving):
        callback()
