"""Windows: a rectangle of a view that moves, and that each thread loads and stores its share of."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tileexplore.layout.checks import LayoutError, instance, integers
from tileexplore.layout.descriptors.curves import SpaceFillingCurve
from tileexplore.layout.descriptors.transforms import UnmergeTransform
from tileexplore.layout.distributions.distributions import TileDistribution
from tileexplore.layout.indices import MultiIndex, flat
from tileexplore.layout.tensors.buffers import MemoryOperation
from tileexplore.layout.tensors.distributed_tensors import StaticDistributedTensor
from tileexplore.layout.tensors.tensor_views import TensorView
from tileexplore.layout.values import Displayable


class Access(NamedTuple):
    """One vector that a thread reads or writes, described by its first element."""

    y: list[int]
    element: list[int]  # its index in the view
    offset: int
    valid: bool


class TileWindow(Displayable):
    def __init__(self, tensor_view: TensorView, window_lengths: Sequence[int], origin: Sequence[int]) -> None:
        self.tensor_view = instance(tensor_view, TensorView, "tensor_view")
        self.window_lengths = integers(window_lengths, "window_lengths", 1, len(tensor_view.shape))
        self.set_window_origin(origin)

    def get_bottom_tensor_view(self) -> TensorView:
        return self.tensor_view

    def get_window_lengths(self) -> list[int]:
        return list(self.window_lengths)

    def get_window_origin(self) -> MultiIndex:
        return MultiIndex.of(self.origin)

    def set_window_origin(self, origin: Sequence[int]) -> None:
        self.origin = integers(origin, "origin", count=len(self.window_lengths))

    def move(self, step: Sequence[int]) -> None:
        self.set_window_origin(self.get_window_origin() + integers(step, "step", count=len(self.origin)))

    def __repr__(self) -> str:
        view = list(self.tensor_view.shape)
        return (
            f"{type(self).__name__}(lengths={self.window_lengths}, origin={self.origin}, view_lengths={view})"
        )


class TileWindowWithStaticLengths(TileWindow):
    """A bare rectangle. `store_tile` and `update_tile` lend it their tensor's distribution."""


