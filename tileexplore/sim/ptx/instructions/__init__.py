"""What each instruction does. Importing a file adds its decoders to the tables of `decoding`."""

from tileexplore.sim.ptx.instructions import (  # noqa: F401
    atomics,
    barriers,
    bits,
    conversions,
    copies,
    floats,
    integers,
    mbarriers,
    mma,
    moves,
    tma,
    transfers,
    warps,
    wgmma,
    wmma,
)
from tileexplore.sim.ptx.instructions.runtime import RUNTIME

__all__ = ["RUNTIME"]
