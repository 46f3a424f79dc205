"""One configuration on one problem, and what is known of it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tileexplore.bench.timing import Timing

# "dropped": the compiler or the kernel's assert says that it cannot run. "unchecked": it has a predicted
# time, and may be wrong. "skipped": the budget ran out, or the sweep was stopped, before it was tried.
STATUSES = ("ok", "wrong", "failed", "dropped", "unchecked", "skipped")
NOT_CHECKED = "not checked: "  # starts the note of an unchecked point


@dataclass(frozen=True)
class Problem:
    kernel: str
    label: str  # its sizes and dtypes
    size: float | None = None  # its place in a sweep over sizes
    flops: float = 0  # of matrix products
    other_flops: float = 0
    bytes_moved: float = 0  # each input and output counted once
    recipe: Mapping[str, Any] | None = field(default=None, compare=False)  # for `tileexplore bench` to repeat

    def __str__(self) -> str:
        return f"{self.kernel} {self.label}"


@dataclass(frozen=True)
class Point:
    """One configuration, or one baseline, on one problem. Times are in seconds."""

    problem: Problem
    settings: Mapping[str, Any] = field(default_factory=dict)
    baseline: str | None = None  # its name, if it is one
    status: str = "ok"
    note: str = ""
    samples: tuple[float, ...] = ()  # measured in this sweep
    final: bool = False  # the samples are from the last round, in which the fastest ran side by side
    predicted: float | None = None  # by the time model
    recorded: float | None = None  # earlier, on the GPU that the results name in `recorded_on`
    registers: int | None = None  # from ptxas, as are the spilled bytes
    spill_bytes: int | None = None
    shared_bytes: int | None = None

    @property
    def label(self) -> str:
        words = (f"{name}={setting_text(value)}" for name, value in self.settings.items())
        return self.baseline or " ".join(words) or "defaults"

    @property
    def timing(self) -> Timing | None:
        return Timing(self.samples) if self.samples else None

    @property
    def measured(self) -> float | None:
        """The median."""
        return Timing(self.samples).median if self.samples else None


def setting_text(value: Any) -> str:
    return value.__name__ if callable(value) and hasattr(value, "__name__") else str(value)


def plain_setting(value: Any) -> Any:
    """What JSON can hold stays as it is. A dtype, a function or the like becomes its name."""
    if isinstance(value, tuple | list):
        return list(map(plain_setting, value))
    value = value.item() if isinstance(value, np.generic) else value
    is_plain = (
        value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value))
    )
    return value if is_plain else setting_text(value)


def plain_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: plain_setting(value) for name, value in settings.items()}
