"""The words in which views give names, sizes and values."""

from __future__ import annotations

from typing import Any

import numpy as np


def dimension_names(rank: int) -> list[str]:
    return [f"x{k}" for k in range(rank)]


def shape_text(lengths: Any) -> str:
    return "×".join(map(str, lengths)) or "scalar"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")


def part_text(origin: list[int], part: list[int], lengths: list[int]) -> str:
    spans = ", ".join(f"x{k} {a}–{a + n - 1}" for k, (a, n) in enumerate(zip(origin, part, strict=True)))
    return f"Showing {spans} of {shape_text(lengths)}."


def value_texts(values: np.ndarray) -> list[str]:
    """Short labels for the values of an array, in row-major order."""
    if values.dtype.kind in "iub":
        return [str(value) for value in values.ravel().tolist()]
    numbers = values.astype(complex if values.dtype.kind == "c" else float).ravel().tolist()
    return [f"{value:.0f}" if 1000 <= abs(value) < 1e6 else f"{value:.3g}" for value in numbers]
