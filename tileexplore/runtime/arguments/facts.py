"""What a compilation may assume of tensors, and which of them overlap."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from tileexplore.ir.types import USUAL_SIDE_LIMIT, Facts
from tileexplore.runtime.arguments.tensors import Tensor

_WIDEST_ACCESS = 16
_TMA_STRIDE_LIMIT = 2**40
_MOST_ELEMENTS_TO_LIST = 2**24
_INDICES_AT_ONCE = 2**16


def facts_of(tensor: Tensor, alias: int | None = None) -> Facts:
    size, contiguous = tensor.dtype.itemsize, _contiguous_axis(tensor)
    strides = {axis: tensor.strides[axis] * size for axis, extent in enumerate(tensor.shape) if extent > 1}
    align = multiple = size
    if contiguous is not None:
        align = gcd(_WIDEST_ACCESS, tensor.address, *(strides[a] for a in strides if a != contiguous))
        multiple = gcd(_WIDEST_ACCESS, tensor.shape[contiguous] * size)
    forward = not tensor.is_empty and all(0 < stride < _TMA_STRIDE_LIMIT for stride in strides.values())
    huge = any(extent > USUAL_SIDE_LIMIT for extent in tensor.shape)
    return Facts(contiguous, align, multiple, forward, huge, alias)


def _contiguous_axis(tensor: Tensor) -> int | None:
    """An extent of 1 has whatever stride suits us, but a longer one gives wider accesses."""
    last_first = range(len(tensor.shape))[::-1]
    unit = [axis for axis in last_first if tensor.strides[axis] == 1]
    return next(iter(unit or [axis for axis in last_first if tensor.shape[axis] == 1]), None)


class Group(NamedTuple):
    """Arguments whose memory forms one unbroken range."""

    start: int
    stop: int
    members: list[int]


def memory_groups(values: Sequence[object]) -> list[Group]:
    """Groups the positions of the tensors that have memory. All are on one device."""
    spans = sorted(
        (*value.span, position)
        for position, value in enumerate(values)
        if isinstance(value, Tensor) and value.has_data and not value.is_empty
    )
    groups: list[Group] = []
    for start, stop, position in spans:
        if groups and start < groups[-1].stop:
            last = groups.pop()
            groups.append(Group(last.start, max(last.stop, stop), [*last.members, position]))
        else:
            groups.append(Group(start, stop, [position]))
    return groups


def alias_numbers(values: Sequence[object]) -> dict[int, int]:
    """By position. Numbers follow the order of the arguments, and not that of their addresses."""
    shared = sorted(sorted(group.members) for group in memory_groups(values) if len(group.members) > 1)
    return {position: number for number, members in enumerate(shared) for position in members}


def overlaps_itself(tensor: Tensor) -> bool:
    """Whether two indices name one element. A huge tensor whose axes interleave counts as overlapping."""
    if tensor.is_empty:
        return False
    axes = sorted(
        (abs(step), extent) for extent, step in zip(tensor.shape, tensor.strides, strict=True) if extent > 1
    )
    # An axis whose stride clears all smaller axes cannot cause a collision.
    while axes and axes[-1][0] > sum(stride * (extent - 1) for stride, extent in axes[:-1]):
        axes.pop()
    if not axes:
        return False
    if axes[0][0] == 0 or prod(extent for _, extent in axes) > _MOST_ELEMENTS_TO_LIST:
        return True
    offsets = np.zeros(1, np.int64)
    for stride, extent in axes:
        offsets = np.add.outer(offsets, np.arange(extent) * stride).ravel()
    return np.unique(offsets).size < offsets.size


@functools.lru_cache(maxsize=64)
def repeats_offsets(descriptor: Any) -> bool:
    """Whether a descriptor sends two valid indices to one offset. It takes a byte for each offset."""
    lengths = descriptor.get_lengths()
    seen, valid_count = np.zeros(descriptor.get_element_space_size(), bool), 0
    for first in range(0, prod(lengths), _INDICES_AT_ONCE):
        indices = np.unravel_index(np.arange(first, min(first + _INDICES_AT_ONCE, prod(lengths))), lengths)
        offsets, valid, *_ = np.broadcast_arrays(*descriptor.offset_and_validity(list(indices)), *indices)
        offsets = offsets[valid & (offsets >= 0) & (offsets < seen.size)]
        seen[offsets] = True
        valid_count += offsets.size
    return valid_count > int(np.count_nonzero(seen))
