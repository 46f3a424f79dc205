"""The data behind the Pipeline tab, which static/tabs/pipeline.js draws."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tileexplore.analysis.time.timeline.idle import Idle, busy_share, idle_causes
from tileexplore.records import WAITS, Timeline, Track
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data
from tileexplore.views.words import counted

# The kinds of track, from the top, and what the page calls each.
_LANES = {"producer": "producer", "copy": "copy", "stage": "slot", "compute": "compute", "tensor": "tensor"}
_SHOWN_ITERATIONS = 4
# What the tensor cores are idle for.
_IDLE = {kind: f"the warps wait for {what}" for kind, what in WAITS.items()} | {
    "start": "the block starts and its first loads arrive",
    "epilogue": "the warps finish a tile and store it",
    "operands": "operands are read from shared memory",
    "issue": "the warps issue instructions and pass barriers",
    "work": "the warps work on {label}",
    "wait full": "the warps wait for a stage of {label} to fill",
    "wait free": "the warps wait for a stage of {label} to be freed",
}


def pipeline_data(timelines: Iterable[Timeline], places: Places) -> Data:
    return {"waits": WAITS, "timelines": [timeline_data(timeline, places) for timeline in timelines]}


def timeline_data(timeline: Timeline, places: Places) -> Data:
    """`advice` and `switches` are for a report that knows which settings bear on it."""
    return {
        "name": timeline.function,
        "origin": timeline.origin,
        "title": timeline.origin,
        "cycles": round(timeline.cycles),
        "busy": round(busy_share(timeline), 3),
        "idle": [_idle(idle, places) for idle in idle_causes(timeline)[:3] if idle.share >= 0.005],
        "advice": None,
        "switches": {},
        "rings": [
            {"tiles": r.tiles, "copy": r.copy, "stages": r.stages, "bytes": r.stage_bytes}
            for r in timeline.rings
        ],
        "windows": _windows(timeline),
        "notes": list(timeline.notes),
        **_bars(timeline, places),
    }


def _bars(timeline: Timeline, places: Places) -> Data:
    """Each track is a lane, and each span a bar: [lane, look, gap, length, tile, iteration, its cause].

    The gap is from the end of the lane's last bar. Unlike starts, gaps repeat, and so a page can pack them.
    """
    kinds, rings = list(_LANES), {ring.name: k for k, ring in enumerate(timeline.rings)}
    tracks = sorted(
        {span.track for span in timeline.spans},
        key=lambda track: (kinds.index(track.kind), rings.get(track.name, 0), track.number, track.name),
    )
    lanes = {track: k for k, track in enumerate(tracks)}
    spans = sorted(timeline.spans, key=lambda span: lanes[span.track])
    positions = {span: k for k, span in enumerate(spans)}
    looks: dict[tuple[Any, ...], int] = {}
    bars, ends = [], [0] * len(tracks)
    for span in spans:
        lane, start, end = lanes[span.track], round(span.start), round(span.end)
        look = looks.setdefault((span.kind, span.label, span.locs), len(looks))
        cause = positions.get(span.cause) if span.cause else None
        bars.append([lane, look, start - ends[lane], end - start, span.tile, span.iteration, cause])
        ends[lane] = end
    return {
        "lanes": [{"kind": _LANES[track.kind], "name": _track_name(track, timeline)} for track in tracks],
        "looks": [
            {"kind": kind, "label": label, "places": [place for loc in locs for place in places.of(loc)]}
            for kind, label, locs in looks
        ],
        "bars": bars,
    }


def _track_name(track: Track, timeline: Timeline) -> list[str]:
    """What the track belongs to, and which of its tracks it is."""
    if track.kind == "stage":
        (ring,) = (ring for ring in timeline.rings if ring.name == track.name)
        return [", ".join(ring.tiles), f"stage {track.number}"]
    if track.kind == "copy":
        return ["copy engine" if track.name == "tma" else track.name, ""]
    if track.kind == "tensor":
        return ["tensor cores", f"wg {track.number}" if timeline.groups > 1 else ""]
    if track.kind == "compute" and timeline.groups > 1:
        return [f"warpgroup {track.number}", ""]
    return [counted(timeline.warps, "warp") if track.kind == "compute" else "producer", ""]


def _windows(timeline: Timeline) -> list[Data]:
    """Stretches that are worth a look. The first to say `opens` is shown first."""
    whole = {"name": "All", "span": [0, round(timeline.cycles)]}
    by_iteration: dict[int | None, float] = {}
    first = [span for span in timeline.spans if span.kind == "mma" and not span.tile]
    for span in first:
        by_iteration.setdefault(span.iteration, span.start)
    starts = sorted(by_iteration.values())
    if len(starts) <= 2 * _SHOWN_ITERATIONS:
        return [whole]
    middle = len(starts) // 2
    resumed = next((span.end for span in timeline.spans if span.kind == "mma" and span.tile), None)
    end = timeline.cycles if resumed is None else 2 * resumed - max(span.end for span in first)
    windows = {
        "Start": (0, starts[_SHOWN_ITERATIONS]),
        "Mid-loop": (starts[middle], starts[middle + _SHOWN_ITERATIONS]),
        "End" if resumed is None else "Next tile": (starts[-_SHOWN_ITERATIONS], min(end, timeline.cycles)),
    }
    named = [{"name": name, "span": [round(a), round(b)]} for name, (a, b) in windows.items()]
    return [named[0], named[1] | {"opens": True}, named[2], whole]


def _idle(idle: Idle, places: Places) -> Data:
    span = idle.span
    return {
        "share": round(idle.share, 3),
        "text": _IDLE[idle.kind].format(label=span and span.label),
        "places": places.of(span.locs[0]) if span and span.locs else [],
    }
