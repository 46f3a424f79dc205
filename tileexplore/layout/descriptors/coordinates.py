"""A position in an adaptor or descriptor, with its value in every hidden dimension."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from tileexplore.layout.checks import LayoutError, instance
from tileexplore.layout.descriptors.adaptors import TensorAdaptor
from tileexplore.layout.descriptors.descriptors import TensorDescriptor
from tileexplore.layout.indices import MultiIndex, as_index
from tileexplore.layout.values import Displayable


class TensorAdaptorCoordinate(Displayable):
    """One position in an adaptor, with its value in every hidden dimension."""

    def __init__(self, adaptor: TensorAdaptor, idx_top: Sequence[int]) -> None:
        self.adaptor = instance(adaptor, TensorAdaptor, "adaptor")
        self._hidden = adaptor.calculate_hidden_index(idx_top)

    def get_top_index(self) -> MultiIndex:
        return MultiIndex.of(self._hidden[k] for k in self.adaptor.top_dimension_hidden_ids)

    def get_bottom_index(self) -> MultiIndex:
        return MultiIndex.of(self._hidden[k] for k in self.adaptor.bottom_dimension_hidden_ids)

    def get_hidden_index(self) -> MultiIndex:
        return self._hidden.copy()

    def copy(self) -> Self:
        return type(self)(self.adaptor, self.get_top_index())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorAdaptorCoordinate):
            return NotImplemented
        return self._hidden == other._hidden and self.adaptor == other.adaptor

    def __repr__(self) -> str:
        top, bottom = self.get_top_index(), self.get_bottom_index()
        return f"TensorAdaptorCoordinate(top={top}, bottom={bottom}, hidden={self._hidden})"


class TensorCoordinate(TensorAdaptorCoordinate):
    """One position in a descriptor, and its offset."""

    def get_index(self) -> MultiIndex:
        return self.get_top_index()

    def get_offset(self) -> int:
        return self._hidden[0]

    def __repr__(self) -> str:
        return (
            f"TensorCoordinate(index={self.get_index()}, offset={self.get_offset()}, hidden={self._hidden})"
        )


def make_tensor_adaptor_coordinate(adaptor: TensorAdaptor, idx_top: Sequence[int]) -> TensorAdaptorCoordinate:
    """The position of this top index in an adaptor."""
    return TensorAdaptorCoordinate(adaptor, idx_top)


def make_tensor_coordinate(desc: TensorDescriptor, idx_top: Sequence[int]) -> TensorCoordinate:
    """The position of this index in a descriptor."""
    return TensorCoordinate(instance(desc, TensorDescriptor, "desc"), idx_top)


def _hidden_index(adaptor: TensorAdaptor, coord: TensorAdaptorCoordinate) -> MultiIndex:
    if instance(coord, TensorAdaptorCoordinate, "coord").adaptor != adaptor:
        raise LayoutError(f"{coord!r} was made for another adaptor or descriptor")
    return coord._hidden


def move_tensor_adaptor_coordinate(
    adaptor: TensorAdaptor, coord: TensorAdaptorCoordinate, step: Sequence[int]
) -> MultiIndex:
    """Add `step` to the top index, in place. Returns the change in the bottom index."""
    _hidden_index(adaptor, coord)
    before = coord.get_bottom_index()
    top = coord.get_top_index() + as_index(step, "step", adaptor.get_num_of_top_dimension())
    coord._hidden = adaptor.calculate_hidden_index(top)
    return coord.get_bottom_index() - before


def move_tensor_coordinate(desc: TensorDescriptor, coord: TensorCoordinate, step: Sequence[int]) -> None:
    """Adds `step` to the coordinate's index, in place."""
    move_tensor_adaptor_coordinate(desc, coord, step)


def adaptor_coordinate_is_valid(adaptor: TensorAdaptor, coord: TensorAdaptorCoordinate) -> Any:
    """The top index is in range and is not padding."""
    return adaptor.is_valid_hidden_index(_hidden_index(adaptor, coord))


def adaptor_coordinate_is_valid_assuming_top_index_is_valid(
    adaptor: TensorAdaptor, coord: TensorAdaptorCoordinate
) -> Any:
    """Whether the position is not padding. Its range is not checked."""
    return adaptor.is_valid_hidden_index(_hidden_index(adaptor, coord), check_top=False)


def coordinate_has_valid_offset(desc: TensorDescriptor, coord: TensorCoordinate) -> Any:
    """Whether the position is in range and not padding."""
    return adaptor_coordinate_is_valid(desc, coord)


def coordinate_has_valid_offset_assuming_top_index_is_valid(
    desc: TensorDescriptor, coord: TensorCoordinate
) -> Any:
    """Whether the position is not padding. Its range is not checked."""
    return adaptor_coordinate_is_valid_assuming_top_index_is_valid(desc, coord)
