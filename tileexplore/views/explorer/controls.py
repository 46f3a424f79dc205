"""Which settings can be moved, and over which values."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from tileexplore.dtypes import DType
from tileexplore.errors import ArgumentError
from tileexplore.hardware.targets import TARGETS
from tileexplore.ir.core import Op
from tileexplore.runtime.arguments.binding import plain
from tileexplore.runtime.keys import value_key

MOST_VALUES = 1024
_SMALLEST_BLOCK = 16  # a smaller constant is seldom the side of a tile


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


def usual(settings: Mapping[str, Any], constants: Mapping[str, Any], ops: Iterable[Op]) -> list[Control]:
    """Controls for a call that lists none: those that can matter to a kernel with these Tile IR ops."""
    choices: dict[str, list[Any]] = {}
    for name, value in constants.items():
        if isinstance(value, bool):
            choices[name] = [False, True]
        elif isinstance(value, int) and value >= _SMALLEST_BLOCK and value % 2 == 0:
            choices[name] = [
                n for n in (value // 4, value // 2, value, 2 * value) if n % 16 == 0 or n == value
            ]
    names = {op.name for op in ops}
    options: dict[str, list[Any]] = {"warps": [None, 1, 2, 4, 8, 16]}
    if names & {"ring.new", "tile.mma"} or not names:
        options["stages"] = [None, 1, 2, 3, 4, 5, 6]
    else:
        options["vector"] = [None, 1, 2, 4, 8, 16]
    if "tile.shared.alloc" in names:
        options["swizzle"] = ["auto", "xor", "none"]
    options["target"] = list(TARGETS)
    choices |= {name: values for name, values in options.items() if name not in constants}
    controls = [Control(name, values).include(settings[name]) for name, values in choices.items()]
    return [control for control in controls if len(control.values) > 1]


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
