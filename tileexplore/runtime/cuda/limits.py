"""Configurations that the chip cannot run."""

from __future__ import annotations

from tileexplore.ir.core import Op

_WARPGROUP = 128
_REGISTER_GRANULE = 8


def register_handover_problem(function: Op, registers: int) -> str | None:
    """Why a thread.func would hang in setmaxnreg, if it starts with this many registers a thread.

    A warpgroup that grows waits for registers that others of its block have given up. Each op that
    shrinks is taken to stand for one warpgroup, and all the other warpgroups to grow.
    """
    changes = [op.attrs for op in function.walk() if op.name == "setmaxnreg"]
    shrunk = [change["count"] for change in changes if not change["grow"]]
    grown = [change["count"] for change in changes if change["grow"]]
    start, threads = -(-registers // _REGISTER_GRANULE) * _REGISTER_GRANULE, function.attrs["threads"]
    asked = _WARPGROUP * sum(shrunk) + (threads - _WARPGROUP * len(shrunk)) * max(grown, default=0)
    if grown and asked > start * threads:
        return (
            f"the warps ask for {asked} registers, but the block starts with {start * threads} "
            f"({start} for each of {threads} threads), so it would hang: try specialize=False"
        )
    if max(shrunk, default=start) > start or min(grown, default=start) < start:
        return (
            f"threads start with {start} registers, so they cannot shrink to {shrunk} and grow to {grown}: "
            "try specialize=False"
        )
    return None
