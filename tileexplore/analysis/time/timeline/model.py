"""Runs one block's steps against the clock.

Warpgroups take the tensor cores in turn, and slow each other where their other work meets. Copies take the
path to L2 in order, and a load lands one latency later.
"""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from tileexplore.analysis.time.counts import Counts
from tileexplore.analysis.time.prices import (
    feed_cycles,
    load_latency,
    longer,
    sum_cycles,
    tensor_cycles,
    unit_cycles,
    work_cycles,
)
from tileexplore.analysis.time.rates import UNIT_NORM, Rates
from tileexplore.analysis.time.timeline.steps import Program, Step, Visit
from tileexplore.hardware.gpus import Gpu
from tileexplore.ir.core import Op
from tileexplore.ir.query.memory import has_mbarriers, tile_bytes
from tileexplore.passes.schedule.matrix import warp_groups
from tileexplore.passes.schedule.staging import GATHERING_WARPS

_MOST_LOADS = 32  # of a thread, past which more hold nothing up
# A role yields its time before it touches what others share, or the event that it must wait for.
Process = Iterator[float | tuple[object, ...]]


class Crowding(NamedTuple):
    """How many times slower a block finds these, with other blocks at work."""

    units: float = 1
    memory: float = 1


class Stretch(NamedTuple):
    visit: Visit
    start: float
    end: float
    cause: object = None  # the event that ended a wait


@dataclass
class Fill:
    """One use of one stage, by its moments."""

    visit: Visit
    acquired: float
    landed: float = 0
    used: float | None = None
    freed: float | None = None
    releases: int = 0


class _Price(NamedTuple):
    busy: float  # of the schedulers and shared memory
    alone: float
    tensor: float
    feed: float
    latency: float
    waits: float


class Block:
    """After it has run, `roles` has each one's stretches: the warpgroups', then any producer's."""

    def __init__(
        self, program: Program, counts: Mapping[Step, Counts], gpu: Gpu, rates: Rates, crowding: Crowding
    ) -> None:
        self.program, self.counts, self.gpu, self.rates, self.crowding = program, counts, gpu, rates, crowding
        attrs, self.groups = program.function.attrs, warp_groups(program.function)
        self.products: list[tuple[int, Stretch]] = []  # each after its warpgroup
        self.copies: list[Stretch] = []
        self.fills: dict[tuple[object, ...], Fill] = {}
        self.events: dict[object, tuple[float, int, int]] = {}  # its time; the role and the stretch behind it
        self.arrivals: Counter[int] = Counter()
        self.tensor_free = self.units_free = self.feed_free = 0.0
        self._prices: dict[Step, _Price] = {}
        self._waiting: dict[object, list[int]] = defaultdict(list)
        self._ready: list[tuple[float, int]] = []
        self.start = rates.block + rates.cluster_start * ("cluster" in attrs)
        self.start += rates.ring_start * any(map(has_mbarriers, program.function.region.ops))
        visits = [*[program.compute] * self.groups, *[program.producer] * bool(program.producer)]
        self._roles = [_Role(self, number) for number in range(len(visits))]
        self._run([role.run(own) for role, own in zip(self._roles, visits, strict=True)])
        self.roles = [role.stretches for role in self._roles]
        self.end = max(role.now for role in self._roles)

    def _run(self, processes: Sequence[Process]) -> None:
        """Shortened loops may leave a wait with nobody to end it. It is then let through."""
        ready = self._ready = [(0.0, number) for number in range(len(processes))]
        while ready or self._waiting:
            if not ready:
                self.give(next(iter(self._waiting)), 0, 0)
            _, number = heapq.heappop(ready)
            for asked in processes[number]:
                if isinstance(asked, tuple):
                    self._waiting[asked].append(number)
                    break
                if ready and ready[0][0] < asked:
                    heapq.heappush(ready, (asked, number))
                    break

    def give(self, event: object, time: float, role: int) -> None:
        self.events[event] = time, role, len(self._roles[role].stretches) - 1
        for number in self._waiting.pop(event, ()):
            heapq.heappush(self._ready, (time, number))

    def price(self, step: Step, is_producer: bool) -> _Price:
        if step not in self._prices:
            counts, gpu, rates = self.counts[step], self.gpu, self.rates
            warps, groups = self.program.function.attrs["warps"], self.groups
            if is_producer:
                warps, groups = producer_warps(self.program.function), 1
            busy, alone = map(float, work_cycles(counts, warps, groups, gpu, rates))
            if step.name == "wgmma":
                units = unit_cycles(counts, gpu, rates)
                busy = alone = longer(UNIT_NORM, units["tensor"], units["shared"]) / groups
            elif step.name == "store" or step.ops[0].name == "tma.load":
                busy, alone = 0, rates.copy_issue
            tensor, feed = tensor_cycles(counts, gpu) / groups, feed_cycles(counts, rates)
            further = max(counts.held_loads / warps - 1, 0)
            latency = load_latency(counts, rates) * (1 + rates.further_load * min(further, _MOST_LOADS))
            self._prices[step] = _Price(
                busy, alone, tensor, feed * self.crowding.memory, latency, counts.waits
            )
        return self._prices[step]


