"""A trace in the trace-event format, which Perfetto and Chrome's own viewer open."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tileexplore.bench.tracing.launch import TracedLaunch
from tileexplore.bench.tracing.spans import timeline
from tileexplore.records import Track

Event = dict[str, Any]
_LANES = 1000  # for the blocks that one SM holds at once


def document(launches: Sequence[TracedLaunch], device: str) -> dict[str, Any]:
    """Process 0 has each SM's blocks. Each block that was recorded in detail is a process of its own."""
    events = [_name("process", 0, 0, f"{device}: blocks by SM"), *_blocks(launches)]
    details = ((launch, detail) for launch in launches for detail in launch.details)
    for process, (launch, detail) in enumerate(details, 1):
        events.append(_name("process", process, 0, f"{launch.function}, block {detail.block}"))
        began, micro, tracks = launch.starts[detail.block] / 1e3, 1e6 / launch.hertz, dict[Track, int]()
        for span in timeline(launch, detail).spans:
            line = f"{span.locs[0].line}: {span.locs[0].text.strip()}" if span.locs else None
            about = {
                "line": line,
                "tile": span.tile,
                "iteration": span.iteration,
                "cycles": round(span.end - span.start),
            }
            start, end = (began + each * micro for each in (span.start, span.end))
            thread = tracks.setdefault(span.track, len(tracks))
            events.append(
                _slice(f"{span.kind} {span.label}".strip(), process, thread, start, end) | {"args": about}
            )
        events += [_name("thread", process, thread, _track_name(track)) for track, thread in tracks.items()]
    return {"traceEvents": events, "displayTimeUnit": "ns"}


def _blocks(launches: Sequence[TracedLaunch]) -> Iterator[Event]:
    """Slices of one thread must not overlap, so an SM has one for each block that it holds at a time."""
    lanes: dict[int, list[tuple[int, int]]] = defaultdict(list)  # when each is free again
    for launch in launches:
        for start, end, sm, block in sorted(
            zip(launch.starts, launch.ends, launch.sms, range(len(launch.sms)), strict=True)
        ):
            if lanes[sm] and lanes[sm][0][0] <= start:
                _, lane = heapq.heappop(lanes[sm])
            else:
                lane = len(lanes[sm])
                yield _name("thread", 0, sm * _LANES + lane, f"SM {sm}")
            heapq.heappush(lanes[sm], (end, lane))
            yield _slice(f"{launch.function} {block}", 0, sm * _LANES + lane, start / 1e3, end / 1e3)


def _track_name(track: Track) -> str:
    names = {
        "producer": "producer",
        "compute": "compute warps {}",
        "tensor": "tensor cores, for {} (inferred)",
    }
    return names[track.kind].format(track.number)


def _slice(name: str, process: int, thread: int, start: float, end: float) -> Event:
    start, end = round(start, 3), round(end, 3)
    return {"name": name, "ph": "X", "pid": process, "tid": thread, "ts": start, "dur": round(end - start, 3)}


def _name(of: str, process: int, thread: int, name: str) -> Event:
    return {"name": f"{of}_name", "ph": "M", "pid": process, "tid": thread, "args": {"name": name}}
