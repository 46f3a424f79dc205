"""The 32-byte sectors of every global access, against the fewest that could hold its bytes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tileexplore.errors import Location
from tileexplore.records import Access, Site

SECTOR_BYTES = 32
_ABSENT = np.iinfo(np.int64).min


@dataclass(frozen=True)
class SectorLane:
    lane: int
    address: int  # in bytes, from the start of the sector that holds the tensor's first element
    cell: tuple[int, ...]  # of the tensor: the first element of the lane's vector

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
    """One line's accesses of one kind to one tensor. The counts are None if data picks each element."""

    function: str
    loc: Location | None
    tile: str  # the tensor's name
    kind: str  # "load", "store", "atomic", "copy", "gather" or "scatter"
    instruction: str  # such as "ld.b128", or "tma"
    lane_bytes: int
    sectors: int | None  # in all blocks
    ideal: int | None
    worst: SectorInstruction | None = field(repr=False)  # None for TMA too, and where data picks the rows
    sites: tuple[Site, ...] = field(repr=False)


class _Execution(NamedTuple):
    sectors: int
    ideal: int
    worst: SectorInstruction | None


def _distinct(values: Any, active: Any) -> Any:
    """How many different values the active lanes of each instruction have."""
    ordered = np.sort(np.where(active, values, _ABSENT), axis=-1)
    return np.count_nonzero(np.diff(ordered, axis=-1), axis=-1) + (ordered[..., 0] != _ABSENT)


def _by_lanes(access: Access) -> _Execution:
    """A lane's bytes lie in one sector if they are aligned to their size, and else in two at most."""
    addresses, size = access.addresses, access.lane_bytes
    active = np.broadcast_to(access.active, addresses.shape)
    if access.sizes is None:
        sectors, wanted = _distinct(addresses // SECTOR_BYTES, active), _distinct(addresses, active) * size
    else:
        ends = np.concatenate([addresses, addresses + access.sizes - 1], axis=-1)
        sectors = _distinct(ends // SECTOR_BYTES, np.concatenate([active, active], axis=-1))
        wanted = _distinct(addresses, active) * (access.sizes * active).sum(-1) // active.sum(-1).clip(1)
    ideal = -(-wanted // SECTOR_BYTES)
    warp, step = divmod(int((sectors - ideal + (ideal > 0)).argmax()), sectors.shape[1])
    places = zip(*(each[warp, step].tolist() for each in (active, addresses, *access.elements)), strict=True)
    lanes = tuple(
        SectorLane(lane, address, tuple(element))
        for lane, (is_active, address, *element) in enumerate(places)
        if is_active
    )
    own = {lane.sector for lane in lanes}
    used = {address for address in addresses[warp][active[warp]].tolist() if address // SECTOR_BYTES in own}
    is_completed = len(used) * size == len(own) * SECTOR_BYTES
    worst = SectorInstruction(
        warp, step, lanes, int(sectors[warp, step]), int(ideal[warp, step]), is_completed
    )
    return _Execution(int(sectors.sum()), int(ideal.sum()), worst)


def _by_rows(addresses: Any, row_bytes: int) -> _Execution:
    starts = np.sort(addresses, axis=None)
    first, last = starts // SECTOR_BYTES, (starts + row_bytes - 1) // SECTOR_BYTES
    sectors = (last - first + 1).sum() - np.count_nonzero(first[1:] == last[:-1])
    return _Execution(int(sectors), -(-len(starts) * row_bytes // SECTOR_BYTES), None)


def sector_reports(accesses: Iterable[Access]) -> list[SectorReport]:
    """In the order of the accesses. Those to shared memory are passed over."""
    groups: dict[object, list[Access]] = defaultdict(list)
    for each in accesses:
        if each.buffer.space == "global":
            site = each.site
            groups[site.function, site.loc, each.buffer.id, each.kind, each.instruction].append(each)
    return [_report(group) for group in groups.values()]


def _report(accesses: list[Access]) -> SectorReport:
    found = [
        (_by_lanes(each) if each.row_bytes is None else _by_rows(each.addresses, each.row_bytes), each.weight)
        for each in accesses
        if each.addresses is not None
    ]
    first, is_known = accesses[0], bool(found) or not any(each.weight for each in accesses)
    candidates = [execution.worst for execution, _ in found if execution.worst and not first.is_guess]
    return SectorReport(
        function=first.site.function,
        loc=first.site.loc,
        tile=first.buffer.label or first.buffer.name,
        kind=first.kind,
        instruction=first.instruction,
        lane_bytes=first.lane_bytes,
        sectors=round(sum(each.sectors * weight for each, weight in found)) if is_known else None,
        ideal=round(sum(each.ideal * weight for each, weight in found)) if is_known else None,
        worst=max(candidates, key=lambda each: (each.sectors - each.ideal, each.ideal), default=None),
        sites=tuple(dict.fromkeys(each.site for each in accesses)),
    )
