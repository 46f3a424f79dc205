"""The view that `explore` returns."""

from __future__ import annotations

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from math import prod
from pathlib import Path
from typing import Any

from tileexplore.runtime.arguments.binding import plain
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.views.checks import checked_integer
from tileexplore.views.explorer import export, stored
from tileexplore.views.explorer.controls import Control, check_setting, same
from tileexplore.views.explorer.report import Depth, Report
from tileexplore.views.explorer.variants import Variants
from tileexplore.views.view import Data, View

PAGE_LIMIT = 32  # configurations in a saved page, unless `save` is told otherwise
_MODULE = Path(__file__).parent / "static" / "explorer.js"
_NOT_COPIED = "This copy does not hold that. Run the cell, or save the explorer as a page."
_NOT_SAVED = (
    "This page has that only for the configuration that it opens with, and its fixes. "
    "For more, list the controls' values, as in warps=[4, 8], and save it again."
)
# Slow parts are made in the background. Each kind has its own thread, so that none waits for another.
_TOOLS, _FIXES, _PROFILER = (ThreadPoolExecutor(1, "tileexplore") for _ in range(3))
_WORKERS = {
    "machine": _TOOLS,
    "listing/ptx": _TOOLS,
    "listing/sass": _TOOLS,
    "fixes": _FIXES,
    "measured": _PROFILER,
    "timed": _PROFILER,
}


class Explorer(View):
    """It displays itself in a notebook. `set` moves its controls, `save` writes it as a page, and
    `print` gives its findings as text.
    """

    _page_width = 1100

    def __init__(self, variants: Variants, controls: list[Control], depth: Depth = Depth.MACHINE) -> None:
        self._variants, self._controls, self._depth = variants, controls, depth
        self._report = variants.report(variants.first)
        self._pinned: str | None = None
        self._moves = 0
        self._bar: Any = None
        self._lock = threading.RLock()
        name = variants.explorable.name
        moving = f", over {', '.join(control.name for control in controls)}" if controls else ""
        super().__init__(_MODULE, {"name": name, "state": self._state()}, f"Explorer of {name}{moving}")
        self._report.explorable.on_show()

    @property
    def compiled(self) -> Any:
        """The compilation on show, which can be called."""
        return self._report.explorable.compiled()

    def set(self, **settings: Any) -> None:
        """Moves controls. A constant or an option that has none gets one."""
        settings = {name: plain(value) for name, value in settings.items()}
        with pointing_at_caller():
            for name, value in settings.items():
                check_setting(self._variants.explorable, name, [value])
        with self._lock:
            before = self._report.settings
            for name, value in settings.items():
                control = next((control for control in self._controls if control.name == name), None)
                if control:
                    control.include(value)
                elif not same(value, before[name]):
                    self._controls.append(Control(name, [before[name]]).include(value))
            self._report = self._variants.report(before | settings)
            self._moves += 1
            self._report.explorable.on_show()
            self._send({"state": self._state()})
            if self._bar:
                self._bar.follow(self._controls, self._report.settings)

    def save(self, path: str | os.PathLike[str], limit: int = PAGE_LIMIT) -> None:
        """Writes one page that works offline, with up to `limit` configurations nearest the one on show."""
        with pointing_at_caller():
            limit = checked_integer("limit", limit, 1, 4096)
            self._save(path, lambda: self._page_data(limit))

    def _static_data(self, saving: bool) -> Data:
        held = stored.store([(self._report, Depth.NOTEBOOK)])
        return self._heading() | held | {"controls": [], "absent": _NOT_COPIED}

    def _heading(self) -> Data:
        labels = self._variants.labels
        first, start = labels(self._variants.first), labels(self._report.settings)
        return {"name": self.data["name"], "first": list(first.items()), "start": start}

    def _page_data(self, limit: int) -> Data:
        variants, start = self._variants, self._report.settings
        data = self._heading() | stored.page_data(variants, self._controls, start, limit, self._depth)
        controls = [
            {"name": c.name, "labels": [variants.label(c.name, v) for v in c.values], "slider": c.is_slider}
            for c in self._controls
        ]
        reachable = itertools.islice(stored.nearest_first(variants, self._controls, start), limit)
        held = sum(variants.key(settings) in data["configurations"] for settings in reachable)
        total = prod(len(c.values) for c in self._controls)
        note = f"This page holds {held} of the controls' {total:,} configurations: those nearest its first."
        return data | {"controls": controls, "note": held < total and note, "absent": _NOT_SAVED}

    def record(self) -> Data:
        """The configuration on show as plain data, as `tileexplore report --json` gives it."""
        return export.record(self._report)

    def __str__(self) -> str:
        return export.as_text(self.record())

    def _answer(self, message: Data) -> Data:
        """Answers the browser. A slow part is not in the reply: it is sent when it is ready."""
        if "pin" in message:
            self._pinned = message["pin"]
        elif "fix" in message:
            if message["key"] == self._report.key:  # or else the fix was for a configuration that is gone
                self.set(**self._report.fixes(message["finding"])[message["fix"]].changes)
        elif "set" in message:
            self.set(**message["set"])
        elif "part" in message:
            report, name = self._find(message["key"]), message["part"]
            worker = _WORKERS.get(name) or _WORKERS.get(name.partition("/")[0])
            if report.has(name) or not worker:
                return {"part": report.part(name)}
            worker.submit(self._send_later, report, name)
        else:
            return {"state": self._state()}
        return {}

    def _find(self, key: str) -> Report:
        report = self._report
        return report if report.key == key else self._variants.report(self._variants.settings(key))

    def _send_later(self, report: Report, name: str) -> None:
        if report.key in (self._report.key, self._pinned):  # or else the controls have moved on
            self._send({"key": report.key, "name": name, "part": report.part(name)})

    def _state(self) -> Data:
        """What a move sends unasked, so that the usual view needs no second trip."""
        with self._lock:
            report = self._report
            names = ["summary", *report.first_listings[-1:], *["machine"] * report.has("machine")]
            return {"move": self._moves, "key": report.key, "parts": {n: report.part(n) for n in names}}

    def widget(self) -> Any:
        """The controls and the views, as one ipywidgets box."""
        if self._bar is None:
            from tileexplore.views.explorer.widgets import ControlBar

            self._bar = ControlBar(self._variants, self.set, super().widget())
            self._bar.follow(self._controls, self._report.settings)
        return self._bar.box