@lru_cache(maxsize=16)
def producer_warps(function: Op) -> int:
    gathers = any(op.name == "tile.cp_gather" and op.attrs["producer"] for op in function.walk())
    return GATHERING_WARPS if gathers else 1


class _Role:
    """One warpgroup, or the producer. The first warpgroup starts the copies that the producer does not."""

    def __init__(self, block: Block, number: int) -> None:
        self.block, self.number, self.rates, self.now = block, number, block.rates, block.start
        self.is_producer = number == block.groups
        self.leads = self.is_producer or number == 0
        self.stretches: list[Stretch] = []
        self.taken: Counter[object] = Counter()
        self.products: list[float] = []  # when each ends, as for the next two
        self.stores: list[float] = []
        self.landed = 0.0
        self.cause: object = None

    def run(self, visits: Sequence[Visit]) -> Process:
        for visit in visits:
            step, start, self.cause = visit.step, self.now, None
            price = self.block.price(step, self.is_producer)
            if step.name in ("work", "fetch", "copy", "store", "wgmma"):
                yield self.now
                self.act(visit, price)
            else:
                yield from self.ring_step(visit, price) if step.ring else self.order(step.ops[0], price)
            self.stretches.append(Stretch(visit, start, self.now, self.cause))
        self.now = max([self.now, *self.stores[-1:]])  # shared memory must outlast them

    def count(self, key: object) -> int:
        self.taken[key] += 1
        return self.taken[key] - 1

    def until(self, time: float, price: _Price) -> None:
        self.now += price.waits * max(time - self.now, 0)

    def wait(self, event: tuple[object, ...], price: _Price) -> Process:
        if event not in self.block.events:
            yield event
        time = self.block.events[event][0]
        self.cause = event if time > self.now else None
        self.until(time, price)

    def act(self, visit: Visit, price: _Price) -> None:
        block, step, rates = self.block, visit.step, self.rates
        if step.name == "wgmma":
            return self.multiply(visit, price)
        began = self.now
        self.work(price, visit.repeats)
        if price.tensor:
            block.products.append((self.number, Stretch(visit, began, began + price.tensor * visit.repeats)))
        if step.name in ("work", "fetch"):
            landed = self.move(began, price.feed * visit.repeats / (1 if self.is_producer else block.groups))
            self.now = max(self.now, landed if step.name == "work" and self.stores_in(step) else 0)
            self.until(max(landed, self.now) + price.latency if step.name == "fetch" else 0, price)
        elif self.leads:
            end = self.move(began, price.feed)
            block.copies.append(Stretch(visit, end - price.feed, end))
            landed = max(end, self.now) + price.latency + rates.copy_latency
            if step.name == "store":
                self.stores.append(end + rates.store_latency)
            elif step.ring and (fill := block.fills.get(self.stage(step.ring, "ring.commit"))):
                fill.landed = max(fill.landed, landed)
            else:
                self.landed = landed
        return None

    def stores_in(self, step: Step) -> bool:
        return bool(self.block.counts[step].stored_bytes)

    def move(self, start: float, cycles: float) -> float:
        if not cycles:
            return start
        self.block.feed_free = max(start, self.block.feed_free) + cycles
        return self.block.feed_free

    def work(self, price: _Price, repeats: int) -> None:
        block, busy = self.block, price.busy * repeats
        if self.is_producer:
            self.now += price.alone * repeats
            return
        # Sharing the units with the other warpgroups can at most multiply its time by their number.
        delay = min(max(block.units_free - self.now, 0), busy * (block.groups - 1))
        block.units_free = max(block.units_free, self.now) + busy
        self.now += max(price.alone * repeats, busy + delay) + busy * (block.crowding.units - 1)

    def multiply(self, visit: Visit, price: _Price) -> None:
        """A warp goes on once its wgmma has begun; or, if that reads its registers, once it has ended."""
        block, rates = self.block, self.rates
        start = max(self.now, block.tensor_free) + price.busy * (block.crowding.units - 1)
        block.tensor_free = end = start + price.busy
        block.products.append((self.number, Stretch(visit, start, end)))
        self.products.append(end + rates.wgmma_latency)
        reads_registers = visit.step.ops[0].operand("a").is_tile
        self.now = max(self.now + rates.wgmma_issue, end - rates.wgmma_issue if reads_registers else start)

    def order(self, op: Op, price: _Price) -> Process:
        block, rates = self.block, self.rates
        match op.name:
            case "tile.mma_wait" | "tma.store_wait":
                ends = self.products if op.name == "tile.mma_wait" else self.stores
                if len(ends) > op.attrs["pending"]:
                    self.until(ends[-1 - op.attrs["pending"]], price)
            case "tile.wait":
                self.until(self.landed, price)
            case "tile.barrier":
                yield self.now
                block.arrivals[number := self.count(op.name)] += 1
                if block.arrivals[number] == block.groups:
                    block.give(("barrier", number), self.now, self.number)
                yield from self.wait(("barrier", number), price)
                self.now += rates.barrier * price.waits
            case "tile.take_turn":
                if place := self.count(op.name) * block.groups + self.number:
                    yield from self.wait(("turn", place), price)
                self.now += rates.barrier
            case "tile.pass_turn":
                block.give(
                    ("turn", self.count(op.name) * block.groups + self.number + 1), self.now, self.number
                )
            case "cluster.sum":
                self.now += float(sum_cycles(tile_bytes(op.result), op.attrs["blocks"], rates))
            case _:  # a wait for other blocks, which are taken to be on time
                self.now += rates.latency * (1 + (op.name == "sync.barrier"))

    def stage(self, ring: Op, counter: str, back: int = 0) -> tuple[object, ...]:
        """Which use of which making of the ring a step has come to."""
        return ring, self.taken[ring], self.taken[ring, counter] - back

    def ring_step(self, visit: Visit, price: _Price) -> Process:
        block, rates, name, ring = self.block, self.rates, visit.step.name, visit.step.ring
        assert ring
        signals = has_mbarriers(ring)  # other rings rely on the block's barriers
        fill = block.fills.get(stage := self.stage(ring, "ring.commit" if name == "ring.acquire" else name))
        match name:
            case "ring.new" if not ring.attrs.get("producer"):
                self.taken[ring] += 1
                for counter in ("ring.commit", "ring.wait", "ring.release"):
                    self.taken[ring, counter] = 0
            case "ring.acquire" if self.leads:
                if signals and self.taken[ring, "ring.commit"] >= ring.attrs["stages"]:
                    yield from self.wait(
                        ("free", *self.stage(ring, "ring.commit", ring.attrs["stages"])), price
                    )
                self.now += rates.wait * signals
                block.fills[stage] = Fill(visit, self.now)
            case "ring.commit" if self.leads:
                if signals and not fill:  # with mbarriers, an iteration that loads nothing takes no stage
                    return
                block.give(("full", *stage), fill.landed if fill else self.now, self.number)
            case "ring.wait":
                yield from self.wait(("full", *stage), price)
                self.now += rates.wait * signals
                if (fill := block.fills.get(stage)) and fill.used is None:
                    fill.used = self.now
            case "ring.release" if fill:
                self.now += rates.release * signals
                yield self.now
                fill.releases += 1
                if fill.releases == block.groups:
                    fill.freed = self.now
                    block.give(("free", *stage), self.now, self.number)
        self.taken[ring, name] += 1
