"""The rule for DPAS."""

from __future__ import annotations

from tileexplore.hardware.intel.instructions import DPAS
from tileexplore.ir.core import Op, Value
from tileexplore.passes.schedule.matrix import tiles_along
from tileexplore.passes.threads.emitter import Emitter, lowers


@lowers("tile.mma", family="intel")
def dpas(out: Emitter, op: Op) -> Value:
    """With a and b swapped: `hardware/intel/instructions.py` says why."""
    a, b, acc = out.args(op)
    tiles = tuple(tiles_along(DPAS, op.result.layout, axis).extent for axis in (1, 0))
    return out.value("dpas", acc.type, b, a, acc, tiles=tiles)