class TileWindowWithStaticDistribution(TileWindow):
    """Slot y of thread p is the view's element `origin + x(p, y)`."""

    _snake = True

    def __init__(
        self,
        tensor_view: TensorView,
        window_lengths: Sequence[int],
        origin: Sequence[int],
        tile_distribution: TileDistribution,
    ) -> None:
        super().__init__(tensor_view, window_lengths, origin)
        self.tile_distribution = instance(tile_distribution, TileDistribution, "tile_distribution")
        x_lengths = tile_distribution.get_lengths()
        if len(x_lengths) != len(self.window_lengths):
            raise LayoutError(
                f"the window has lengths {self.window_lengths}, but its distribution {x_lengths}"
            )
        for x, (ours, theirs) in enumerate(zip(self.window_lengths, x_lengths, strict=True)):
            if ours != theirs:
                raise LayoutError(
                    f"dimension {x} of the window has length {ours}, but X{x} has length {theirs}"
                )

    def get_tile_distribution(self) -> TileDistribution:
        return self.tile_distribution

    def _vector_lengths(self) -> list[int]:
        """For each Y, how many of its elements the descriptor guarantees to be adjacent."""
        encoding = self.tile_distribution.encoding
        pairs = zip(encoding.hs_lengthss, self.tensor_view.tensor_desc.guarantees, strict=True)
        hs = [UnmergeTransform(lengths).calculate_upper_guarantees([promise]) for lengths, promise in pairs]
        ys = [hs[major - 1][minor] for major, minor in encoding.y_factors]
        return [max(length, 1) if stride == 1 else 1 for length, stride in ys]

    @cached_property
    def scalars_per_vector(self) -> int:
        return max(self._vector_lengths(), default=1)

    @cached_property
    def vector_dim_y(self) -> int | None:
        """The Y that vectors run along, or None where access is scalar."""
        return self._vector_lengths().index(self.scalars_per_vector) if self.scalars_per_vector > 1 else None

    @cached_property
    def curve(self) -> SpaceFillingCurve:
        """The order of a thread's accesses, over its Ys."""
        lengths = self.tile_distribution.get_y_lengths()
        scalars = [self.scalars_per_vector if y == self.vector_dim_y else 1 for y in range(len(lengths))]
        return SpaceFillingCurve(lengths, range(len(lengths)), scalars, self._snake)

    def get_num_of_access(self) -> int:
        return self.curve.get_num_of_access()

    def get_accesses(self, p: Sequence[int] | None = None) -> list[Access]:
        """The accesses of thread `p` (by default the current one), in order."""
        element, offsets, valid = self._locate(p)
        valid = valid & (offsets >= 0) & (offsets < self.tensor_view.buffer_view.buffer_size)
        return [
            Access(
                [int(y[n, 0]) for y in self._ys],
                [int(x[n, 0]) for x in element],
                int(offset),
                bool(valid[n, 0]),
            )
            for n, offset in enumerate(offsets[:, 0])
        ]

    def load(self) -> StaticDistributedTensor:
        """The current thread's share of the window."""
        tensor = StaticDistributedTensor(self.tensor_view.dtype, self.tile_distribution)
        tensor.thread_buffer[self._slots] = self.tensor_view.buffer_view.gather(*self._vectors())
        return tensor

    def store(self, tensor: StaticDistributedTensor) -> None:
        self.tensor_view.buffer_view.scatter(MemoryOperation.SET, *self._vectors(), self._values(tensor))

    def update(self, tensor: StaticDistributedTensor) -> None:
        """Apply the view's memory operation."""
        operation = self.tensor_view.dst_in_mem_op
        self.tensor_view.buffer_view.scatter(operation, *self._vectors(), self._values(tensor))

    def _values(self, tensor: StaticDistributedTensor) -> np.ndarray:
        theirs = instance(tensor, StaticDistributedTensor, "tensor").tile_distribution.encoding
        if theirs != (ours := self.tile_distribution.encoding):
            name = next(name for name, value in ours._state().items() if value != getattr(theirs, name))
            raise LayoutError(
                f"the window's distribution has {name} {getattr(ours, name)},"
                f" but the tensor's {getattr(theirs, name)}"
            )
        return tensor.thread_buffer[self._slots]

    # The arrays below have a row for each access and a column for each scalar of its vector.

    def _per_scalar(self, values: Any) -> np.ndarray:
        return np.broadcast_to(values, (self.get_num_of_access(), self.scalars_per_vector))

    @cached_property
    def _ys(self) -> list[np.ndarray]:
        first = self.curve.get_index(np.arange(self.get_num_of_access())[:, None])
        along = np.arange(self.scalars_per_vector)
        return [self._per_scalar(y + along if k == self.vector_dim_y else y) for k, y in enumerate(first)]

    @cached_property
    def _slots(self) -> np.ndarray:
        return self._per_scalar(flat(self._ys, self.tile_distribution.get_y_lengths()))

    def _locate(self, p: Sequence[int] | None) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """Each scalar's index in the view, offset and validity."""
        element = self.tile_distribution.calculate_index(p, self._ys) + self.origin
        offsets, valid = self.tensor_view.tensor_desc.offset_and_validity(element, check_top=False)
        return list(map(self._per_scalar, element)), self._per_scalar(offsets), self._per_scalar(valid)

    def _vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """Offsets and validity as the hardware has them: a vector follows its first element."""
        element, offsets, valid = self._locate(None)
        moved, moves = offsets[:, :1] + np.arange(self.scalars_per_vector), valid[:, :1]
        for n, _ in np.argwhere((moves != valid) | (valid & (moved != offsets)))[:1]:
            warnings.warn(
                f"the vector of {self.scalars_per_vector} at {[int(x[n, 0]) for x in element]}"
                " crosses padding or is not contiguous, so it moves other elements than the view has there:"
                " lower the guaranteed vector length",
                stacklevel=3,
            )
        return moved, moves


def make_tile_window(
    tensor_view: TensorView,
    window_lengths: Sequence[int],
    origin: Sequence[int],
    tile_distribution: TileDistribution | None = None,
) -> Any:
    """The part of a view at `origin`. With a distribution, each thread can load and store its share."""
    if tile_distribution is None:
        return TileWindowWithStaticLengths(tensor_view, window_lengths, origin)
    return TileWindowWithStaticDistribution(tensor_view, window_lengths, origin, tile_distribution)


def move_tile_window(window: TileWindow, step: Sequence[int]) -> None:
    """Adds `step` to the window's origin, in place."""
    instance(window, TileWindow, "window").move(step)


def load_tile(window: TileWindowWithStaticDistribution) -> StaticDistributedTensor:
    """The current thread's share of the window."""
    return instance(window, TileWindowWithStaticDistribution, "window").load()


def _distributed(window: TileWindow, tensor: StaticDistributedTensor) -> TileWindowWithStaticDistribution:
    if isinstance(window, TileWindowWithStaticDistribution):
        return window
    view = instance(window, TileWindow, "window").tensor_view
    distribution = instance(tensor, StaticDistributedTensor, "tensor").tile_distribution
    return TileWindowWithStaticDistribution(view, window.window_lengths, window.origin, distribution)


def store_tile(window: TileWindow, tensor: StaticDistributedTensor) -> None:
    """Writes the current thread's share of `tensor` through the window."""
    _distributed(window, tensor).store(tensor)


def update_tile(window: TileWindow, tensor: StaticDistributedTensor) -> None:
    """As `store_tile`, but combines with memory by the view's `MemoryOperation`."""
    _distributed(window, tensor).update(tensor)
