"""Checks of the options that views take. Each gives the value back in its plain form."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.linear.digits import Layout


def checked_choice(option: str, value: Any, allowed: list[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ArgumentError(f"{option} must be one of {', '.join(map(repr, allowed))}, but is {value!r}")
    return value


def checked_integer(option: str, value: Any, low: int, high: int) -> int:
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ArgumentError(f"{option} must be an integer from {low} to {high}, but is {value!r}")
    return int(value)


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) or (isinstance(value, np.ndarray) and value.ndim == 1)


def checked_index(option: str, index: Any, lengths: list[int]) -> list[int]:
    if not _is_list(index) or len(index) != len(lengths):
        shape = "×".join(map(str, lengths)) or "a scalar"
        raise ArgumentError(f"{option} must be an index into {shape}, but is {index!r}")
    return [checked_integer(f"{option}[{k}]", index[k], 0, n - 1) for k, n in enumerate(lengths)]


def checked_shape(source: Any, shape: Any, spanned: list[int]) -> list[int]:
    """The shape given for a `Layout`, or else what it spans."""
    if shape is None:
        return spanned
    if not isinstance(source, Layout):
        raise ArgumentError(f"shape is for a Layout, but a {type(source).__name__} has its own lengths")
    if not _is_list(shape) or len(shape) < len(spanned):
        raise ArgumentError(f"shape must have at least {len(spanned)} dimensions, but is {shape!r}")
    return [checked_integer(f"shape[{k}]", n, 1, 2**40) for k, n in enumerate(shape)]
