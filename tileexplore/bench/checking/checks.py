"""Whether a candidate's output is the reference's, allowing for rounding and for sums in another order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from tileexplore.dtypes import DType, as_dtype

_EXACT_SHARE = 1e-6  # in float64, but for constants that the front end has rounded


def bits(array: Any) -> Any:
    return array.view(f"u{array.itemsize}")


def poison(dtype: DType) -> int:
    """The bits that an output starts with: a NaN, or an unlikely integer."""
    return int.from_bytes((b"\xff" if dtype.is_float else b"\xa5") * dtype.itemsize)


def unwritten(array: Any) -> Any:
    return bits(array) == poison(as_dtype(array.dtype))


class Expected:
    """The right value of one output."""

    def __init__(self, name: str, value: Any, tolerance: float) -> None:
        self.name, self.value, self.tolerance = name, np.atleast_1d(value), tolerance
        self._accepted = self.value  # candidates mostly agree bit for bit, which is quick to see

    def wrong_elements(self, output: Any, ignoring: Any = None) -> Any:
        """Their numbers, in row-major order."""
        output = np.atleast_1d(output)
        if output.dtype == self._accepted.dtype:
            differs = bits(output) != bits(self._accepted)
        else:
            differs = np.ones(output.shape, bool)
        if ignoring is not None:
            differs &= ~np.atleast_1d(ignoring)
        if not (elements := np.flatnonzero(differs)).size:
            return elements
        wrong = elements[~self._are_close(output.reshape(-1)[elements], elements)]
        if not wrong.size and ignoring is None:
            self.accept(output)
        return wrong

    def accept(self, output: Any) -> None:
        self._accepted = np.atleast_1d(output).copy()

    def differs_by_rounding(self, output: Any, wrong: Any, exact: Callable[[Any], tuple[Any, Any]]) -> bool:
        """Whether, at the `wrong` elements, it computes the same and is about as accurate, or more so.

        `exact` gives some elements of the reference and of the candidate, worked out in float64.
        """
        found, usual = (array.reshape(-1)[wrong] for array in (output, self.value))
        if (unwritten(found) | unwritten(usual)).any():
            return False
        found, usual = found.astype(np.float64), usual.astype(np.float64)
        with np.errstate(all="ignore"):
            # The worst element goes first, since it settles most cases at the cost of one tile.
            for elements in (wrong[[np.argmax(np.abs(found - usual))]], wrong):
                truth, own = exact(elements)
                if not as_dtype(output.dtype).is_float:
                    if not (truth == own).all() or not (truth == output.reshape(-1)[elements]).all():
                        return False
                elif not np.allclose(own, truth, _EXACT_SHARE, _EXACT_SHARE * np.abs(truth).max()):
                    return False
            usual_error = np.nan_to_num(np.abs(usual - truth), nan=np.inf).max()
            return bool(np.isfinite(found).all() and np.abs(found - truth).max() / 2 <= usual_error)

    def mismatch(self, output: Any, ignoring: Any = None) -> str | None:
        wrong = self.wrong_elements(output, ignoring)
        return self.describe(output, wrong) if wrong.size else None

    def describe(self, output: Any, wrong: Any) -> str:
        output = np.atleast_1d(output)
        first = np.unravel_index(wrong[0], output.shape)
        found = "was not written" if unwritten(output[first][None])[0] else f"is {float(output[first]):g}"
        is_left = self.value.dtype == output.dtype and unwritten(self.value[first][None])[0]
        wanted = "be left alone" if is_left else f"be {float(self.value[first]):g}"
        element = f"{self.name}[{', '.join(map(str, first))}]"
        return f"{wrong.size} of {output.size} elements are wrong: {element} {found}, and should {wanted}"

    def _are_close(self, found: Any, elements: Any) -> Any:
        wanted, dtype = self.value.reshape(-1)[elements], as_dtype(found.dtype)
        if not dtype.is_float:
            return found == wanted
        real, info = np.float64 if dtype.itemsize == 8 else np.float32, ml_dtypes.finfo(dtype.dtype)
        with np.errstate(all="ignore"):
            missing = unwritten(found)
            if wanted.dtype == found.dtype:
                missing = missing != unwritten(wanted)
            found, wanted = found.astype(real), wanted.astype(real)
            excess = (
                np.abs(found - wanted) - float(info.eps) * np.abs(wanted) - float(info.smallest_subnormal)
            )
            close = (excess <= 0) | (found == wanted) | (np.isnan(found) & np.isnan(wanted))
            if (doubtful := np.flatnonzero(~close & np.isfinite(excess))).size:
                rows, back = np.unique(elements[doubtful] // self.value.shape[-1], return_inverse=True)
                values = self.value.reshape(-1, self.value.shape[-1])[rows].astype(np.float64)
                finite = np.isfinite(values)
                scale = np.sqrt(np.square(values).sum(1, where=finite) / finite.sum(1))
                close[doubtful] = excess[doubtful] <= self.tolerance * scale[back]
        return close & ~missing
