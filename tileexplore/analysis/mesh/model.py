"""Predicts what a kernel does across its mesh, by a discrete-event model of its Schedule IR.

Every block of every rank runs its scalar code, and none of its data. This file says what each meeting with
other blocks costs. docs/distributed-views.md lists what is assumed.
"""

from __future__ import annotations

import gc
import operator
from collections import defaultdict
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.mesh.cost import is_staged, round_trips
from tileexplore.analysis.mesh.engine import Block, Engine, Rank, Step
from tileexplore.analysis.mesh.flags import Cell, Key, Waiter, limits_of
from tileexplore.analysis.mesh.program import UNKNOWN
from tileexplore.analysis.mesh.sites import Site
from tileexplore.analysis.mesh.trace import COMPUTING, SENDING, WAITING, Arrow, Stuck, Trace
from tileexplore.analysis.time.rates import RATES, Rates
from tileexplore.errors import ArgumentError
from tileexplore.hardware.links import Links
from tileexplore.ir.ops.mesh import RELEASES

_BARRIER_BYTES = 8


def predict(analysis: Analysis, own_rank: int | None, links: Links, rates: Rates = RATES) -> Trace:
    """`own_rank` is the place of that hidden parameter, if the kernel has it."""
    collects = gc.isenabled()
    gc.disable()  # the run keeps a tuple for each step, and searching them for cycles takes half its time
    try:
        return _Model(analysis, own_rank, links, rates).run()
    finally:
        if collects:
            gc.enable()


