"""A host's own reads and writes of symmetric memory, which can race with the kernels of other ranks."""

from __future__ import annotations

import numpy as np

from tileexplore.lang.source.caller import call_site
from tileexplore.sim.checked.clocks import Array, History
from tileexplore.sim.checked.faults import Party, PlainSite
from tileexplore.sim.checked.global_memory import Symmetric
from tileexplore.sim.checked.shadow import READS, WRITES
from tileexplore.sim.concurrent.causality import Actor, Moment
from tileexplore.sim.concurrent.ledger import Clash, Sight, Visit
from tileexplore.sim.concurrent.machine import Gpu
from tileexplore.sim.concurrent.races import race


class _HostActor(Actor):
    def party(self, time: int, agent: int, action: str) -> Party:
        return Party(None, 0, action, "host", self.history.sites[time].loc, self.gpu.label)


def check_host_access(gpu: Gpu, symmetric: Symmetric, array: Array, writes: bool) -> None:
    """The access counts as a launch of its own."""
    if not array.size:
        return
    actor, ledger = _HostActor(gpu, History(1, 1)), symmetric.ledgers[gpu.rank]
    offsets = np.array(array.ctypes.data - symmetric.copies[gpu.rank].ctypes.data)
    for extent, stride in zip(array.shape, array.strides, strict=True):
        offsets = offsets[..., None] + np.arange(extent) * stride
    offsets, size = offsets.ravel(), array.itemsize
    time = actor.history.tick(PlainSite("host", call_site()))
    agents, bounds = np.broadcast_to(0, offsets.shape), (int(offsets.min()), int(offsets.max()) + size)
    visit = Visit(actor, time, WRITES if writes else READS, offsets, size, agents, *bounds)
    try:
        ledger.check(visit, Sight(Moment(actor, None)))
    except Clash as clash:
        assert ledger.names is not None  # a host's own accesses are in order, so the other is a kernel's
        raise race(ledger, visit, clash, *ledger.names.element_at(clash.offset)) from None
    ledger.record(visit)
    gpu.end_launch(gpu.horizon)
