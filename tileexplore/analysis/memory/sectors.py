"""Predicted 32-byte sectors of every global access, against the fewest that could hold its bytes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tileexplore.analysis.memory.lanes import (
    KINDS,
    coordinates,
    inside,
    instruction_of,
    lanes_of,
    window_lanes,
)
from tileexplore.analysis.memory.visits import COPY_OPS, INDEXED_OPS, IndexedVisit, representative_origins
from tileexplore.analysis.subject import Subject
from tileexplore.errors import Location
from tileexplore.ir.core import Op, Value
from tileexplore.ir.host import Placement
from tileexplore.ir.query.memory import WINDOW_OPS, window_of

SECTOR_BYTES = 32
_ABSENT = np.iinfo(np.int64).min


@dataclass(frozen=True)
class SectorLane:
    lane: int
    address: int  # in bytes, from the start of the sector that holds the tensor's first element
    cell: tuple[int, ...]  # of the tensor: the first of the lane's vector

    @property
    def sector(self) -> int:
        return self.address // SECTOR_BYTES


@dataclass(frozen=True)
class SectorInstruction:
    """One instruction of one warp."""

    warp: int
    step: int
    lanes: tuple[SectorLane, ...]  # those that take part
    sectors: int
    ideal: int
    is_completed: bool  # the warp's other instructions of this access use the rest of its sectors


@dataclass(frozen=True, eq=False)
class SectorReport:
    """One line's accesses of one kind to one tensor. The counts are None if indices depend on data."""

    function: str
    loc: Location | None
    tile: str  # the tensor's name
    kind: str  # "load", "store", "atomic", "copy", "gather" or "scatter"
    instruction: str  # such as "ld.b128", or "tma"
    lane_bytes: int
    sectors: int | None  # in all blocks
    ideal: int | None
    worst: SectorInstruction | None = field(repr=False)  # None for TMA too, which has no lanes
    ops: tuple[Op, ...] = field(repr=False)


class _Execution(NamedTuple):
    sectors: int
    ideal: int
    worst: SectorInstruction | None


def _distinct(values: Any, active: Any) -> Any:
    """How many different values the active lanes of each instruction have."""
    ordered = np.sort(np.where(active, values, _ABSENT), axis=-1)
    return np.count_nonzero(np.diff(ordered, axis=-1), axis=-1) + (ordered[..., 0] != _ABSENT)


def _start(tensor: Placement, indices: Sequence[Any], itemsize: int) -> Any:
    steps = (index * (stride * itemsize) for index, stride in zip(indices, tensor.strides, strict=True))
    return sum(steps, tensor.address % SECTOR_BYTES)


