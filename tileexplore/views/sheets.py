"""Lays a box of any number of dimensions out as rows and columns, as static/plane.js does."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, prod
from typing import Any

import numpy as np

_FOLDED_FROM, _ROOMY = 25, 256


def drawn_axes(lengths: Sequence[int]) -> list[int]:
    """The last two, unless they are a sliver beside the longest two, as a buffer's stages are."""
    last = list(range(len(lengths)))[-2:]
    longest = sorted(sorted(range(len(lengths)), key=lambda k: lengths[k])[-2:])
    area, largest = (prod(lengths[k] for k in axes) for axes in (last, longest))
    return longest if largest >= max(4 * area, _ROOMY) else last


class Sheet:
    """The part of a box that holds `at`: one slice, of up to `limit` cells each way.

    `index` has each cell's index, counted from the box's own corner. `exists` is false past a fold's end.
    """

    def __init__(
        self, lengths: Sequence[int], at: Sequence[int] | None = None, limit: int = 256, folds: bool = True
    ) -> None:
        self.axes = drawn_axes(lengths)
        long = [k for k in self.axes if lengths[k] > 1]
        length = lengths[long[0]] if folds and len(long) == 1 else 0
        self.wrap = 0 if length < _FOLDED_FROM else 128 if length > 2048 else 32 if length > 256 else 16
        self.axes = long if self.wrap else self.axes
        most = limit * (self.wrap or 1)
        self.part = [min(n, most) if k in self.axes else 1 for k, n in enumerate(lengths)]
        at = [0] * len(lengths) if at is None else np.clip(at, 0, np.subtract(lengths, 1)).tolist()
        self.corner = [min(i - i % m, n - m) for i, m, n in zip(at, self.part, lengths, strict=True)]
        extents = [self.part[k] for k in self.axes]
        self.shape = (ceil(extents[0] / self.wrap), self.wrap) if self.wrap else (1, 1, *extents)[-2:]
        numbers = np.arange(prod(self.shape)).reshape(self.shape)
        self.exists = numbers < prod(self.part)
        local = np.unravel_index(np.where(self.exists, numbers, 0), self.part) if self.part else ()
        self.index = np.reshape([i + a for i, a in zip(local, self.corner, strict=True)], (-1, *self.shape))

    def of(self, array: Any) -> Any:
        """An array of the box's shape, as rows and columns."""
        return np.broadcast_to(array[tuple(self.index.astype(int))], self.shape)

    def cell(self, index: Sequence[int]) -> tuple[int, int] | None:
        found = np.argwhere((np.moveaxis(self.index, 0, -1) == index).all(-1) & self.exists)
        return (int(found[0, 0]), int(found[0, 1])) if len(found) else None
