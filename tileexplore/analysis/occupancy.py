"""How many blocks and warps an SM holds, and what stops it holding more."""

from __future__ import annotations

from dataclasses import dataclass

from tileexplore.hardware.occupancy import (
    block_limits,
    register_limit,
)
from tileexplore.hardware.target import Target


@dataclass(frozen=True)
class Occupancy:
    blocks: int
    warps: int
    max_warps: int
    limits: tuple[tuple[str, int], ...]  # the blocks that each resource would allow, alone
    limited_by: tuple[str, ...]
    advice: str  # what one more block would take


def occupancy(target: Target, registers: int | None, threads: int, shared_bytes: int) -> Occupancy:
    """With no count of `registers` a thread, they are left out of the limits."""
    limits = block_limits(target, registers or 1, threads, shared_bytes)
    if registers is None:
        del limits["registers"]
    blocks, warps = min(limits.values()), -(-threads // target.lanes)
    limited_by = tuple(name for name, limit in limits.items() if limit == blocks)
    room = (
        target.shared_bytes_per_sm // (blocks + 1) // target.shared_step * target.shared_step
        - target.reserved_shared_bytes
    )
    fewer = register_limit(target, (blocks + 1) * warps * target.lanes)
    needs = {
        "registers": f"at most {fewer} registers a thread",
        "shared memory": f"at most {room} bytes of shared memory",
        "threads": "fewer threads",
    }
    advice = (
        f"one {target.sm_name} of {target.name} takes no more than {blocks} blocks"
        if "blocks" in limited_by
        else f"{'another' if blocks else 'a'} block needs {' and '.join(needs[name] for name in limited_by)}"
    )
    max_warps = target.threads_per_sm // target.lanes
    return Occupancy(blocks, blocks * warps, max_warps, tuple(limits.items()), limited_by, advice)
