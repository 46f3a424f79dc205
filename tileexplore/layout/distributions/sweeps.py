"""Visiting a thread's elements by distributed index, singly or in boxes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from math import gcd, prod
from typing import Any

from tileexplore.layout.checks import LayoutError, instance, integer, integers
from tileexplore.layout.distributions.distributions import (
    TileDistributedIndex,
    TileDistributedSpan,
    TileDistribution,
)
from tileexplore.layout.indices import unflat
from tileexplore.layout.tensors.distributed_tensors import StaticDistributedTensor
from tileexplore.layout.values import Displayable

Box = list[TileDistributedIndex]


def _boxes(lengths: Sequence[int], extents: Sequence[int]) -> list[Box]:
    """Cut a span into boxes. Both the boxes and the points of each are in row-major order."""
    corners = product(*(range(0, length, extent) for length, extent in zip(lengths, extents, strict=True)))
    ranges = ([range(c, c + extent) for c, extent in zip(corner, extents, strict=True)] for corner in corners)
    return [[TileDistributedIndex(point) for point in product(*box)] for box in ranges]


def _box_extents(x: int, lengths: Sequence[int], unpack: int) -> list[int]:
    if prod(lengths) % unpack:
        raise LayoutError(
            f"X{x}'s span {lengths} has {prod(lengths)} elements, not a multiple of {unpack} unpacks"
        )
    boxes, extents = prod(lengths) // unpack, []
    for length in lengths:
        cuts = gcd(length, boxes)
        boxes //= cuts
        extents.append(length // cuts)
    return extents


def sweep_tile_span(span: TileDistributedSpan, f: Callable[..., Any]) -> None:
    """Call `f(index)` for each point of the span, in row-major order."""
    sweep_tile_uspan(span, f)


def sweep_tile_uspan(
    span: TileDistributedSpan, f: Callable[..., Any], unpacks: Sequence[int] | None = None
) -> None:
    """Call `f(*indices)` for each box of shape `unpacks`."""
    lengths = instance(span, TileDistributedSpan, "span").partial_lengths
    extents = integers([1] * len(lengths) if unpacks is None else unpacks, "unpacks", 1, len(lengths))
    for k, (length, extent) in enumerate(zip(lengths, extents, strict=True)):
        if length % extent:
            raise LayoutError(
                f"factor {k} of the span has length {length}, not a multiple of {extent} unpacks"
            )
    for box in _boxes(lengths, extents):
        f(*box)


class TileSweeper(Displayable):
    """The calls of a sweep, to make all together or one at a time."""

    def __init__(
        self,
        tensor: StaticDistributedTensor | TileDistribution,
        f: Callable[..., Any],
        unpacks: Sequence[int] | None = None,
    ) -> None:
        self.tensor, self.f = tensor, f
        if not callable(f):
            raise LayoutError(f"f must be a function, got {type(f).__name__}")
        if not isinstance(tensor, TileDistribution):
            tensor = instance(tensor, StaticDistributedTensor, "tensor").tile_distribution
        self.tile_distribution = tensor
        spans = tensor.encoding.detail.distributed_spans_lengthss
        self.unpacks = integers([1] * len(spans) if unpacks is None else unpacks, "unpacks", 1, len(spans))
        self._boxes = [_boxes(span, _box_extents(x, span, self.unpacks[x])) for x, span in enumerate(spans)]
        self._calls_made = 0

    def get_num_of_access(self) -> int:
        return prod(map(len, self._boxes))

    def get_arguments(self, k: int) -> list[tuple[TileDistributedIndex, ...]]:
        """What call `k` passes: for each element, a distributed index per X."""
        k = integer(k, "the call number", 0, self.get_num_of_access())
        chosen = unflat(k, [len(boxes) for boxes in self._boxes])
        return list(product(*(boxes[n] for boxes, n in zip(self._boxes, chosen, strict=True))))

    def get_current_position(self) -> int:
        """How many calls have been made."""
        return self._calls_made

    def sweep(self) -> None:
        for k in range(self.get_num_of_access()):
            self(k)

    def __call__(self, k: int | None = None) -> None:
        if k is None:
            return self.sweep()
        self.f(*self.get_arguments(k))
        self._calls_made += 1

    def __repr__(self) -> str:
        spans = self.tile_distribution.encoding.detail.distributed_spans_lengthss
        return f"TileSweeper(spans={spans}, unpacks={self.unpacks}, calls={self.get_num_of_access()})"


def make_tile_sweeper(
    tensor: StaticDistributedTensor | TileDistribution,
    f: Callable[..., Any],
    unpacks: Sequence[int] | None = None,
) -> TileSweeper:
    """The calls that `sweep_tile` would make, to be made one by one."""
    return TileSweeper(tensor, f, unpacks)


def sweep_tile(
    tensor: StaticDistributedTensor | TileDistribution,
    f: Callable[..., Any],
    unpacks_per_x_dim: Sequence[int] | None = None,
) -> None:
    """Call `f` on all of a thread's elements, `prod(unpacks_per_x_dim)` of them at a time."""
    TileSweeper(tensor, f, unpacks_per_x_dim).sweep()
