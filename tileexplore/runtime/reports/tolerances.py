"""How far a right answer may lie from its reference. Sweeps and error maps share it."""

from __future__ import annotations

from collections.abc import Iterable

from tileexplore import dtypes
from tileexplore.dtypes import DType

# What reordered sums and rounded operands may move an element by, as a share of its row's root mean square.
_SHARES = {dtypes.float64: 1e-10, dtypes.float32: 1e-4, dtypes.float16: 2**-9}
_COARSEST_SHARE = 2**-6


def usual_tolerance(used: Iterable[DType]) -> float:
    """For a kernel on tensors of these dtypes."""
    return max((_SHARES.get(dtype, _COARSEST_SHARE) for dtype in used if dtype.is_float), default=0.0)
