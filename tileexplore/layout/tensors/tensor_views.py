"""A buffer seen through a descriptor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tileexplore.layout.checks import LayoutError, instance, integers, listed, member
from tileexplore.layout.descriptors.descriptors import (
    TensorDescriptor,
    make_naive_tensor_descriptor,
    make_naive_tensor_descriptor_packed,
    transform_tensor_descriptor,
)
from tileexplore.layout.descriptors.transform import Transform
from tileexplore.layout.descriptors.transforms import PadTransform, PassThroughTransform
from tileexplore.layout.indices import all_of, every_index, in_range
from tileexplore.layout.tensors.buffers import AddressSpace, BufferView, MemoryOperation
from tileexplore.layout.tensors.storage import flat_alias
from tileexplore.layout.values import Displayable, Value


class TensorView(Displayable):
    """`view[i, j]` reads and writes elements. Only padding is checked: past a row's end lies the next row."""

    __iter__ = None  # indexing never runs out, so Python's fallback would loop for ever

    def __init__(
        self,
        buffer_view: BufferView,
        tensor_desc: TensorDescriptor,
        dst_in_mem_op: MemoryOperation = MemoryOperation.SET,
    ) -> None:
        self.buffer_view = instance(buffer_view, BufferView, "buffer_view")
        self.tensor_desc = instance(tensor_desc, TensorDescriptor, "tensor_desc")
        self.dst_in_mem_op = member(dst_in_mem_op, MemoryOperation, "dst_in_mem_op")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor_desc.get_lengths())

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer_view.dtype

    def get_tensor_descriptor(self) -> TensorDescriptor:
        return self.tensor_desc

    def get_buffer_view(self) -> BufferView:
        return self.buffer_view

    def get_element_space_size(self) -> int:
        return self.tensor_desc.get_element_space_size()

    def offset_and_validity(self, indices: Sequence[Any], check_top: bool = True) -> tuple[Any, Any]:
        """As the descriptor's, and an offset outside the buffer is invalid too."""
        offset, valid = self.tensor_desc.offset_and_validity(indices, check_top)
        return offset, all_of([valid, in_range(offset, self.buffer_view.buffer_size)])

    def to_numpy(self) -> np.ndarray:
        """A copy of the tensor that the view presents, padding included."""
        return np.reshape(self[tuple(every_index(self.shape))], self.shape)

    def _locate(self, idx: Any) -> tuple[Any, Any]:
        return self.tensor_desc.offset_and_validity(idx if isinstance(idx, list | tuple) else [idx], False)

    def __getitem__(self, idx: Any) -> Any:
        return self.buffer_view.gather(*self._locate(idx))[()]

    def __setitem__(self, idx: Any, value: Any) -> None:
        self.buffer_view.scatter(MemoryOperation.SET, *self._locate(idx), value)

    def __repr__(self) -> str:
        return f"TensorView(lengths={list(self.shape)}, {self.buffer_view!r}, {self.dst_in_mem_op.name})"


class NullTensorView(Value):
    """Stands in for a tensor that is absent, such as an unused bias."""

    def get_element_space_size(self) -> int:
        return 0


def make_tensor_view(
    data: Any,
    tensor_desc: TensorDescriptor,
    address_space: AddressSpace = AddressSpace.GENERIC,
    dst_in_mem_op: MemoryOperation = MemoryOperation.SET,
) -> TensorView:
    """The buffer is the descriptor's element space, which `data` must cover."""
    size = instance(tensor_desc, TensorDescriptor, "tensor_desc").get_element_space_size()
    if size > len(data := flat_alias(data)):
        raise LayoutError(
            f"lengths {tensor_desc.get_lengths()} span {size} elements, but data has {len(data)}"
        )
    return TensorView(BufferView(data, size, address_space), tensor_desc, dst_in_mem_op)


def make_naive_tensor_view(
    data: Any,
    lengths: Sequence[int],
    strides: Sequence[int],
    guaranteed_last_dim_vector_length: int = -1,
    guaranteed_last_dim_vector_stride: int = -1,
    address_space: AddressSpace = AddressSpace.GENERIC,
    dst_in_mem_op: MemoryOperation = MemoryOperation.SET,
) -> TensorView:
    """`data` seen with these lengths and strides."""
    desc = make_naive_tensor_descriptor(
        lengths, strides, guaranteed_last_dim_vector_length, guaranteed_last_dim_vector_stride
    )
    return make_tensor_view(data, desc, address_space, dst_in_mem_op)


def make_naive_tensor_view_packed(
    data: Any,
    lengths: Sequence[int],
    guaranteed_last_dim_vector_length: int = -1,
    address_space: AddressSpace = AddressSpace.GENERIC,
    dst_in_mem_op: MemoryOperation = MemoryOperation.SET,
) -> TensorView:
    """`data` seen as a row-major tensor of these lengths."""
    desc = make_naive_tensor_descriptor_packed(lengths, guaranteed_last_dim_vector_length)
    return make_tensor_view(data, desc, address_space, dst_in_mem_op)


def transform_tensor_view(
    view: TensorView,
    transforms: Sequence[Transform],
    lower_dims: Sequence[Sequence[int]],
    upper_dims: Sequence[Sequence[int]],
) -> TensorView:
    """Another view of the same buffer."""
    desc = instance(view, TensorView, "view").tensor_desc
    desc = transform_tensor_descriptor(desc, transforms, lower_dims, upper_dims)
    return TensorView(view.buffer_view, desc, view.dst_in_mem_op)


def pad_tensor_view(view: TensorView, tile_lengths: Sequence[int], do_pads: Sequence[bool]) -> TensorView:
    """Pad each flagged dimension on the right, up to a multiple of its tile length."""
    lengths = instance(view, TensorView, "view").shape
    tile_lengths = integers(tile_lengths, "tile_lengths", 1, count=len(lengths))
    transforms = [
        PadTransform(length, 0, -length % tile) if pad else PassThroughTransform(length)
        for length, tile, pad in zip(
            lengths, tile_lengths, listed(do_pads, "do_pads", len(lengths)), strict=True
        )
    ]
    dims = [[dim] for dim in range(len(lengths))]
    return transform_tensor_view(view, transforms, dims, dims)
