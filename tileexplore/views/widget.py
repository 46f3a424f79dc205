"""A view as an anywidget. Only this file needs the widget libraries."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from tileexplore.errors import TileError
from tileexplore.views.bundle import STATIC, bundle


class ViewWidget(anywidget.AnyWidget):
    _esm = traitlets.Unicode().tag(sync=True)
    data = traitlets.Unicode().tag(sync=True)  # JSON text, exactly as saved pages hold it

    def __init__(self, module: Path, data: str, answer: Callable[[Any], str]) -> None:
        """`data` and the answers are JSON."""
        script = bundle(module) + "\n" + (STATIC / "widget.js").read_text(encoding="utf-8")
        super().__init__(_esm=script, data=data)
        self._answer = answer
        self.on_msg(self._reply)

    def display_metadata(self) -> dict[str, Any]:
        """Colab draws a widget that is a cell's result only if this names its widget manager."""
        return self._repr_mimebundle_()[1]

    def _reply(self, _widget: Any, question: dict[str, Any], _buffers: Any) -> None:
        try:
            reply = {"body": self._answer(question["body"])}
        except Exception as error:  # the browser is waiting, and a traceback here would reach nobody
            known = isinstance(error, TileError)
            reply = {"error": str(error) if known else f"{type(error).__name__}: {error}"}
        self.send({"id": question["id"], **reply})
