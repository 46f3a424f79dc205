"""A live view in a cell of JupyterLab, as two outputs.

The first is an empty place, in which the view is drawn. The second is its copy: script, data and summary.
That is replaced as the view changes, so the notebook is saved as last seen, and the reader is not disturbed.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from tileexplore.views.notebook import cells

_REST = 1.0  # seconds without a change, before the copy is made again
_LONGEST = 10.0  # that it waits for such a rest


class Display:
    def __init__(self, wire: Any, text: str, first: str, latest: Callable[[], str | None]) -> None:
        """`first` is the copy's HTML. `latest` gives it anew, or None if the view has moved on meanwhile."""
        self._wire, self._text, self._html, self._latest = wire, text, first, latest
        self._publisher = cells.shell().display_pub
        self._changed, self._is_closed = threading.Event(), False
        self._publish("place", {"text/html": f'<div data-tileexplore-place="{wire.name}"></div>'})
        self._publish("copy", {"text/plain": text, "text/html": first})
        wire.on_use = self._changed.set
        threading.Thread(target=self._follow, name="tileexplore-copy", daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        self._changed.set()
        self._wire.close()

    def erase(self) -> None:
        self.close()
        for output in ("copy", "place"):
            self._publish(output, {"text/html": ""}, update=True)

    def _publish(self, output: str, forms: dict[str, str], update: bool = False) -> None:
        self._publisher.publish(forms, transient={"display_id": f"{self._wire.name}-{output}"}, update=update)

    def _follow(self) -> None:
        while self._changed.wait() and not self._is_closed:
            deadline = time.monotonic() + _LONGEST
            self._changed.clear()
            while not self._is_closed and time.monotonic() < deadline and self._changed.wait(_REST):
                self._changed.clear()
            html = None if self._is_closed else self._latest()
            if self._is_closed:
                return
            if html not in (None, self._html):
                self._html = html or ""
                self._publish("copy", {"text/plain": self._text, "text/html": self._html}, update=True)
