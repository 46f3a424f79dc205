"""Predictions for one compilation, and for the same kernel on meshes of other sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from tileexplore.analysis.mesh.model import predict
from tileexplore.analysis.mesh.trace import Trace
from tileexplore.distributed.sharding import as_axes
from tileexplore.errors import ArgumentError, TileError
from tileexplore.hardware.links import Links
from tileexplore.lang.frontend.graph import build_graph
from tileexplore.lang.meshes import Hidden, MeshAxes
from tileexplore.runtime.arguments.binding import Call
from tileexplore.runtime.arguments.meshes import count_ranks, mesh_text
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.views.mesh.timeline import micro
from tileexplore.views.view import Data
from tileexplore.views.words import shape_text

MOST_RANKS = 256
_DOUBLINGS = range(1, 7)  # 2 to 64 ranks


def axes_of(compiled: CompiledKernel) -> MeshAxes:
    return next((parameter.mesh for parameter in compiled.parameters if parameter.mesh), ())


def trace_of(compiled: CompiledKernel, links: Links) -> Trace:
    if (ranks := count_ranks(axes_of(compiled))) > MOST_RANKS:
        raise ArgumentError(f"the model takes up to {MOST_RANKS} ranks, got {ranks}")
    places = {hidden: place for place, hidden in enumerate(compiled.graph.hidden, len(compiled.parameters))}
    compiled.check_runnable()
    return predict(compiled.analysis, places.get(Hidden("rank")), links)


def figures(trace: Trace) -> Data:
    """Times are in µs. `sent` is the most bytes that leave one rank."""
    if trace.stuck:
        return {"problem": "it is predicted to deadlock"}
    return {
        "time": micro(trace.seconds),
        "serial": micro(trace.without_overlap),
        "alone": micro(trace.alone),
        "communicating": micro(trace.communicating),
        "hidden": None if trace.hidden is None else round(trace.hidden, 3),
        "sent": int(trace.traffic().sum(axis=1).max()),
        "guessed": bool(trace.guesses),
    }


def usual_meshes(axes: MeshAxes) -> list[Any]:
    """Meshes with these axes, of 2 to 64 ranks, written as a user would. A square one stays square."""
    count, names = len(axes), [name for name, _ in axes]
    is_square = len({length for _, length in axes}) == 1
    powers = [power for power in _DOUBLINGS if power % count == 0 or not is_square]
    shapes = [tuple(2 ** ((power + count - 1 - k) // count) for k in range(count)) for power in powers]
    if as_axes([length for _, length in axes]) != axes:
        return [dict(zip(names, shape, strict=True)) for shape in shapes]
    return [shape if count > 1 else shape[0] for shape in shapes]


def scaling_data(
    compiled: CompiledKernel, problem: Callable[[Any], Any], meshes: Any, links: Links, known: Trace
) -> list[Data]:
    """A row for each mesh. One on which the kernel cannot run says why."""
    if not callable(problem):
        raise ArgumentError(
            f"scaling must be a function from a mesh to the kernel's arguments, got {type(problem).__name__}"
        )
    if meshes is None:
        meshes = usual_meshes(axes_of(compiled))
    elif isinstance(meshes, str | Mapping) or not isinstance(meshes, Iterable):
        raise ArgumentError(f"meshes must be a list of meshes, as in [2, 4, 8], got {meshes!r:.80}")
    rows = []
    for axes, mesh in sorted(((as_axes(mesh), mesh) for mesh in meshes), key=lambda m: count_ranks(m[0])):
        row = {"ranks": count_ranks(axes), "mesh": shape_text(length for _, length in axes)}
        call = _checked_call(compiled, problem(mesh), axes)
        try:  # not by `compile`, which would change the kernel's latest compilation
            graph = build_graph(compiled.source, call.parameters, call.constants)
            other = CompiledKernel(compiled.kernel, graph, call, compiled.target)
            is_same = (other.parameters, other.example) == (compiled.parameters, compiled.example)
            rows.append(row | figures(known if is_same else trace_of(other, links)))
        except TileError as error:
            rows.append(row | {"problem": error.message})
    return rows


def _checked_call(compiled: CompiledKernel, arguments: Any, axes: MeshAxes) -> Call:
    if not isinstance(arguments, tuple | list):
        raise ArgumentError(f"scaling must return a tuple of arguments, got {type(arguments).__name__}")
    call = replace(compiled.kernel.bind(arguments, compiled.constants), options=compiled.options)
    actual = next((parameter.mesh for parameter in call.parameters if parameter.mesh), ())
    if [length for _, length in actual] != [length for _, length in axes]:
        raise ArgumentError(
            f"scaling was given the mesh {mesh_text(axes)}, so its tensors must lie on that, "
            f"got {mesh_text(actual) if actual else 'none on a mesh'}"
        )
    return call
