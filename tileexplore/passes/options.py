"""The schedule options of a call. None leaves the choice to the compiler."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from tileexplore.errors import ArgumentError


def _whole(low: int, high: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and low <= value <= high


MOST_CLUSTER_BLOCKS = 8
_CLUSTER_SHAPES = {
    f"{down}x{across}": (down, across)
    for down in range(1, MOST_CLUSTER_BLOCKS + 1)
    for across in range(1, MOST_CLUSTER_BLOCKS // down + 1)
}


def cluster_shape(cluster: int | str | None) -> tuple[int, ...]:
    """The blocks along the grid's last two axes, or just their number if the axis is left open."""
    return _CLUSTER_SHAPES[cluster] if isinstance(cluster, str) else (cluster or 1,)


def _is_flag(value: Any) -> bool:
    return type(value) is bool


_ACCEPTED: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "warps": ("a whole number from 1 to 32", _whole(1, 32)),
    "stages": ("a whole number from 1 to 32", _whole(1, 32)),
    "vector": ("a power of two from 1 to 64", lambda value: _whole(1, 64)(value) and value.bit_count() == 1),
    "swizzle": ('"auto", "xor" or "none"', lambda value: value in ("auto", "xor", "none")),
    "order": (
        '"row", "column" or the number of rows in a group',
        lambda value: value in ("row", "column") or _whole(1, 1024)(value),
    ),
    "persistent": ("True or False", _is_flag),
    "cluster": (
        'a whole number from 1 to 8, or a shape of at most 8 blocks, such as "2x4"',
        lambda value: value in _CLUSTER_SHAPES or _whole(1, MOST_CLUSTER_BLOCKS)(value),
    ),
    "split": ("a whole number from 1 to 8", _whole(1, MOST_CLUSTER_BLOCKS)),
    "evict_first": ("True or False", _is_flag),
    "specialize": ("True or False", _is_flag),
    "coarsen": ("True or False", _is_flag),
    "fuse": ("True or False", _is_flag),
    "decouple": ("True or False", _is_flag),
    "overlap": ("True or False", _is_flag),
    "pingpong": ("True or False", _is_flag),
    "sync": ('"auto" or "manual"', lambda value: value in ("auto", "manual")),
    "codegen": ('"cuda", "llvm" or "tileir"', lambda value: value in ("cuda", "llvm", "tileir")),
}


@dataclass(frozen=True)
class Options:
    warps: int | None = None  # that compute; a producer comes on top
    stages: int | None = None  # of each ring of loads
    vector: int | None = None  # the most elements in one global access
    swizzle: str = "auto"
    order: str | int | None = None  # in which blocks take the grid's tiles
    persistent: bool | None = None  # a block takes one tile after another
    cluster: int | str | None = None  # blocks that share their TMA loads
    split: int | None = None  # blocks that share one tile's accumulating loop
    evict_first: bool | None = None  # what TMA loads is the first to leave L2
    specialize: bool | None = None  # a warp of its own issues the TMA loads
    coarsen: bool | None = None  # a block takes two neighbouring tiles, and reads once what they share
    fuse: bool | None = None
    decouple: bool | None = None  # each access of a mixed-precision loop takes its own widest width
    overlap: bool | None = None  # wgmma runs on while its warps go ahead
    pingpong: bool | None = None  # warpgroups take turns on the tensor cores, in a loop with two dots
    sync: str = "auto"
    codegen: str | None = None  # the route to machine code. Only "tileir" changes the schedule

    def __post_init__(self) -> None:
        for field in fields(self):
            value, (expected, accepts) = getattr(self, field.name), _ACCEPTED[field.name]
            if value is not field.default and not (isinstance(value, int | str) and accepts(value)):
                raise ArgumentError(f"{field.name} must be {expected}, got {value!r}")


OPTION_NAMES = tuple(_ACCEPTED)
