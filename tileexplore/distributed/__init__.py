"""Kernels that span GPUs: a mesh of ranks, tensors on it, and what a kernel can do to other ranks.

`jobs` starts ranks, as threads in the simulator (`simulated`) or as `processes`. It imports `runtime`, `sim`
and `kernels`, and nothing from `bench` or `views`. Names load on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tileexplore.distributed.failures import JobError  # noqa: F401
    from tileexplore.distributed.jobs import join, launch  # noqa: F401
    from tileexplore.distributed.mesh import Mesh, MeshTensor  # noqa: F401
    from tileexplore.distributed.sharding import spec  # noqa: F401
    from tileexplore.lang.ops.remote import peer, rank, ranks, whole  # noqa: F401
    from tileexplore.lang.ops.signals import (  # noqa: F401
        atomic,
        barrier,
        fence,
        grid_barrier,
        quiet,
        read,
        signal,
        wait,
    )
    from tileexplore.lang.ops.transfers import get, put  # noqa: F401

_EXPORTS = {
    "distributed.jobs": "launch join",
    "distributed.mesh": "Mesh MeshTensor",
    "distributed.sharding": "spec",
    "distributed.failures": "JobError",
    "lang.ops.remote": "rank ranks peer whole",
    "lang.ops.transfers": "put get",
    "lang.ops.signals": "signal wait read atomic fence quiet grid_barrier barrier",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

__all__ = ["kernels", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "kernels":
        return importlib.import_module(f"{__name__}.kernels")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = globals()[name] = getattr(importlib.import_module(f"tileexplore.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return sorted(__all__)
