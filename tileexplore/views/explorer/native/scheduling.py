"""The Pipeline tab's switches, and its advice on which schedule option would keep the tensor cores busier."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.memory.shared_map import limit_diagnostics
from tileexplore.analysis.time.timeline.drawing import BlockTimeline, block_timelines
from tileexplore.analysis.time.timeline.idle import busy_share, idle_causes
from tileexplore.errors import TileError
from tileexplore.passes.options import Options
from tileexplore.records import Timeline
from tileexplore.views.explorer.native.kernel import TileKernel
from tileexplore.views.view import Data

_WORTH_TRYING = 0.015  # of the timeline
# The options that bear on each cause of idle tensor cores.
_REMEDIES = {
    "start": ("persistent",),
    "epilogue": ("persistent",),
    "operands": ("swizzle",),
    "issue": ("overlap", "specialize"),
    "work": ("overlap", "pingpong", "specialize", "swizzle"),
    "wait full": ("swizzle", "stages", "specialize"),
    "wait free": ("specialize", "stages"),
}


def _candidates(options: Options, timeline: Timeline) -> Iterator[Data]:
    """A switch that the compiler left off itself is not proposed: it may know what one block cannot show."""
    causes = [idle for idle in idle_causes(timeline) if idle.share >= _WORTH_TRYING]
    for name in dict.fromkeys(name for idle in causes for name in _REMEDIES.get(idle.kind, ())):
        if name == "stages":
            yield {name: max(ring.stages for ring in timeline.rings) + 1}
        elif getattr(options, name) in (False, "none"):
            yield {name: "xor" if name == "swizzle" else True}


def advice(kernel: TileKernel, timeline: BlockTimeline, labels: Callable[[Data], Data]) -> Data | None:
    """The first change that fits and, once compiled and run through the model, helps."""
    for changes in _candidates(kernel.analysis.options, timeline):
        try:
            other = Analysis(kernel.compiled().variant(changes).lowering, kernel.analysis.arguments)
            found = [] if any(limit_diagnostics(other)) else block_timelines(other, other.ledger.launched)
        except TileError:
            continue
        for each in found:
            if (
                each.function == timeline.function
                and busy_share(each) >= busy_share(timeline) + _WORTH_TRYING
            ):
                return {
                    "changes": changes,
                    "labels": labels(changes),
                    "busy": round(busy_share(each), 3),
                    "blocks": each.blocks_per_sm if each.blocks_per_sm < timeline.blocks_per_sm else None,
                }
    return None


def switches(analysis: Analysis, timeline: Timeline) -> dict[str, bool]:
    """Those that are at work here, or that the call has set."""
    ops = [op for each in analysis.functions if each.attrs["name"] == timeline.function for op in each.walk()]
    at_work = {
        "specialize": any(op.name == "tile.roles" for op in ops),
        "overlap": any(op.name == "tile.mma_wait" and op.attrs["pending"] for op in ops),
        "pingpong": any(op.name == "tile.take_turn" for op in ops),
        "persistent": any(op.name == "scf.for" and "persistent" in op.attrs for op in ops),
    }
    given = {name: getattr(analysis.options, name) for name in at_work}
    return {name: given[name] is not False for name in at_work if at_work[name] or given[name] is not None}
