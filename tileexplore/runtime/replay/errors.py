"""An output beside its reference, allowing for rounding and for sums in another order."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np

from tileexplore.dtypes import as_dtype


class ErrorMap:
    """`actual`, `expected`, `ratio`, `wrong`, `known` and `written` are arrays of the output's shape.

    `ratio` is each element's error over what is allowed, so that it is wrong above 1. An element is `known`
    once its blocks have run.
    """

    def __init__(
        self, name: str, actual: Any, expected: Any, known: Any, written: Any, tolerance: float
    ) -> None:
        self.name, self.actual, self.expected = name, actual, expected
        self.known, self.written, self.tolerance = known, written, tolerance
        ratio = _ratio(np.atleast_1d(actual), np.atleast_1d(expected), tolerance)
        self.ratio = np.where(known, ratio.reshape(known.shape), 0)
        self.wrong = self.ratio > 1

    @cached_property
    def worst(self) -> tuple[int, ...] | None:
        """The index of the element that is most wrong, if any is."""
        if not self.wrong.any():
            return None
        return tuple(map(int, np.unravel_index(np.argmax(self.ratio), self.ratio.shape)))

    @property
    def verdict(self) -> str:
        known, wrong = int(np.count_nonzero(self.known)), int(np.count_nonzero(self.wrong))
        of = f"{known:,} elements" + " computed so far" * (known < self.known.size)
        if not known and self.known.size:
            return f"none of {self.name} is final yet"
        return f"{self.name} is wrong in {wrong:,} of {of}" if wrong else f"{self.name} is right in all {of}"

    def __repr__(self) -> str:
        if (at := self.worst) is None:
            return self.verdict
        spans = (np.flatnonzero(self.wrong.any(tuple(set(range(len(at))) - {k}))) for k in range(len(at)))
        box = ", ".join(f"{each[0]}:{each[-1] + 1}" for each in spans)
        found = f"is {float(self.actual[at]):.4g}" if self.written[at] else "is never written"
        return (
            f"{self.verdict}, all within {self.name}[{box}].\n"
            f"The worst, {self.name}{list(at)}, {found}, and should be {float(self.expected[at]):.4g}."
        )


def _ratio(actual: Any, expected: Any, tolerance: float) -> Any:
    """A float may be off by its last bit, plus `tolerance` times the root mean square of its row."""
    dtype = as_dtype(actual.dtype)
    if not dtype.is_float:
        return np.where(actual == expected, np.float32(0), np.float32(np.inf))
    real, info = np.float64 if dtype.itemsize == 8 else np.float32, ml_dtypes.finfo(dtype.dtype)
    with np.errstate(all="ignore"):
        found, wanted = actual.astype(real), expected.astype(real)
        finite = np.isfinite(wanted)
        sizes = np.where(finite, np.abs(wanted), 0)
        squares = np.einsum("...i,...i", sizes, sizes, dtype=np.float64)
        scale = np.sqrt(squares / np.maximum(finite.sum(-1), 1))[..., None].astype(real)
        ratio = np.abs(found - wanted) / (
            float(info.eps) * sizes + (tolerance * scale + float(info.smallest_subnormal))
        )
        odd = ~np.isfinite(ratio)
        # A reference in a wider dtype may hold a number that rounds to the output's infinity.
        rounded = wanted[odd].astype(actual.dtype).astype(real)
        ratio[odd] = np.where((found[odd] == rounded) | (np.isnan(found[odd]) & np.isnan(rounded)), 0, np.inf)
    return ratio
