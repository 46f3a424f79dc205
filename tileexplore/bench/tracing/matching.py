"""Which compilation a trace is of, and the traces that come with the package."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tileexplore.analysis.reports import Reports
from tileexplore.bench.recorded import problem_identity
from tileexplore.bench.tracing.trace import Trace, load_trace
from tileexplore.errors import ArgumentError
from tileexplore.ir.host import Placement
from tileexplore.lang.forms import regroup
from tileexplore.records import Ring
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.compiled import CompiledKernel

FOLDER = Path(__file__).with_name("recorded")  # NAME-IDENTITY.json, which benchmarks/traces.py writes


def configuration(compiled: CompiledKernel, arguments: Sequence[Any]) -> str:
    """What `problem_identity` stands for, in words."""

    def text(argument: Any, parameter: Any) -> str:
        if isinstance(argument, Placement):
            return f"{'x'.join(map(str, argument.shape))}:{parameter.type.dtype}"
        return f"{np.asarray(argument).item():.6g}"

    options = {name: value for name, value in vars(compiled.options).items() if value not in (None, "auto")}
    settings = (f"{name}={value!r:.40}" for name, value in {**compiled.constants, **options}.items())
    given = regroup([each.form for each in compiled.parameters], map(text, arguments, compiled.parameters))
    words = (str(each).replace("'", "") for each in given)  # a tuple quotes its items
    return f"{compiled.source.name}({', '.join([*words, *settings])})"


def is_scheduled_alike(trace: Trace, reports: Reports) -> bool:
    """An identity leaves out the compiler's own choices, which another release may make differently."""

    def shape(ring: Ring) -> tuple[Any, ...]:
        return ring.copy, ring.stages, ring.stage_bytes

    warps = {function.attrs["name"]: function.attrs["warps"] for function in reports.functions}
    return all(
        warps.get(launch.function) == launch.warps
        and list(map(shape, launch.rings))
        == [shape(r) for r in reports.timelines if r.function == launch.function]
        for launch in trace.launches
    )


def recorded_as(identity: str) -> Trace | None:
    return next(map(_recorded, FOLDER.glob(f"*-{identity}.json")), None)


@functools.cache
def _recorded(path: Path) -> Trace:
    return replace(load_trace(path), is_recorded=True)


def recorded_trace(compiled: CompiledKernel) -> Trace:
    """The trace of this compilation that comes with tileexplore. If there is none, the error lists them."""
    with pointing_at_caller():
        if not isinstance(compiled, CompiledKernel):
            raise ArgumentError(f"expected what `kernel.compile` gives, got {type(compiled).__name__}")
        trace = recorded_as(problem_identity(compiled, compiled.analysis.arguments))
        if trace is None or not is_scheduled_alike(trace, compiled.analysis):
            known = "".join(f"\n  {_recorded(path).configuration}" for path in sorted(FOLDER.glob("*.json")))
            wanted = configuration(compiled, compiled.analysis.arguments)
            raise ArgumentError(f"no trace is recorded of {wanted}. These are, for sm_90:{known}")
        return trace
