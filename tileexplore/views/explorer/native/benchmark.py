"""The Benchmark tab's data: what is predicted and recorded of a configuration, and its time on the GPU."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.time.useful_flops import useful_flops
from tileexplore.bench import recorded
from tileexplore.bench.baselines import LibraryBaseline
from tileexplore.bench.cases import Method, library_entry, make_case
from tileexplore.bench.compiling import assess_analysis
from tileexplore.bench.sweep import Sweep
from tileexplore.errors import ArgumentError
from tileexplore.ir.host import Placement
from tileexplore.lang.forms import regroup
from tileexplore.passes.options import Options
from tileexplore.runtime.arguments.binding import Call, bind
from tileexplore.runtime.arguments.spec import Spec
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.cuda import driver
from tileexplore.views.view import Data

_TIME_LIMIT = 10


def benchmark_data(compiled: CompiledKernel, analysis: Analysis) -> Data:
    """The same on every machine. Times are in seconds."""
    known = assess_analysis(analysis)
    if known.problem:
        return {"error": known.problem}
    record = recorded.find(compiled, analysis.arguments, known)
    flops = known.total("product_flops") and useful_flops(compiled.graph.module, analysis.arguments).products
    moved = known.total("first_bytes")
    return {
        "unit": "TFLOP/s" if flops else "GB/s",
        "amount": flops / 1e12 if flops else moved / 1e9,
        "predicted": float(f"{known.seconds:.3g}"),
        "recorded": record
        and {"seconds": record.seconds, "baselines": record.baselines, "on": recorded.origin()},
    }


def timed_data(compiled: CompiledKernel, example: Sequence[Any], arguments: Sequence[Any] | None) -> Data:
    """Checks and times in the worker, on copies of the arguments, or else on random data of their shapes."""
    if reason := driver.why_unavailable():
        return {"why": f"Nothing is measured here: {reason}."}
    forms = [parameter.form for parameter in compiled.parameters]
    stand_ins = regroup(forms, map(_stand_in, compiled.parameters, example))
    if arguments is None or len(arguments) != len(stand_ins):
        arguments = stand_ins
    call = bind(compiled.source, arguments, {**compiled.constants})
    if call.parameters != compiled.parameters:
        return {"why": "To time this configuration, give te.explore the kernel's arguments."}

    def call_with(settings: Data) -> Call:
        """With no settings it is the reference: these constants, with the compiler's own options."""
        options = compiled.options if settings else Options(sync=compiled.options.sync)
        return replace(call, options=options, target=compiled.target)

    case = make_case(compiled.kernel, call_with, [{"as": "shown"}])
    if case.device is None:
        return {"why": f"Nothing is measured: this GPU cannot run {compiled.target.name}."}
    entry = library_entry(compiled.kernel)
    baselines = {entry.baseline_name: LibraryBaseline(compiled.source.name)} if entry else {}
    results = Sweep([case], Method(baselines=baselines, time_limit=_TIME_LIMIT), for_tuning=True).run()
    *others, point = results.points
    if not point.timing:
        raise ArgumentError(f"{point.status}: {point.note}")
    return {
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
