"""One thread's share of a tile."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from tileexplore.layout.checks import LayoutError, instance, listed
from tileexplore.layout.distributions.distributions import TileDistributedIndex, TileDistribution
from tileexplore.layout.indices import flat, point_within
from tileexplore.layout.tensors.buffers import cast
from tileexplore.layout.tensors.storage import numpy_dtype
from tileexplore.layout.values import Displayable


class StaticDistributedTensor(Displayable):
    """The register slots of one thread. `t[idxs]` takes a distributed index for each X dimension."""

    __iter__ = None

    def __init__(self, data_type: Any, tile_distribution: TileDistribution) -> None:
        self.data_type = numpy_dtype(data_type)
        self.tile_distribution = instance(tile_distribution, TileDistribution, "tile_distribution")
        self.thread_buffer = np.zeros(prod(tile_distribution.get_y_lengths()), self.data_type)

    def get_tile_distribution(self) -> TileDistribution:
        return self.tile_distribution

    def get_num_of_elements(self) -> int:
        return self.thread_buffer.size

    def get_thread_buffer(self) -> np.ndarray:
        """The slots themselves, not a copy."""
        return self.thread_buffer

    def get_element(self, y: Sequence[int]) -> Any:
        return self.thread_buffer[self._slot(y)]

    def set_element(self, y: Sequence[int], value: Any) -> None:
        self.thread_buffer[self._slot(y)] = cast(value, self.data_type, (), "the value")

    def __getitem__(self, idxs: Any) -> Any:
        return self.get_element(self._y(idxs))

    def __setitem__(self, idxs: Any, value: Any) -> None:
        self.set_element(self._y(idxs), value)

    def _slot(self, y: Sequence[int]) -> int:
        lengths = self.tile_distribution.get_y_lengths()
        return flat(point_within(y, "y", lengths), lengths)

    def _y(self, idxs: Any) -> Sequence[int]:
        idxs = [idxs] if isinstance(idxs, TileDistributedIndex) else idxs
        return self.tile_distribution.get_y_indices_from_distributed_indices(idxs)

    def __repr__(self) -> str:
        values = np.array2string(self.thread_buffer, separator=", ", threshold=16, max_line_width=200)
        y_lengths = self.tile_distribution.get_y_lengths()
        return f"StaticDistributedTensor({self.data_type}, y_lengths={y_lengths}, {values})"


def make_static_distributed_tensor(
    data_type: Any, tile_distribution: TileDistribution
) -> StaticDistributedTensor:
    """One thread's registers for a tile with this distribution."""
    return StaticDistributedTensor(data_type, tile_distribution)


def shuffle_tile(out: StaticDistributedTensor, source: StaticDistributedTensor) -> None:
    """Copy `source` to `out`, whose Ys are in another order. No value changes thread or element."""
    new = instance(out, StaticDistributedTensor, "out").tile_distribution.encoding
    old = instance(source, StaticDistributedTensor, "the input").tile_distribution.encoding
    for what, ours, theirs in (
        ("R lengths", new.rs_lengths, old.rs_lengths),
        ("H lengths", new.hs_lengthss, old.hs_lengthss),
        ("P factors", new.p_factors, old.p_factors),
        ("Y factors", sorted(new.y_factors), sorted(old.y_factors)),
    ):
        if ours != theirs:
            raise LayoutError(
                f"a shuffle only reorders the Ys, but out has the {what} {ours} and the input {theirs}"
            )
    order = [old.y_factors.index(factor) for factor in new.y_factors]
    out.thread_buffer[:] = source.thread_buffer.reshape(old.get_y_lengths()).transpose(order).flatten()


def assemble_tile(tensors: Sequence[StaticDistributedTensor]) -> np.ndarray:
    """The whole tile, from each thread's share in thread order. Replicas must agree."""
    shares = [instance(t, StaticDistributedTensor, "each share") for t in listed(tensors, "tensors")]
    if not shares or any(t.tile_distribution != shares[0].tile_distribution for t in shares):
        raise LayoutError("tensors must hold a share for each thread, all with one distribution")
    distribution = shares[0].tile_distribution
    listed(shares, "tensors", prod(distribution.get_p_lengths()))
    indices, lengths = distribution.calculate_all_indices(), distribution.get_lengths()
    elements = np.broadcast_to(flat(np.moveaxis(indices, -1, 0), lengths), indices.shape[:2])
    values = np.stack([t.thread_buffer for t in shares])
    tile = np.empty(prod(lengths), values.dtype)
    tile[elements] = values
    kept = tile[elements]
    for tid, slot in np.argwhere((kept != values) & ((kept == kept) | (values == values)))[:1]:
        raise LayoutError(
            f"the replicas of element {indices[tid, slot].tolist()} disagree:"
            f" thread {tid} holds {values[tid, slot]} and another {kept[tid, slot]}"
        )
    return tile.reshape(lengths)
