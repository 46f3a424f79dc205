"""Which cell each lane of an access points at, and which lanes take part."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.ir.query.memory import window_of
from tileexplore.linear.digits import LANE, REG, WARP, Digit, Layout
from tileexplore.passes.shared.access_plans import lane_cells, verb_of

KINDS = {
    "tile.load": "load",
    "tile.store": "store",
    "tile.atomic": "atomic",
    "tile.cp_async": "copy",
    "tile.gather": "gather",
    "tile.scatter": "scatter",
    "tma.load": "load",
    "tma.store": "store",
}


class Lanes(NamedTuple):
    """Arrays by (warp, instruction, lane)."""

    cells: tuple[Any, ...]  # for each tile axis, the first cell of the lane's vector
    active: Any


@lru_cache(maxsize=256)
def lanes_of(addressing: Layout, shape: tuple[int, ...], writes: bool) -> Lanes:
    """A layout's spare cells are masked off, and only one of the threads that hold a cell writes it."""
    cells = tuple(lane_cells(addressing, len(shape)))
    active = np.ones((addressing.size(WARP), addressing.size(REG), addressing.size(LANE)), bool)
    for cell, side in zip(cells, shape, strict=True):
        active &= cell < side
    if writes:
        warp, _, lane = np.ogrid[: len(active), :1, : addressing.size(LANE)]
        for source, index in ((WARP, warp), (LANE, lane)):
            for digit in addressing.of(source):
                if digit.target is None:
                    active &= index % digit.extent == 0
                index = index // digit.extent
    active.flags.writeable = False
    return Lanes(cells, active)


def window_lanes(op: Op, warps: int, lanes: int) -> Lanes:
    """For a load, store, atomic or cp.async. Every thread holds a scalar."""
    everywhere = Layout([Digit(LANE, lanes, None, 0), Digit(WARP, warps, None, 0)])
    return lanes_of(op.attrs.get("addressing", everywhere), window_of(op).tile.shape, not op.results)


def instruction_of(op: Op) -> str:
    if op.name.startswith("tma."):
        return "tma"
    return op.attrs.get("instruction") or f"{verb_of(op)}.b{8 * op.args[0].dtype.itemsize}"


def coordinates(lanes: Lanes, origin: Sequence[int], axes: Sequence[int]) -> list[Any]:
    """For each axis of the tensor, the index that each lane points at."""
    along = dict(zip(axes, lanes.cells, strict=True))
    zero = np.zeros(lanes.active.shape, np.int64)
    # Far beyond any tensor's side, and near enough to add to without overflow.
    return [along.get(axis, zero) + max(min(start, 2**60), -(2**60)) for axis, start in enumerate(origin)]


def inside(indices: Sequence[Any], shape: Sequence[int]) -> Any:
    found: Any = True
    for index, side in zip(indices, shape, strict=True):
        found = found & (index >= 0) & (index < side)
    return found
