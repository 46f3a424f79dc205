"""What each op of Thread IR does to a gang, from the PTX manual. One hardware topic a file."""

from tileexplore.sim.thread.intrinsics import (
    atomics,
    barriers,
    clusters,
    mbarriers,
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
    "mbarriers",
    "mma",
    "registers",
    "tma",
    "transfers",
    "wgmma",
]
