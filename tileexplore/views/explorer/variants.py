"""One kernel and its arguments, under any settings."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from typing import Any

from tileexplore.analysis.explorable import Explorable
from tileexplore.bench.tracing.trace import Trace
from tileexplore.runtime.keys import remember
from tileexplore.views.explorer.controls import Settings, as_code, same
from tileexplore.views.explorer.report import Report, report_of

MOST_REPORTS = 64
_LONGEST_LABEL = 24


class Variants:
    """A configuration's key lists how it differs from the first, as a saved page works it out too."""

    def __init__(self, explorable: Explorable, edition: int = 0, traces: Iterable[Trace] = ()) -> None:
        self.edition = edition  # counts the changes of source or problem that led to it
        self.explorable = explorable  # in the first configuration
        self.first: Settings = dict(explorable.settings)
        self.traces = {trace.identity: trace for trace in traces}  # the latest of each configuration
        self._labels: dict[str, list[tuple[Any, str]]] = {}
        self._reports: dict[str, Report] = {}
        self._lock = threading.RLock()

    def label(self, name: str, value: Any) -> str:
        """Short text for a setting's value, unlike that of any other value of it."""
        with self._lock:
            known = self._labels.setdefault(name, [])
            for other, label in known:
                if same(other, value):
                    return label
            is_auto = value is None and name in self.explorable.automatic
            label = (
                "auto" if is_auto else value if isinstance(value, str) else as_code(value).removeprefix("te.")
            )
            if len(label) > _LONGEST_LABEL:
                label = label[: _LONGEST_LABEL - 1] + "…"
            if any(label == taken for _, taken in known):
                label = f"{label} ({len(known) + 1})"
            known.append((value, label))
            return label

    def labels(self, settings: Mapping[str, Any]) -> dict[str, str]:
        return {name: self.label(name, value) for name, value in settings.items()}

    def key(self, settings: Settings) -> str:
        first, labels = self.labels(self.first), self.labels(settings)
        return ",".join(f"{name}={labels[name]}" for name in first if labels[name] != first[name])

    def moved(self, settings: Settings, changes: Mapping[str, Any]) -> Settings:
        """On another target, what stood at the kernel's own choice goes to its choice there."""
        if same(changes.get("target", settings.get("target")), settings.get("target")):
            return {**settings, **changes}
        old, new = (self.explorable.chosen_for(each["target"]) for each in (settings, changes))
        followers = {n: value for n, value in new.items() if n in old and same(settings[n], old[n])}
        return {**settings, **followers, **changes}

    def moves(self, settings: Settings) -> Settings:
        """Those of the settings that the reader has moved."""
        unmoved = self.moved(self.first, {name: settings[name] for name in settings.keys() & {"target"}})
        is_moved = {name: not same(value, unmoved[name]) for name, value in settings.items()}
        is_moved["target"] = not same(settings.get("target"), self.first.get("target"))
        return {name: value for name, value in settings.items() if is_moved[name]}

    def successor(self, explorable: Explorable) -> Variants:
        return Variants(explorable, self.edition + 1, self.traces.values())

    def report(self, settings: Settings) -> Report:
        with self._lock:
            key = self.key(settings)
            report = self._reports.get(key)
            if report is None or not report.explorable.is_current():
                report = report_of(self.explorable.with_settings(settings), self, settings)
                remember(self._reports, key, report, MOST_REPORTS)
            return report
