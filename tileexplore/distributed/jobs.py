"""Starts a job, or joins one."""

from __future__ import annotations

import copy
import functools
import importlib.util
import inspect
import math
from collections.abc import Callable
from numbers import Real
from typing import Any

from tileexplore.distributed.arrays import is_torch
from tileexplore.distributed.engine import END
from tileexplore.distributed.mesh import JoinedMesh, Mesh
from tileexplore.distributed.sharding import as_axes, is_whole_number
from tileexplore.errors import ArgumentError, DeviceError, TileError
from tileexplore.lang.meshes import MeshAxes
from tileexplore.lang.source.caller import in_cells
from tileexplore.runtime.arguments.meshes import count_ranks
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.kernel import Kernel
from tileexplore.runtime.process.shipping import Shipped, ship

_DELIVERIES = ("early", "late", "mixed")


def launch(
    function: Callable[..., Any],
    mesh: Any,
    /,
    *args: Any,
    backend: str | None = None,
    seed: int | None = None,
    delivery: str | None = None,
    timeout: float | None = None,
) -> list[Any]:
    """Runs `function(mesh, *args)` once on each rank, and gives the results by rank.

    `mesh` is 4, (2, 2) or dict(row=2, col=2). `backend` is "sim" (simulated ranks in this process), "cuda"
    (a process for each rank, on the GPUs) or "gloo" (processes on the CPU). By default it is "cuda" if torch
    has a GPU, and else "sim". `seed` and `delivery` are for "sim", and choose it: they order the ranks, and
    say whether remote writes land "early", "late" or "mixed".

    The first error on any rank ends all of them, and is raised here with a `rank` attribute. So is a JobError
    if a rank dies, or after `timeout` seconds.
    """
    with pointing_at_caller():
        axes = as_axes(mesh)
        _check_function(function, args)
        _check_settings(seed, delivery, timeout)
        is_seeded = seed is not None or delivery is not None
        if backend is None:
            backend = "cuda" if not is_seeded and _torch_has_gpu() else "sim"
        _check_backend(backend, ("sim", "cuda", "gloo"))
        if is_seeded and backend != "sim":
            raise ArgumentError(f'seed and delivery are for backend="sim", got backend="{backend}"')
        if backend == "sim":
            from tileexplore.distributed.simulated import run_simulated
            from tileexplore.sim.world import World

            world = World(count_ranks(axes), seed=int(seed or 0), delivery=delivery)
            return run_simulated(world, axes, lambda mesh: function(mesh, *_copied(args)), timeout)
        from tileexplore.distributed.supervisor import run_processes

        main = functools.partial(_with_arguments, function, args)
        work = functools.partial(_run_rank, axes, backend, ship(main, "the function, with its arguments,"))
        try:
            return run_processes(work, count_ranks(axes), timeout)
        except TileError as error:
            error.loc = in_cells(error.loc)
            raise


def join(mesh: Any = None, /, *, backend: str | None = None) -> JoinedMesh:
    """Collective. The Mesh of a process that torchrun started, or whose process group is initialised.

    `mesh` is by default one axis of all the processes. `backend` is "cuda" or "gloo": by default the first if
    torch has a GPU. End with `mesh.close()`, or write `with join(...) as mesh:`.
    """
    with pointing_at_caller():
        axes = None if mesh is None else as_axes(mesh)
        if backend is None:
            backend = "cuda" if _torch_has_gpu() else "gloo"
        _check_backend(backend, ("cuda", "gloo"))
        from tileexplore.distributed.processes import connect

        return JoinedMesh(connect(axes, backend))


def _with_arguments(function: Callable[..., Any], args: tuple[Any, ...], mesh: Mesh) -> Any:
    return function(mesh, *args)


def _copied(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """A simulated rank's own, as a process would have. What cannot be copied, such as a lock, is shared."""
    memo: dict[int, Any] = {}

    def copied(value: Any) -> Any:
        try:
            return copy.deepcopy(value.detach() if is_torch(value) and value.grad_fn else value, memo)
        except (TypeError, RuntimeError):
            return value

    return tuple(map(copied, args))


def _run_rank(axes: MeshAxes, backend: str, main: Shipped, folder: str) -> Any:
    """In a rank's own process."""
    from tileexplore.distributed.processes import connect

    engine = connect(axes, backend, folder)
    result = main.unpack()(Mesh(engine))
    engine.barrier(END)  # until then other ranks may use this one's memory
    return result


def _torch_has_gpu() -> bool:
    if driver.why_unavailable() or not importlib.util.find_spec("torch"):
        return False
    return bool(importlib.import_module("torch").cuda.is_available())


def _check_backend(backend: object, known: tuple[str, ...]) -> None:
    if not isinstance(backend, str) or backend not in known:
        raise ArgumentError(f"backend must be one of {', '.join(map(repr, known))}, got {backend!r}")
    if backend == "cuda":
        driver.require_gpu()
    if backend != "sim" and not importlib.util.find_spec("torch"):
        raise DeviceError(f'backend="{backend}" needs torch: pip install torch. backend="sim" does not')


def _check_function(function: Any, args: tuple[Any, ...]) -> None:
    if isinstance(function, Kernel) or not callable(function):
        got = "a kernel: call it from such a function" if callable(function) else type(function).__name__
        raise ArgumentError(f"expected a function of the mesh, which each rank runs, got {got}")
    deferred = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
    if any(is_kind(function) for is_kind in deferred):
        raise ArgumentError("expected a plain function, got one with `yield` or `async`, which would not run")
    try:
        inspect.signature(function).bind(None, *args)
    except TypeError as error:
        raise ArgumentError(
            f"the function must take the mesh and {len(args)} more arguments: {error}"
        ) from None
    except ValueError:  # it has no signature to check
        pass


def _check_settings(seed: object, delivery: object, timeout: object) -> None:
    if seed is not None and not is_whole_number(seed):
        raise ArgumentError(f"seed must be a whole number, got {seed!r}")
    if delivery is not None and not (isinstance(delivery, str) and delivery in _DELIVERIES):
        raise ArgumentError(f"delivery must be 'early', 'late' or 'mixed', got {delivery!r}")
    is_number = isinstance(timeout, Real) and not isinstance(timeout, bool) and 0 < float(timeout) < math.inf
    if timeout is not None and not is_number:
        raise ArgumentError(f"timeout must be a number of seconds above 0, or None, got {timeout!r}")
