"""A layout that was read from text, with what else the text says about it."""

from __future__ import annotations

from dataclasses import dataclass

from tileexplore.layout.descriptors.adaptors import TensorAdaptor
from tileexplore.layout.distributions.distributions import TileDistribution


@dataclass(frozen=True)
class PastedLayout:
    layout: TileDistribution | TensorAdaptor
    title: str
    shape: tuple[int, ...]
    element_bits: int | None = None
    is_shared: bool = False  # it lies in shared memory, and so has banks
    inputs: tuple[str, ...] = ()  # the names of an adaptor's dimensions, if it maps onto a tile
