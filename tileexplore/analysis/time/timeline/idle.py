"""How much of a block's timeline the tensor cores work, and what the compute warps do during the rest."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass

from tileexplore.records import Span, Timeline


@dataclass(frozen=True)
class Idle:
    """`kind` is a span's; or "start", up to the first product; or "epilogue", after a tile's last."""

    kind: str
    share: float  # of the whole timeline
    span: Span | None  # its longest stretch


def busy_stretches(timeline: Timeline) -> list[tuple[float, float]]:
    busy: list[tuple[float, float]] = []
    for span in timeline.spans:
        if span.kind == "mma":
            if busy and span.start <= busy[-1][1] + 1e-6:
                busy[-1] = busy[-1][0], max(busy[-1][1], span.end)
            else:
                busy.append((span.start, span.end))
    return busy


def busy_share(timeline: Timeline) -> float:
    return sum(end - start for start, end in busy_stretches(timeline)) / timeline.cycles


def idle_causes(timeline: Timeline) -> list[Idle]:
    """Largest first. Warpgroups count equally, and the shares add up to all that is not busy."""
    if not (busy := busy_stretches(timeline)):
        return []
    gaps = list(zip([end for _, end in busy], [*(s for s, _ in busy[1:]), timeline.cycles], strict=True))
    ends = [end for _, end in gaps]
    last_product = {(span.tile, span.track.number): span.end for span in timeline.spans if span.kind == "mma"}
    cycles: dict[str, float] = defaultdict(float, start=busy[0][0])
    longest: dict[str, tuple[float, Span]] = {}
    for span in timeline.spans:
        idle, k = 0.0, bisect_right(ends, span.start)
        while span.track.kind == "compute" and k < len(gaps) and gaps[k][0] < span.end:
            idle += min(gaps[k][1], span.end) - max(gaps[k][0], span.start)
            k += 1
        if idle:
            is_after = span.start >= last_product.get((span.tile, span.track.number), 0)
            is_starved = span.kind == "wait wgmma" or span.label == "mma.sync"
            kind = "epilogue" if is_after else "operands" if is_starved else span.kind
            cycles[kind] += idle / timeline.groups
            if idle > longest.get(kind, (0,))[0] + 1e-6:
                longest[kind] = idle, span
    # What no span covers: the fixed costs of barriers and drains, and warpgroups that have finished.
    cycles["issue"] += busy[0][0] + sum(end - start for start, end in gaps) - sum(cycles.values())
    found = [
        Idle(kind, total / timeline.cycles, longest[kind][1] if kind in longest else None)
        for kind, total in cycles.items()
    ]
    return sorted(found, key=lambda idle: -idle.share)
