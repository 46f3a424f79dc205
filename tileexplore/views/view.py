"""The base of every view: plain data and the module that draws it, as a widget, as HTML or as a page."""

from __future__ import annotations

import hashlib
import io
import json
import os
from collections.abc import Callable
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tileexplore.errors import ArgumentError
from tileexplore.files import PICTURES, check_output, write_whole
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.views.bundle import bundle
from tileexplore.views.notebook import cells

Data = dict[str, Any]
MOST_PAGE_BYTES = 50_000_000

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="generator" content="tileexplore page 1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>body {{ max-width: {width}px; margin: 0 auto; padding: 16px; }}</style>
</head>
<body>
{body}
</body>
</html>
"""
_START = "start(el, data, { live: false, listen() {} });"
# A copy draws in the output before it, or in its own if it has been parted from that.
_FOLLOW = """const places = document.querySelectorAll('[data-tileexplore-place="{0}"]');
el.replaceChildren();
for (const place of places.length ? places : [el]) follow(place, data, "{0}");"""


def to_json(data: Any) -> str:
    """JSON that is safe inside a <script>, whatever text it holds."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def preformatted(text: str) -> str:
    return f'<pre style="white-space: pre; overflow-x: auto">{escape(text)}</pre>'


def check_page_size(size: int, advice: str) -> None:
    if size > MOST_PAGE_BYTES:
        raise ArgumentError(
            f"a saved page may take up to {MOST_PAGE_BYTES / 1e6:g} MB, "
            f"but this one would take about {size / 1e6:,.1f} MB: {advice}"
        )


def save_figure(figure: Any, path: str | os.PathLike[str]) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=check_output(path, PICTURES), dpi=130)
    write_whole(path, picture.getvalue())


