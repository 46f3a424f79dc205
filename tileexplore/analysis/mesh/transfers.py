"""What puts, gets, and loads and stores of a peer's memory cost in the mesh model."""

from __future__ import annotations

from functools import partial

from tileexplore.analysis.mesh.cost import is_staged, round_trips
from tileexplore.analysis.mesh.engine import Block, Engine, Handlers, Step
from tileexplore.analysis.mesh.flags import Flags
from tileexplore.analysis.mesh.sites import Site
from tileexplore.analysis.mesh.trace import COMPUTING, SENDING


class Transfers:
    def __init__(self, engine: Engine, flags: Flags) -> None:
        self.engine, self.flags = engine, flags

    def handlers(self) -> Handlers:
        for site, warps in self.engine.sites.of_blocks("put", "get", "load", "store", "write"):
            trips = round_trips(site.op, warps) if site.is_read and not is_staged(site.op) else 0
            yield site.number, partial(self.transfer, site, site.memory.dtype.itemsize, trips, warps)

    def transfer(
        self, site: Site, itemsize: int, trips: int, warps: int, now: float, block: Block, step: Step
    ) -> None:
        _, number, peer, elements, origin, written, own = step
        engine, rank, size = self.engine, block.rank.number, elements * itemsize
        peer = rank if peer is None else peer
        if not (size and 0 <= peer < engine.size):
            engine.advance(now, block)
            return
        start, queue = now, None
        if number in engine.runs_aside:  # in the queue of a warp, or of a staged load
            block.aside = block.aside or {}
            queue = (peer + site.op.attrs["warp"]) % warps if "warp" in site.op.attrs else -1 - number
            start = max(now, block.aside.get(queue, now))
        if origin is not None and site.kind != "write":
            engine.trace.windows[number].append((peer, rank, origin))
        if peer == rank:
            done = arrival = start + own
            block.busy += own if queue is None else 0
            engine.record_span(block, COMPUTING, start, done, site)
        else:
            source, target = (peer, rank) if site.is_read else (rank, peer)
            free, left, latency = engine.carry(now, source, target, size)
            if site.is_read:
                done = arrival = max(left + 2 * latency, now + own + 2 * latency * trips, start + own)
            else:
                done = max(free if queue is None else left, start + own)
                arrival = max(left, done) + latency
                block.posted = max(block.posted, done + 2 * latency)
                block.landed = max(block.landed, arrival + latency)
            engine.trace.spans.append((rank, SENDING, start, done, number, block.weight, peer))
            engine.flow((source, target, number, block.rank.launches), size, block.weight, start, arrival)
        if site.changes_flags:
            self.flags.overwrite(site, rank, peer, origin, written, start, arrival)
        if queue is not None and block.aside is not None:
            block.aside[queue], done = done, now if queue >= 0 else start
        engine.advance(done, block)
