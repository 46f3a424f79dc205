"""Keeps the browser's copy of a live view up to date, so that it outlasts Python as it was last seen."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

_REST = 1.0  # seconds without a change, before the copy is made again
_LONGEST = 10.0  # that it waits for such a rest


class Copier:
    def __init__(self, make: Callable[[], Any], send: Callable[[Any], object]) -> None:
        """Both are called in a thread of its own. `make` gives None if the view has moved on meanwhile."""
        self._make, self._send = make, send
        self._changed, self._is_closed = threading.Event(), False
        threading.Thread(target=self._follow, name="tileexplore-copy", daemon=True).start()

    def touch(self) -> None:
        self._changed.set()

    def close(self) -> None:
        self._is_closed = True
        self._changed.set()

    def _follow(self) -> None:
        while self._changed.wait() and not self._is_closed:
            deadline = time.monotonic() + _LONGEST
            self._changed.clear()
            while time.monotonic() < deadline and self._changed.wait(_REST):
                self._changed.clear()
            if self._is_closed:
                return
            if (copy := self._make()) is not None:
                self._send(copy)
