"""What each op of Thread IR does to a warp batch, from the PTX manual. One hardware topic a file.

Importing them fills `MEANINGS`. They import `sim.thread.state` and the memories, and never the scheduler.
"""

from tileexplore.sim.thread.intrinsics import (
    atomics,
    barriers,
    clusters,
    dpas,
    mbarriers,
    mfma,
    mma,
    registers,
    tma,
    transfers,
    wgmma,
)
from tileexplore.sim.thread.intrinsics.table import MEANINGS

__all__ = [
    "MEANINGS",
    "atomics",
    "barriers",
    "clusters",
    "dpas",
    "mbarriers",
    "mfma",
    "mma",
    "registers",
    "tma",
    "transfers",
    "wgmma",
]