class _Model(Engine):
    def __init__(self, analysis: Analysis, own_rank: int | None, links: Links, rates: Rates) -> None:
        super().__init__(analysis, own_rank, links, rates)
        self.cells: dict[Key, Cell] = defaultdict(Cell)
        self.meetings: dict[str, dict[int, float]] = defaultdict(dict)  # who has come, and when
        self.limits = {s.number: limits_of(s) for s in self.sites.all if s.tensor in self.sites.flags}
        self.all = self.sites.all
        for grid in (site for site in self.all if site.kind == "launch"):
            for site in self.sites.inside(grid.op):
                if site.kind in ("put", "get", "load", "store", "write"):
                    warps = grid.op.attrs["warps"]
                    trips = round_trips(site.op, warps) if site.is_read and not is_staged(site.op) else 0
                    itemsize = self.sites.params[site.tensor].dtype.itemsize
                    self.handlers[site.number] = partial(self.transfer, site, itemsize, trips, warps)
                elif site.kind == "signal":
                    self.handlers[site.number] = partial(self.signal, site, grid.op.attrs["warps"])
                else:
                    self.handlers[site.number] = partial(getattr(self, site.kind), site)

    def run(self) -> Trace:
        for rank in self.ranks:
            self.next_launch(0.0, rank)
        self.drain()
        # A guess may have left out the very signal, so that proves no deadlock.
        while self._may_be_misled() and self._force_waits(
            "this wait is taken to end, though no signal is seen"
        ):
            self.drain()
        trace = self.trace
        trace.alone = max(rank.alone for rank in self.ranks)
        if any(rank.site for rank in self.ranks):
            self._explain_deadlock()
        return trace

    def held(self, block: Block, activity: int, start: float, end: float, site: Site, peer: int = -1) -> None:
        if end > start:
            rank = block.rank.number
            span = (rank, activity, start, end, site.number, block.weight, rank if peer < 0 else peer)
            self.trace.spans.append(span)

    def transfer(
        self, site: Site, itemsize: int, trips: int, warps: int, now: float, block: Block, step: Step
    ) -> None:
        _, number, peer, cells, origin, written, own = step
        rank, start, lane = block.rank.number, now, None
        peer = rank if peer is None else peer
        if not (cells and 0 <= peer < self.size):
            self.advance(now, block)
            return
        if number in self.runs_aside:
            block.aside = block.aside or {}
            lane = (peer + site.op.attrs["warp"]) % warps if "warp" in site.op.attrs else -1 - number
            start = max(now, block.aside.get(lane, now))
        if origin is not None and site.kind != "write":
            self.trace.windows[number].append((peer, rank, origin))
        if peer == rank:
            done = arrival = start + own
            block.busy += own if lane is None else 0
            self.held(block, COMPUTING, start, done, site)
        else:
            source, target = (peer, rank) if site.is_read else (rank, peer)
            left, latency = self.carry(now, source, target, cells * itemsize)
            if site.is_read:
                done = arrival = max(left + 2 * latency, now + own + 2 * latency * trips, start + own)
            else:
                done = max(left, start + own)
                arrival = done + latency
                block.landed = max(block.landed, arrival + latency)
            self.trace.spans.append((rank, SENDING, start, done, number, block.weight, peer))
            self.flow(
                (source, target, number, block.rank.launches), cells * itemsize, block.weight, start, arrival
            )
        if site.changes_flags:
            self._overwrite(site, peer, origin, written, (arrival, rank, start))
        if lane is not None and block.aside is not None:
            block.aside[lane], done = done, now if lane >= 0 else start
        self.advance(done, block)

    def _overwrite(self, site: Site, peer: int, origin: Any, value: Any, journey: Any) -> None:
        """Flags that a store or put changes. Data, or an unknown place, leaves their values unknown."""
        shape, (arrival, rank, sent) = self.shapes[site.tensor], journey
        spans = [range(side) for side in shape]
        if origin is not None:
            sides = dict(zip(site.windows[0].axes, site.windows[0].tile.shape, strict=True))
            starts = enumerate(origin[: len(shape)])
            spans = [range(max(at, 0), min(at + sides.get(k, 1), shape[k])) for k, at in starts]
        how = site.op.attrs.get("combine", "set")
        self.spend(prod(map(len, spans)) // 16)
        change = (how, None if origin is None else value, site.number, rank, sent if peer != rank else None)
        for index in product(*spans):
            key = (peer, site.tensor, index)
            if peer != rank:
                self.at(arrival, self.land, self.cells[key], change)
            elif value != 0 or key in self.cells:
                self.land(sent, self.cells[key], change)

    def cell(self, site: Site, block: Block, peer: int | None, index: Any) -> tuple[int, Cell | None]:
        peer = block.rank.number if peer is None else peer
        if index is None or (not 0 <= peer < self.size and site.kind != "wait"):
            return block.rank.number, None
        if (found := self.cells.get((peer, site.tensor, index))) is None:
            shape, name = self.shapes[site.tensor], self.sites.params[site.tensor].name
            if not all(0 <= at < side for at, side in zip((peer, *index), (self.size, *shape), strict=True)):
                raise ArgumentError(
                    f"rank {block.rank.number} asks for {name}{list(index)} on rank {peer}, but {name} has "
                    f"shape {shape} on each of {self.size} ranks",
                    site.op.loc,
                )
            found = self.cells[peer, site.tensor, index]
        return peer, found

    def released(self, site: Site, now: float, block: Block) -> float:
        """When the block's writes to other ranks have been acknowledged, if this op waits for that."""
        attrs = site.op.attrs
        if block.landed <= now or attrs.get("scope", "system") != "system":
            return now
        if attrs.get("order", "release") not in RELEASES:
            return now
        self.held(block, SENDING, now, block.landed, site)
        return block.landed

    def fence(self, site: Site, now: float, block: Block, _: Step) -> None:
        self.advance(self.released(site, now, block), block)

    def latency(self, site: Site, now: float, block: Block, peer: int, times: int) -> float:
        """Of a flag's trip, which is counted as traffic."""
        rank = block.rank.number
        if peer == rank:
            return 0.0
        latency, size = self.links.joining(rank, peer).latency, site.op.args[0].dtype.itemsize
        ends = (peer, rank) if site.kind in ("wait", "read") else (rank, peer)
        self.flow((*ends, site.number, block.rank.launches), size * times, times, now, now + latency)
        return latency

    def signal(self, site: Site, warps: int, now: float, block: Block, step: Step) -> None:
        peer, cell = self.cell(site, block, step[2], step[3])
        rank, attrs = block.rank.number, site.op.attrs
        if "warp" in attrs:  # only that warp waits for its put
            lane, aside = (peer + attrs["warp"]) % warps, block.aside or {}
            sent = (
                max(now, aside.get(lane, now)) + (peer != rank) * 2 * self.links.joining(rank, peer).latency
            )
            block.aside = aside | {lane: sent}
        else:
            sent = now = self.released(site, now, block)
        if cell is not None:
            value = step[4][0] * (step[5] if attrs["combine"] == "add" else 1)
            arrival = sent + self.latency(site, sent, block, peer, step[5])
            self.at(arrival, self.land, cell, (attrs["combine"], value, site.number, rank, sent))
        self.advance(now, block)

    def land(self, now: float, cell: Cell, change: Any, expected: int = 0) -> None:
        how, value, number, source, sent = change
        cell.combine(how, value, self.limits[number], expected)
        if sent is not None:
            cell.unseen[source, number] = sent
            cell.senders.add(source)
        for waiter in cell.woken() if cell.waiting else ():
            self.held(waiter.block, WAITING, waiter.since, now, waiter.site)
            self.see(waiter.site, now, waiter.block, waiter.step, cell, stalled=True)

    def wait(self, site: Site, now: float, block: Block, step: Step) -> None:
        cell = self.cell(site, block, step[2], step[3])[1]
        holds = getattr(operator, site.op.attrs["compare"])
        if cell is None or cell.value is None or holds(cell.value, step[4][0]):
            self.see(site, now, block, step, cell)
        else:
            cell.waiting.setdefault((holds, step[4][0]), []).append(Waiter(block, site, now, step))

    def read(self, site: Site, now: float, block: Block, step: Step) -> None:
        """A loop that spins on a flag sleeps until the flag changes."""
        cell, seen = self.cell(site, block, step[2], step[3])[1], step[5]
        is_idle = site.kind == "read" or (site.op.attrs["combine"] == "cas" and step[4][1:] != (seen,))
        is_idle = is_idle or (site.op.attrs["combine"] == "set" and step[4][:1] == (seen,))
        if cell is not None and seen is not None and cell.value == seen and is_idle:
            cell.waiting.setdefault((operator.ne, seen), []).append(Waiter(block, site, now, step))
        else:
            self.see(site, now, block, step, cell)

    atomic = read

    def see(
        self, site: Site, now: float, block: Block, step: Step, cell: Cell | None, stalled: bool = False
    ) -> None:
        """Ends a wait, read or atomic."""
        rank = block.rank.number
        value: Any = cell.value if cell else None
        if value is None:
            value = step[4][0] if site.kind == "wait" and step[4] else UNKNOWN if cell else 0
            if cell:
                self.trace.guesses.setdefault(
                    site.op, "this flag was written as data, so its value is not known"
                )
        if cell and cell.unseen and (stalled or site.kind != "atomic"):
            for (source, signal), sent in cell.unseen.items():
                self.trace.arrows.append(Arrow(source, rank, sent, now, signal, site.number, stalled))
            cell.unseen.clear()
        end = now
        if site.kind == "atomic":
            end = self.released(site, now, block)
            if cell:
                change = (site.op.attrs["combine"], step[4][0] * block.weight, site.number, rank, now)
                self.land(now, cell, change, step[4][1])
                if block.weight > 1:  # a gang only adds
                    value = value + step[4][0] * np.arange(block.weight)
        if cell and step[2] is not None:
            trip = 2 * self.latency(site, end, block, step[2], block.weight)
            self.held(block, WAITING, end, end + trip, site)
            end += trip
        self.advance(end, block, value)

    def barrier(self, site: Site, now: float, block: Block, _: Step) -> None:
        rank = block.rank
        rank.at_barrier.append((block, self.released(site, now, block), site))
        rank.arrivals += block.weight
        if rank.arrivals < rank.tiles:
            return
        ready = max(since for _, since, _ in rank.at_barrier)
        if site.op.attrs.get("ranks", 1) == 1:
            self._leave_barrier(ready, rank)
        elif times := self._meet("barrier", rank, ready):
            self.spend(self.size**2 // 4)
            for other in self.ranks:
                me = other.number
                trips = [0 if k == me else self.links.joining(k, me).latency for k in range(self.size)]
                end, last = max((times[k] + trips[k], k) for k in range(self.size))
                for k in set(range(self.size)) - {me}:
                    key = (k, me, site.number, self.ranks[k].launches)
                    self.flow(key, _BARRIER_BYTES, 1, times[k], times[k] + trips[k])
                if times[last] > times[me]:
                    self.trace.arrows.append(
                        Arrow(last, me, times[last], end, site.number, site.number, True)
                    )
                self._leave_barrier(end, other)

    def _meet(self, what: str, rank: Rank, now: float) -> dict[int, float] | None:
        """When each rank came, once all have."""
        self.meetings[what][rank.number] = now
        return self.meetings.pop(what) if len(self.meetings[what]) == self.size else None

    def _leave_barrier(self, now: float, rank: Rank) -> None:
        waiting, rank.at_barrier, rank.arrivals = rank.at_barrier, [], 0
        for block, since, site in waiting:
            self.held(block, WAITING, since, now, site)
            self.advance(now, block)

    def collective(self, now: float, rank: Rank, site: Site) -> None:
        """Each rank sends every other just what it needs, all at once. An all-reduce does that twice."""
        op = site.op
        tensor = op.args[op.name == "mesh.all_gather"]
        size = prod(self.shapes[self.sites.params.index(tensor)]) * tensor.dtype.itemsize
        if op.name == "mesh.clear":
            time = size / self.rates.dram_bytes_per_second
            rank.alone += time
            self.trace.spans.append((rank.number, COMPUTING, now, now + time, site.number, 1, rank.number))
            self.at(now + time, self.next_launch, rank)
            return
        if not (times := self._meet(f"collective {site.number}", rank, now)):
            return
        places = np.array(np.unravel_index(np.arange(self.size), self.mesh)).T
        uncut = [
            a for a in range(len(self.mesh)) if op.name == "mesh.all_gather" and a not in op.attrs["sharding"]
        ]
        teams = [tuple(place) for place in places[:, uncut].tolist()]
        rounds, size = (2, -(-size // self.size)) if op.name == "mesh.all_reduce" else (1, size)
        self.spend(self.size**2 // 4)
        end = now
        for _ in range(rounds):
            start = end
            for shift, source in product(range(1, self.size), range(self.size)):
                if size and teams[source] == teams[target := (source + shift) % self.size]:
                    arrival = sum(self.carry(start, source, target, size))
                    self.flow(
                        (source, target, site.number, self.ranks[source].launches), size, 1, start, arrival
                    )
                    end = max(end, arrival)
        for other in self.ranks:
            me = other.number
            self.trace.spans.append((me, WAITING, times[me], now, site.number, 1, me))
            self.trace.spans.append((me, SENDING, now, end, site.number, 1, me))
            self.at(end, self.next_launch, other)

    def _may_be_misled(self) -> bool:
        guessed = (inner for op in self.trace.guesses for inner in op.walk() if inner in self.sites.at)
        return any(self.sites.at[op].tensor in self.sites.flags for op in guessed)

    def _force_waits(self, guess: str) -> bool:
        forced = [w for cell in self.cells.values() for waiters in cell.waiting.values() for w in waiters]
        for cell in self.cells.values():
            cell.waiting.clear()
        for block, site, since, step in forced:
            self.trace.guesses.setdefault(site.op, guess)
            self.held(block, WAITING, since, self.now, site)
            self.advance(self.now, block, step[4][0] if site.kind == "wait" else UNKNOWN)
        return bool(forced)

    def _explain_deadlock(self) -> None:
        """Lists who is stuck. To learn for whom, it lets the waits end and sees who signals next."""
        trace, found = self.trace, dict[Any, Stuck]()
        trace.seconds = max(trace.seconds, self.now)
        for key, cell in self.cells.items():
            cell.senders.clear()
            for (_, wanted), waiters in cell.waiting.items():
                for block, site, since, _ in waiters:
                    new = Stuck(
                        block.rank.number, site.number, since, 0, cell.senders, key, wanted, cell.value
                    )
                    found.setdefault((new.rank, new.site, key, wanted), new).blocks += block.weight
        for rank in self.ranks:
            if rank.site is None:
                continue
            self.record_launch(trace.seconds, rank)
            for block, since, site in rank.at_barrier:
                met = self.meetings["barrier"]
                absent = set(range(self.size)) - set(met) if rank.number in met else {rank.number}
                new = Stuck(rank.number, site.number, since, 0, absent)
                found.setdefault((rank.number, site.number), new).blocks += block.weight
            if rank.site.kind == "collective":
                met = self.meetings[f"collective {rank.site.number}"]
                absent = set(range(self.size)) - set(met)
                found[rank.number] = Stuck(rank.number, rank.site.number, met[rank.number], 1, absent)
        trace.stuck = sorted(found.values(), key=lambda stuck: (stuck.rank, stuck.since))
        self.trace = Trace(self.size, self.all, self.shapes)
        try:
            while self._force_waits(""):
                self.drain()
        except ArgumentError:  # what follows a deadlock never runs, so its faults are beside the point
            pass
