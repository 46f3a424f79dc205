"""The Benchmark tab's data: what is predicted and recorded of a configuration, and its time on the GPU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tileexplore.analysis.verdict import Verdict
from tileexplore.bench import recorded
from tileexplore.bench.baselines import LibraryBaseline
from tileexplore.bench.cases import Method, library_entry, make_case, timing_device
from tileexplore.bench.compiling import assess_analysis
from tileexplore.bench.sweep import Sweep
from tileexplore.bench.tracing.trace import Trace
from tileexplore.errors import ArgumentError
from tileexplore.ir.host import Placement
from tileexplore.lang.forms import regroup
from tileexplore.passes.options import Options
from tileexplore.runtime.arguments.binding import Call, bind
from tileexplore.runtime.arguments.spec import Spec
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.cuda import driver
from tileexplore.views.explorer.native.kernel import TileKernel
from tileexplore.views.explorer.tabs.verdict import predicted_point, timed_point
from tileexplore.views.view import Data

_TIME_LIMIT = 10


def benchmark_data(kernel: TileKernel, verdict: Verdict | None, trace: Trace | None, timed: Data) -> Data:
    """Points on the roofline: the predicted one, then those from a GPU, with the most telling first."""
    known = assess_analysis(kernel.analysis)
    if known.problem or verdict is None:
        return {"error": known.problem or "These arguments launch nothing."}

    def point(origin: str, device: str, seconds: float, baselines: Mapping[str, float]) -> Data:
        others = {name: timed_point(verdict, origin, device, time) for name, time in baselines.items()}
        return timed_point(verdict, origin, device, seconds) | {"baselines": others}

    points = []
    if "seconds" in timed:
        own = point("measured", timed["device"], timed["seconds"], timed["baselines"])
        points.append(own | {"spread": timed["spread"], "method": timed["method"]})
    if trace and (trace.is_recorded or not points):
        own = point("recorded" if trace.is_recorded else "measured", trace.device, trace.plain_seconds, {})
        points.append(
            own | {"method": f"The time {trace.origin} is the untraced kernel's, of {trace.created[:10]}."}
        )
    if record := recorded.find(kernel.compiled(), kernel.analysis.arguments, known):
        own = point("recorded", recorded.document()["device"], *record)
        points.append(own | {"method": f"Recorded on {recorded.origin()}."})
    points.sort(key=lambda each: (each["origin"] != "measured", each["gpu"] != verdict.gpu.name))
    return {"points": [predicted_point(verdict), *points]}


def call_to_measure(
    compiled: CompiledKernel, example: Sequence[Any], arguments: Sequence[Any] | None
) -> Call | str:
    """On the arguments, or else on specs of their shapes; or why nothing can be measured."""
    if reason := driver.why_unavailable():
        return f"Nothing is measured here: {reason}."
    forms = [parameter.form for parameter in compiled.parameters]
    stand_ins = regroup(forms, map(_stand_in, compiled.parameters, example))
    if arguments is None or len(arguments) != len(stand_ins):
        arguments = stand_ins
    call = replace(bind(compiled.source, arguments, {**compiled.constants}), target=compiled.target)
    if call.parameters != compiled.parameters:
        return "To measure this configuration, give te.explore the kernel's arguments."
    return (
        call if timing_device(call) else f"Nothing is measured: this GPU cannot run {compiled.target.name}."
    )


def timed_data(compiled: CompiledKernel, example: Sequence[Any], arguments: Sequence[Any] | None) -> Data:
    """Checks and times in the worker, on copies of the arguments, or else on random data of their shapes."""
    if isinstance(call := call_to_measure(compiled, example, arguments), str):
        return {"why": call}

    def call_with(settings: Data) -> Call:
        """With no settings it is the reference: these constants, with the compiler's own options."""
        options = compiled.options if settings else Options(sync=compiled.options.sync)
        return replace(call, options=options)

    case = make_case(compiled.kernel, call_with, [{"as": "shown"}])
    assert case.device
    entry = library_entry(compiled.kernel)
    baselines = {entry.baseline_name: LibraryBaseline(compiled.source.name)} if entry else {}
    results = Sweep([case], Method(baselines=baselines, time_limit=_TIME_LIMIT), for_tuning=True).run()
    *others, point = results.points
    if not point.timing:
        raise ArgumentError(f"{point.status}: {point.note}")
    return {
        "device": case.device.name,
        "seconds": point.measured,
        "spread": point.timing.spread,
        "baselines": {other.label: other.measured for other in others if other.measured and not other.note},
        "method": results.method.replace("the kernel's defaults", "the compiler's own options"),
    }


def _stand_in(parameter: Any, example: Any) -> Any:
    if isinstance(example, Placement):
        return Spec(example.shape, parameter.type.dtype, example.strides)
    number = np.asarray(example, parameter.type.dtype.dtype)[()]
    return number.item() if parameter.weak else number
