"""The memory ops of Tile IR as `Access` records, in program order.

Executions that must cost the same make one record, whose weight counts them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tileexplore.analysis.memory.lanes import coordinates, inside, lanes_of, window_lanes
from tileexplore.analysis.memory.sectors import SECTOR_BYTES
from tileexplore.analysis.memory.visits import (
    COPY_OPS,
    INDEXED_OPS,
    THREAD_COPIES,
    IndexedVisit,
    representative_origins,
    shared_buffer,
)
from tileexplore.analysis.subject import Subject
from tileexplore.ir.core import Op, Value
from tileexplore.ir.host import Placement
from tileexplore.ir.query.memory import WINDOW_OPS, window_of
from tileexplore.linear.digits import OFFSET
from tileexplore.passes.shared.access_plans import verb_of
from tileexplore.records import Access, Buffer

_KINDS = {
    "tile.load": "load",
    "tile.store": "store",
    "tile.atomic": "atomic",
    "tile.cp_async": "copy",
    "tile.cp_gather": "gather",
    "tile.gather": "gather",
    "tile.scatter": "scatter",
    "tile.fetch": "atomic",
    "tma.load": "load",
    "tma.store": "store",
}


def _instruction(op: Op) -> str:
    if op.name.startswith("tma."):
        return "tma"
    bits = 8 * op.operand("tensor").dtype.itemsize
    return op.attrs.get("instruction") or f"{'atom' if op.name == 'tile.fetch' else verb_of(op)}.b{bits}"


def _unplaced(subject: Subject, function: Op, op: Op, buffer: Buffer) -> Access:
    """What all the op's executions share."""
    site, lane_bytes = subject.site_of(function, op), buffer.itemsize * op.attrs.get("vector", 1)
    kind = "copy" if op.name in THREAD_COPIES and buffer.space == "shared" else _KINDS[op.name]
    return Access(site, buffer, kind, _instruction(op), lane_bytes, None)


def shared_accesses(subject: Subject) -> Iterator[Access]:
    """TMA and wgmma reach shared memory without lanes, in layouts that do not conflict, so they have none."""
    for function, op in subject.ops(*WINDOW_OPS, *THREAD_COPIES):
        if (buffer := shared_buffer(op)) is None:
            continue
        access = _unplaced(subject, function, op, _shared_record(subject, buffer))
        lanes = window_lanes(op, function.attrs["warps"], subject.target.lanes)
        axes = range(len(buffer.shape)) if op.name in THREAD_COPIES else op.attrs["axes"]
        for origin, address, weight in _shared_visits(subject, op, len(buffer.shape)):
            elements = coordinates(lanes, origin, axes)
            offsets = buffer.layout.apply(dict(enumerate(elements)), OFFSET)
            addresses = np.broadcast_to(address + offsets * buffer.dtype.itemsize, lanes.active.shape)
            active = lanes.active & inside(elements, buffer.shape)
            yield replace(access, addresses=addresses, active=active, weight=weight, elements=elements)


def _shared_record(subject: Subject, buffer: Value) -> Buffer:
    allocation, last = subject.allocation(buffer), len(buffer.shape) - 1
    contiguous: Any = next((digit.source for digit in buffer.layout.digits if digit.stride == 1), last)
    name, label = allocation.result.name, subject.tile_name(buffer)
    return Buffer(id(allocation), "shared", name, label, buffer.shape, buffer.dtype.itemsize, contiguous)


def _shared_visits(subject: Subject, op: Op, rank: int) -> list[tuple[tuple[int, ...], int, float]]:
    """An origin, the buffer's address and a weight. Buffers whole rows of banks apart are alike."""
    if op.name == "tile.cp_gather":  # its stages are alike
        address = subject.allocation(op.operand("buffer")).attrs["offset"]
        return [((0,) * rank, address, subject.visits.executions[op])]
    addresses: dict[tuple[tuple[int, ...], int], int] = {}
    weights: dict[object, float] = defaultdict(float)
    for visit, count in subject.visits_of(op).items():
        is_copy = op.name == "tile.cp_async"  # it writes its whole buffer, wherever its source is
        origins = [(0,) * rank] if is_copy else representative_origins(op, visit.origin, subject.ranges)
        for origin in origins:
            addresses.setdefault(
                key := (origin, visit.address % subject.target.banks.row_bytes), visit.address
            )
            weights[key] += count / len(origins)
    return [(key[0], address, weights[key]) for key, address in addresses.items()]


