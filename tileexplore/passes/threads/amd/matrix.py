"""The rule for MFMA."""

from __future__ import annotations

from tileexplore.ir.core import Op, Value
from tileexplore.passes.schedule.matrix import mma_of, tiles_along
from tileexplore.passes.threads.emitter import Emitter, lowers


@lowers("tile.mma", family="amd")
def mfma(out: Emitter, op: Op) -> Value:
    """With a and b swapped: `hardware/amd/instructions.py` says why."""
    (a, b, acc), mma = out.args(op), mma_of(op)
    assert mma is not None
    tiles = tuple(tiles_along(mma, op.result.layout, axis).extent for axis in (1, 0))
    return out.value("mfma", acc.type, b, a, acc, tiles=tiles, extent=mma.rows)
