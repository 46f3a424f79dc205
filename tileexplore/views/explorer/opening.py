"""`explore`: from the user's call to an `Explorable` and its controls."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tileexplore.analysis.explorable import Explorable, ExplorableKernel
from tileexplore.bench.tracing.trace import Trace
from tileexplore.errors import ArgumentError
from tileexplore.foreign.compiled import CompiledForeign
from tileexplore.foreign.explorable import ForeignExplorable
from tileexplore.foreign.triton.kernel import from_triton, is_triton
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.kernel import Kernel
from tileexplore.views.explorer.controls import check_setting, listed, offered
from tileexplore.views.explorer.explorer import Explorer
from tileexplore.views.explorer.foreign.report import ForeignReport
from tileexplore.views.explorer.names import variable_of
from tileexplore.views.explorer.native.elsewhere import tile_report
from tileexplore.views.explorer.native.kernel import TileKernel, tile_kernel
from tileexplore.views.explorer.native.tracing import check_traces
from tileexplore.views.explorer.report import Depth, report_of
from tileexplore.views.explorer.variants import Variants
from tileexplore.views.show import view_of


def explore(kernel: Any, /, *args: Any, **options: Any) -> Explorer:
    """The explorer of a kernel: its source, findings, IR, layouts, banks, registers, memory and pipeline.

    It takes what a call takes. A tensor may be a `te.spec`, and all may be left out if the parameters are
    annotated or the kernel has been called. A list or a range becomes a control, which starts at its
    first value. With no list there are controls for the tile sizes and the usual options. With
    `reference=`, as `te.replay` takes it, the Values tab shows where the outputs are wrong. With
    `trace=`, one trace or a list, the Pipeline tab draws each beside the prediction of its own configuration.

        te.explore(gemm, a, b, c, BM=[64, 128], stages=range(2, 6), swizzle=["none", "xor"])
    """
    with pointing_at_caller():
        traces = _take_traces(options)
        controls = listed(options)
        keywords = options | {c.name: c.values[0] for c in controls}
        first = _explorable(kernel, args, keywords)
        for control in controls:
            check_setting(first, control.name, control.values)
        variants = Variants(first, traces=traces)
        if traces:
            check_traces(first, variants.traces, may_move=bool(controls))
        redefined = None if isinstance(first, TileKernel) else _redefinitions(kernel, args, keywords)
        if controls:
            return Explorer(variants, controls, redefined=redefined)
        # Nobody asked for these, so a page does not spend a run of NVIDIA's tools on each of their values.
        return Explorer(
            variants, offered(variants.report(variants.first).explorable), Depth.PREDICTED, redefined
        )


def _take_traces(options: dict[str, Any]) -> list[Trace]:
    """Anything else of that name is left for the kernel, which may have such a constant."""
    given = options.get("trace")
    traces: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not traces or not all(isinstance(each, Trace) for each in traces):
        return []
    del options["trace"]
    return traces


def _redefinitions(
    kernel: Any, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Callable[[], Explorable | None]:
    """A kernel from elsewhere is known by its variable. This gives the same call of what that now holds."""
    variable, opened = variable_of(kernel), list[tuple[Any, Explorable]]()

    def redefined() -> Explorable | None:
        if ((now := variable()) is kernel and not opened) or type(now) is not type(kernel):
            return None
        if not opened or opened[0][0] is not now:
            opened[:] = [(now, _explorable(now, args, dict(keywords)))]
        return opened[0][1]

    return redefined


def _explorable(kernel: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Explorable:
    kernel = from_triton(kernel) if is_triton(kernel) else kernel
    if isinstance(kernel, ExplorableKernel):
        return kernel.explorable(*args, **keywords)
    if not isinstance(kernel, Explorable):
        return tile_kernel(kernel, args, keywords)
    if args:
        raise ArgumentError(f"{kernel.name} has its arguments already, so explore takes only its settings")
    for name, value in keywords.items():
        check_setting(kernel, name, [value])
    return kernel.with_settings(keywords)


report_of.register(TileKernel, tile_report)
report_of.register(ForeignExplorable, ForeignReport)
view_of.register(CompiledForeign, explore)
view_of.register(Kernel, explore)
