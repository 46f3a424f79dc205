"""Distributed shared memory: addresses in other blocks of the cluster, which must still be running."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.checked.memory import UNITS
from tileexplore.sim.checked.shadow import Access
from tileexplore.sim.thread.intrinsics.table import meaning
from tileexplore.sim.thread.state import Block, Member, WarpBatch

WINDOW = 2**24  # addresses for each block. The first window is a thread's own block, as on the chip.


@meaning("cluster.map")
def mapped(batch: WarpBatch, op: Op, address: Any, rank: Any) -> Any:
    return (address % WINDOW + (rank + 1) * WINDOW).astype(op.result.dtype.dtype)


def unmapped(batch: WarpBatch, op: Op, address: int, lane: int) -> tuple[Member, int]:
    """Whose shared memory a cluster-wide address is in, and where."""
    window, members = address // WINDOW, batch.block.members
    if not 0 <= window <= len(members):
        message = f"out of bounds: the cluster has {len(members)} blocks, and none of rank {window - 1}"
        raise batch.fault("bounds", message, op, lane, space="shared")
    return members[window - 1] if window else batch.home, address % WINDOW


def visit(batch: WarpBatch, owner: Member, lanes: Array) -> None:
    """Records that these lanes have just touched a block's shared memory."""
    if owner is not batch.home:
        owner.visits.update(dict.fromkeys(batch.threads[lanes].tolist(), batch.block.history.now))


class ClusterMemory:
    """The shared memory of all the blocks, as one op of one batch sees it."""

    def __init__(self, batch: WarpBatch, op: Op) -> None:
        self.batch, self.op = batch, op

    def _parts(self, access: Access) -> Iterator[tuple[Member, Access, Array]]:
        windows = access.addresses // WINDOW
        for window in np.unique(windows).tolist():
            part = access.only(entries := windows == window)
            owner, _ = unmapped(self.batch, self.op, window * WINDOW, part.lanes[0])
            part.addresses %= WINDOW
            visit(self.batch, owner, part.lanes)
            yield owner, part, entries

    def read(self, access: Access) -> Array:
        data = np.empty(len(access.addresses), UNITS[access.size])
        for owner, part, entries in self._parts(access):
            data[entries] = owner.shared.read(part)
        return data

    def write(self, access: Access, data: Array) -> None:
        for owner, part, entries in self._parts(access):
            owner.shared.write(part, data[entries])


def check_exits(block: Block) -> None:
    """Each visit must happen before some thread of the visited block ends, however the turns fell."""
    for member in (member for member in block.members if member.visits):
        known = np.max([batch.knowledge.table.max(axis=0) for batch in member.batches], axis=0)
        for thread, time in member.visits.items():
            if time > known[thread]:
                owner = block.ids[member.rank]
                party = block.history.party(time, thread, f"touches the shared memory of block {owner}")
                message = f"remote access to a block that may have exited: block {owner} never waits for it"
                advice = "A block must outlast all accesses to it: drain its rings, or end with cluster.sync."
                raise Fault(message, "exited", [party], space="shared", advice=advice)
