"""Tile distributions: which thread (P) holds which element (X), in which of its slots (Y)."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count, product
from math import gcd, prod
from typing import Any

import numpy as np

from tileexplore.layout.checks import LayoutError, instance, integer, integers, listed
from tileexplore.layout.descriptors.adaptors import TensorAdaptor
from tileexplore.layout.descriptors.descriptors import TensorDescriptor, make_naive_tensor_descriptor_packed
from tileexplore.layout.descriptors.transforms import MergeTransform, ReplicateTransform, UnmergeTransform
from tileexplore.layout.distributions.encodings import Factor, TileDistributionEncoding, factor_name
from tileexplore.layout.distributions.threads import partition_index
from tileexplore.layout.indices import (
    MultiIndex,
    every_index,
    flat,
    index_within,
    point_within,
    row_major_strides,
    unflat,
)
from tileexplore.layout.values import Displayable, Value


class TileDistributedSpan(Value):
    """The part of one X dimension that a thread holds: the lengths of its Y-owned factors."""

    def __init__(self, partial_lengths: Sequence[int]) -> None:
        self.partial_lengths = integers(partial_lengths, "partial_lengths", 1)


class TileDistributedIndex(Value):
    """A point in a span."""

    def __init__(self, partial_indices: Sequence[int]) -> None:
        self.partial_indices = integers(partial_indices, "partial_indices", 0)


def make_tile_distributed_span(partial_lengths: Sequence[int]) -> TileDistributedSpan:
    """The lengths of the factors of one X that a thread's registers own."""
    return TileDistributedSpan(partial_lengths)


def make_tile_distributed_index(partial_indices: Sequence[int]) -> TileDistributedIndex:
    """An index into the factors of one X that a thread's registers own."""
    return TileDistributedIndex(partial_indices)


class TileDistribution(Value, Displayable):
    """Maps a thread P and one of its register indices Y to the element X of a tile."""

    def __init__(
        self,
        ps_ys_to_xs_adaptor: TensorAdaptor,
        ys_to_d_descriptor: TensorDescriptor,
        encoding: TileDistributionEncoding,
    ) -> None:
        self.ps_ys_to_xs_adaptor = instance(ps_ys_to_xs_adaptor, TensorAdaptor, "ps_ys_to_xs_adaptor")
        self.ys_to_d_descriptor = instance(ys_to_d_descriptor, TensorDescriptor, "ys_to_d_descriptor")
        self.encoding = instance(encoding, TileDistributionEncoding, "encoding")
        if (ps_ys_to_xs_adaptor, ys_to_d_descriptor) != _maps_of(encoding):
            raise LayoutError(
                "the adaptor and descriptor are not the encoding's: use make_static_tile_distribution"
            )

    def get_lengths(self) -> list[int]:
        """The tile's shape."""
        return self.encoding.get_x_lengths()

    def get_p_lengths(self) -> list[int]:
        return self.encoding.get_p_lengths()

    def get_y_lengths(self) -> list[int]:
        return self.encoding.get_y_lengths()

    def get_r_lengths(self) -> list[int]:
        return self.encoding.get_r_lengths()

    def get_partition_index(self) -> list[int]:
        """The current thread, as [lane] or [warp, lane]."""
        return partition_index(self.get_p_lengths())

    def calculate_index(self, p: Sequence[Any] | None = None, y: Sequence[Any] | None = None) -> MultiIndex:
        """The element x in slot `y` (by default the first) of thread `p` (by default the current one)."""
        p = index_within(self.get_partition_index() if p is None else p, "p", self.get_p_lengths())
        y = index_within([0] * self.encoding.ndim_y if y is None else y, "y", self.get_y_lengths())
        return self.ps_ys_to_xs_adaptor.calculate_bottom_index([*p, *y])

    def calculate_all_indices(self) -> np.ndarray:
        """Every thread's elements at once: `[tid, slot]` is an x, where tid is the row-major index of p."""
        p_lengths, y_lengths = self.get_p_lengths(), self.get_y_lengths()
        x = self.calculate_index([p[:, None] for p in every_index(p_lengths)], every_index(y_lengths))
        table = np.empty((prod(p_lengths), prod(y_lengths), len(x)), np.int64)
        for dim, values in enumerate(x):
            table[..., dim] = values
        return table

    def calculate_owners(self, x: Sequence[int]) -> list[tuple[list[int], list[int]]]:
        """Each (p, y) that holds element `x`, in thread order: one for each replica."""
        encoding = self.encoding
        digits = list(map(unflat, point_within(x, "x", self.get_lengths()), encoding.hs_lengthss))
        owners = []
        for replica in product(*map(range, encoding.rs_lengths)):
            rhs = [list(replica), *digits]
            p = [flat([rhs[m][n] for m, n in fs], encoding.lengths_of(fs)) for fs in encoding.p_factors]
            owners.append((p, [rhs[m][n] for m, n in encoding.y_factors]))
        return sorted(owners)

    def calculate_rs_index_from_ps_index(self, p: Sequence[Any]) -> MultiIndex:
        """Which replica thread `p` holds."""
        p = index_within(p, "p", self.get_p_lengths())
        hidden = self.ps_ys_to_xs_adaptor.calculate_hidden_index([*p, *[0] * self.encoding.ndim_y])
        return MultiIndex.of(hidden[k] for k in self.ps_ys_to_xs_adaptor.upper_dimension_hidden_idss[0])

    def get_distributed_spans(self) -> list[TileDistributedSpan]:
        return [TileDistributedSpan(lengths) for lengths in self.encoding.detail.distributed_spans_lengthss]

    def get_y_indices_from_distributed_indices(self, idxs: Sequence[TileDistributedIndex]) -> MultiIndex:
        detail = self.encoding.detail
        points = [
            point_within(getattr(index, "partial_indices", index), f"X{x}'s distributed index", span)
            for x, (index, span) in enumerate(
                zip(
                    listed(idxs, "idxs", self.encoding.ndim_x), detail.distributed_spans_lengthss, strict=True
                )
            )
        ]
        places = zip(detail.ys_to_span_major, detail.ys_to_span_minor, strict=True)
        return MultiIndex.of(points[major][minor] for major, minor in places)

    def __repr__(self) -> str:
        shares = f"p_lengths={self.get_p_lengths()}, y_lengths={self.get_y_lengths()}"
        return f"TileDistribution(lengths={self.get_lengths()}, {shares},\n  {self.encoding!r})"


