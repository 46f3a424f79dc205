"""The data behind the Pipeline tab, which static/tabs/pipeline.js draws."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.memory.shared_map import limit_diagnostics
from tileexplore.analysis.time.rates import MODEL_DEVICE, RATES
from tileexplore.analysis.time.timeline.idle import Idle, busy_share, idle_causes
from tileexplore.analysis.time.timeline.model import WAITS, Bar, BlockTimeline, Lane, block_timelines
from tileexplore.analysis.time.timeline.steps import ASSUMED_ITERATIONS, MOST_ITERATIONS
from tileexplore.errors import TileError
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.views.explorer.places import Places
from tileexplore.views.picture import counted
from tileexplore.views.view import Data

SWITCHES = ("specialize", "overlap", "pingpong", "persistent")
_LANE_ORDER = ("producer", "copy", "slot", "compute", "tensor")
_SHOWN_TURNS = 4
_WORTH_TRYING = 0.015  # of the timeline
# What the tensor cores are idle for, and the options that bear on it.
_IDLE = {
    "start": ("the block starts and its first loads arrive", ("persistent",)),
    "epilogue": ("the warps finish a tile and store it", ("persistent",)),
    "operands": ("operands are read from shared memory", ("swizzle",)),
    "issue": ("the warps issue instructions and pass barriers", ("overlap", "specialize")),
    "work": ("the warps work on {label}", ("overlap", "pingpong", "specialize")),
    "wait full": ("the warps wait for a slot of {label} to fill", ("swizzle", "stages", "specialize")),
    "wait free": ("the warps wait for a slot of {label} to be freed", ("specialize", "stages")),
}


def pipeline_data(
    compiled: CompiledKernel, analysis: Analysis, places: Places, labels: Callable[[Data], Data]
) -> Data:
    return {
        "waits": WAITS,
        "timelines": [
            {
                "name": timeline.function.attrs["name"],
                "cycles": round(timeline.cycles),
                "busy": round(busy_share(timeline), 3),
                "idle": [_idle(idle, places) for idle in idle_causes(timeline)[:3] if idle.share >= 0.005],
                "advice": _advice(compiled, analysis, timeline, labels),
                "switches": _switches(compiled, timeline),
                "rings": [
                    {"tiles": r.tiles, "copy": r.copy, "stages": r.stages, "bytes": r.slot_bytes}
                    for r in timeline.rings
                ],
                "windows": _windows(timeline),
                "notes": list(_notes(timeline)),
                **_bars(timeline, places),
            }
            for timeline in block_timelines(analysis)
        ],
    }


def _bars(timeline: BlockTimeline, places: Places) -> Data:
    """A bar is [lane, look, start, end, tile, turn, the position of its cause]."""
    rings = ["", *(ring.ring for ring in timeline.rings)]
    lanes = sorted(
        {bar.lane for bar in timeline.bars},
        key=lambda lane: (_LANE_ORDER.index(lane.kind), rings.index(lane.ring), lane.number),
    )
    positions = {bar: k for k, bar in enumerate(timeline.bars)}
    looks: dict[tuple[Any, ...], int] = {}
    bars = [
        [
            lanes.index(bar.lane),
            looks.setdefault((bar.kind, bar.label, bar.locs), len(looks)),
            round(bar.start),
            round(bar.end),
            bar.tile,
            bar.turn,
            positions.get(bar.cause) if bar.cause else None,
        ]
        for bar in timeline.bars
    ]
    return {
        "lanes": [{"kind": lane.kind, "name": _lane_name(lane, timeline)} for lane in lanes],
        "looks": [
            {"kind": kind, "label": label, "places": [place for loc in locs for place in places.of(loc)]}
            for kind, label, locs in looks
        ],
        "bars": bars,
    }


def _lane_name(lane: Lane, timeline: BlockTimeline) -> list[str]:
    """What the lane belongs to, and which of its lanes it is."""
    if lane.kind == "slot":
        (ring,) = (ring for ring in timeline.rings if ring.ring == lane.ring)
        return [", ".join(ring.tiles), f"slot {lane.number}"]
    if lane.kind == "copy":
        has_tma = any(op.name.startswith("tma.") for op in timeline.function.walk())
        return ["copy engine" if has_tma else "cp.async", ""]
    if lane.kind == "tensor":
        return ["tensor cores", f"wg {lane.number}" if timeline.groups > 1 else ""]
    if lane.kind == "compute" and timeline.groups > 1:
        return [f"warpgroup {lane.number}", ""]
    return [counted(timeline.function.attrs["warps"], "warp") if lane.kind == "compute" else "producer", ""]


def _windows(timeline: BlockTimeline) -> list[Data]:
    """Stretches that are worth a look. The first to say `opens` is shown first."""
    whole = {"name": "All", "span": [0, round(timeline.cycles)]}
    starts: dict[int | None, float] = {}
    first: list[Bar] = [bar for bar in timeline.bars if bar.kind == "mma" and not bar.tile]
    for bar in first:
        starts.setdefault(bar.turn, bar.start)
    turns = sorted(starts.values())
    if len(turns) <= 2 * _SHOWN_TURNS:
        return [whole]
    middle = len(turns) // 2
    resumed = next((bar.end for bar in timeline.bars if bar.kind == "mma" and bar.tile), None)
    end = timeline.cycles if resumed is None else 2 * resumed - max(bar.end for bar in first)
    spans = {
        "Start": (0, turns[_SHOWN_TURNS]),
        "Mid-loop": (turns[middle], turns[middle + _SHOWN_TURNS]),
        "End" if resumed is None else "Next tile": (turns[-_SHOWN_TURNS], min(end, timeline.cycles)),
    }
    named = [{"name": name, "span": [round(a), round(b)]} for name, (a, b) in spans.items()]
    return [named[0], named[1] | {"opens": True}, named[2], whole]


def _idle_cause(kind: str) -> tuple[str, tuple[str, ...]]:
    return _IDLE.get(kind) or (f"the warps wait for {WAITS[kind]}", ())


def _idle(idle: Idle, places: Places) -> Data:
    bar = idle.bar
    return {
        "share": round(idle.share, 3),
        "text": _idle_cause(idle.kind)[0].format(label=bar and bar.label),
        "places": places.of(bar.locs[0]) if bar and bar.locs else [],
    }


def _candidates(compiled: CompiledKernel, timeline: BlockTimeline) -> Iterator[Data]:
    """A switch that the compiler left off itself is not proposed: it may know what one block cannot show."""
    causes = [idle for idle in idle_causes(timeline) if idle.share >= _WORTH_TRYING]
    for name in dict.fromkeys(name for idle in causes for name in _idle_cause(idle.kind)[1]):
        value = getattr(compiled.options, name)
        if name == "stages":
            yield {name: max(ring.stages for ring in timeline.rings) + 1}
        elif value in (False, "none"):
            yield {name: "xor" if name == "swizzle" else True}


def _advice(
    compiled: CompiledKernel, analysis: Analysis, timeline: BlockTimeline, labels: Callable[[Data], Data]
) -> Data | None:
    """The first change that fits and, once compiled and run through the model, helps."""
    for changes in _candidates(compiled, timeline):
        try:
            changed = compiled.variant(changes)
            other = Analysis(changed.lowering, analysis.arguments)
            found = [] if any(limit_diagnostics(other)) else block_timelines(other)
        except TileError:
            continue
        for each in found:
            is_same = each.function.attrs["name"] == timeline.function.attrs["name"]
            if is_same and busy_share(each) >= busy_share(timeline) + _WORTH_TRYING:
                return {
                    "changes": changes,
                    "labels": labels(changes),
                    "busy": round(busy_share(each), 3),
                    "blocks": each.blocks_per_sm if each.blocks_per_sm < timeline.blocks_per_sm else None,
                }
    return None


def _switches(compiled: CompiledKernel, timeline: BlockTimeline) -> dict[str, bool]:
    """Those that are at work here, or that the call has set."""
    ops = list(timeline.function.walk())
    at_work = {
        "specialize": any(op.name == "tile.roles" for op in ops),
        "overlap": any(op.name == "tile.mma_wait" and op.attrs["pending"] for op in ops),
        "pingpong": any(op.name == "tile.take_turn" for op in ops),
        "persistent": any(op.name == "scf.for" and "persistent" in op.attrs for op in ops),
    }
    given = {name: getattr(compiled.options, name) for name in SWITCHES}
    return {name: given[name] is not False for name in SWITCHES if at_work[name] or given[name] is not None}


def _notes(timeline: BlockTimeline) -> Iterator[str]:
    tiles = counted(max(bar.tile for bar in timeline.bars) + 1, "tile")
    yield (
        f"Predicted, not measured: {tiles} of the first block, alone on an SM, at the cost model's rates for "
        f"an {MODEL_DEVICE}. A copy moves {RATES.bytes_per_cycle:.0f} bytes a cycle at most, and lands "
        f"{RATES.latency:.0f} cycles later. Cache misses and stalls between instructions are left out."
    )
    if timeline.blocks_per_sm > 1:
        yield f"An SM holds {timeline.blocks_per_sm} such blocks, which fill each other's gaps."
    if timeline.longest_cut:
        yield (
            f"A loop of {timeline.longest_cut:,} iterations is cut to {MOST_ITERATIONS} or fewer, "
            "from its two ends."
        )
    if timeline.is_guessed:
        yield f"Where data decides, a branch is taken and a loop has {ASSUMED_ITERATIONS} turns."
