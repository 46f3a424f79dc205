"""Which element each lane of an access points at, and which lanes take part."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tileexplore.analysis.effects import moved_tile
from tileexplore.ir.core import Op
from tileexplore.linear.digits import LANE, REG, WARP, Digit, Layout
from tileexplore.passes.shared.access_plans import lane_cells


class Lanes(NamedTuple):
    """Arrays by (warp, instruction, lane)."""

    elements: tuple[Any, ...]  # for each tile axis, the first element of the lane's vector
    active: Any


@lru_cache(maxsize=256)
def lanes_of(addressing: Layout, shape: tuple[int, ...], writes: bool) -> Lanes:
    """A layout's spare elements are masked off, and of the threads that hold an element only one writes."""
    elements = tuple(lane_cells(addressing, len(shape)))
    active = np.ones((addressing.size(WARP), addressing.size(REG), addressing.size(LANE)), bool)
    for element, extent in zip(elements, shape, strict=True):
        active &= element < extent
    if writes:
        warp, _, lane = np.ogrid[: len(active), :1, : addressing.size(LANE)]
        for source, index in ((WARP, warp), (LANE, lane)):
            for digit in addressing.of(source):
                if digit.target is None:
                    active &= index % digit.extent == 0
                index = index // digit.extent
    active.flags.writeable = False
    return Lanes(elements, active)


def window_lanes(op: Op, warps: int, lanes: int) -> Lanes:
    """For a load, store, atomic or cp.async. Every thread holds a scalar."""
    everywhere = Layout([Digit(LANE, lanes, None, 0), Digit(WARP, warps, None, 0)])
    return lanes_of(op.attrs.get("addressing", everywhere), moved_tile(op).shape, not op.results)


def coordinates(lanes: Lanes, origin: Sequence[int], axes: Sequence[int]) -> list[Any]:
    """For each axis of the tensor, the index that each lane points at."""
    along = dict(zip(axes, lanes.elements, strict=True))
    zero = np.zeros(lanes.active.shape, np.int64)
    # Far beyond any tensor's extent, and near enough to add to without overflow.
    return [along.get(axis, zero) + max(min(start, 2**60), -(2**60)) for axis, start in enumerate(origin)]


def inside(indices: Sequence[Any], shape: Sequence[int]) -> Any:
    found: Any = True
    for index, extent in zip(indices, shape, strict=True):
        found = found & (index >= 0) & (index < extent)
    return found