def _maps_of(encoding: TileDistributionEncoding) -> tuple[TensorAdaptor, TensorDescriptor]:
    ids = count()  # they run X, R, each H, P
    xs = [next(ids) for _ in range(encoding.ndim_x)]
    rhs = [[next(ids) for _ in lengths] for lengths in encoding.rhs_lengthss]
    ps = [next(ids) for _ in range(encoding.ndim_p)]

    def ids_of(factors: list[Factor]) -> list[int]:
        return [rhs[major][minor] for major, minor in factors]

    adaptor = TensorAdaptor(
        [
            ReplicateTransform(encoding.rs_lengths),
            *map(UnmergeTransform, encoding.hs_lengthss),
            *(MergeTransform(encoding.lengths_of(factors)) for factors in encoding.p_factors),
        ],
        [[], *([x] for x in xs), *map(ids_of, encoding.p_factors)],
        [*rhs, *([p] for p in ps)],
        xs,
        ps + ids_of(encoding.y_factors),
    )
    return adaptor, make_naive_tensor_descriptor_packed(encoding.get_y_lengths())


def make_static_tile_distribution(encoding: TileDistributionEncoding) -> TileDistribution:
    """The distribution that an encoding describes."""
    return TileDistribution(*_maps_of(instance(encoding, TileDistributionEncoding, "encoding")), encoding)


def encoding_of(distribution: TileDistribution | TileDistributionEncoding) -> TileDistributionEncoding:
    if isinstance(distribution, TileDistributionEncoding):
        return distribution
    return instance(distribution, TileDistribution, "the distribution").encoding


def slice_distribution_from_x(
    dist: TileDistribution, x_begins: Sequence[int], x_ends: Sequence[int]
) -> tuple[TileDistribution, list[int], list[int]]:
    """The distribution of a subtile, and the origins and lengths of its slots among the old ones."""
    encoding = encoding_of(dist)
    begins = point_within(x_begins, "x_begins", encoding.get_x_lengths())
    ends = integers(x_ends, "x_ends", count=encoding.ndim_x)
    hs_lengthss = [_slice_factors(encoding, x, begins[x], ends[x]) for x in range(encoding.ndim_x)]
    sliced = TileDistributionEncoding.from_factors(
        [encoding.rs_lengths, *hs_lengthss], encoding.p_factors, encoding.y_factors
    )
    origins = list(map(unflat, begins, encoding.hs_lengthss))
    y_origins = [origins[major - 1][minor] for major, minor in encoding.y_factors]
    return make_static_tile_distribution(sliced), y_origins, sliced.get_y_lengths()


def _slice_factors(encoding: TileDistributionEncoding, x: int, begin: int, end: int) -> list[int]:
    """The lengths of X's factors within [begin, end), if every thread keeps the same box of its slots."""
    old = encoding.hs_lengthss[x]
    rest = integer(end, f"x_ends[{x}]", begin + 1, prod(old) + 1) - begin
    new: list[int] = []
    for length in reversed(old):
        new.insert(0, gcd(length, rest))
        rest //= new[0]
    cannot = f"cannot slice X{x} to [{begin}, {end})"
    if rest != 1:
        raise LayoutError(f"{cannot}: {end - begin} is not a product of parts of its factors {old}")
    old_strides, new_strides = row_major_strides(old), row_major_strides(new)
    for minor, origin in enumerate(unflat(begin, old)):
        factor = f"factor {(x + 1, minor)}, {factor_name((x + 1, minor))},"
        if (x + 1, minor) not in encoding.y_factors and (new[minor] != old[minor] or origin):
            raise LayoutError(f"{cannot}: {factor} belongs to a P, so the cut would pass between threads")
        if origin + new[minor] > old[minor]:
            raise LayoutError(
                f"{cannot}: {factor} has length {old[minor]}, too short for {new[minor]} from {origin}"
            )
        if new[minor] > 1 and new_strides[minor] != old_strides[minor]:
            raise LayoutError(f"{cannot}: {factor} steps by {old_strides[minor]}, which would leave gaps")
    return new
