"""A traced block as a `Timeline`, which the Pipeline tab draws as it does a predicted one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from tileexplore.bench.tracing.launch import Detail, Role, TracedLaunch
from tileexplore.errors import Location
from tileexplore.records import Span, Timeline, Track


def timeline(launch: TracedLaunch, detail: Detail, origin: str = "measured") -> Timeline:
    spans: list[Span] = []
    products: list[tuple[Span, float]] = []
    fills: dict[tuple[str, int], Span] = {}  # the span that issued each of a ring's fills
    for number, role in reversed(list(enumerate(detail.roles))):
        track = Track("producer") if number == launch.groups else Track("compute", number)
        own = list(_role_spans(launch, role, track))
        taken: Counter[object] = Counter()
        for place, (span, label) in enumerate(
            zip(own, map(launch.labels.__getitem__, role.labels), strict=True)
        ):
            if label.ring:
                taken[label.ring, span.kind] += 1
                key = label.ring, taken[label.ring, span.kind]
                if span.kind == "wait free" and place + 1 < len(own):
                    fills.setdefault(key, own[place + 1])
                elif span.kind == "wait full":
                    span.cause = fills.get(key)
            if label.product:
                mma = Span(
                    Track("tensor", number),
                    "mma",
                    label.product,
                    span.start,
                    span.end,
                    span.tile,
                    span.iteration,
                    span.locs,
                )
                products.append((mma, label.tensor_cycles))
        spans += own
    cycles, free = max([1, *(span.end for span in spans)]), 0.0
    for mma, needed in sorted(products, key=lambda product: product[0].start):
        mma.start = min(max(mma.start, free), cycles)
        mma.end = free = min(mma.start + needed, cycles)
        spans.append(mma)
    return Timeline(
        function=launch.function,
        origin="measured",
        spans=sorted((span for span in spans if span.end > span.start), key=lambda span: span.start),
        cycles=cycles,
        hertz=launch.hertz,
        block=detail.block,
        warps=launch.warps,
        groups=launch.groups,
        rings=launch.rings,
        notes=tuple(_notes(launch, detail, origin, bool(products))),
    )


def _role_spans(launch: TracedLaunch, role: Role, track: Track) -> Iterator[Span]:
    """An iteration is counted by its ring's stages, as a prediction's is; with no ring, by its own mark."""
    tile, iteration, taken = 0, None, Counter[object]()
    for number, end, cycles in zip(role.labels, accumulate(role.cycles), role.cycles, strict=True):
        label = launch.labels[number]
        if label.ring or (label.in_loop and not launch.rings):
            key = (label.ring, label.kind) if label.ring else number
            iteration = taken[key]
            taken[key] += 1
        shown = iteration if label.in_loop or label.ring or label.product else None
        yield Span(
            track,
            label.kind,
            label.text,
            end - cycles,
            end,
            tile,
            shown,
            tuple(loc for loc, _ in label.lines),
        )
        if label.ends_tile:
            tile, iteration, taken = tile + 1, None, Counter()


def _notes(launch: TracedLaunch, detail: Detail, origin: str, has_products: bool) -> Iterator[str]:
    yield (
        f"{origin[0].upper()}{origin[1:]}: block {detail.block} of {len(launch.sms):,}, "
        f"at {launch.hertz / 1e9:.2f} GHz. "
        "One thread speaks for each role. A span includes reading the clock, and a plain load's wait "
        "counts as the work that needs it."
    )
    if has_products:
        yield "The tensor cores' bars are inferred: dots run in their order of issue, at the published rate."
    if any(role.is_cut for role in detail.roles):
        yield "The block made more spans than a trace holds, so its later ones are missing."


def shares(launch: TracedLaunch) -> dict[tuple[str, Location | None], float]:
    """Of the recorded compute warps' time, by a span's kind ("mma" for issuing a dot) and its line.

    Where several lines share a span, the time model divides it among them.
    """
    by_label: Any = Counter()
    for role in (role for detail in launch.details for role in detail.roles[: launch.groups]):
        for number, cycles in zip(role.labels, role.cycles, strict=True):
            by_label[number] += cycles
    found: Any = Counter()
    total = by_label.total() or 1
    for number, cycles in by_label.items():
        label = launch.labels[number]
        for loc, share in label.lines or [(None, 1)]:
            found["mma" if label.product else label.kind, loc] += cycles * share / total
    return dict(found.most_common())


def spread(launch: TracedLaunch) -> str:
    blocks, sms = len(launch.sms), len(set(launch.sms))
    return (
        f"{launch.function}: {blocks:,} block{'s' * (blocks > 1)} on {sms} SM{'s' * (sms > 1)} at "
        f"{launch.hertz / 1e9:.2f} GHz. After its last block, the mean SM is idle for "
        f"{launch.idle_share:.0%} of the launch."
    )