def _by_lanes(
    tensor: Placement, indices: Sequence[Any], active: Any, itemsize: int, vector: int
) -> _Execution:
    """A lane's bytes are aligned to their size, so they lie in one sector."""
    active = active & inside(indices, tensor.shape)
    addresses = np.zeros(active.shape, np.int64) + _start(tensor, indices, itemsize)
    sectors = _distinct(addresses // SECTOR_BYTES, active)
    ideal = -(-_distinct(addresses, active) * itemsize * vector // SECTOR_BYTES)
    warp, step = divmod(int((sectors - ideal + (ideal > 0)).argmax()), sectors.shape[1])
    cells = zip(*(index[warp, step].tolist() for index in indices), strict=True)
    places = zip(addresses[warp, step].tolist(), cells if indices else [()] * active.shape[2], strict=True)
    lanes = tuple(SectorLane(lane, *place) for lane, place in enumerate(places) if active[warp, step, lane])
    own = {lane.sector for lane in lanes}
    used = {address for address in addresses[warp][active[warp]].tolist() if address // SECTOR_BYTES in own}
    is_completed = len(used) * itemsize * vector == len(own) * SECTOR_BYTES
    worst = SectorInstruction(
        warp, step, lanes, int(sectors[warp, step]), int(ideal[warp, step]), is_completed
    )
    return _Execution(int(sectors.sum()), int(ideal.sum()), worst)


def _by_rows(op: Op, tensor: Placement, origin: Sequence[int], spans: Sequence[range]) -> _Execution:
    """For TMA, which takes each row of its window whole."""
    window = window_of(op)
    along, itemsize = window.axes[window.contiguous_axis or 0], window.tensor.dtype.itemsize
    if not all(spans):
        return _Execution(0, 0, None)
    rows = np.ix_(
        *(np.array(span[:1] if axis == along else span) + origin[axis] for axis, span in enumerate(spans))
    )
    starts = np.sort(_start(tensor, rows, itemsize), axis=None)
    first, last = starts // SECTOR_BYTES, (starts + len(spans[along]) * itemsize - 1) // SECTOR_BYTES
    sectors = (last - first + 1).sum() - np.count_nonzero(first[1:] == last[:-1])
    return _Execution(int(sectors), -(-prod(map(len, spans)) * itemsize // SECTOR_BYTES), None)


def _windows(subject: Subject, op: Op, warps: int) -> Iterator[tuple[_Execution, float]]:
    window, known = window_of(op), dict[object, _Execution]()
    sides, itemsize = dict(zip(window.axes, window.tile.shape, strict=True)), window.tensor.dtype.itemsize
    for visit, count in subject.visits_of(op).items():
        tensor, origins = visit.tensor, representative_origins(op, visit.origin, subject.ranges)
        assert tensor is not None
        for origin in origins:
            spans = tuple(
                range(max(-start, 0), min(sides.get(axis, 1), tensor.shape[axis] - start))
                for axis, start in enumerate(origin)
            )
            key = (spans, _start(tensor, origin, itemsize) % SECTOR_BYTES)
            if key not in known and op.name.startswith("tma."):
                known[key] = _by_rows(op, tensor, origin, spans)
            elif key not in known:
                lanes = window_lanes(op, warps, subject.target.lanes)
                indices = coordinates(lanes, origin, window.axes)
                known[key] = _by_lanes(tensor, indices, lanes.active, itemsize, op.attrs.get("vector", 1))
            yield known[key], count / len(origins)


def _indexed(op: Op, visit: IndexedVisit) -> _Execution:
    tile = op.args[-2]
    lanes = lanes_of(tile.layout, tile.shape, not op.results)
    cells = tuple(np.minimum(cell, side - 1) for cell, side in zip(lanes.cells, tile.shape, strict=True))
    zero = np.zeros(lanes.active.shape, np.int64)
    active = lanes.active if visit.mask is None else lanes.active & visit.mask[cells]
    indices = [zero + index[cells].astype(np.int64) for index in visit.indices]
    return _by_lanes(visit.tensor, indices, active, op.args[0].dtype.itemsize, 1)


def _executions(subject: Subject, op: Op, warps: int) -> list[tuple[_Execution, float]]:
    if op.name not in INDEXED_OPS:
        return list(_windows(subject, op, warps))
    visits = [v for v in subject.visits.indexed[op] if all(index is not None for index in v.indices)]
    return [(_indexed(op, visit), subject.visits.executions[op] / len(visits)) for visit in visits]


def _tensor(op: Op) -> Value:
    return op.args[1] if op.name in COPY_OPS else op.args[0]


def _instruction(op: Op) -> str:
    if op.name not in INDEXED_OPS:
        return instruction_of(op)
    verb = "ld" if op.results else "red" if "combine" in op.attrs else "st"
    return f"{verb}.b{8 * op.args[0].dtype.itemsize}"


def sector_reports(subject: Subject) -> list[SectorReport]:
    """In program order."""
    groups: dict[tuple[Op, Location | None, Value, str, str], list[Op]] = defaultdict(list)
    for function, op in subject.ops(*WINDOW_OPS, *COPY_OPS, *INDEXED_OPS):
        if _tensor(op).is_global:
            groups[function, op.loc, _tensor(op), KINDS[op.name], _instruction(op)].append(op)
    reports = []
    for (function, loc, tensor, kind, instruction), ops in groups.items():
        found = [each for op in ops for each in _executions(subject, op, function.attrs["warps"])]
        is_known = bool(found) or not any(subject.visits.executions[op] for op in ops)
        candidates = [execution.worst for execution, _ in found if execution.worst]
        reports.append(
            SectorReport(
                function=function.attrs["name"],
                loc=loc,
                tile=tensor.name,
                kind=kind,
                instruction=instruction,
                lane_bytes=tensor.dtype.itemsize * ops[0].attrs.get("vector", 1),
                sectors=round(sum(each.sectors * count for each, count in found)) if is_known else None,
                ideal=round(sum(each.ideal * count for each, count in found)) if is_known else None,
                worst=max(candidates, key=lambda each: (each.sectors - each.ideal, each.ideal), default=None),
                ops=tuple(ops),
            )
        )
    return reports
