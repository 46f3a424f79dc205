"""Finds the trace of the configuration on show, and the prediction to draw beside each of its blocks."""

from __future__ import annotations

from collections.abc import Mapping

from tileexplore.analysis.time.timeline.drawing import block_timeline
from tileexplore.bench.recorded import problem_identity
from tileexplore.bench.tracing.matching import configuration, is_scheduled_alike, recorded_as
from tileexplore.bench.tracing.trace import Trace
from tileexplore.errors import ArgumentError
from tileexplore.records import Timeline
from tileexplore.views.explorer.native.kernel import TileKernel


def trace_of(kernel: TileKernel, traces: Mapping[str, Trace]) -> Trace | None:
    """The user's, or else a recorded one. Its lines are those of the kernel's own sources."""
    if not kernel.functions:
        return None
    identity = problem_identity(kernel.compiled(), kernel.analysis.arguments)
    found = filter(None, [traces.get(identity), recorded_as(identity)])
    return next(
        (each.on(kernel.sources()) for each in found if is_scheduled_alike(each, kernel.analysis)), None
    )


def check_traces(kernel: object, traces: Mapping[str, Trace], may_move: bool) -> None:
    """If the call lists values, a trace may be of any of their configurations."""
    if not isinstance(kernel, TileKernel):
        raise ArgumentError("trace= is for tile kernels: no other can be traced")
    for other in (each for each in traces.values() if each.kernel != kernel.name):
        raise ArgumentError(f"that trace is of {other.kernel}, and not of {kernel.name}")
    if may_move or not kernel.functions:
        return
    compiled, arguments = kernel.compiled(), kernel.analysis.arguments
    if (trace := traces.get(problem_identity(compiled, arguments))) is None:
        given = "".join(f"\n  traced: {each.configuration or each.kernel}" for each in traces.values())
        raise ArgumentError(
            "that trace is of other sizes, strides, settings or source. `trace.show()` draws it by itself."
            f"{given}\n  here:   {configuration(compiled, arguments)}"
        )
    if not is_scheduled_alike(trace, kernel.analysis):
        raise ArgumentError(
            "that trace has other warps or stages than this tileexplore gives the kernel. Trace it again, or "
            "draw it by itself with `trace.show()`"
        )


def prediction(kernel: TileKernel, function: str, block: int) -> list[Timeline]:
    """Of that block, if the model gives it anything to do."""
    launched = kernel.analysis.ledger.launched.values()
    found = (own for own in launched if own.function.attrs["name"] == function and block < own.tiles)
    return [block_timeline(kernel.analysis, own, block) for own in found]
