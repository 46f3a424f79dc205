"""Timing, sweeps and their results. `te.sweep` and `te.kernel.autotune` are built on this package.

`sweep` and `run` take `cases` through `compiling`, `checking/` and `worker/`, and give `results`. `tuning/`
picks and keeps winners. It imports `runtime`, `kernels` and `sim`, and no view.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tileexplore.bench.compare import compare_results
    from tileexplore.bench.results import load
    from tileexplore.bench.timing import time_interleaved
    from tileexplore.bench.tracing.matching import recorded_trace
    from tileexplore.bench.tracing.trace import Trace, load_trace

__all__ = ["Trace", "compare_results", "load", "load_trace", "recorded_trace", "time_interleaved"]
_HOMES = {
    "compare_results": "compare",
    "load": "results",
    "time_interleaved": "timing",
    "Trace": "tracing.trace",
    "load_trace": "tracing.trace",
    "recorded_trace": "tracing.matching",
}


def __getattr__(name: str) -> Any:
    """Names load on first use, since each worker process imports this package too."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
