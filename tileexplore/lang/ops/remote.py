"""Ranks, and the tensors of other ranks."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import Any

from tileexplore.errors import CompileError
from tileexplore.ir.core import Value
from tileexplore.lang.context import builder, distributed
from tileexplore.lang.meshes import MeshState
from tileexplore.lang.ops.arithmetic import where
from tileexplore.lang.ops.memory import as_unsliced
from tileexplore.lang.promotion import as_index
from tileexplore.lang.values import Tensor, describe, is_int, wrap


def current_mesh(what: str) -> MeshState:
    if (mesh := builder().mesh) is None:
        raise CompileError(
            f"{what} needs a mesh, which a kernel learns from its arguments, but none is symmetric or "
            "sharded. Make one with mesh.symmetric or mesh.shard, or describe it with te.distributed.spec"
        )
    return mesh


def _mesh_axis(mesh: MeshState, axis: Any) -> int:
    names = [name for name, _ in mesh.axes]
    if isinstance(axis, str) and axis in names:
        return names.index(axis)
    if is_int(axis) and -len(names) <= axis < len(names):
        return int(axis) % len(names)
    known = ", ".join(f"{name!r} or {number}" for number, name in enumerate(names))
    raise CompileError(f"the mesh's axes are {known}; got {describe(axis)}")


@distributed
def rank(axis: Any = None) -> Any:
    """This rank's number; or its coordinate on one axis of the mesh, given by name or number."""
    mesh = current_mesh("te.distributed.rank")
    number = wrap(mesh.rank(), weak=True)
    if axis is None:
        return number % mesh.size  # which tells the compiler its range
    position = _mesh_axis(mesh, axis)
    return number % mesh.size // prod(mesh.shape[position + 1 :]) % mesh.shape[position]


@distributed
def ranks(axis: Any = None) -> int:
    """The number of ranks, or the length of one axis of the mesh. It is known at compile time."""
    mesh = current_mesh("te.distributed.ranks")
    return mesh.size if axis is None else mesh.shape[_mesh_axis(mesh, axis)]


def _rank_number(mesh: MeshState, given: Any) -> Value:
    """-1 for coordinates outside the mesh."""
    is_coordinates = isinstance(given, tuple | list)
    parts, lengths = (given, mesh.shape) if is_coordinates else ((given,), (mesh.size,))
    if len(parts) != len(lengths):
        raise CompileError(
            f"the mesh is {mesh.shape}, so a rank has {len(lengths)} coordinates, got {len(parts)}"
        )
    indices = [wrap(as_index(part, "a rank"), weak=True) for part in parts]
    for index, length in zip(indices, lengths, strict=True):
        if is_int(index) and length > 1 and not 0 <= index < length:  # a lone rank's number is a constant
            raise CompileError(f"rank {describe(given)} is outside the mesh, which is {mesh.shape}")
    if len(indices) == 1:
        return as_index(indices[0], "a rank")
    number, inside = 0, True
    for index, length in zip(indices, lengths, strict=True):
        number, inside = number * length + index, inside & (index >= 0) & (index < length)
    return as_index(number if inside is True else where(inside, number, -1), "a rank")


def on_rank(tensor: Any, rank: Any, what: str) -> Tensor:
    tensor = as_unsliced(tensor, what)
    if tensor.base.space != "mesh":
        raise CompileError(
            f"{what} reaches another rank, so it needs a symmetric tensor, but {describe(tensor)} is not "
            "one. Make it with mesh.symmetric"
        )
    if not tensor.base.shape:
        raise CompileError(f"{what} needs a tensor with at least one axis, but {describe(tensor)} has none")
    mesh, own = current_mesh(what), tensor.own or tensor.base
    base = builder().value(
        "mesh.peer", own.type, own, _rank_number(mesh, rank), called=own.name, ranks=mesh.size
    )
    return replace(tensor, base=base, own=own)


@distributed
def peer(tensor: Any, rank: Any) -> Any:
    """A rank's copy of a symmetric tensor, for `te.load`, `te.store`, `te.atomic_add` and the rest.

    `rank` is a number, or a tuple of coordinates. Outside the mesh there are no elements: a load reads its
    fill, and a store is dropped.
    """
    return on_rank(tensor, rank, "te.distributed.peer")


@distributed
def whole(tensor: Any) -> Any:
    """All of a sharded argument, of which the kernel otherwise sees only this rank's part.

    A grid that reads it is launched after an all-gather. One that adds to it, by `te.atomic_add`, is
    followed by a reduce-scatter or all-reduce, which adds every rank's terms to the parts.
    """
    tensor, mesh = as_unsliced(tensor, "te.distributed.whole"), current_mesh("te.distributed.whole")
    if tensor.base not in mesh.shardings or not tensor.base.shape:
        raise CompileError(
            f"te.distributed.whole needs a sharded argument, got {describe(tensor)}. Make it with mesh.shard"
        )
    return replace(tensor, base=mesh.whole(tensor.base))
