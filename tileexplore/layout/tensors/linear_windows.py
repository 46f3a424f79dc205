"""Windows that step by constant offsets, which a GPU folds into its load and store instructions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tileexplore.layout.checks import LayoutError, listed
from tileexplore.layout.descriptors.descriptors import TensorDescriptor
from tileexplore.layout.descriptors.transforms import PadTransform
from tileexplore.layout.distributions.distributions import TileDistribution
from tileexplore.layout.indices import every_index
from tileexplore.layout.tensors.buffers import AddressSpace
from tileexplore.layout.tensors.tensor_views import TensorView
from tileexplore.layout.tensors.windows import TileWindowWithStaticDistribution
from tileexplore.layout.values import FrozenList


class TileWindowLinear(TileWindowWithStaticDistribution):
    """The same values as an ordinary window, in row-major order. Flagged dimensions must allow that."""

    _snake = False

    def __init__(
        self,
        tensor_view: TensorView,
        window_lengths: Sequence[int],
        origin: Sequence[int],
        tile_distribution: TileDistribution,
        linear_bottom_dims: Sequence[bool] | None = None,
    ) -> None:
        super().__init__(tensor_view, window_lengths, origin, tile_distribution)
        rank, space = len(self.window_lengths), tensor_view.buffer_view.address_space
        if linear_bottom_dims is None:
            linear_bottom_dims = [
                space is AddressSpace.LDS or (space is AddressSpace.GLOBAL and x == rank - 1)
                for x in range(rank)
            ]
        self.linear_bottom_dims = FrozenList(
            map(bool, listed(linear_bottom_dims, "linear_bottom_dims", rank))
        )
        for x in self._linear_dims():
            if _is_padded(tensor_view.tensor_desc, x):
                raise LayoutError(f"dimension {x} is padded, so linear_bottom_dims[{x}] must be False")
        self._check_steps([p[:, None, None] for p in every_index(tile_distribution.get_p_lengths())])

    def _linear_dims(self) -> list[int]:
        return [x for x, flag in enumerate(self.linear_bottom_dims) if flag]

    def _locate(self, p: Sequence[int] | None) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        self._check_steps(p)  # the window may have moved to where the steps differ
        return super()._locate(p)

    def _check_steps(self, p: Sequence[Any] | None) -> None:
        """A step along a flagged dimension must cost the same here as at the view's first element."""
        distribution, offset = self.tile_distribution, self.tensor_view.tensor_desc.calculate_offset
        element = distribution.calculate_index(p, self._ys) + self.origin
        steps = distribution.calculate_index([0] * distribution.encoding.ndim_p, self._ys)
        for x in self._linear_dims():
            step = [amount if dim == x else 0 for dim, amount in enumerate(steps)]
            if np.any(offset(element) - offset(element - step) != offset(step) - offset([0] * len(step))):
                raise LayoutError(
                    f"steps along dimension {x} are not constant offsets,"
                    f" so linear_bottom_dims[{x}] must be False"
                )


def _is_padded(desc: TensorDescriptor, dim: int) -> bool:
    reached = {desc.top_dimension_hidden_ids[dim]}
    for transform, lower_ids, upper_ids in reversed(list(desc.steps())):
        if reached.intersection(upper_ids):
            if isinstance(transform, PadTransform) and (transform.left_pad or transform.right_pad):
                return True
            reached.update(lower_ids)
    return False


def make_tile_window_linear(
    view: TensorView,
    lengths: Sequence[int],
    origin: Sequence[int],
    dist: TileDistribution,
    linear_bottom_dims: Sequence[bool] | None = None,
) -> TileWindowLinear:
    """A window whose flagged dimensions step by constant offsets.

    By default the last dimension is linear in GLOBAL memory, all are in LDS, and none elsewhere.
    """
    return TileWindowLinear(view, lengths, origin, dist, linear_bottom_dims)
