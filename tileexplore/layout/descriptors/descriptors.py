"""Tensor descriptors: adaptors whose one bottom dimension is the offset in memory."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from tileexplore.layout.checks import (
    LayoutError,
    instance,
    integer,
    integer_lists,
    integers,
    listed,
    permutation,
)
from tileexplore.layout.descriptors.adaptors import TensorAdaptor, check_arity, check_fit, checked_transforms
from tileexplore.layout.descriptors.transform import Guarantee, Transform
from tileexplore.layout.descriptors.transforms import EmbedTransform, UnmergeTransform
from tileexplore.layout.indices import MultiIndex, as_index, in_chunks, row_major_strides
from tileexplore.layout.values import FrozenList


class TensorDescriptor(TensorAdaptor):
    """Where each element of a tensor lives. `guarantees` has a (length, stride) per top dimension."""

    def __init__(
        self,
        transforms: Sequence[Transform],
        lower_dimension_hidden_idss: Sequence[Sequence[int]],
        upper_dimension_hidden_idss: Sequence[Sequence[int]],
        top_dimension_hidden_ids: Sequence[int],
        element_space_size: int,
        guarantees: Sequence[Guarantee] | None = None,
    ) -> None:
        super().__init__(
            transforms,
            lower_dimension_hidden_idss,
            upper_dimension_hidden_idss,
            [0],
            top_dimension_hidden_ids,
        )
        self.element_space_size = integer(element_space_size, "element_space_size", 1)
        rank = self.get_num_of_dimension()
        self.guarantees = FrozenList(
            Guarantee(*integers(pair, "a guarantee", -1, count=2))
            for pair in listed([Guarantee()] * rank if guarantees is None else guarantees, "guarantees", rank)
        )

    def get_num_of_dimension(self) -> int:
        return self.get_num_of_top_dimension()

    def get_length(self, dim: int) -> int:
        return self.get_lengths()[integer(dim, "the dimension", 0, self.get_num_of_dimension())]

    def get_element_space_size(self) -> int:
        return self.element_space_size

    def get_hidden_lengths(self) -> list[int | None]:
        return [self.element_space_size, *super().get_hidden_lengths()[1:]]

    def calculate_offset(self, idx: Sequence[Any]) -> Any:
        return self.calculate_bottom_index(idx)[0]

    def offset_and_validity(self, indices: Sequence[Any], check_top: bool = True) -> tuple[Any, Any]:
        """The offset, and whether the element is real: not padding and, with `check_top`, in range.

        This never branches on an index, so it takes ints, arrays, symbols and IR values alike. A
        result that does not depend on symbolic indices is a plain int or bool.
        """

        def both(top: MultiIndex) -> tuple[Any, Any]:
            hidden = self.calculate_hidden_index(top)
            return hidden[0], self.is_valid_hidden_index(hidden, check_top)

        offset, valid = in_chunks(both, as_index(indices, "the index", self.get_num_of_dimension()))
        return offset, valid

    def _summary(self) -> str:
        promised = {dim: tuple(g) for dim, g in enumerate(self.guarantees) if g != Guarantee()}
        return f"element_space_size={self.element_space_size}" + (
            f", guarantees={promised}" if promised else ""
        )


def _naive(transform: Transform, size: int, vector_length: int, vector_stride: int) -> TensorDescriptor:
    top = range(1, transform.get_num_of_upper_dimension() + 1)
    length = integer(vector_length, "guaranteed_last_dim_vector_length", -1)
    guarantees = [Guarantee(length, vector_stride) if hidden == top[-1] else Guarantee() for hidden in top]
    return TensorDescriptor([transform], [[0]], [top], top, size, guarantees)


def make_naive_tensor_descriptor(
    lengths: Sequence[int],
    strides: Sequence[int],
    guaranteed_last_dim_vector_length: int = -1,
    guaranteed_last_dim_vector_stride: int = -1,
) -> TensorDescriptor:
    """Any non-negative strides, in elements. The guarantees let a window use vectors."""
    lengths = integers(lengths, "lengths", 1)
    strides = integers(strides, "strides", 0, count=len(lengths))
    promised = integer(guaranteed_last_dim_vector_stride, "guaranteed_last_dim_vector_stride", -1)
    if lengths and lengths[-1] > 1 and promised not in (-1, strides[-1]):
        raise LayoutError(
            f"dimension {len(lengths) - 1} has stride {strides[-1]}, not the guaranteed {promised}"
        )
    embed = EmbedTransform(lengths, strides)
    return _naive(embed, embed.get_lower_lengths()[0], guaranteed_last_dim_vector_length, promised)


def make_naive_tensor_descriptor_packed(
    lengths: Sequence[int], guaranteed_last_dim_vector_length: int = -1
) -> TensorDescriptor:
    """Row-major, with no gaps."""
    lengths = integers(lengths, "lengths", 1)
    return _naive(UnmergeTransform(lengths), prod(lengths), guaranteed_last_dim_vector_length, 1)


def make_naive_tensor_descriptor_aligned(lengths: Sequence[int], align: int) -> TensorDescriptor:
    """Row-major, with each row starting at a multiple of `align`."""
    lengths, align = integers(lengths, "lengths", 1), integer(align, "align", 1)
    padded = [*lengths[:-1], *(n + -n % align for n in lengths[-1:])]
    return make_naive_tensor_descriptor(lengths, row_major_strides(padded))


def transform_tensor_descriptor(
    desc: TensorDescriptor,
    transforms: Sequence[Transform],
    lower_dims: Sequence[Sequence[int]],
    upper_dims: Sequence[Sequence[int]],
) -> TensorDescriptor:
    """Stack transforms on `desc`. Transform t takes its dimensions `lower_dims[t]` to `upper_dims[t]`."""
    lengths = instance(desc, TensorDescriptor, "desc").get_lengths()
    transforms = checked_transforms(transforms)
    lower_dims = integer_lists(lower_dims, "lower_dims", count=len(transforms))
    upper_dims = integer_lists(upper_dims, "upper_dims", count=len(transforms))
    for t, transform in enumerate(transforms):
        check_arity(t, transform, lower_dims[t], upper_dims[t])
    positions = [dim for dims in upper_dims for dim in dims]
    permutation([dim for dims in lower_dims for dim in dims], len(lengths), "lower_dims")
    permutation(positions, len(positions), "upper_dims")

    guarantees: dict[int, Guarantee] = {}
    for t, transform in enumerate(transforms):
        for k, dim in enumerate(lower_dims[t]):
            check_fit(t, transform, k, lengths[dim], f"dimension {dim}")
        above = transform.calculate_upper_guarantees([desc.guarantees[dim] for dim in lower_dims[t]])
        guarantees.update(zip(upper_dims[t], above, strict=True))
    old_ids = desc.top_dimension_hidden_ids
    new_ids = {dim: desc.get_num_of_hidden_dimension() + k for k, dim in enumerate(positions)}
    return TensorDescriptor(
        [*desc.transforms, *transforms],
        [*desc.lower_dimension_hidden_idss, *([old_ids[dim] for dim in dims] for dims in lower_dims)],
        [*desc.upper_dimension_hidden_idss, *([new_ids[dim] for dim in dims] for dims in upper_dims)],
        [new_ids[dim] for dim in sorted(positions)],
        desc.element_space_size,
        [guarantees[dim] for dim in sorted(positions)],
    )
