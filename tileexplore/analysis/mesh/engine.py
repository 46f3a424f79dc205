"""The clock of the mesh model: each rank's launches, the blocks that its SMs hold, and its ports.

A port carries one transfer at a time, in the order in which they are asked for. A transfer has left when
both the source's port and the target's have carried it, and it arrives one latency later. Between
nodes the network holds what a busy target cannot yet take, so the sender goes on once its own port is done.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush, heapreplace
from itertools import count, islice
from math import prod
from typing import Any

import numpy as np

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.mesh.cost import is_staged, stretch_seconds
from tileexplore.analysis.mesh.program import END, Program
from tileexplore.analysis.mesh.sites import Site, Sites
from tileexplore.analysis.mesh.trace import COMPUTING, SENDING, Launch, Trace
from tileexplore.analysis.time.rates import Rates
from tileexplore.analysis.walker import locate
from tileexplore.errors import ArgumentError
from tileexplore.hardware.links import Links
from tileexplore.hardware.targets import gpu_of
from tileexplore.ir.core import Op
from tileexplore.ir.ops.mesh import RELEASES

MOST_STEPS = 1_500_000  # tiles and iterations of loops, over all ranks
_BATCHES = 4  # of tiles, that share the resident blocks of a large grid whose tiles are alike
_LARGE = 10_000  # tiles on all ranks; times the ranks again, if tiles communicate in a loop
Step = tuple[Any, ...]
Handlers = Iterator[tuple[int, Callable[..., None]]]  # each after its site's number


@dataclass(slots=True)
class Rank:
    """One GPU, and the launch that it is in."""

    number: int
    host: Iterator[Step]
    site: Site | None = None  # None once the kernel has ended
    launches: int = 0
    asked: float = 0.0
    tiles: int = 0
    unstarted: Iterator[Block] = field(default_factory=lambda: iter(()))
    unfinished: int = 0
    landed: float = 0.0  # when its writes so far have all been acknowledged
    alone: float = 0.0
    busy_alone: list[float] = field(default_factory=list)  # a heap, with an entry for each resident block
    at_barrier: list[tuple[Block, float, Site]] = field(default_factory=list)
    arrivals: int = 0


@dataclass(slots=True)
class Block:
    """One tile, or a tile batch of `weight` that move in step."""

    rank: Rank
    steps: Generator[Step, Any, None]
    weight: int
    busy: float = 0.0
    landed: float = 0.0  # when its writes so far have all been acknowledged
    posted: float = 0.0  # when they would have been, if no target were busy
    aside: dict[int, float] | None = None  # when each warp's copy, or each staged load, is done


class Engine:
    """Each site needs a handler, which takes (time, block, step), or for a collective (time, rank, site)."""

    def __init__(self, analysis: Analysis, own_rank: int | None, links: Links, rates: Rates) -> None:
        (function,) = analysis.lowering.at("schedule").region.ops
        self.links, self.rates, self.sms = links, rates, analysis.target.sms
        self.gpu, self.launch_seconds = (
            gpu_of(analysis.target),
            rates.call_seconds + rates.launch_seconds + rates.cold_start / gpu_of(analysis.target).hertz,
        )
        self.mesh = function.attrs.get("mesh", (1,))
        self.size = size = prod(self.mesh)
        self.sites = Sites(function)
        self.shapes = [given.shape for given in analysis.arguments]
        self.steps_left = MOST_STEPS
        self.program = Program(self.sites, self.shapes, self.spend)
        self.trace = Trace(size, self.sites.all, self.shapes, guesses=dict(self.program.guesses))
        grids = [site.op for site in self.sites.all if site.kind == "launch"]
        self.per_sm = dict(zip(grids, map(analysis.resident_blocks, analysis.functions), strict=True))
        self.handlers: dict[int, Callable[..., None]] = {END: self.end_tile}
        self.runs_aside = {s.number for s in self.sites.all if "warp" in s.op.attrs or is_staged(s.op)}
        self.now = 0.0
        self.events: list[Any] = []
        self.order = count()
        self.out_free, self.in_free = [0.0] * (2 * size), [0.0] * (2 * size)
        self._plans: dict[Any, tuple[list[float], int, list[Any]]] = {}
        self.ranks = []
        for number in range(size):
            given = zip(function.region.params, analysis.arguments, strict=True)
            scalars = [number if k == own_rank else a.item() for k, (p, a) in enumerate(given) if p.is_scalar]
            self.ranks.append(Rank(number, self.program.host(*scalars)))

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise ArgumentError(
                f"the model follows up to {MOST_STEPS:,} tiles and iterations of loops over all ranks, and "
                "this problem has more: use larger tiles, smaller tensors or fewer ranks"
            )

    def at(self, time: float, act: Callable[..., None], subject: Any, detail: Any = None) -> None:
        heappush(self.events, (time, next(self.order), act, subject, detail))

    def drain(self) -> None:
        events, now = self.events, self.now
        while events:
            now, _, act, subject, detail = heappop(events)
            act(now, subject, detail)
        self.now = now

    def next_launch(self, now: float, rank: Rank, _: None = None) -> None:
        if rank.site is not None:
            self.record_launch(now, rank)
        rank.site = None
        for number, *rest in rank.host:
            site = self.sites.all[number]
            rank.tiles = rank.unfinished = prod(max(extent, 0) for extent in rest[0]) if rest else 0
            if rest and not rank.tiles:
                continue
            self.spend(1)
            rank.site, rank.asked, rank.launches = site, now, rank.launches + 1
            rank.alone += self.launch_seconds
            start = now + self.launch_seconds
            self.at(start, *((self.start_grid, rank, rest) if rest else (self.handlers[number], rank, site)))
            return
        self.trace.seconds = max(self.trace.seconds, now)

    def record_launch(self, now: float, rank: Rank) -> None:
        assert rank.site is not None
        start = rank.asked + self.launch_seconds
        self.trace.launches.append(Launch(rank.number, rank.site.number, rank.asked, start, now, rank.tiles))

    def start_grid(self, now: float, rank: Rank, launch: Sequence[Any]) -> None:
        assert rank.site is not None
        extents, alike, *versions = launch
        key = (rank.site.op, extents)
        if key not in self._plans:
            self._plans[key] = self._plan(*key, alike)
        prices, resident, tiles = self._plans[key]
        self.spend(len(tiles))
        code = versions[tiles[0][0] > 1]
        rank.unstarted = (Block(rank, code(prices, *tile), tile[0]) for tile in tiles)
        rank.busy_alone = [0.0] * resident
        for block in islice(rank.unstarted, resident):
            self.advance(now, block)

    def _plan(self, grid: Op, extents: Sequence[int], alike: int) -> tuple[list[float], int, list[Any]]:
        """The prices of its work, how many Blocks run at once, and each one's weight, number and indices."""
        tiles, per_sm = prod(extents), self.per_sm[grid]
        split = grid.attrs.get("cluster", 1) // prod(grid.attrs.get("cluster_shape", ()))
        capacity = max(per_sm * self.sms // split, 1)
        if grid.attrs.get("together") and tiles > capacity:
            raise ArgumentError(
                f"this grid's tiles wait for each other, so all {tiles} must be resident at once, but the "
                f"GPU is predicted to hold {capacity}. Launch fewer, and let each loop over its share",
                grid.loc,
            )
        running = min(tiles, capacity)
        stretches = self.program.stretches[grid]
        prices = [
            stretch_seconds(ops, grid, running * split, per_sm, self.gpu, self.rates) / split
            for ops in stretches
        ]
        steered = extents[: len(extents) - alike]
        run = tiles // prod(steered)  # of tiles that are alike
        loops = any(self.sites.inside(op) for op in grid.walk() if op.name == "scf.for")
        batch = -(-run // -(-run * _BATCHES // running)) if tiles * self.size ** (1 + loops) > _LARGE else 1
        batch = batch if batch >= _BATCHES else 1
        if tiles // batch * self.size > self.steps_left or tiles > 16 * MOST_STEPS:
            self.spend(MOST_STEPS + 1)
        if batch == 1:
            return prices, running, [(1, n, *locate(n, extents, grid.attrs["order"])) for n in range(tiles)]
        self.trace.largest_batch = max(self.trace.largest_batch, batch)
        numbers = [np.arange(first, min(first + batch, run)) for first in range(0, run, batch)]
        shares = [np.unravel_index(each, extents[len(steered) :]) for each in numbers]
        batches = [(len(share[0]), 0, *outer, *share) for outer in np.ndindex(*steered) for share in shares]
        return prices, len(batches) if tiles <= capacity else round(capacity * len(batches) / tiles), batches

    def advance(self, now: float, block: Block, result: int | None = None) -> None:
        """Lets a block work until its next step."""
        step = block.steps.send(result)
        if work := step[0]:
            rank = block.rank.number
            self.trace.spans.append((rank, COMPUTING, now, now + work, -1, block.weight, rank))
            block.busy += work
            now += work
        if block.aside and step[1] not in self.runs_aside:
            now, block.aside = max(now, *block.aside.values()), None
        heappush(self.events, (now, next(self.order), self.handlers[step[1]], block, step))

    def end_tile(self, now: float, block: Block, _: Step) -> None:
        rank = block.rank
        heapreplace(rank.busy_alone, rank.busy_alone[0] + block.busy)
        rank.unfinished -= block.weight
        rank.landed = max(rank.landed, block.landed)
        if (following := next(rank.unstarted, None)) is not None:
            self.advance(now, following)
        elif not rank.unfinished:
            rank.alone += max(rank.busy_alone)
            self.at(max(now, rank.landed), self.next_launch, rank)

    def record_span(self, block: Block, activity: int, start: float, end: float, site: Site) -> None:
        if end > start:
            rank = block.rank.number
            self.trace.spans.append((rank, activity, start, end, site.number, block.weight, rank))

    def released(self, site: Site, now: float, block: Block, until: float | None = None) -> float:
        """When the block's writes to other ranks have been acknowledged, if this op waits for that.

        The block itself waits only `until` some earlier time, if the op can follow its writes without it.
        """
        attrs = site.op.attrs
        if block.landed <= now or attrs.get("scope", "system") != "system":
            return now
        if attrs.get("order", "release") not in RELEASES:
            return now
        self.record_span(block, SENDING, now, block.landed if until is None else until, site)
        return block.landed

    def carry(self, now: float, source: int, target: int, size: float) -> tuple[float, float, float]:
        """Queues bytes at two ports. Gives when the sender is free, when both are done, and the latency."""
        links = self.links
        is_far = source // links.node_size != target // links.node_size
        _, bandwidth, latency, _ = links.between if is_far else links.inside
        out, into, time = 2 * source + is_far, 2 * target + is_far, size / bandwidth
        left, entered = self.out_free[out], self.in_free[into]
        left = self.out_free[out] = (left if left > now else now) + time
        entered = self.in_free[into] = (entered if entered > now else now) + time
        if is_far and links.is_one_bus:
            time = size / links.inside.bandwidth
            self.out_free[out - 1] = max(self.out_free[out - 1], now) + time
            self.in_free[into - 1] = max(self.in_free[into - 1], now) + time
            left, entered = max(left, self.out_free[out - 1]), max(entered, self.in_free[into - 1])
        both = left if left > entered else entered
        return left if is_far else both, both, latency

    def flow(self, key: tuple[int, int, int, int], size: int, times: int, start: float, end: float) -> None:
        if (known := self.trace.flows.get(key)) is None:
            self.trace.flows[key] = [size, times, start, end]
        else:
            known[0] += size
            known[1] += times
            known[3] = max(known[3], end)
