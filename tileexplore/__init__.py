"""Write a GPU tile kernel, see what the compiler makes of it, and tune it.

The packages form layers, which docs/architecture.md lists. Names load on first use,
so that importing the package costs next to nothing.
"""

import importlib.util
import sys
from typing import TYPE_CHECKING, Any

# `show` and `explore` are not listed here: the library's kernels import this file, and lie below the views.
if TYPE_CHECKING:
    from tileexplore import hardware, kernels, layout  # noqa: F401
    from tileexplore.dtypes import (  # noqa: F401
        bfloat16,
        bool,
        float8_e4m3fn,
        float8_e5m2,
        float16,
        float32,
        float64,
        int8,
        int16,
        int32,
        int64,
        uint8,
        uint16,
        uint32,
        uint64,
    )
    from tileexplore.errors import (  # noqa: F401
        ArgumentError,
        CompileError,
        DeviceError,
        SimulationError,
        TileError,
    )
    from tileexplore.lang import *  # noqa: F403
    from tileexplore.runtime.arguments.spec import spec  # noqa: F401
    from tileexplore.runtime.kernel import kernel  # noqa: F401
    from tileexplore.runtime.torch_ops import torch_op  # noqa: F401

__version__ = "0.1.0"

_PACKAGES = ("bench", "distributed", "hardware", "kernels", "layout")
_EXPORTS = {
    "dtypes": "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "float16 bfloat16 float32 float64 float8_e4m3fn float8_e5m2",
    "errors": "TileError CompileError ArgumentError SimulationError DeviceError",
    "runtime.kernel": "kernel",
    "runtime.arguments.spec": "spec",
    "runtime.replay.replay": "replay",
    "runtime.torch_ops": "torch_op",
    "foreign.triton.kernel": "from_triton",
    "foreign.triton.capture": "capture",
    "foreign.cuda.kernel": "from_cuda",
    "foreign.ptx": "from_ptx",
    "views.show": "show",
    "views.explorer": "explore",
    "views.sweep": "sweep",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
# What a public method needs from a layer above its own, and so cannot import. It asks this module for the
# name when it is called, as `layout` does for `show`.
_UPWARD = {
    "_autotune": "bench.tuning.autotune",
    "_trace": "bench.tracing.run",
    "_trace_view": "views.explorer.trace_view",
    "_results_view": "views.sweep.plots",
}


def _load(module: str) -> Any:
    return importlib.import_module(f"{__name__}.{module}")


def __getattr__(name: str) -> Any:
    if name == "__all__":
        # A star import must not replace Python's own `bool`, `max` and `sum` by surprise.
        builtins = importlib.import_module("builtins")
        return [public for public in __dir__() if not hasattr(builtins, public)]
    if name in _PACKAGES:
        return _load(name)
    if name in _UPWARD:
        return getattr(_load(_UPWARD[name]), name.removeprefix("_"))
    if name in _HOMES:
        found = getattr(_load(_HOMES[name]), name)
    elif name == "load_ipython_extension":
        found = _load("extension").load_ipython_extension
    elif name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # `from tileexplore import dtypes` asks here first, and must not start to load the compiler.
    elif not importlib.util.find_spec(f"{__name__}.{name}") and name in _load("lang").__all__:
        found = getattr(_load("lang"), name)
    else:
        hint = _load("lang.hints").for_function(name) if f"{__name__}.lang" in sys.modules else ""
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{hint}")
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    return sorted([*_PACKAGES, *_HOMES, *_load("lang").__all__])
