"""Predicts when each role, unit and ring stage of one block does what, with an SM to itself.

The order of steps and what each waits for come from Tile IR, and their lengths from the cost model's rates.
Warpgroups share the tensor cores and the schedulers equally. Each has one wgmma running at a time. Copies
take the copy engine in order, and a load lands one latency later.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tileexplore.analysis.reports import Reports
from tileexplore.analysis.time.rates import MODEL_DEVICE, RATES, Rates
from tileexplore.analysis.time.timeline.clock import Clock, Event, Process, SharedUnit
from tileexplore.analysis.time.timeline.rings import RingOrder
from tileexplore.analysis.time.timeline.steps import ASSUMED_ITERATIONS, MOST_ITERATIONS, Step, Steps
from tileexplore.errors import Location, TileError
from tileexplore.hardware.nvidia.instructions import WARPGROUP
from tileexplore.ir.core import Op
from tileexplore.ir.query.memory import has_mbarriers
from tileexplore.records import Span, Timeline, Track


@dataclass(frozen=True, kw_only=True)
class BlockTimeline(Timeline):
    blocks_per_sm: int
    longest_cut: int  # the iterations of the longest loop that was shortened
    is_guessed: bool  # whether data decides a branch or a loop's length


class _Signal(Event):
    """An event that is the end of a span."""

    span: Span | None = None

    def give(self, span: Span | None) -> None:
        self.span = span
        self.happen()


@dataclass
class _Fill:
    """One use of one stage."""

    full: _Signal = field(default_factory=_Signal)
    free: _Signal = field(default_factory=_Signal)
    copies: list[_Signal] = field(default_factory=list)
    span: Span | None = None  # of its present state
    releases: int = 0


class _Block:
    """What the roles share."""

    def __init__(self, rings: Sequence[RingOrder], groups: int, copies: Track, rates: Rates) -> None:
        self.copies = copies
        self.rings, self.groups, self.rates = {ring.op: ring for ring in rings}, groups, rates
        self.clock = Clock()
        self.tensor_cores, self.schedulers = SharedUnit(self.clock), SharedUnit(self.clock)
        self.spans: list[Span] = []
        self.fills: dict[tuple[Op, int, int], _Fill] = defaultdict(_Fill)  # by ring, making of it, and count
        self.signals: dict[object, _Signal] = defaultdict(_Signal)
        self.arrivals: Counter[int] = Counter()
        self.engine_free = 0.0

    def span(self, track: Track, kind: str, label: str, step: Step, start: float | None = None) -> Span:
        """It ends now, until it is told otherwise."""
        locs, now = tuple(loc for loc, _ in step.locs.most_common() if loc), self.clock.now
        self.spans.append(
            Span(track, kind, label, now if start is None else start, now, step.tile, None, locs)
        )
        if step.ring or kind == "mma":
            self.spans[-1].iteration = step.iteration
        return self.spans[-1]

    def copy(self, step: Step) -> _Signal:
        is_store = step.name == "tma.store"
        span = self.span(self.copies, "store" if is_store else "load", step.words[0], step)
        span.start = max(self.clock.now, self.engine_free)
        span.end = self.engine_free = span.start + step.cycles
        done = _Signal()
        delay = span.end - self.clock.now + (0 if is_store else self.rates.latency)
        self.clock.call_in(delay, lambda: done.give(span if is_store else None))
        return done

    def change(self, fill: _Fill, state: str, locs: Sequence[Location | None]) -> None:
        assert fill.span
        old = fill.span
        old.end = now = self.clock.now
        fill.span = Span(
            old.track, state, old.label, now, now, old.tile, old.iteration, tuple(filter(None, locs))
        )
        self.spans.append(fill.span)

    def land(self, fill: _Fill) -> Process:
        yield from fill.copies
        if filling := fill.span:  # or else nothing was copied: cp.async commits empty groups too
            self.change(fill, "full", filling.locs)
        fill.full.give(filling)


class _Role:
    """The producer, or one warpgroup. The first warpgroup starts the copies that the producer does not."""

    def __init__(self, block: _Block, track: Track) -> None:
        self.block, self.track, self.clock, self.rates = block, track, block.clock, block.rates
        self.leads = track.number == 0
        self.counts: Counter[object] = Counter()
        self.products: list[_Signal] = []
        self.stores: list[_Signal] = []
        self.copies: list[_Signal] = []  # outside any ring
        self.latest: Span | None = None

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
            self.latest = self.block.span(self.track, f"wait {what}", label, step, start)
            self.latest.cause = event.span if isinstance(event, _Signal) else None

    def busy(self, event: Event, kind: str, label: str, step: Step) -> Process:
        start = self.clock.now
        yield event
        self.latest = self.block.span(self.track, kind, label, step, start)

    def step(self, step: Step) -> Process:
        block, clock, rates = self.block, self.clock, self.rates
        match step.name:
            case "work":
                is_producer = self.track.kind == "producer"  # its own results hold it up, not the schedulers
                used = (
                    clock.after(step.cycles)
                    if is_producer
                    else block.schedulers.use(step.cycles / block.groups)
                )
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
            case "tma.load" | "tma.store" | "tile.cp_async" | "tile.cp_gather" if self.leads:
                if step.name.startswith("tma."):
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
                if place := self.count("take") * block.groups + self.track.number:
                    yield from self.wait(block.signals["turn", place], "turn", step)
            case "tile.pass_turn":
                place = self.count("pass") * block.groups + self.track.number
                block.signals["turn", place + 1].give(self.latest)

    def multiply(self, step: Step, done: _Signal, *earlier: _Signal) -> Process:
        yield from earlier
        block, start = self.block, self.clock.now
        yield block.tensor_cores.use(step.cycles / block.groups)
        span = block.span(Track("tensor", self.track.number), "mma", step.words[0], step, start)
        if step.shared_cycles > step.cycles:  # they are starved of operands
            start = self.clock.now
            yield self.clock.after(step.shared_cycles - step.cycles)
            span = block.span(span.track, "operands", step.words[0], step, start)
        done.give(span)

    def fill(self, ring: Op, counter: str, back: int = 0) -> _Fill:
        return self.block.fills[ring, self.counts[ring], self.counts[ring, counter] - back]

    def ring_step(self, step: Step) -> Process:
        assert step.ring
        block, op, ring = self.block, step.ring, self.block.rings[step.ring]
        name, action = ", ".join(ring.tiles), step.name.removeprefix("ring.")
        if action == "commit" and has_mbarriers(op) and not self.fill(op, action).span:
            return  # with mbarriers, an iteration that loads nothing takes no stage
        match action:
            case "new" if not op.attrs.get("producer"):
                self.counts[op] += 1
                for counter in ("commit", "wait", "release"):
                    self.counts[op, counter] = 0
            case "acquire" if self.leads:
                number = self.counts[op, "commit"]
                if number >= ring.stages and has_mbarriers(op):  # others rely on the block's barriers
                    yield from self.wait(self.fill(op, "commit", ring.stages).free, "free", step, name)
                span = block.span(Track("stage", number % ring.stages, ring.name), "filling", name, step)
                span.locs = tuple(filter(None, ring.fills))
                self.fill(op, "commit").span = span
            case "commit" if self.leads:
                self.clock.spawn(block.land(self.fill(op, action)))
                if ring.copy == "tma" and not op.attrs.get("producer"):
                    yield from self.busy(
                        self.clock.after(self.rates.self_fed_iteration), "issue", "TMA", step
                    )
            case "wait":
                fill = self.fill(op, action)
                yield from self.wait(fill.full, "full", step, name)
                if fill.span and fill.span.kind == "full":
                    block.change(fill, "in use", ring.uses)
            case "release":
                fill = self.fill(op, action)
                fill.releases += 1
                if fill.releases == block.groups:
                    if fill.span:
                        fill.span.end = self.clock.now
                    fill.free.give(fill.span)
            case "drain" if self.counts[op, "commit"] and self.leads:
                yield from self.wait(self.fill(op, "commit", 1).free, "free", step, name)
        self.counts[op, action] += 1


def block_timelines(analysis: Reports, rates: Rates = RATES) -> list[BlockTimeline]:
    """For each function with a ring or tensor-core work that these arguments launch, and give work to."""
    functions = dict.fromkeys(function for function, _ in analysis.ops("ring.new", "tile.mma"))
    traced = (Steps(analysis, function, rates) for function in functions)
    found = [_simulate(steps, analysis, rates) for steps in traced if steps.compute]
    return [timeline for timeline in found if timeline.spans]


def _simulate(steps: Steps, analysis: Reports, rates: Rates) -> BlockTimeline:
    function = steps.function
    rings = [ring for ring in analysis.timelines if ring.function == function.attrs["name"]]
    uses_wgmma = any(step.name == "wgmma" for step in steps.compute)
    uses_tma = any(op.name.startswith("tma.") for op in function.walk())
    copies = Track("copy", name="tma" if uses_tma else "cp.async")
    block = _Block(rings, function.attrs["warps"] // WARPGROUP if uses_wgmma else 1, copies, rates)
    roles = [_Role(block, Track("compute", k)).run(steps.compute) for k in range(block.groups)]
    if not block.clock.run([_Role(block, Track("producer")).run(steps.producer), *roles]):
        raise TileError(f"no timeline can be drawn for {function.attrs['name']}: data decides its ring steps")
    for fill in block.fills.values():
        if fill.span and not fill.free.has_happened:
            fill.span.end = block.clock.now
    spans = sorted((span for span in block.spans if span.end > span.start), key=lambda span: span.start)
    return BlockTimeline(
        function=function.attrs["name"],
        origin="predicted",
        spans=spans,
        cycles=block.clock.now,
        warps=function.attrs["warps"],
        groups=block.groups,
        rings=rings,
        notes=tuple(_notes(steps, 1 + max((span.tile for span in spans), default=0), rates)),
        blocks_per_sm=steps.blocks_per_sm,
        longest_cut=steps.longest_cut,
        is_guessed=steps.is_guessed,
    )


def _notes(steps: Steps, tiles: int, rates: Rates) -> Iterator[str]:
    yield (
        f"Predicted, not measured: {tiles} tile{'s' * (tiles > 1)} of the first block, alone on an SM, at "
        f"the cost model's rates for an {MODEL_DEVICE}. A copy moves {rates.bytes_per_cycle:.0f} bytes a "
        f"cycle at most, and lands {rates.latency:.0f} cycles later. Cache misses and stalls between "
        "instructions are left out."
    )
    if steps.blocks_per_sm > 1:
        yield f"An SM holds {steps.blocks_per_sm} such blocks, which fill each other's gaps."
    if cut := steps.longest_cut:
        yield f"A loop of {cut:,} iterations is cut to {MOST_ITERATIONS} or fewer, from its two ends."
    if steps.is_guessed:
        yield f"Where data decides, a branch is taken and a loop has {ASSUMED_ITERATIONS} iterations."
