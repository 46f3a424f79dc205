"""The view of one layout object."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.layout.digits import Layout
from tileexplore.views.bundle import STATIC
from tileexplore.views.view import Data, View


class Picture(View):
    """`kind` names both the module in static/ and the function in figures.py that draw `data`."""

    def __init__(self, kind: str, data: Data) -> None:
        super().__init__(STATIC / f"{kind}.js", data, f"{data['title']}: {data['detail']}")
        self.kind = kind

    def figure(self) -> Any:
        from tileexplore.views import figures

        return getattr(figures, self.kind)(self.data)


def dimension_names(rank: int) -> list[str]:
    return [f"x{k}" for k in range(rank)]


def shape_text(lengths: Any) -> str:
    return "×".join(map(str, lengths)) or "scalar"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")


def part_text(origin: list[int], part: list[int], lengths: list[int]) -> str:
    spans = ", ".join(f"x{k} {a}–{a + n - 1}" for k, (a, n) in enumerate(zip(origin, part, strict=True)))
    return f"Showing {spans} of {shape_text(lengths)}."


def checked_choice(option: str, value: Any, allowed: list[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ArgumentError(f"{option} must be one of {', '.join(map(repr, allowed))}, but is {value!r}")
    return value


def checked_integer(option: str, value: Any, low: int, high: int) -> int:
    if not hasattr(value, "__index__") or not low <= value <= high:
        raise ArgumentError(f"{option} must be an integer from {low} to {high}, but is {value!r}")
    return operator.index(value)


def checked_index(option: str, index: Any, lengths: list[int]) -> list[int]:
    if not hasattr(index, "__len__") or len(index) != len(lengths):
        raise ArgumentError(f"{option} must be an index into {shape_text(lengths)}, but is {index!r}")
    return [checked_integer(f"{option}[{k}]", index[k], 0, n - 1) for k, n in enumerate(lengths)]


def checked_shape(source: Any, shape: Any, spanned: list[int]) -> list[int]:
    """The shape given for a `Layout`, or else what it spans."""
    if shape is None:
        return spanned
    if not isinstance(source, Layout):
        raise ArgumentError(f"shape is for a Layout, but a {type(source).__name__} has its own lengths")
    if not hasattr(shape, "__len__") or len(shape) < len(spanned):
        raise ArgumentError(f"shape must have at least {len(spanned)} dimensions, but is {shape!r}")
    return [checked_integer(f"shape[{k}]", n, 1, 2**40) for k, n in enumerate(shape)]


def value_texts(values: np.ndarray) -> list[str]:
    """Short labels for the values of an array, in row-major order."""
    if values.dtype.kind in "iub":
        return [str(value) for value in values.ravel().tolist()]
    numbers = values.astype(complex if values.dtype.kind == "c" else float).ravel().tolist()
    return [f"{value:.0f}" if 1000 <= abs(value) < 1e6 else f"{value:.3g}" for value in numbers]
