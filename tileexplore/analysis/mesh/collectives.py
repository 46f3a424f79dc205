"""What the mesh model's barriers and host collectives cost: the points at which all ranks synchronise."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from itertools import product
from math import prod

import numpy as np

from tileexplore.analysis.mesh.engine import Block, Engine, Handlers, Rank, Step
from tileexplore.analysis.mesh.sites import Site
from tileexplore.analysis.mesh.trace import COMPUTING, SENDING, WAITING, Arrow
from tileexplore.ir.core import Op

_BARRIER_BYTES = 8


class Collectives:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        # When each rank reached a collective. All barriers count as one, under None.
        self.arrived: dict[Site | None, dict[int, float]] = defaultdict(dict)

    def handlers(self) -> Handlers:
        for site in self.engine.sites.all:
            if site.kind == "barrier":
                yield site.number, partial(self.barrier, site)
            elif site.kind == "collective":
                yield site.number, self.clear if site.op.name == "mesh.clear" else self.collective

    def _arrive(self, site: Site | None, rank: Rank, now: float) -> dict[int, float] | None:
        """When each rank came, once all have."""
        self.arrived[site][rank.number] = now
        if len(self.arrived[site]) < self.engine.size:
            return None
        self.engine.spend(self.engine.size**2 // 4)
        return self.arrived.pop(site)

    def barrier(self, site: Site, now: float, block: Block, _: Step) -> None:
        engine, rank = self.engine, block.rank
        rank.at_barrier.append((block, engine.released(site, now, block), site))
        rank.arrivals += block.weight
        if rank.arrivals < rank.tiles:
            return
        ready = max(since for _, since, _ in rank.at_barrier)
        if site.op.attrs.get("ranks", 1) == 1:
            self._leave_barrier(ready, rank)
        elif times := self._arrive(None, rank, ready):
            for other in engine.ranks:
                self._leave_barrier(self._hear_from_all(site, other.number, times), other)

    def _hear_from_all(self, site: Site, me: int, times: dict[int, float]) -> float:
        """When the last rank's word reaches this one."""
        engine, everyone = self.engine, range(self.engine.size)
        trips = [0 if k == me else engine.links.joining(k, me).latency for k in everyone]
        end, last = max((times[k] + trips[k], k) for k in everyone)
        for k in set(everyone) - {me}:
            key = (k, me, site.number, engine.ranks[k].launches)
            engine.flow(key, _BARRIER_BYTES, 1, times[k], times[k] + trips[k])
        if times[last] > times[me]:
            engine.trace.arrows.append(Arrow(last, me, times[last], end, site.number, site.number, True))
        return end

    def _leave_barrier(self, now: float, rank: Rank) -> None:
        waiting, rank.at_barrier, rank.arrivals = rank.at_barrier, [], 0
        for block, since, site in waiting:
            self.engine.record_span(block, WAITING, since, now, site)
            self.engine.advance(now, block)

    def _bytes(self, op: Op) -> int:
        """Of a rank's shard, or of the buffer that is cleared."""
        tensor = op.operand("whole" if op.name == "mesh.clear" else "shard")
        return prod(self.engine.shapes[self.engine.sites.params.index(tensor)]) * tensor.dtype.itemsize

    def clear(self, now: float, rank: Rank, site: Site) -> None:
        engine = self.engine
        time = self._bytes(site.op) / (engine.gpu.dram_bytes_per_second * engine.rates.dram_share)
        rank.alone += time
        engine.trace.spans.append((rank.number, COMPUTING, now, now + time, site.number, 1, rank.number))
        engine.at(now + time, engine.next_launch, rank)

    def collective(self, now: float, rank: Rank, site: Site) -> None:
        """Each rank sends every other just what it needs, all at once. An all-reduce does that twice."""
        if not (times := self._arrive(site, rank, now)):
            return
        engine, op, ranks = self.engine, site.op, self.engine.size
        places = np.array(np.unravel_index(np.arange(ranks), engine.mesh)).T
        is_gather = op.name == "mesh.all_gather"
        uncut = [axis for axis in range(len(engine.mesh)) if is_gather and axis not in op.attrs["sharding"]]
        teams = [tuple(place) for place in places[:, uncut].tolist()]
        size, end = self._bytes(op), now
        rounds, size = (2, -(-size // ranks)) if op.name == "mesh.all_reduce" else (1, size)
        for _ in range(rounds):
            start = end
            for shift, source in product(range(1, ranks), range(ranks)):
                if size and teams[source] == teams[target := (source + shift) % ranks]:
                    arrival = sum(engine.carry(start, source, target, size)[1:])
                    key = (source, target, site.number, engine.ranks[source].launches)
                    engine.flow(key, size, 1, start, arrival)
                    end = max(end, arrival)
        for other in engine.ranks:
            me = other.number
            engine.trace.spans.append((me, WAITING, times[me], now, site.number, 1, me))
            engine.trace.spans.append((me, SENDING, now, end, site.number, 1, me))
            engine.at(end, engine.next_launch, other)