def global_accesses(subject: Subject) -> Iterator[Access]:
    for function, op in subject.ops(*WINDOW_OPS, *COPY_OPS, *INDEXED_OPS):
        if not (tensor := op.operand("tensor")).is_global:
            continue
        buffer = Buffer(id(tensor), "global", tensor.name, itemsize=tensor.dtype.itemsize)
        access = _unplaced(subject, function, op, buffer)
        if op.name not in INDEXED_OPS:
            yield from _windows(subject, op, function.attrs["warps"], access)
            continue
        executions = subject.visits.executions[op]
        visits = [v for v in subject.visits.indexed[op] if all(index is not None for index in v.indices)]
        if not visits:
            visits = [v._replace(indices=v.rows, mask=None) for v in subject.visits.indexed[op] if v.rows]
            access = replace(access, is_guess=True)
        for visit in visits:
            yield _indexed(op, visit, replace(access, weight=executions / len(visits)))
        if not visits:
            yield replace(access, weight=executions)


def _address(tensor: Placement, indices: Sequence[Any], itemsize: int) -> Any:
    steps = (index * (stride * itemsize) for index, stride in zip(indices, tensor.strides, strict=True))
    return sum(steps, tensor.address % SECTOR_BYTES)


def _by_lanes(access: Access, tensor: Placement, indices: Sequence[Any], active: Any) -> Access:
    addresses = np.zeros(active.shape, np.int64) + _address(tensor, indices, access.buffer.itemsize)
    active = active & inside(indices, tensor.shape)
    return replace(access, addresses=addresses, active=active, elements=indices)


def _by_rows(
    access: Access, op: Op, tensor: Placement, origin: Sequence[int], spans: Sequence[range]
) -> Access:
    """For TMA, which takes each row of its window whole."""
    window, itemsize = window_of(op), access.buffer.itemsize
    along = window.axes[window.contiguous_axis or 0]
    if not all(spans):
        return replace(access, addresses=np.zeros(0, np.int64), row_bytes=0)
    rows = np.ix_(
        *(np.array(span[:1] if axis == along else span) + origin[axis] for axis, span in enumerate(spans))
    )
    return replace(access, addresses=_address(tensor, rows, itemsize), row_bytes=len(spans[along]) * itemsize)


def _windows(subject: Subject, op: Op, warps: int, access: Access) -> Iterator[Access]:
    """Windows are alike if the tensor's edges cut them alike, and they start as far into a sector."""
    window, firsts = window_of(op), dict[Any, tuple[Placement, Sequence[int]]]()
    extents = dict(zip(window.axes, window.tile.shape, strict=True))
    weights: dict[object, float] = defaultdict(float)
    for visit, count in subject.visits_of(op).items():
        tensor, origins = visit.tensor, representative_origins(op, visit.origin, subject.ranges)
        assert tensor is not None
        for start in origins:
            spans = tuple(
                range(max(-index, 0), min(extents.get(axis, 1), tensor.shape[axis] - index))
                for axis, index in enumerate(start)
            )
            key = (spans, _address(tensor, start, access.buffer.itemsize) % SECTOR_BYTES)
            firsts.setdefault(key, (tensor, start))
            weights[key] += count / len(origins)
    for key, (tensor, origin) in firsts.items():
        weighted = replace(access, weight=weights[key])
        if op.name.startswith("tma."):
            yield _by_rows(weighted, op, tensor, origin, key[0])
        else:
            lanes = window_lanes(op, warps, subject.target.lanes)
            indices, active = coordinates(lanes, origin, window.axes), lanes.active
            if "align" in op.attrs:  # the tensor's edges may cut a vector
                along = window.axes[window.contiguous_axis or 0]
                stop = np.minimum(indices[along] + op.attrs["vector"], tensor.shape[along])
                indices[along] = np.maximum(indices[along], 0)
                sizes = (stop - indices[along]).clip(0) * access.buffer.itemsize
                weighted, active = replace(weighted, sizes=sizes), active & (sizes > 0)
            yield _by_lanes(weighted, tensor, indices, active)


def _indexed(op: Op, visit: IndexedVisit, access: Access) -> Access:
    tile = op.operand("mask")
    lanes = lanes_of(op.attrs.get("addressing", tile.layout), tile.shape, not op.results)
    held = tuple(np.minimum(x, extent - 1) for x, extent in zip(lanes.elements, tile.shape, strict=True))
    zero = np.zeros(lanes.active.shape, np.int64)
    active = lanes.active if visit.mask is None else lanes.active & visit.mask[held]
    return _by_lanes(access, visit.tensor, [zero + x[held].astype(np.int64) for x in visit.indices], active)
