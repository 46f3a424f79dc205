"""How much of a block's timeline the tensor cores work, and what the compute warps do during the rest."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass

from tileexplore.analysis.time.timeline.model import Bar, BlockTimeline


@dataclass(frozen=True)
class Idle:
    """`kind` is a bar's; or "start", up to the first product; or "epilogue", after a tile's last."""

    kind: str
    share: float  # of the whole timeline
    bar: Bar | None  # its longest stretch


def busy_spans(timeline: BlockTimeline) -> list[tuple[float, float]]:
    spans: list[tuple[float, float]] = []
    for bar in timeline.bars:
        if bar.kind == "mma":
            if spans and bar.start <= spans[-1][1] + 1e-6:
                spans[-1] = spans[-1][0], max(spans[-1][1], bar.end)
            else:
                spans.append((bar.start, bar.end))
    return spans


def busy_share(timeline: BlockTimeline) -> float:
    return sum(end - start for start, end in busy_spans(timeline)) / timeline.cycles


def idle_causes(timeline: BlockTimeline) -> list[Idle]:
    """Largest first. Warpgroups count equally, and the shares add up to all that is not busy."""
    if not (spans := busy_spans(timeline)):
        return []
    gaps = list(zip([end for _, end in spans], [*(s for s, _ in spans[1:]), timeline.cycles], strict=True))
    ends = [end for _, end in gaps]
    last_product = {(bar.tile, bar.lane.number): bar.end for bar in timeline.bars if bar.kind == "mma"}
    cycles: dict[str, float] = defaultdict(float, start=spans[0][0])
    longest: dict[str, tuple[float, Bar]] = {}
    for bar in timeline.bars:
        idle, k = 0.0, bisect_right(ends, bar.start)
        while bar.lane.kind == "compute" and k < len(gaps) and gaps[k][0] < bar.end:
            idle += min(gaps[k][1], bar.end) - max(gaps[k][0], bar.start)
            k += 1
        if idle:
            is_after = bar.start >= last_product.get((bar.tile, bar.lane.number), 0)
            is_starved = bar.kind == "wait wgmma" or bar.label == "mma.sync"
            kind = "epilogue" if is_after else "operands" if is_starved else bar.kind
            cycles[kind] += idle / timeline.groups
            if idle > longest.get(kind, (0,))[0] + 1e-6:
                longest[kind] = idle, bar
    # What no bar covers: the fixed costs of barriers and drains, and warpgroups that have finished.
    cycles["issue"] += spans[0][0] + sum(end - start for start, end in gaps) - sum(cycles.values())
    found = [
        Idle(kind, total / timeline.cycles, longest[kind][1] if kind in longest else None)
        for kind, total in cycles.items()
    ]
    return sorted(found, key=lambda idle: -idle.share)
