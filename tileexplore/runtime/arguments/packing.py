"""Lays out copies of a call's tensors, in memory that follows their sizes and not the ranges that they span.

A copy has the facts of its original, and shares with the other copies just the elements that the originals
share. So code that was compiled for the one is right for the other. Only wide gaps are cut:

    x[:, :4] and x[:, 2:6]      |aaccbb..........................|aaccbb.........................|aaccbb
                            ->  |aaccbb..|aaccbb..|aaccbb
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tileexplore.runtime.arguments.facts import memory_groups
from tileexplore.runtime.arguments.tensors import Tensor

ALIGNMENT = 256
_WIDEST_ACCESS = 16
_SLACK_BYTES = 2**16
_SHARING_WORK = 10**5  # whether two views share an element is NP-hard in general


class Block(NamedTuple):
    """One allocation, at a multiple of ALIGNMENT, and the copies in it by position."""

    size: int
    copies: dict[int, Tensor]  # addresses count from the allocation's start
    origin: int | None  # if no gap was cut, the address among the originals that the start stands for

    @property
    def span(self) -> tuple[int, int]:
        return _span(self.copies)

    def at(self, address: int, device: int | None, owner: Any = None) -> dict[int, Tensor]:
        return {
            position: replace(copy, address=address + copy.address, device=device, owner=owner, writable=True)
            for position, copy in self.copies.items()
        }


def pack(values: Sequence[Any]) -> list[Block]:
    """Blocks for the tensors that have memory."""
    blocks = []
    for group in memory_groups(values):
        originals = {position: values[position] for position in group.members}
        for tensors in _sharing(originals) if _is_sparse(originals) else [originals]:
            copies = tensors
            while _is_sparse(copies) and (closer := _closed_up(copies)):
                copies = closer
            low, high = _span(copies)
            start = low - low % ALIGNMENT
            moved = {
                position: replace(copy, address=copy.address - start) for position, copy in copies.items()
            }
            size = high - start + -high % _WIDEST_ACCESS  # an unaligned load reads whole chunks
            blocks.append(Block(size, moved, start if copies is originals else None))
    return blocks


def _span(tensors: dict[int, Tensor]) -> tuple[int, int]:
    lows, highs = zip(*(tensor.span for tensor in tensors.values()), strict=True)
    return min(lows), max(highs)


def _is_sparse(tensors: dict[int, Tensor]) -> bool:
    low, high = _span(tensors)
    elements = (
        prod(extent for extent, stride in zip(each.shape, each.strides, strict=True) if stride)
        * each.dtype.itemsize
        for each in tensors.values()
    )
    return high - low > 2 * sum(elements) + _SLACK_BYTES


def _sharing(tensors: dict[int, Tensor]) -> list[dict[int, Tensor]]:
    """Splits tensors whose ranges overlap into sets that have no element in common."""
    sets: list[dict[int, Tensor]] = []
    for position, tensor in tensors.items():
        joined, others = {position: tensor}, []
        for each in sets:
            if any(_may_share(tensor, member) for member in each.values()):
                joined |= each
            else:
                others.append(each)
        sets = [*others, joined]
    return sets


def _may_share(first: Tensor, second: Tensor) -> bool:
    one, other = (replace(tensor, device=None).as_array() for tensor in (first, second))  # never read
    return np.may_share_memory(one, other, _SHARING_WORK)  # type: ignore[arg-type]


def _closed_up(tensors: dict[int, Tensor]) -> dict[int, Tensor] | None:
    """Sees memory as rows of some pitch, and cuts the columns that no tensor touches."""
    strides = {abs(stride) * each.dtype.itemsize for each in tensors.values() for stride in each.strides}
    pitches = {pitch for first in strides for second in strides for pitch in _remainders(first, second)}
    base, size = next(iter(tensors.values())).address, max(each.dtype.itemsize for each in tensors.values())
    for pitch in sorted((each for each in pitches if each % size == 0), reverse=True):
        columns = {position: _with_pitch(each, base, pitch, 0) for position, each in tensors.items()}
        low, high = _span(columns)
        # The spare bytes keep a stride that was not 1 from becoming 1, and the remainder keeps alignments.
        narrower = high - low + _WIDEST_ACCESS
        narrower += (pitch - narrower) % _WIDEST_ACCESS
        if narrower < pitch:
            return {position: _with_pitch(each, base, pitch, narrower) for position, each in tensors.items()}
    return None


def _remainders(first: int, second: int) -> Iterator[int]:
    """Euclid's. From the strides of x[::2] and x[::3] they reach that of x, or one close to it."""
    while second:
        yield second
        first, second = second, first % second


def _with_pitch(tensor: Tensor, base: int, pitch: int, narrower: int) -> Tensor:
    size = tensor.dtype.itemsize

    def moved(distance: int) -> int:
        rows = (distance + pitch // 2) // pitch
        return distance - rows * (pitch - narrower)

    strides = tuple(moved(stride * size) // size for stride in tensor.strides)
    return replace(tensor, address=base + moved(tensor.address - base), strides=strides)
