"""Small things that the diagnostics' messages share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise

from tileexplore.diagnostics import SEVERITIES, Diagnostic
from tileexplore.errors import Location


def runs(numbers: Sequence[int]) -> str:
    """
    >>> runs([0, 1, 2, 3]), runs([0, 4, 8, 12, 16]), runs([1, 7])
    ('0-3', '0, 4, ..., 16', '1, 7')
    """
    steps = {b - a for a, b in pairwise(numbers)}
    if steps == {1}:
        return f"{numbers[0]}-{numbers[-1]}"
    if len(steps) == 1 and len(numbers) > 4:
        return f"{numbers[0]}, {numbers[1]}, ..., {numbers[-1]}"
    return ", ".join(map(str, numbers))


def line_key(loc: Location | None) -> tuple[str, int] | None:
    return (loc.file, loc.line) if loc else None


def once_a_line(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """The worst for each line and tile: unrolled steps and inlined helpers repeat themselves."""
    found: dict[object, Diagnostic] = {}
    for each in sorted(diagnostics, key=lambda each: (SEVERITIES.index(each.severity), -each.excess)):
        found.setdefault((line_key(each.loc), each.tile), each)
    return list(found.values())
