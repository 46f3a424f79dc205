"""Predicts when each role, unit and ring slot of one block does what, with an SM to itself.

The order of steps and what each waits for come from Tile IR, and their lengths from the cost model's rates.
Warpgroups share the tensor cores and the schedulers equally. Each has one wgmma running at a time. Copies
take the copy engine in order, and a load lands one latency later.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.time.rates import RATES, Rates
from tileexplore.analysis.time.timeline.clock import Clock, Event, Process, SharedUnit
from tileexplore.analysis.time.timeline.rings import Timeline
from tileexplore.analysis.time.timeline.steps import Step, Steps
from tileexplore.errors import Location, TileError
from tileexplore.hardware.nvidia.instructions import WARPGROUP
from tileexplore.ir.core import Op


@dataclass(frozen=True)
class Lane:
    kind: str  # "producer", "copy", "slot", "compute" or "tensor"
    number: int = 0  # of the slot or the warpgroup
    ring: str = ""  # its name in the IR


@dataclass(eq=False)
class Bar:
    """In cycles. A role's `kind` is issue, work, or what it waits for: see WAITS. A unit's is load, store,
    mma or operands. A slot's is filling, full or in use. `cause` is the bar whose end ends a wait.
    """

    lane: Lane
    kind: str
    label: str
    start: float
    end: float
    tile: int
    turn: int | None
    locs: tuple[Location, ...]
    cause: Bar | None = None


WAITS = {
    "wait full": "a slot to fill",
    "wait free": "a slot to be freed",
    "wait wgmma": "wgmma to finish",
    "wait turn": "the other warpgroup to pass the turn",
    "wait store": "a TMA store to read its buffer",
    "wait barrier": "the other warps at a barrier",
    "wait load": "a load from global memory",
    "wait blocks": "other blocks",
}


@dataclass(frozen=True)
class BlockTimeline:
    function: Op
    rings: Sequence[Timeline]
    groups: int  # lanes of compute warps
    bars: Sequence[Bar]
    cycles: float
    blocks_per_sm: int
    longest_cut: int
    is_guessed: bool


class _Signal(Event):
    """An event that is the end of a bar."""

    bar: Bar | None = None

    def give(self, bar: Bar | None) -> None:
        self.bar = bar
        self.happen()


@dataclass
class _Fill:
    """One use of one slot."""

    full: _Signal = field(default_factory=_Signal)
    free: _Signal = field(default_factory=_Signal)
    copies: list[_Signal] = field(default_factory=list)
    bar: Bar | None = None  # of its present state
    releases: int = 0


class _Block:
    """What the roles share."""

    def __init__(self, rings: Sequence[Timeline], groups: int, rates: Rates) -> None:
        self.rings, self.groups, self.rates = {ring.op: ring for ring in rings}, groups, rates
        self.clock = Clock()
        self.tensor_cores, self.schedulers = SharedUnit(self.clock), SharedUnit(self.clock)
        self.bars: list[Bar] = []
        self.fills: dict[tuple[Op, int, int], _Fill] = defaultdict(_Fill)  # by ring, making of it, and count
        self.signals: dict[object, _Signal] = defaultdict(_Signal)
        self.arrivals: Counter[int] = Counter()
        self.engine_free = 0.0

    def bar(self, lane: Lane, kind: str, label: str, step: Step, start: float | None = None) -> Bar:
        """It ends now, until it is told otherwise."""
        locs, now = tuple(loc for loc, _ in step.locs.most_common() if loc), self.clock.now
        self.bars.append(Bar(lane, kind, label, now if start is None else start, now, step.tile, None, locs))
        if step.ring or kind == "mma":
            self.bars[-1].turn = step.iteration
        return self.bars[-1]

    def copy(self, step: Step) -> _Signal:
        is_store = step.name == "tma.store"
        bar = self.bar(Lane("copy"), "store" if is_store else "load", step.words[0], step)
        bar.start = max(self.clock.now, self.engine_free)
        bar.end = self.engine_free = bar.start + step.cycles
        done = _Signal()
        delay = bar.end - self.clock.now + (0 if is_store else self.rates.latency)
        self.clock.call_in(delay, lambda: done.give(bar if is_store else None))
        return done

    def change(self, fill: _Fill, state: str, locs: Sequence[Location | None]) -> None:
        assert fill.bar
        old = fill.bar
        old.end = now = self.clock.now
        fill.bar = Bar(old.lane, state, old.label, now, now, old.tile, old.turn, tuple(filter(None, locs)))
        self.bars.append(fill.bar)

    def land(self, fill: _Fill) -> Process:
        yield from fill.copies
        if filling := fill.bar:  # or else nothing was copied: cp.async commits empty groups too
            self.change(fill, "full", filling.locs)
        fill.full.give(filling)


class _Role:
    """The producer, or one warpgroup. The first warpgroup starts the copies that the producer does not."""

    def __init__(self, block: _Block, lane: Lane) -> None:
        self.block, self.lane, self.clock, self.rates = block, lane, block.clock, block.rates
        self.leads = lane.number == 0
        self.counts: Counter[object] = Counter()
        self.products: list[_Signal] = []
        self.stores: list[_Signal] = []
        self.copies: list[_Signal] = []  # outside any ring
        self.latest: Bar | None = None

    def run(self, steps: Sequence[Step]) -> Process:
        yield self.clock.after(self.rates.block)
        for step in steps:
            yield from self.ring_step(step) if step.name.startswith("ring.") else self.step(step)
        for store in self.stores:  # shared memory must outlast them
            yield from self.wait(store, "store", steps[-1])

    def count(self, key: object) -> int:
        self.counts[key] += 1
        return self.counts[key] - 1

    def wait(self, event: Event, what: str, step: Step, label: str = "") -> Process:
        start = self.clock.now
        yield event
        if self.clock.now > start:
            self.latest = self.block.bar(self.lane, f"wait {what}", label, step, start)
            self.latest.cause = event.bar if isinstance(event, _Signal) else None

    def busy(self, event: Event, kind: str, label: str, step: Step) -> Process:
        start = self.clock.now
        yield event
        self.latest = self.block.bar(self.lane, kind, label, step, start)

    def step(self, step: Step) -> Process:
        block, clock, rates = self.block, self.clock, self.rates
        match step.name:
            case "work":
                used = block.schedulers.use(step.cycles / block.groups)
                yield from self.busy(used, "work", ", ".join(step.words) or "arithmetic", step)
            case "wgmma":
                yield from self.busy(clock.after(rates.iteration), "issue", "wgmma", step)
                self.products.append(_Signal())
                clock.spawn(self.multiply(step, *self.products[::-1][:2]))
                for earlier in self.products[-2:-1]:
                    yield from self.wait(earlier, "wgmma", step)
            case "mma.sync":
                clock.spawn(self.multiply(step, done := _Signal()))
                yield from self.busy(done, "issue", "mma.sync", step)
            case "tile.mma_wait":
                for product in self.products[: max(len(self.products) - step.pending, 0)][-1:]:
                    is_drained = not step.pending and not product.has_happened
                    yield from self.wait(product, "wgmma", step)
                    yield clock.after(rates.drain * is_drained)
            case "tma.load" | "tma.store" | "tile.cp_async" if self.leads:
                if step.name != "tile.cp_async":
                    yield from self.busy(clock.after(rates.iteration), "issue", "TMA", step)
                outside = self.stores if step.name == "tma.store" else self.copies
                (self.fill(step.ring, "commit").copies if step.ring else outside).append(block.copy(step))
            case "tma.store_wait":
                for store in self.stores[: max(len(self.stores) - step.pending, 0)][-1:]:
                    yield from self.wait(store, "store", step)
            case "tile.wait":
                for copy in self.copies[-1:]:
                    yield from self.wait(copy, "load", step)
            case "fetch":
                yield from self.wait(clock.after(rates.latency + step.cycles), "load", step, step.words[0])
            case "blocks":
                yield from self.wait(clock.after(rates.latency), "blocks", step)
            case "tile.barrier":
                block.arrivals[number := self.count("barrier")] += 1
                if block.arrivals[number] == block.groups:
                    block.signals[number].give(self.latest)
                yield from self.wait(block.signals[number], "barrier", step)
                yield clock.after(rates.barrier)
            case "tile.take_turn":
                if place := self.count("take") * block.groups + self.lane.number:
                    yield from self.wait(block.signals["turn", place], "turn", step)
            case "tile.pass_turn":
                place = self.count("pass") * block.groups + self.lane.number
                block.signals["turn", place + 1].give(self.latest)

    def multiply(self, step: Step, done: _Signal, *earlier: _Signal) -> Process:
        yield from earlier
        block, start = self.block, self.clock.now
        yield block.tensor_cores.use(step.cycles / block.groups)
        bar = block.bar(Lane("tensor", self.lane.number), "mma", step.words[0], step, start)
        if step.shared_cycles > step.cycles:  # they are starved of operands
            start = self.clock.now
            yield self.clock.after(step.shared_cycles - step.cycles)
            bar = block.bar(bar.lane, "operands", step.words[0], step, start)
        done.give(bar)

    def fill(self, ring: Op, counter: str, back: int = 0) -> _Fill:
        return self.block.fills[ring, self.counts[ring], self.counts[ring, counter] - back]

    def ring_step(self, step: Step) -> Process:
        assert step.ring
        block, op, ring = self.block, step.ring, self.block.rings[step.ring]
        name, action = ", ".join(ring.tiles), step.name.removeprefix("ring.")
        if action == "commit" and ring.copy == "tma" and not self.fill(op, action).bar:
            return  # with TMA, a turn that loads nothing takes no slot
        match action:
            case "new" if not op.attrs.get("producer"):
                self.counts[op] += 1
                for counter in ("commit", "wait", "release"):
                    self.counts[op, counter] = 0
            case "acquire" if self.leads:
                number = self.counts[op, "commit"]
                if number >= ring.stages and ring.copy == "tma":  # cp.async relies on the block's barriers
                    yield from self.wait(self.fill(op, "commit", ring.stages).free, "free", step, name)
                bar = block.bar(Lane("slot", number % ring.stages, ring.ring), "filling", name, step)
                bar.locs = tuple(filter(None, ring.fills))
                self.fill(op, "commit").bar = bar
            case "commit" if self.leads:
                self.clock.spawn(block.land(self.fill(op, action)))
                if ring.copy == "tma" and not op.attrs.get("producer"):
                    yield from self.busy(
                        self.clock.after(self.rates.self_fed_iteration), "issue", "TMA", step
                    )
            case "wait":
                fill = self.fill(op, action)
                yield from self.wait(fill.full, "full", step, name)
                if fill.bar and fill.bar.kind == "full":
                    block.change(fill, "in use", ring.uses)
            case "release":
                fill = self.fill(op, action)
                fill.releases += 1
                if fill.releases == block.groups:
                    if fill.bar:
                        fill.bar.end = self.clock.now
                    fill.free.give(fill.bar)
            case "drain" if self.counts[op, "commit"] and self.leads:
                yield from self.wait(self.fill(op, "commit", 1).free, "free", step, name)
        self.counts[op, action] += 1


def block_timelines(analysis: Analysis, rates: Rates = RATES) -> list[BlockTimeline]:
    """For each function with a ring or tensor-core work that these arguments launch, and give work to."""
    functions = dict.fromkeys(function for function, _ in analysis.ops("ring.new", "tile.mma"))
    traced = (Steps(analysis, function, rates) for function in functions)
    found = [_simulate(steps, analysis, rates) for steps in traced if steps.compute]
    return [timeline for timeline in found if timeline.bars]


def _simulate(steps: Steps, analysis: Analysis, rates: Rates) -> BlockTimeline:
    function = steps.function
    rings = [ring for ring in analysis.timelines if ring.function == function.attrs["name"]]
    uses_wgmma = any(step.name == "wgmma" for step in steps.compute)
    block = _Block(rings, function.attrs["warps"] // WARPGROUP if uses_wgmma else 1, rates)
    roles = [_Role(block, Lane("compute", k)).run(steps.compute) for k in range(block.groups)]
    if not block.clock.run([_Role(block, Lane("producer")).run(steps.producer), *roles]):
        raise TileError(f"no timeline can be drawn for {function.attrs['name']}: data decides its ring steps")
    for fill in block.fills.values():
        if fill.bar and not fill.free.has_happened:
            fill.bar.end = block.clock.now
    bars = sorted((bar for bar in block.bars if bar.end > bar.start), key=lambda bar: bar.start)
    return BlockTimeline(
        function,
        rings,
        block.groups,
        bars,
        block.clock.now,
        steps.blocks_per_sm,
        steps.longest_cut,
        steps.is_guessed,
    )
