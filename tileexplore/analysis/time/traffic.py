"""The bytes that each memory op moves: through shared memory, L1, L2 and DRAM.

Sectors and wavefronts come from the memory analyses. What reaches DRAM follows from which tiles read the same
window, and whether L2 still holds it from the last that did.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from tileexplore.analysis.effects import COPIES, moved_tile
from tileexplore.analysis.memory.sectors import SectorReport
from tileexplore.analysis.places import Place
from tileexplore.analysis.reports import Reports
from tileexplore.analysis.time.control import Control
from tileexplore.analysis.time.counts import LINE_BYTES
from tileexplore.ir.core import Op, Value
from tileexplore.ir.ops import OPS, read_from
from tileexplore.ir.ops.views import arguments_behind
from tileexplore.ir.query.memory import SECTOR_BYTES, tile_bytes
from tileexplore.ir.query.order import inputs_first
from tileexplore.passes.outline import is_tile_loop

_HALF_WORD_ATOMIC = 5  # times as slow as a vector of them: measured on an H200, for bfloat16
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _moved(op: Op) -> Value:
    return op.result if op.name == "tile.fetch" else moved_tile(op)


def memory_counts(reports: Reports, function: Op, control: Control) -> Iterator[tuple[Op, str, float]]:
    """Amounts for one execution of an op."""
    name, runs = function.attrs["name"], reports.visits.executions
    for bank in (each for each in reports.banks if each.function == name):
        ops = list(map(reports.op_at, bank.sites))
        total = sum(runs[op] for op in ops)
        yield from (
            (op, "wavefronts", bank.wavefronts / total if total else bank.pattern.wavefronts) for op in ops
        )
    for report in (each for each in reports.sectors if each.function == name):
        ops = list(map(reports.op_at, report.sites))
        total = sum(runs[op] * tile_bytes(_moved(op)) for op in ops)
        for op in ops:
            yield from ((op, *amount) for amount in _global_counts(op, report, total, control))


def _global_counts(
    op: Op, report: SectorReport, total: float, control: Control
) -> Iterator[tuple[str, float]]:
    """Where data picks each element, each is taken to lie in a sector of its own."""
    size, is_read = tile_bytes(_moved(op)), read_from(op) is op.operand("tensor") and op.name != "tile.fetch"
    asked = needed = float(size)
    if report.sectors is None or report.ideal is None:
        asked = prod(_moved(op).shape) * SECTOR_BYTES
    elif total and report.ideal:
        asked, needed = (each * SECTOR_BYTES * size / total for each in (report.sectors, report.ideal))
    # L1 serves a warp that reads what another has read, or the rest of a sector that it has read itself.
    is_cached = is_read and op.name not in COPIES and report.worst and report.worst.is_completed
    waste = 1 if is_cached else asked / needed
    needed = min(needed, max(size, SECTOR_BYTES)) / op.attrs.get("multicast", 1)
    yield "loaded_bytes" if is_read else "stored_bytes", needed * waste
    yield "wasted_bytes", needed * (waste - 1)
    yield "random_bytes", needed * waste * (is_read and report.sectors is None)
    is_plain_store = not is_read and "combine" not in op.attrs and op.name != "tile.fetch"
    yield "partial_stores", needed * min(2 * (waste - 1), waste) / SECTOR_BYTES * is_plain_store
    if report.kind == "atomic" or "combine" in op.attrs:
        is_half = report.instruction != "tma" and report.lane_bytes < 4
        yield "atomic_bytes", needed * waste * (_HALF_WORD_ATOMIC if is_half else 1)
        yield (
            "hot_atomics",
            needed * waste / SECTOR_BYTES / max(control.bytes_of(op.operand("tensor")) / LINE_BYTES, 1),
        )
    if report.instruction != "tma":
        yield "sectors", asked / SECTOR_BYTES
    elif is_read:
        yield "copied_bytes", size
        yield "outside_rows", max(size / op.attrs.get("multicast", 1) - needed, 0) / LINE_BYTES
        tensor = op.operand("tensor")
        pitch = max(abs(control[tensor].strides[axis]) for axis in op.attrs["axes"]) * tensor.dtype.itemsize
        if pitch % 64 and len(op.attrs["axes"]) > 1:
            yield "half_sector_rows" if pitch % 32 else "half_line_rows", needed / LINE_BYTES


def dram_shares(
    control: Control, moved: Mapping[Place, float], wave: int, cache_bytes: float
) -> dict[Place, tuple[float, float]]:
    """Of the bytes that each op `moved` through L2 in a mean tile, the shares that are new and that miss L2.

    A `wave` of tiles runs side by side, and so shares what it reads, however small the cache.
    """
    scopes = _scopes(control)
    gaps = {place: _gaps(scopes[place.region], place.op) for place in moved}
    by_tensor: dict[tuple[Value, bool], list[Place]] = defaultdict(list)
    for place in moved:
        tensor = place.op.operand("tensor")
        by_tensor[arguments_behind(tensor, control.defined_by)[0], read_from(place.op) is tensor].append(
            place
        )
    # If the windows that differ come to more than the tensor, a tile reads the same bytes again.
    fresh: dict[Place, float] = {}
    for places in by_tensor.values():
        distinct = sum(moved[place] * np.isinf(gaps[place]).mean() for place in places) * control.tiles
        share = min(control.bytes_of(places[0].op.operand("tensor")) / max(distinct, 1), 1)
        fresh |= dict.fromkeys(places, share)
    held: Any = sum(moved[place] * fresh[place] * np.isinf(gaps[place]).cumsum() for place in moved)
    reach = max(np.searchsorted(held, cache_bytes), wave)
    overflow = max(1 - cache_bytes / max(held[min(wave, len(held)) - 1], 1), 0)
    shares = {}
    for place, gap in gaps.items():
        is_beside = gap <= control.numbers % wave  # an earlier tile of its own wave reads the same
        missed = 1 - np.where(is_beside, 1, (gap <= reach) * (1 - overflow)).mean()
        shares[place] = (
            np.isinf(gap).mean() * fresh[place],
            missed * (fresh[place] + (1 - fresh[place]) * overflow),
        )
    return shares


def _scopes(control: Control) -> dict[Any, Control]:
    """For each region, with every loop round it at its first iteration."""
    scopes = {control.function.region: control}
    for op in control.function.walk():
        for outer in op.regions:
            for inner in (each for each in outer.ops if each.regions):
                scope = scopes[outer]
                if inner.name == "scf.for":
                    start = scope.numbers if is_tile_loop(inner) else scope[inner.operand("start")]
                    scope = scope.inside(inner, start, 0, 0)
                scopes |= dict.fromkeys(inner.regions, scope)
    return scopes


def _gaps(scope: Control, op: Op) -> Any:
    """For each tile, how many tiles ago the op last touched the same window; infinite if it never did."""

    def sources(value: Value) -> Sequence[Value]:
        source = scope.defined_by.get(value)
        if value.is_scalar and scope[value] is not None:
            return ()
        if source is None:
            return [scope.initial[value]] if value in scope.initial else ()
        return [*source.args, *(each for region in source.regions for each in region.yielded)]

    names = ("tensor", "indices" if "indices" in OPS[op.name].places else "origin")
    keys = np.zeros(len(scope.numbers), np.uint64)
    for value in inputs_first(op.operands(*names), sources):
        if value.is_scalar and value.dtype.is_integer and (number := scope[value]) is not None:
            keys = keys * _MIXER + number.astype(np.uint64)
    order, gaps = np.argsort(keys, kind="stable"), np.full(len(keys), np.inf)
    repeats = keys[order[1:]] == keys[order[:-1]]
    gaps[order[1:][repeats]] = np.diff(scope.numbers[order])[repeats]
    return gaps
