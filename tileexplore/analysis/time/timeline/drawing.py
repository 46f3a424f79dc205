"""A block's predicted run as a `Timeline`: spans for its roles, its units and its rings' stages."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from tileexplore.analysis.reports import Reports
from tileexplore.analysis.time.labels import describe
from tileexplore.analysis.time.rates import FITTED_GPUS
from tileexplore.analysis.time.timeline.crowding import crowding_of
from tileexplore.analysis.time.timeline.model import Block, Stretch
from tileexplore.analysis.time.timeline.rings import RingOrder
from tileexplore.analysis.time.timeline.steps import Program, Step
from tileexplore.analysis.time.work import Launched
from tileexplore.errors import Location
from tileexplore.ir.core import Op
from tileexplore.ir.ops.tile import WAIT_KINDS
from tileexplore.records import Span, Timeline, Track

SHOWN_ITERATIONS = 64


@dataclass(frozen=True, kw_only=True)
class BlockTimeline(Timeline):
    blocks_per_sm: int
    longest_cut: int  # the iterations of the longest loop that was shortened
    is_guessed: bool  # whether data that is not known decides a branch or a loop's length


def span_kind(step: Step) -> str:
    if step.name in ("work", "fetch"):
        return "wait load" if step.name == "fetch" else "work"
    return WAIT_KINDS.get(step.name, "issue")


def block_timeline(reports: Reports, own: Launched, first: int = 0) -> BlockTimeline:
    """Of the block that takes tile number `first`, and of its next tile if it is persistent."""
    resident = own.blocks_per_sm * own.gpu.sms
    tiles = [first, first + resident] if first + resident < own.tiles else [first]
    program = Program(own.control, tiles, reports.run_ahead, SHOWN_ITERATIONS)
    block = Block(program, own.step_counts(program), own.gpu, own.rates, crowding_of(own))
    rings = [ring for ring in reports.timelines if ring.function == own.function.attrs["name"]]
    cold = own.rates.cold_start * (first < resident)
    spans = [span for span in _Drawing(own, block, rings).spans() if span.end > span.start]
    for span in spans:
        span.start, span.end = span.start + cold, span.end + cold
    return BlockTimeline(
        function=own.function.attrs["name"],
        origin="predicted",
        spans=sorted(spans, key=lambda span: span.start),
        cycles=block.end + cold,
        hertz=float(own.times.hertz),
        block=first,
        warps=own.function.attrs["warps"],
        groups=block.groups,
        rings=rings,
        notes=tuple(_notes(own, program, 1 + max((span.tile for span in spans), default=0))),
        blocks_per_sm=own.blocks_per_sm,
        longest_cut=program.longest_cut,
        is_guessed=bool(own.control.guessed),
    )


class _Drawing:
    def __init__(self, own: Launched, block: Block, rings: Sequence[RingOrder]) -> None:
        self.block, self.rings = block, {ring.op: ring for ring in rings}
        self.about = cache(lambda step: describe(own, rings, step.ops))
        self.copy = "tma" if any(op.name.startswith("tma.") for op in own.function.walk()) else "cp.async"

    def span(self, track: Track, kind: str, label: str, stretch: Stretch) -> Span:
        visit = stretch.visit
        iteration = visit.iteration if visit.step.ring or kind == "mma" else None
        lines = tuple(self.about(visit.step).lines)
        return Span(track, kind, label, stretch.start, stretch.end, visit.tile, iteration, lines)

    def spans(self) -> Iterator[Span]:
        block, ended = self.block, dict[object, Span]()  # by event, the span whose end it is
        products: dict[int, list[Span]] = {group: [] for group in range(block.groups)}
        for group, stretch in block.products:
            name = self.about(stretch.visit.step).product or "dot"
            products[group].append(self.span(Track("tensor", group), "mma", name, stretch))
            yield products[group][-1]
        for stretch in block.copies:
            (op,), is_store = stretch.visit.step.ops, stretch.visit.step.name == "store"
            name = op.operand("tensor").name or "a tile"
            yield self.span(Track("copy", name=self.copy), "store" if is_store else "load", name, stretch)
        yield from self.stages(ended)
        roles = [list(self.role(number)) for number in range(len(block.roles))]
        for number, spans in enumerate(roles):
            for span, stretch in zip(spans, block.roles[number], strict=True):
                if span.kind == "wait wgmma":
                    span.cause = next((p for p in reversed(products[number]) if p.end <= span.end), None)
                elif stretch.cause:
                    _, role, place = block.events[stretch.cause]
                    earlier = (each for each in reversed(roles[role][: place + 1]) if each.end > each.start)
                    span.cause = ended.get(stretch.cause) or next(earlier, None)
            yield from spans

    def role(self, number: int) -> Iterator[Span]:
        track = Track("producer") if number == self.block.groups else Track("compute", number)
        for stretch in self.block.roles[number]:
            step = stretch.visit.step
            label = "release" if step.name == "ring.release" else self.about(step).text
            yield self.span(track, span_kind(step), label, stretch)

    def stages(self, ended: dict[object, Span]) -> Iterator[Span]:
        for stage, fill in self.block.fills.items():
            assert fill.visit.step.ring
            ring, visit, end = self.rings[fill.visit.step.ring], fill.visit, self.block.end
            number = stage[-1]
            assert isinstance(number, int)
            track, name = Track("stage", number % ring.stages, ring.name), ", ".join(ring.tiles)
            landed = min(max(fill.landed, fill.acquired), end)
            used = max(end if fill.used is None else fill.used, landed)
            for kind, start, stop, locs, event in (
                ("filling", fill.acquired, landed, ring.fills, "full"),
                ("full", landed, used, ring.fills, None),
                ("in use", used, fill.freed or end, ring.uses, "free"),
            ):
                lines: tuple[Location, ...] = tuple(filter(None, locs))
                ended[event, *stage] = span = Span(
                    track, kind, name, start, stop, visit.tile, visit.iteration, lines
                )
                yield span


def _notes(own: Launched, program: Program, tiles: int) -> Iterator[str]:
    fitted = "" if own.gpu.name in FITTED_GPUS else " (the model is not fitted to it)"
    yield (
        f"Predicted: {tiles} tile{'s' * (tiles > 1)} of a block on the {own.gpu.name}{fitted}, "
        "slowed by the other blocks as much as the kernel's predicted time implies."
    )
    if own.blocks_per_sm > 1:
        yield f"An SM holds {own.blocks_per_sm} such blocks, which fill each other's gaps."
    if cut := program.longest_cut:
        yield f"A loop of {cut:,} iterations is cut short, and keeps its two ends."
    yield from guesses(own)


def guesses(own: Launched) -> Iterator[str]:
    for loc, count in own.control.guessed.items():
        where = f"on line {loc.line}" if loc else "in it"
        if isinstance(count, int):
            yield f"Data decides the length of the loop {where}: it is taken to run {count:,} times."
        else:
            yield f"Data decides the branch {where}: its {count} side is taken."


def block_timelines(reports: Reports, found: Mapping[Op, Launched]) -> list[BlockTimeline]:
    """Of the first block of each function that is launched."""
    return [block_timeline(reports, own) for own in found.values()]
