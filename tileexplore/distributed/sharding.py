"""A mesh's axes, and which rank holds which part of a tensor."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.lang.meshes import MeshAxes
from tileexplore.runtime.arguments import spec as specs
from tileexplore.runtime.arguments.meshes import Part, Sharding, count_ranks, mesh_text
from tileexplore.runtime.callsite import pointing_at_caller

MAX_RANKS = 1024
_NAMES = ("x", "y", "z")


def spec(
    shape: int | Iterable[int | str], dtype: object, mesh: Any, sharding: Any = None, symmetric: bool = True
) -> specs.Spec:
    """Stands for a tensor on a mesh in `kernel.compile` and `te.explore`. `shape` is each rank's own."""
    with pointing_at_caller():
        plain, axes = specs.spec(shape, dtype), as_axes(mesh)
        check_flag("symmetric", symmetric)
        cuts = None if sharding is None and symmetric else as_sharding(sharding, len(plain.shape), axes)
        return replace(plain, part=Part(axes, cuts, symmetric))


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise ArgumentError(f"{name} must be True or False, got {value!r}")


def is_whole_number(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def as_axes(mesh: Any) -> MeshAxes:
    """Of 4, (2, 2), dict(row=2, col=2) or a Mesh."""
    if hasattr(mesh, "axes") and hasattr(mesh, "coordinates"):
        mesh = dict(zip(mesh.axes, mesh.shape, strict=True))
    if isinstance(mesh, Mapping):
        names, lengths = list(mesh), list(mesh.values())
    else:
        names, lengths = list(_NAMES), list(mesh) if isinstance(mesh, tuple | list) else [mesh]
    if not (
        0 < len(lengths) <= len(_NAMES)
        and all(is_whole_number(length) and length > 0 for length in lengths)
        and all(isinstance(name, str) and name.isidentifier() for name in names)
    ):
        raise ArgumentError(
            "a mesh needs 1 to 3 axes with lengths above 0, as in 4, (2, 2) or dict(row=2, col=2), "
            f"got {mesh!r:.80}"
        )
    axes = tuple(zip(names, map(int, lengths), strict=False))
    if count_ranks(axes) > MAX_RANKS:
        raise ArgumentError(f"a mesh can have up to {MAX_RANKS} ranks, got {count_ranks(axes)}")
    return axes


def as_sharding(sharding: Any, dimensions: int, axes: MeshAxes) -> Sharding:
    """One mesh axis alone cuts the tensor's first axis, and None alone cuts nothing."""
    if isinstance(sharding, tuple | list):
        given = list(sharding)
    else:
        given = [None] * dimensions if sharding is None else [sharding, *[None] * (dimensions - 1)]
    if len(given) != dimensions:
        raise ArgumentError(
            f"a sharding needs a mesh axis or None for each of the tensor's {dimensions} axes, "
            f"got {sharding!r:.80}"
        )
    cuts = tuple(None if axis is None else _axis_number(axis, axes) for axis in given)
    if any(cut is not None and cuts.count(cut) > 1 for cut in cuts):
        raise ArgumentError(f"a mesh axis can cut only one of a tensor's axes, got {sharding!r}")
    return cuts


def _axis_number(axis: Any, axes: MeshAxes) -> int:
    names = [name for name, _ in axes]
    if isinstance(axis, str) and axis in names:
        return names.index(axis)
    if is_whole_number(axis) and 0 <= axis < len(axes):
        return int(axis)
    raise ArgumentError(
        f"expected an axis of the mesh {mesh_text(axes)}, by name or by a number under {len(axes)}, "
        f"got {axis!r:.80}"
    )


def coordinates(rank: int, axes: MeshAxes) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(rank, [length for _, length in axes])))


def window(rank: int, whole: Sequence[int], axes: MeshAxes, sharding: Sharding) -> tuple[Any, ...]:
    """The index of a rank's part in the whole tensor. It gives a view even of a tensor with no axes."""
    place, slices = coordinates(rank, axes), []
    for axis, (extent, cut) in enumerate(zip(whole, sharding, strict=True)):
        count, index = (1, 0) if cut is None else (axes[cut][1], place[cut])
        if cut is not None and extent % count:
            raise ArgumentError(
                f"axis {axis} of shape {tuple(whole)} must divide evenly among the {count} ranks along "
                f"{axes[cut][0]!r}: pad it to {extent + -extent % count}"
            )
        slices.append(slice(extent // count * index, extent // count * (index + 1)))
    return (*slices, ...)


def teams(axes: MeshAxes, along: Collection[int | None]) -> list[list[int]]:
    """The mesh, cut into groups of ranks that differ only along these axes."""
    found: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for rank, place in enumerate(product(*(range(length) for _, length in axes))):
        found[tuple(at for axis, at in enumerate(place) if axis not in along)].append(rank)
    return list(found.values())


def team_of(rank: int, axes: MeshAxes, along: Collection[int | None]) -> list[int]:
    return next(team for team in teams(axes, along) if rank in team)
