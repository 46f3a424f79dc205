"""Windows whose rows are wherever a page table says."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tileexplore.layout.checks import integer, integers
from tileexplore.layout.distributions.distributions import TileDistribution
from tileexplore.layout.tensors.tensor_views import TensorView
from tileexplore.layout.tensors.windows import TileWindowWithStaticDistribution


class TileScatterGather(TileWindowWithStaticDistribution):
    """`page_idx` is this thread's element offset for each value of Y `ys_gather_dim`.

    It replaces both that Y's steps and the thread's starting place in dimension `hs_gather_dim`.
    """

    def __init__(
        self,
        tensor_view: TensorView,
        window_lengths: Sequence[int],
        origin: Sequence[int],
        tile_distribution: TileDistribution,
        page_idx: Sequence[int],
        hs_gather_dim: int = 0,
        ys_gather_dim: int = 0,
    ) -> None:
        super().__init__(tensor_view, window_lengths, origin, tile_distribution)
        self.hs_gather_dim = integer(hs_gather_dim, "hs_gather_dim", 0, tile_distribution.encoding.ndim_x)
        self.ys_gather_dim = integer(ys_gather_dim, "ys_gather_dim", 0, tile_distribution.encoding.ndim_y)
        self.update_page_idx(page_idx)

    def update_page_idx(self, page_idx: Sequence[int]) -> None:
        pages = self.tile_distribution.get_y_lengths()[self.ys_gather_dim]
        self.page_idx = integers(page_idx, f"page_idx (for Y{self.ys_gather_dim})", count=pages)

    def _vector_lengths(self) -> list[int]:
        lengths = super()._vector_lengths()
        lengths[self.ys_gather_dim] = 1  # neighbours along it are on different pages
        return lengths

    def _locate(self, p: Sequence[int] | None) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        distribution = self.tile_distribution
        ys = [0 if k == self.ys_gather_dim else y for k, y in enumerate(self._ys)]
        origin = self.get_window_origin()
        origin[self.hs_gather_dim] = -distribution.calculate_index(p)[self.hs_gather_dim]
        element = distribution.calculate_index(p, ys) + origin
        offsets, valid = self.tensor_view.tensor_desc.offset_and_validity(element, check_top=False)
        offsets = offsets + np.array(self.page_idx)[self._ys[self.ys_gather_dim]]
        return list(map(self._per_scalar, element)), offsets, self._per_scalar(valid)


def make_tile_scatter_gather(
    view: TensorView,
    lengths: Sequence[int],
    origin: Sequence[int],
    dist: TileDistribution,
    page_idx: Sequence[int],
    hs_gather_dim: int = 0,
    ys_gather_dim: int = 0,
) -> TileScatterGather:
    """A window whose rows lie at the element offsets in `page_idx`, one for each value of the gather Y."""
    return TileScatterGather(view, lengths, origin, dist, page_idx, hs_gather_dim, ys_gather_dim)
