"""The widget that carries a view's messages. Only this file needs the widget libraries."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from tileexplore.errors import TileError
from tileexplore.views.notebook import cells

_SCRIPT = Path(__file__).parent / "static" / "wire.js"
_open: dict[str, Wire] = {}


class Wire(anywidget.AnyWidget):
    """Given a view's script and data it draws the view too. Data, answers and messages are JSON."""

    _esm = traitlets.Unicode().tag(sync=True)
    name = traitlets.Unicode().tag(sync=True)
    data = traitlets.Unicode().tag(sync=True)

    def __init__(self, name: str, answer: Callable[[Any], str], script: str = "", data: str = "") -> None:
        script = f"{script}\n{_SCRIPT.read_text(encoding='utf-8')}"
        super().__init__(model_id=name, name=name, _esm=script, data=data)
        self.kept: dict[str, Any] = {}  # what the reader has chosen in the browser, such as a tab
        self.on_use: Callable[[], object] = lambda: None
        self.on_signal: Callable[[Any], object] = lambda body: None
        self.after_cell: Callable[[], object] = lambda: None
        self._answer, _open[name] = answer, self
        _attach(cells.shell())
        self.on_msg(self._reply)

    def tell(self, body: str) -> None:
        self.send({"body": body})
        self.on_use()

    def close(self) -> None:
        _open.pop(self.name, None)
        super().close()

    def display_metadata(self) -> dict[str, Any]:
        """Colab draws a widget that is a cell's result only if this names its widget manager."""
        return self._repr_mimebundle_()[1]

    def _reply(self, _widget: Any, question: dict[str, Any], _buffers: Any) -> None:
        """Always before the kernel goes idle: the browser takes silence to mean that the view is gone."""
        self.kept = question.get("kept", self.kept)
        try:
            reply = {"body": self._answer(question["body"]) if "body" in question else "null"}
        except (Exception, KeyboardInterrupt) as error:  # a traceback here would reach nobody
            text = error.message if isinstance(error, TileError) else f"{type(error).__name__}: {error}"
            reply = {"error": text.removesuffix(": ")}
        self.send({"id": question["id"], **reply})
        self.on_use()


@functools.cache
def _attach(shell: Any) -> None:
    def after_cell(_result: Any) -> None:
        for wire in list(_open.values()):
            wire.after_cell()

    def signal(_stream: Any, _sender: Any, message: dict[str, Any]) -> None:
        if wire := _open.get(message["content"]["name"]):
            wire.on_signal(message["content"]["body"])

    if hasattr(shell, "kernel"):
        shell.events.register("post_run_cell", after_cell)
        shell.kernel.control_handlers["tileexplore_signal"] = signal
