"""Which settings can be moved, and over which values."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from tileexplore.analysis.explorable import Explorable
from tileexplore.dtypes import DType
from tileexplore.errors import ArgumentError
from tileexplore.runtime.arguments.binding import plain
from tileexplore.runtime.keys import value_key

Settings = dict[str, Any]  # every constant and option, and the target
MOST_VALUES = 1024


@dataclass
class Control:
    name: str
    values: list[Any]

    @property
    def is_slider(self) -> bool:
        return all(value is None or _is_number(value) for value in self.values)

    def position(self, value: Any) -> int | None:
        return next((k for k, known in enumerate(self.values) if same(known, value)), None)

    def include(self, value: Any) -> Control:
        """Adds a value that is new, at its place if the numbers are in order."""
        if self.position(value) is None:
            in_order = self.is_slider and self.values == sorted(self.values, key=_rank)
            self.values.append(value)
            if in_order and self.is_slider:
                self.values.sort(key=_rank)
        return self


def same(a: Any, b: Any) -> bool:
    return a is b or value_key(a) == value_key(b)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _rank(value: Any) -> float:
    return -np.inf if value is None else value


def listed(options: Mapping[str, Any]) -> list[Control]:
    """A list or a range is a control. A tuple is one value, such as a tile's shape."""
    controls = []
    for name, given in options.items():
        if isinstance(given, list | range):
            if not 0 < len(given[: MOST_VALUES + 1]) <= MOST_VALUES:
                raise ArgumentError(
                    f"{name} must list 1 to {MOST_VALUES} values, but lists {'more' if given else 'none'}"
                )
            controls.append(Control(name, list({value_key(v): v for v in map(plain, given)}.values())))
    return controls


def offered(explorable: Explorable) -> list[Control]:
    """For a call that lists none."""
    choices, settings = explorable.choices(), explorable.settings
    controls = [Control(name, list(values)).include(settings[name]) for name, values in choices.items()]
    return [control for control in controls if len(control.values) > 1]


def check_setting(explorable: Explorable, name: str, values: Iterable[Any]) -> None:
    for value in values:
        explorable.check(name, value)
    if name not in explorable.settings:
        raise ArgumentError(f"{name} does not change what is compiled, so it cannot be a control")


def as_code(value: Any) -> str:
    """How the value is written in a call."""
    if isinstance(value, DType):
        return f"te.{value}"
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, str) and value.replace("_", "").isalnum():
        return f'"{value}"'
    if isinstance(value, float) and not np.isfinite(value):
        return f'float("{value}")'
    if callable(value) and hasattr(value, "__name__"):
        is_ours = str(getattr(value, "__module__", "")).startswith("tileexplore.lang")
        return f"te.{value.__name__}" if is_ours else value.__name__
    return repr(value)
