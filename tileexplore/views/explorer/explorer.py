"""The view that `explore` returns."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from math import prod
from pathlib import Path
from typing import Any

from tileexplore.analysis.explorable import Explorable
from tileexplore.bench.tracing.trace import Trace
from tileexplore.errors import ArgumentError, TileError
from tileexplore.runtime.arguments.binding import plain
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.views.checks import checked_integer
from tileexplore.views.explorer import export, stored
from tileexplore.views.explorer.controls import Control, Settings, check_setting, offered, same
from tileexplore.views.explorer.report import Depth, Report, explanation
from tileexplore.views.explorer.variants import Variants
from tileexplore.views.view import Data, View, preformatted

PAGE_LIMIT = 32  # configurations in a saved page, unless `save` is told otherwise
_MODULE = Path(__file__).parent / "static" / "explorer.js"
_NOT_COPIED = "This copy does not hold that. Run the cell, or save the explorer as a page."
_NOT_SAVED = (
    "This page has that only for the configuration that it opens with, and its fixes. "
    "For more, list the controls' values, as in warps=[4, 8], and save it again."
)
_OUTDATED = {"absent": True, "error": "That would be compiled from the new source. Follow it first."}
# Slow parts are made in the background. Each kind has its own thread, so that none waits for another.
_TOOLS, _MODEL, _FIXES, _PROFILER, _REPLAYS = (ThreadPoolExecutor(1, "tileexplore") for _ in range(5))
_WORKERS = {
    "machine": _TOOLS,
    "listing/ptx": _TOOLS,
    "listing/sass": _TOOLS,
    "listing/amdgcn": _TOOLS,
    "listing/xe": _TOOLS,
    "allocation": _TOOLS,
    "verdict": _MODEL,
    "benchmark": _MODEL,
    "trace": _MODEL,
    "fixes": _FIXES,
    "savings": _FIXES,
    "measured": _PROFILER,
    "timed": _PROFILER,
    "traced": _PROFILER,
    "values": _REPLAYS,
    "errors": _REPLAYS,
}


def _code(explorable: Explorable) -> list[str]:
    return [source.text for source in explorable.sources()]


class Explorer(View):
    """It displays itself in a notebook. `set` moves its controls, `save` writes it as a page, and
    `print` gives its verdict and findings as text.
    """

    _page_width = 1100

    def __init__(
        self,
        variants: Variants,
        controls: list[Control],
        depth: Depth = Depth.MACHINE,
        redefined: Callable[[], Explorable | None] | None = None,
    ) -> None:
        self._redefined = redefined
        self._variants, self._controls, self._depth = variants, controls, depth
        self._report = variants.report(variants.first)
        self._pinned: Report | None = None
        self._edit: Data | None = None  # what the reader is told of a change to the source
        self._moves = self._edits = 0
        self._lock = threading.RLock()
        name = variants.explorable.name
        moving = f", over {', '.join(control.name for control in controls)}" if controls else ""
        super().__init__(_MODULE, {"name": name}, f"Explorer of {name}{moving}")
        self._report.part("summary")
        self._report.explorable.on_show()

    @property
    def compiled(self) -> Any:
        """The compilation on show, which can be called."""
        return self._report.explorable.compiled()

    @property
    def trace(self) -> Trace | None:
        """The trace on show: one that was given, taken with the Pipeline tab's button, or recorded."""
        return self._report.trace

    def set(self, **settings: Any) -> None:
        """Moves controls. A constant or an option that has none gets one."""
        settings = {name: plain(value) for name, value in settings.items()}
        with self._lock, pointing_at_caller():
            self._leave_outdated_source()
            for name, value in settings.items():
                check_setting(self._variants.explorable, name, [value])
            before, known = self._report.settings, [control.name for control in self._controls]
            new = [name for name in settings if name not in known and not same(settings[name], before[name])]
            self._controls += [Control(name, [before[name]]) for name in new]
            self._show(self._variants.moved(before, settings))

    def assume(self, **extents: int) -> None:
        """Gives other lengths to the named extents, as in `assume(M=1000)`, where no tensor gave them."""
        with self._lock, pointing_at_caller():
            self._leave_outdated_source()
            self._open(self._variants.explorable.with_assumed(extents))

    def follow(self) -> None:
        """Shows the kernel as it is now defined, if that has changed, and pins what was on show."""
        with self._lock, pointing_at_caller():
            if edited := self._edited():
                self._pinned, self._edit = self._report, {"kind": "followed"}
                self._edits += 1
                self._open(edited)

    def save(self, path: str | os.PathLike[str], limit: int = PAGE_LIMIT) -> None:
        """Writes one page that works offline, with up to `limit` configurations nearest the one on show."""
        with pointing_at_caller():
            limit = checked_integer("limit", limit, 1, 4096)
            self._leave_outdated_source()
            self._save(path, lambda: self._page_data(limit))

    def record(self) -> Data:
        """The configuration on show as plain data, as `tileexplore report --json` gives it."""
        return export.record(self._report)

    def __str__(self) -> str:
        return export.as_text(self.record())

    def _show(self, settings: Settings) -> None:
        for control in self._controls:
            control.include(settings[control.name])
        self._report = self._variants.report(settings)
        self._report.explorable.on_show()
        self._announce()

    def _announce(self) -> None:
        self._moves += 1
        self._send({"state": self._state() | {"parts": self._first_parts()}})

    def _open(self, explorable: Explorable) -> None:
        """Another source or problem. What the reader has moved stays moved."""
        moves, variants = self._variants.moves(self._report.settings), self._variants.successor(explorable)
        settings = variants.moved(variants.first, {n: v for n, v in moves.items() if n in variants.first})
        controls = [control for control in self._controls if control.name in settings]
        if self._depth is Depth.PREDICTED:  # nobody listed the controls, so a new constant gets one too
            known = [control.name for control in controls]
            controls += [c for c in offered(variants.report(settings).explorable) if c.name not in known]
        self._variants, self._controls = variants, controls
        self._show(settings)

    def _edited(self) -> Explorable | None:
        if self._redefined and (now := self._redefined()) and _code(now) != _code(self._variants.explorable):
            return now
        return self._report.explorable.edited()

    def _leave_outdated_source(self) -> None:
        """Once a helper or a global has changed, no other configuration of the old source can be made."""
        if not self._report.explorable.is_current():
            self.follow()

    def _after_cell(self) -> None:
        with self._lock:
            explorable, edit = self._report.explorable, self._edit
            try:
                if self._edited():
                    edit = {"kind": "changed" if explorable.is_current() else "outdated"}
                elif edit and edit["kind"] not in ("followed", "unswept"):
                    edit = None
            except TileError as error:
                edit = {"kind": "unfit", "why": explanation(error)}
            if edit != self._edit:
                self._edit = edit
                self._announce()

    def _on_live(self, replaced: list[View]) -> None:
        """To edit a cell and run it again is the usual way to tune, so the version before gets pinned."""
        name = self.data["name"]
        earlier = next((v for v in replaced if isinstance(v, Explorer) and v.data["name"] == name), self)
        if earlier is not self and self._pinned is None:
            self._pinned = earlier._pinned
            is_compiled = all(view._report.part("summary")["figures"] for view in (earlier, self))
            if is_compiled and _code(earlier._report.explorable) != _code(self._report.explorable):
                self._pinned, self._edit = earlier._report, {"kind": "followed"}
            elif not self._report.part("summary")["figures"] and earlier._report.part("summary")["figures"]:
                self._pinned = earlier._report  # so that a slip does not lose it

    def _key(self, report: Report) -> str:
        """The browser's name for a report. That of another source or problem can only be the pinned one."""
        if report.variants is self._variants:
            return f"{report.variants.edition}:{report.key}" if report.variants.edition else report.key
        return f"earlier {id(report)}"

    def _find(self, key: str) -> Report:
        for report in (self._report, self._pinned):
            if report and self._key(report) == key:
                return report
        raise ArgumentError("the controls have moved on from that configuration")

    def _answer(self, message: Data) -> Data:
        """Answers the browser. A slow part is not in the reply: it is sent when it is ready."""
        if "move" in message:
            values = {control.name: control.values for control in self._controls}
            label = self._variants.label
            self.set(
                **{n: v for n, text in message["move"].items() for v in values[n] if label(n, v) == text}
            )
        elif "set" in message:
            self.set(**message["set"])
        elif "assume" in message:
            self.assume(**message["assume"])
        elif "follow" in message:
            self.follow()
        elif "pin" in message:
            with self._lock:
                self._pinned = None if message["pin"] is None else self._find(message["pin"])
                self._edit = None if self._edit == {"kind": "followed"} else self._edit
                self._announce()
        elif "fix" in message:
            if message["key"] == self._key(self._report):  # or else its configuration is gone
                self.set(**self._report.fixes(message["finding"])[message["fix"]].changes)
        elif "part" in message:
            report, name = self._find(message["key"]), message["part"]
            worker = _WORKERS.get(name) or _WORKERS.get(name.partition("/")[0])
            if report.has(name) or not worker:
                return {"part": report.part(name)}
            if worker not in (_TOOLS, _MODEL) and self._edit == {"kind": "outdated"}:
                return {"part": _OUTDATED}
            worker.submit(self._send_later, report, name)
        else:
            return {"state": self._state() | {"parts": self._first_parts()}}
        return {}

    def _send_later(self, report: Report, name: str) -> None:
        if report in (self._report, self._pinned):  # or else the controls have moved on
            part = report.part(name)
            self._send({"key": self._key(report), "name": name, "part": part})

    def _state(self) -> Data:
        with self._lock:
            return {
                "move": self._moves,
                "key": self._key(self._report),
                "pinned": self._pinned and self._key(self._pinned),
                "controls": self._controls_data(),
                "settings": self._variants.labels(self._report.settings),
                "edit": self._edit,
                "edits": self._edits,
            }

    def _first_parts(self) -> Data:
        """What a move sends unasked, so that the usual view needs no second trip."""
        report = self._report
        names = ["summary", *report.first_listings[-1:], *["machine"] * report.has("machine")]
        return {name: report.part(name) for name in names}

    def _controls_data(self) -> list[Data]:
        label = self._variants.label
        return [
            {"name": c.name, "labels": [label(c.name, value) for value in c.values], "slider": c.is_slider}
            for c in self._controls
        ]

    def _live_data(self) -> Data:
        """The least that a live page can open with."""
        return {**self.data, **self._answer({}), "configurations": {}, "parts": [], "absent": _NOT_COPIED}

    def _static_data(self, saving: bool) -> Data:
        return self._copy(is_used=False) or {}

    def _latest_data(self, kept: Data) -> Data | None:
        return self._copy(is_used=True)

    def _copy(self, is_used: bool) -> Data | None:
        """Once it has been used, a copy holds what the reader has seen too: ptxas's figures, say."""
        with self._lock:
            state, shown, pinned = self._state(), self._report, self._pinned
            keys = {report: self._key(report) for report in (shown, pinned) if report}

        def parts() -> Iterator[tuple[Report, str]]:
            for report in keys:
                yield from (
                    (report, n) for n in ["summary", *["machine"] * (is_used and report.has("machine"))]
                )
            yield from ((report, "verdict") for report in keys if report is shown or report.has("verdict"))
            yield from ((shown, name) for name in ("benchmark", "trace") if name in shown.explorable.parts)
            yield from ((shown, name) for name in reversed(shown.made if is_used else ()))
            if pinned:
                yield from ((pinned, name) for name in pinned.first_listings[-1:])
            for name in shown.part_names(Depth.NOTEBOOK):
                with self._lock:  # a move goes first
                    if is_used and self._report is not shown:
                        return
                yield shown, name

        held = stored.store(
            ((keys[r], name, r.part(name)) for r, name in parts()), is_used, stored.NOTEBOOK_BYTES
        )
        is_stale = is_used and self._moves != state["move"]
        return None if is_stale else {**self.data, "state": state, **held, "absent": _NOT_COPIED}

    def _still(self) -> str:
        return preformatted(export.summary_text(self._report))

    def _page_data(self, limit: int) -> Data:
        variants, start = self._variants, self._report.settings
        held = stored.page_data(variants, self._controls, start, limit, self._depth)
        reachable = itertools.islice(stored.nearest_first(variants, self._controls, start), limit)
        count = sum(variants.key(settings) in held["configurations"] for settings in reachable)
        total = prod(len(c.values) for c in self._controls)
        note = f"This page holds {count} of the controls' {total:,} configurations: those nearest its first."
        targets = next((control.values for control in self._controls if control.name == "target"), [])
        chosen = variants.explorable.chosen_for
        return {
            **self.data,
            **held,
            "first": list(variants.labels(variants.first).items()),
            "start": variants.labels(start),
            "chosen": {variants.label("target", each): variants.labels(chosen(each)) for each in targets},
            "controls": self._controls_data(),
            "note": count < total and note,
            "absent": _NOT_SAVED,
        }
