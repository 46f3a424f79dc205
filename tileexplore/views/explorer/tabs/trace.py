"""A measured trace as plain data: what it says of the whole run, and every block on its SM."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tileexplore.bench.tracing import spans
from tileexplore.bench.tracing.launch import Detail, TracedLaunch
from tileexplore.bench.tracing.trace import Trace
from tileexplore.views.explorer.places import Places
from tileexplore.views.explorer.tabs.pipeline import timeline_data
from tileexplore.views.explorer.tabs.verdict import heat_data
from tileexplore.views.view import Data

MOST_BARS = 2500  # of the chart. Beyond that a bar stands for a run of an SM's blocks


def details(trace: Trace) -> list[tuple[TracedLaunch, Detail]]:
    """The blocks that were recorded span by span."""
    return [(launch, detail) for launch in trace.launches for detail in launch.details]


def trace_data(trace: Trace, places: Places) -> Data:
    return {
        "origin": trace.origin,
        "isRecorded": trace.is_recorded,
        "headline": trace.headline,
        "heat": heat_data(trace.lines(), places),
        "blocks": [
            {"launch": number, "name": launch.function, "block": each.block, "sm": launch.sms[each.block]}
            for number, launch in enumerate(trace.launches)
            for each in launch.details
        ],
    }


def block_data(trace: Trace, number: int, places: Places) -> Data:
    """The timeline of one of `details`."""
    timeline = spans.timeline(*details(trace)[number], trace.origin)
    return timeline_data(timeline, places) | {"title": trace.origin, "isInferred": True}


def sms_data(trace: Trace) -> Data:
    """A bar is [row, start, length, launch, its first block, its count of blocks], in nanoseconds."""
    sms = sorted({sm for launch in trace.launches for sm in launch.sms})
    rows = {sm: row for row, sm in enumerate(sms)}
    run = -(-sum(len(launch.sms) for launch in trace.launches) // MOST_BARS)
    return {
        "sms": sms,
        "end": max(max(launch.ends) for launch in trace.launches),
        "run": run,
        "launches": [{"name": each.function, "text": spans.spread(each)} for each in trace.launches],
        "bars": [
            [rows[sm], start, end - start, number, blocks[0], len(blocks)]
            for number, launch in enumerate(trace.launches)
            for sm, start, end, blocks in _runs(launch, run)
        ],
        "recorded": [
            [rows[launch.sms[b]], launch.starts[b], launch.ends[b] - launch.starts[b], number, b, 1]
            for number, launch in enumerate(trace.launches)
            for b in (each.block for each in launch.details)
        ],
    }


def _runs(launch: TracedLaunch, length: int) -> Iterator[tuple[int, int, int, list[int]]]:
    by_sm = defaultdict(list)
    for block in sorted(range(len(launch.sms)), key=launch.starts.__getitem__):
        by_sm[launch.sms[block]].append(block)
    for sm, blocks in sorted(by_sm.items()):
        for run in (blocks[k : k + length] for k in range(0, len(blocks), length)):
            yield sm, launch.starts[run[0]], max(launch.ends[block] for block in run), run
