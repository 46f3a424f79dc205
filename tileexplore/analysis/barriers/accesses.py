"""The elements that one execution of a memory op touches, and the thread that touches each."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from tileexplore.analysis.memory.lanes import lanes_of
from tileexplore.ir.core import Op, Value
from tileexplore.ir.query.memory import WINDOW_OPS, storage, window_of
from tileexplore.linear.digits import LANE, OFFSET, Layout
from tileexplore.passes.shared.access_plans import vector_axis

MANY = -1  # owns an element that several threads touch, or that hardware does
Overlap = Literal["none", "own", "others", "unknown"]


class Pointer(NamedTuple):
    """A tensor, a shared buffer, or a stage or view of one."""

    root: Value  # the argument or allocation
    frame: Value  # whose axes count its elements: the root, or a view
    shape: tuple[int, ...]  # of the frame
    stage: tuple[int, ...] = ()  # leading indices
    start: int = 0  # bytes of shared memory
    stop: int = 0

    def at(self, index: int, buffer: Value, part: Value) -> Pointer:
        size = buffer.dtype.itemsize
        start = self.start + buffer.layout.unswizzled().apply({0: index}, OFFSET) * size
        return self._replace(
            stage=(*self.stage, index), start=start, stop=start + part.layout.span(OFFSET) * size
        )


class Access(NamedTuple):
    op: Op
    pointer: Pointer
    writes: bool
    origin: tuple[int, ...] | None  # in the frame; None for a gather or scatter
    extents: tuple[int, ...] = ()


def window_access(op: Op, pointer: Pointer, origin: tuple[int, ...], writes: bool) -> Access:
    """Of a load, store or atomic, or of the global side of a copy."""
    window = window_of(op)
    along = dict(zip(window.axes, window.tile.shape, strict=True))
    extents = (1,) * len(pointer.stage) + tuple(along.get(axis, 1) for axis in range(len(origin)))
    return Access(op, pointer, writes, (*pointer.stage, *origin), extents)


def whole_access(op: Op, pointer: Pointer, writes: bool) -> Access:
    """Of a copy, a shuffle or a wgmma, which takes all of a buffer or stage."""
    rest = pointer.shape[len(pointer.stage) :]
    return Access(op, pointer, writes, pointer.stage + (0,) * len(rest), (1,) * len(pointer.stage) + rest)


def overlap(a: Access, b: Access) -> Overlap:
    """Whether they share an element; and if so, whether each such element is one thread's "own" in both."""
    first, second = a.pointer, b.pointer
    if first.root.is_global != second.root.is_global:
        return "none"
    if first.root.is_global:
        if storage(first.root) != storage(second.root):
            return "none"
        if first.root is not second.root or a.origin is None or b.origin is None:
            return "unknown"
    elif first.frame is not second.frame or (first.frame is not first.root and first.start != second.start):
        return "others" if first.start < second.stop and second.start < first.stop else "none"
    assert a.origin is not None and b.origin is not None
    common = [
        (max(x, y, 0), min(x + m, y + n, size))
        for x, m, y, n, size in zip(a.origin, a.extents, b.origin, b.extents, first.shape, strict=True)
    ]
    if any(low >= high for low, high in common):
        return "none"
    mine, theirs = (_owners_within(access, common) for access in (a, b))
    return "own" if ((mine == theirs) & (mine != MANY)).all() else "others"


def _owners_within(access: Access, box: list[tuple[int, int]]) -> Any:
    op, tile = access.op, _tile_of(access.op)
    if tile is None:
        return np.int16(MANY)
    if not tile.shape:  # every thread loads a scalar, and the first stores it
        return np.int16(0 if access.writes else MANY)
    axis = vector_axis(window_of(op))
    owners = _owners(op.attrs["addressing"], tile.shape, axis, op.attrs["vector"], not op.results)
    if op.name != "tile.cp_async" or not access.writes:  # a copy's buffer has the tile's own axes
        owners = owners.transpose(np.argsort(op.attrs["axes"]))
    assert access.origin is not None
    part = (slice(low - start, high - start) for (low, high), start in zip(box, access.origin, strict=True))
    return owners.reshape(access.extents)[tuple(part)]


def _tile_of(op: Op) -> Value | None:
    """None where hardware makes the access, or data picks the elements."""
    return window_of(op).tile if op.name in (*WINDOW_OPS, "tile.cp_async") else None


@lru_cache(maxsize=64)
def _owners(addressing: Layout, shape: tuple[int, ...], axis: int | None, vector: int, writes: bool) -> Any:
    """For each element of a tile, the thread whose address covers it."""
    lanes = lanes_of(addressing, shape, writes)
    warp, _, lane = np.nonzero(lanes.active)
    threads = warp * addressing.size(LANE) + lane
    firsts = tuple(index[lanes.active] for index in lanes.elements)
    owners = np.full(shape, MANY, np.int16)
    owners[firsts] = threads
    is_shared = owners[firsts] != threads
    owners[tuple(index[is_shared] for index in firsts)] = MANY
    return owners if axis is None else owners.take(np.arange(shape[axis]) // vector * vector, axis)
