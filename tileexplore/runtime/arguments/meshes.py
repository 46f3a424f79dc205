"""What a call knows of tensors that lie on a mesh. `te.distributed` makes them, and runs their calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple, Protocol

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.ir.host import Placement
from tileexplore.lang.frontend.graph import Parameter
from tileexplore.lang.meshes import Hidden, MeshAxes, Sharding, barrier_length


class Member(Protocol):
    """One rank of one job."""

    rank: int

    def check_usable(self, subject: str) -> None: ...

    def run(self, compiled: Any, call: Any) -> Any:
        """Gives a Plan, if the call can be repeated by one."""


class Part(NamedTuple):
    """How a tensor is one rank's part of something on a mesh."""

    axes: MeshAxes
    sharding: Sharding | None
    is_symmetric: bool
    member: Member | None = None  # a spec has none
    peers: int = 0  # the address of what `host.peers` gives, on a GPU


class OnMesh:
    """An array, and its place on a mesh."""

    def __init__(self, local: Any, part: Part) -> None:
        self.local = local
        self._part = part


def mesh_text(axes: MeshAxes) -> str:
    return f"({', '.join(f'{name}={length}' for name, length in axes)})"


def count_ranks(axes: MeshAxes) -> int:
    return prod(length for _, length in axes)


def whole_shape(shape: Sequence[int], axes: MeshAxes, sharding: Sharding | None) -> tuple[int, ...]:
    cuts = sharding or (None,) * len(shape)
    return tuple(
        extent if cut is None else extent * axes[cut][1] for extent, cut in zip(shape, cuts, strict=True)
    )


def common_member(parts: Mapping[str, Part]) -> Member | None:
    """Whose call it is, given each mesh tensor's part by name."""
    first: dict[Member, str] = {}
    for name, part in parts.items():
        other, known = next(iter(parts.items()))
        if part.axes != known.axes:
            raise ArgumentError(
                f"a call's tensors must lie on one mesh, but {other} is on {mesh_text(known.axes)} "
                f"and {name} on {mesh_text(part.axes)}"
            )
        if part.member:
            first.setdefault(part.member, name)
    if len(first) > 1:
        for member, name in first.items():
            member.check_usable(name)
        raise ArgumentError(
            f"a call's tensors must be of one job, but {' and '.join(first.values())} are not"
        )
    return next(iter(first), None)


def with_hidden(
    example: Sequence[Any], parameters: Sequence[Parameter], hidden: Sequence[Hidden]
) -> tuple[Any, ...]:
    """An example of the kernel's own arguments, and then of those that rank 0 would add."""
    axes = next((parameter.mesh for parameter in parameters if parameter.mesh), ())
    found = list(example[: len(parameters)])
    for kind, position in hidden:
        if kind == "rank":
            found.append(np.int64(0))
        elif position is None:
            found.append(Placement(0, (barrier_length(count_ranks(axes)),), (1,)))
        else:
            shape = whole_shape(example[position].shape, axes, parameters[position].sharding)
            strides = (prod(shape[axis + 1 :]) if extent != 1 else 0 for axis, extent in enumerate(shape))
            found.append(Placement(0, shape, tuple(strides)))
    return tuple(found)
