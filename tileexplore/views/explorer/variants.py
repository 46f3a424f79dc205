"""One kernel and its arguments, under any settings."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tileexplore.hardware.targets import find_target
from tileexplore.passes.options import OPTION_NAMES, Options
from tileexplore.runtime.arguments.binding import Call, run_time_parameters
from tileexplore.runtime.backends import choose_target
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.kernel import Kernel
from tileexplore.runtime.keys import remember
from tileexplore.views.explorer.controls import as_code, same
from tileexplore.views.explorer.report import Report

Settings = dict[str, Any]  # every constant and option, and the target
MOST_REPORTS = 64
_LONGEST_LABEL = 24


class Variants:
    """A configuration's key lists how it differs from the first, as a saved page works it out too."""

    def __init__(self, kernel: Kernel, call: Call, arguments: Sequence[Any] | None = None) -> None:
        self.kernel = kernel
        self.arguments = arguments  # as they were given, if they are known
        self.example = call.example
        self._given: CompiledKernel | None = None
        self.constants = call.constants
        target = choose_target(call)
        self._call = replace(call, values=(), target=target)
        options = {**vars(call.options), "target": target.name}
        self.first: Settings = {
            **call.constants,
            **{k: v for k, v in options.items() if k not in call.constants},
        }
        self._labels: dict[str, list[tuple[Any, str]]] = {}
        self._settings: dict[str, Settings] = {}
        self._reports: dict[str, Report] = {}
        self._lock = threading.RLock()

    @classmethod
    def of(cls, compiled: CompiledKernel) -> Variants:
        call = Call(
            (), (), compiled.parameters, compiled.constants, compiled.options, None, compiled.target, None
        )
        variants = cls(compiled.kernel, call)
        variants.example, variants._given = compiled.example, compiled
        return variants

    def starting_at(self, changes: Mapping[str, Any]) -> Variants:
        variants = Variants(self.kernel, self.call({**self.first, **changes}), self.arguments)
        variants.example = self.example
        return variants

    def label(self, name: str, value: Any) -> str:
        """Short text for a setting's value, unlike that of any other value of it."""
        with self._lock:
            known = self._labels.setdefault(name, [])
            for other, label in known:
                if same(other, value):
                    return label
            is_auto = value is None and name not in self.constants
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
        key = ",".join(f"{name}={labels[name]}" for name in first if labels[name] != first[name])
        self._settings.setdefault(key, settings)
        return key

    def settings(self, key: str) -> Settings:
        return self._settings[key]

    def report(self, settings: Settings) -> Report:
        with self._lock:
            key = self.key(settings)
            report = self._reports.get(key)
            if report is None or not report.is_current():
                report = remember(self._reports, key, Report(self, settings), MOST_REPORTS)
            return report

    def call(self, settings: Mapping[str, Any]) -> Call:
        """It raises ArgumentError for a value that its option does not take."""
        free = {name: value for name, value in settings.items() if name not in self.constants}
        named = replace(self._call, target=find_target(free["target"])) if free.get("target") else self._call
        return replace(
            self._call,
            constants={name: settings[name] for name in self.constants},
            options=Options(**{name: value for name, value in free.items() if name in OPTION_NAMES}),
            target=choose_target(named),
        )

    def compile(self, settings: Settings) -> CompiledKernel:
        """`kernel.inspect_ir` goes on showing what it showed."""
        if self._given and not self.key(settings):
            return self._given
        latest = self.kernel.latest
        try:
            return self.kernel.compile_call(self.call(settings))
        finally:
            self.kernel.latest = latest

    def code(self, settings: Settings) -> str:
        """The call that compiles to this configuration."""
        unset = {**vars(Options()), **self.kernel.defaults}
        words = [parameter.name for parameter in run_time_parameters(self.kernel.source)]
        for name, value in settings.items():
            if name in self.constants or name not in unset or not same(value, unset[name]):
                words.append(f"{name}={as_code(value)}")
        return f"{self.kernel.source.name}({', '.join(words)})"
