"""Integer arrays made small for the browser, which reads them with `lookup` in static/numbers.js.

A table is a sum of terms. A term's `values` are indexed by the dot product of its `steps` and the index.
"""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from tileexplore.views.sheets import drawn_axes
from tileexplore.views.view import Data


def encode(values: Any, shape: tuple[int, ...]) -> list[Data]:
    """Split off each axis that only adds to the rest, so that a strided 256x128 array takes 384 numbers."""
    rest = np.broadcast_to(np.asarray(values, np.int64), shape)
    terms = []
    for axis in range(rest.ndim):
        change = rest - rest.take([0], axis)
        line = change[tuple(slice(None) if k == axis else slice(1) for k in range(rest.ndim))]
        if (change == line).all():
            terms.append(line)
            rest = rest.take([0], axis)
    return [_term(term) for term in [*terms, rest] if term.any()]


def decode(table: list[Data], shape: tuple[int, ...] | list[int]) -> np.ndarray:
    index = np.indices(shape)
    total = np.zeros(shape, np.int64)
    for term in table:
        total += np.array(term["values"])[np.tensordot(np.array(term["steps"], int), index, 1)]
    return total


def _term(values: np.ndarray) -> Data:
    steps = [prod(values.shape[k + 1 :]) if n > 1 else 0 for k, n in enumerate(values.shape)]
    return {"steps": steps, "values": values.ravel().tolist()}


def fitted(lengths: list[int], limit: int, longest: int = 256) -> list[int]:
    """The lengths of a part with at most `limit` elements and no dimension longer than `longest`.

    A lone long dimension is spared that, since pictures fold it into rows.
    """
    part = [min(n, longest) for n in lengths] if sum(n > 1 for n in lengths) > 1 else list(lengths)
    drawn = drawn_axes(lengths)
    while prod(part) > limit:
        spare = [k for k, n in enumerate(part) if n > 2 and k not in drawn]  # which sliders choose among
        longest = max(spare or range(len(part)), key=part.__getitem__)
        part[longest] = 1 << (part[longest] - 1).bit_length() - 1
    return part
