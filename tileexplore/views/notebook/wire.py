"""The widget that carries a view's messages. Only this file needs the widget libraries."""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import traitlets

from tileexplore.errors import TileError
from tileexplore.views.notebook import cells
from tileexplore.views.notebook.copies import Copier

_SCRIPT = Path(__file__).parent / "static" / "wire.js"
_open: dict[str, Wire] = {}


class End(NamedTuple):
    """The view's end of a wire. See the methods of `View` that have these names."""

    answer: Callable[[Any], str]
    signal: Callable[[Any], object]
    after_cell: Callable[[], object]
    copy: Callable[[dict[str, Any]], dict[str, str] | None]


class Wire(anywidget.AnyWidget):
    """Given a view's script and data it draws the view too. Data, answers and messages are JSON."""

    _esm = traitlets.Unicode().tag(sync=True)
    name = traitlets.Unicode().tag(sync=True)
    data = traitlets.Unicode().tag(sync=True)

    def __init__(self, end: End, script: str = "", data: str = "") -> None:
        name, script = uuid.uuid4().hex, f"{script}\n{_SCRIPT.read_text(encoding='utf-8')}"
        self.end = end
        self._kept: dict[str, Any] = {}  # what the reader has chosen in the browser, such as a tab
        self._copier = Copier(lambda: end.copy(self._kept), lambda copy: self.send({"copy": copy}))
        super().__init__(model_id=name, name=name, _esm=script, data=data)
        _open[name] = self
        _attach(cells.shell())
        self.on_msg(self._reply)

    def tell(self, body: str) -> None:
        self.send({"body": body})
        self._copier.touch()

    def close(self) -> None:
        _open.pop(self.name, None)
        self._copier.close()
        super().close()

    def put(self, output: str, forms: dict[str, str], again: bool = False) -> None:
        """As one of the running cell's outputs."""
        cells.shell().display_pub.publish(forms, transient={"display_id": self.name + output}, update=again)

    def display_metadata(self) -> dict[str, Any]:
        """Colab draws a widget that is a cell's result only if this names its widget manager."""
        return self._repr_mimebundle_()[1]

    def _reply(self, _widget: Any, question: dict[str, Any], _buffers: Any) -> None:
        """Always before the kernel goes idle: the browser takes silence to mean that the view is gone."""
        self._kept = question.get("kept", self._kept)
        try:
            reply = {"body": self.end.answer(question["body"]) if "body" in question else "null"}
        except (Exception, KeyboardInterrupt) as error:  # a traceback here would reach nobody
            text = error.message if isinstance(error, TileError) else f"{type(error).__name__}: {error}"
            reply = {"error": text.removesuffix(": ")}
        self.send({"id": question["id"], **reply})
        self._copier.touch()


@functools.cache
def _attach(shell: Any) -> None:
    def after_cell(_result: Any) -> None:
        for wire in list(_open.values()):
            wire.end.after_cell()

    def signal(_stream: Any, _sender: Any, message: dict[str, Any]) -> None:
        if wire := _open.get(message["content"]["name"]):
            wire.end.signal(message["content"]["body"])

    if hasattr(shell, "kernel"):
        shell.events.register("post_run_cell", after_cell)
        shell.kernel.control_handlers["tileexplore_signal"] = signal