class View:
    """Shows `data` with the `draw(root, data, host)` that the ES module at `module` exports.

    In a live notebook `host.live` is true, `await host.ask(message)` returns `self._answer(message)`, and
    `host.listen(callback)` receives what `self._send` is given. HTML and saved pages have only the data. So
    has a view whose Python is gone: it is drawn again, from its latest copy.
    """

    _page_width = 900

    def __init__(self, module: Path, data: Data, title: str) -> None:
        self._module = module
        self.data = data
        self._title = title
        self._widget: Any = None
        self._listeners: list[Callable[[str], object]] = []  # to each message, as JSON

    def __repr__(self) -> str:
        return f"<{self._title}>"

    def _static_data(self, saving: bool) -> Data:
        """The data for a notebook's HTML or, if `saving`, for a page: neither can ask for more."""
        return self.data

    def _latest_data(self, kept: Data) -> Data | None:
        """For a notebook's copy, once the view has been used; None if it has changed again meanwhile.

        `kept` is the browser's `host.kept`. It is called in another thread.
        """
        return self._static_data(saving=False)

    def _still(self) -> str:
        """HTML for a viewer that runs no scripts. It should survive a sanitiser."""
        return ""

    def _on_live(self, replaced: list[View]) -> None:
        """Called before each live display, with the views that its cell showed when it last ran."""

    def _after_cell(self) -> None:
        """Called while it is live, whenever a cell has run."""

    def _answer(self, message: Any) -> Any:
        """The reply to the browser's `host.ask(message)`."""
        raise NotImplementedError(f"{type(self).__name__} answers no questions")

    def _signal(self, message: Any) -> None:
        """Gets an `urgent` question early, in another thread, while a cell runs. It must return at once."""

    def _send(self, message: Any) -> None:
        """Pass plain data to the `host.listen` callbacks of each live display."""
        if listeners := list(self._listeners):
            text = to_json(message)
            for listener in listeners:
                listener(text)

    def widget(self) -> Any:
        """The anywidget behind this view, for use inside ipywidgets containers."""
        if self._widget is None:
            self._on_live([])
            self._widget = self._wire(bundle(self._module), to_json(self._static_data(saving=False)))
        return self._widget

    def _wire(self, *drawing: str) -> Any:
        from tileexplore.views.notebook.wire import End, Wire

        def copy(kept: Data) -> dict[str, str] | None:
            data = self._latest_data(kept)
            return (
                None
                if data is None
                else {"data": to_json({**data, "kept": kept}), "summary": self._summary()}
            )

        wire = Wire(
            End(lambda ask: to_json(self._answer(ask)), self._signal, self._after_cell, copy), *drawing
        )
        self._listeners.append(wire.tell)
        return wire

    def html(self) -> str:
        """A self-contained fragment of HTML. The same view always gives the same text."""
        return self._fragment(self._static_data(saving=False))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .html page that works offline, or the `figure` as .png, .svg, .pdf or .jpg."""
        with pointing_at_caller():
            self._save(path, lambda: self._static_data(saving=True))

    def figure(self) -> Any:
        """The picture as a matplotlib figure."""
        raise ArgumentError(f"{self._title} has no matplotlib figure")

    def _save(self, path: Any, make_data: Callable[[], Data]) -> None:
        if check_output(path, self._kinds) != "html":
            save_figure(self.figure(), path)
            return
        body = self._fragment(make_data())
        check_page_size(len(body), "show less in it")
        page = _PAGE.format(title=escape(self._title), width=self._page_width, body=body)
        write_whole(path, page.encode(errors="xmlcharrefreplace"))

    @property
    def _kinds(self) -> tuple[str, ...]:
        """Of file that `save` can write."""
        return ("html",) if type(self).figure is View.figure else ("html", *PICTURES)

    def _summary(self) -> str:
        advice = "To see the picture, run this cell or trust the notebook."
        return f"<p>{escape(self._title)}. {advice}</p>{self._still()}"

    def _fragment(self, data: Data, wire: str = "") -> str:
        """wire.js replaces its summary and its line of data."""
        script, text = bundle(self._module), to_json(data)
        key = wire or hashlib.sha256((script + text).encode()).hexdigest()[:16]
        # Equal views share a key, so the script fills every element that is still waiting.
        return (
            f'<div data-tileexplore="{key}">{self._summary()}</div>\n'
            f'<script>(() => {{\n"use strict";\n{script}\nconst data = {text};\n'
            f"for (const el of document.querySelectorAll('[data-tileexplore=\"{key}\"]')) {{\n"
            f'el.removeAttribute("data-tileexplore");\n{_FOLLOW.format(wire) if wire else _START}\n'
            "}\n})();</script>"
        )

    def _can_live(self, frontend: cells.Frontend) -> bool:
        """A view that asks nothing of Python is HTML alone, wherever it is."""
        asks = type(self)._answer is not View._answer
        return asks and cells.frontend() is frontend and find_spec("anywidget") is not None

    def _display(self, text: str) -> Callable[[], None]:
        """In JupyterLab's running cell, until that is run again or deleted. It gives a way to erase it."""
        cell = cells.running_cell()
        self._on_live(cell.replaced)
        wire = self._wire()

        def close() -> None:
            self._listeners = [each for each in self._listeners if each != wire.tell]
            wire.close()

        def erase() -> None:
            close()
            for output in ("copy", "place"):
                wire.put(output, {"text/html": ""}, again=True)

        cell.shown.append(self)
        cell.on_leaving.append(close)
        html = self._fragment(self._static_data(saving=False), wire.name)
        wire.put("place", {"text/html": f'<div data-tileexplore-place="{wire.name}"></div>'})
        wire.put("copy", {"text/plain": text, "text/html": html})
        return erase

    def _ipython_display_(self, text: str | None = None) -> None:
        if not self._can_live(cells.Frontend.LAB):
            raise NotImplementedError  # which sends IPython on to `_repr_mimebundle_`
        self._display(text or repr(self))

    def _repr_mimebundle_(self, **_: Any) -> Any:
        forms: dict[str, Any] = {"text/plain": repr(self), "text/html": self.html()}
        if not self._can_live(cells.Frontend.OTHER):
            return forms
        model = {"version_major": 2, "version_minor": 1, "model_id": self.widget().model_id}
        forms["application/vnd.jupyter.widget-view+json"] = model
        metadata = self._widget.display_metadata()  # Colab draws nothing unless it names the widget manager
        return (forms, metadata) if metadata else forms
