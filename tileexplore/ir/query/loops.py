"""What a counted loop's step says about it, and about the windows that move with it."""

from __future__ import annotations

import numpy as np

from tileexplore.dtypes import int64
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.query.memory import Window
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.query.uses import advance


def constant_step(loop: Op) -> int:
    """0 if it is not a counted loop with a constant step, and so cannot be pipelined."""
    step = loop.operand("step") if loop.name == "scf.for" else None
    return step.value if isinstance(step, Constant) else 0


def plain_direction(loop: Op) -> int:
    """1 or -1 if `index < stop` or `index > stop` can end it. 0 if the index might wrap round first."""
    if "persistent" in loop.attrs:
        return 1
    step, stop = constant_step(loop), loop.operand("stop")
    limits = np.iinfo(stop.dtype.dtype)
    fits = abs(step) == 1 or (isinstance(stop, Constant) and limits.min <= stop.value + step <= limits.max)
    return fits * ((step > 0) - (step < 0))


def is_modest(loop: Op) -> bool:
    """Whether it counts in 64 bits by a small, constant step. Its span then fits, if it ever ends."""
    return 0 < abs(constant_step(loop)) <= 2**30 and loop.operand("step").dtype is int64


def moves_clear(loop: Op, window: Window, ranges: Ranges) -> bool:
    """Whether no two iterations' windows meet."""
    extents = dict(zip(window.axes, window.tile.shape, strict=True))
    return advance(loop, window.tensor) == 0 and any(
        _distance(loop, start, ranges) >= extents.get(axis, 1) for axis, start in enumerate(window.origin)
    )


def _distance(loop: Op, start: Value, ranges: Ranges) -> int:
    """The least that is known to lie between its values in any two iterations."""
    low, high, _ = ranges[loop.region.params[0]]
    iterations = (high - low) // abs(constant_step(loop) or 1) + 1
    narrow = abs(advance(loop, start, bits=32) or 0)  # an offset from a table is mostly an int32
    return narrow if narrow and narrow * iterations <= 2**32 else abs(advance(loop, start) or 0)
