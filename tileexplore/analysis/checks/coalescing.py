"""The `coalescing` and `vectorization` diagnostics: global accesses that waste sectors or instructions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import prod
from typing import Any

from tileexplore.analysis.checks.proposals import setting
from tileexplore.analysis.checks.words import once_a_line
from tileexplore.analysis.effects import WINDOWED
from tileexplore.analysis.memory.sectors import SECTOR_BYTES, SectorInstruction, SectorReport
from tileexplore.analysis.subject import Subject
from tileexplore.diagnostics import Diagnostic
from tileexplore.ir.query.memory import VECTOR_BYTES, tightest_limit, window_of
from tileexplore.ir.query.ranges import power_of_two_in

_WARNING_RATIO, _NOTE_RATIO = 2, 1.5  # of sectors to ideal
_SLIGHT_SHARE = 0.2  # of a launch's sectors
_VERBS = {"load": "reading", "copy": "reading", "gather": "reading", "atomic": "updating"}


def coalescing_diagnostics(subject: Subject, reports: Sequence[SectorReport]) -> list[Diagnostic]:
    found = []
    for report in reports:
        sectors, ideal, worst = report.sectors, report.ideal, report.worst
        if not (sectors and ideal and worst) or sectors < _NOTE_RATIO * ideal:
            continue
        message = (
            f"{_VERBS.get(report.kind, 'writing')} {report.tile} is not coalesced: "
            f"{gap_in_words(report, worst)}, so a warp's {report.instruction} touches {worst.sectors} "
            f"sectors of {SECTOR_BYTES} bytes, not {worst.ideal} (predicted)"
        )
        is_scattered = sectors >= _WARNING_RATIO * ideal and worst.sectors > worst.ideal + 1
        if worst.is_completed and sectors <= _WARNING_RATIO * ideal:
            is_scattered = False
            message += "; its other instructions use the rest of them"
            message += ", so L1 hides most of the cost" if _VERBS.get(report.kind) == "reading" else ""
        elif is_scattered and _is_slight(report, reports):
            is_scattered = False
            message += "; it adds little to the kernel's traffic"
        found.append(
            Diagnostic(
                "coalescing",
                "warning" if is_scattered else "note",
                message,
                report.loc,
                report.tile,
                candidates=_widths(subject, report),
                excess=sectors - ideal,
            )
        )
    return once_a_line(found)


def _is_slight(report: SectorReport, reports: Sequence[SectorReport]) -> bool:
    """Such as a column of scales beside a dot's operands."""
    total = sum(each.sectors or 0 for each in reports if each.function == report.function)
    return (report.sectors or 0) < _SLIGHT_SHARE * total


def _widths(subject: Subject, report: SectorReport) -> list[Any]:
    """An access that is narrower than the others in its loop is coalesced once they are as narrow."""
    own = subject.op_at(report.sites[0]).attrs.get("vector", 1)
    narrow = (
        [setting(vector=own)] if report.lane_bytes < VECTOR_BYTES and own != subject.options.vector else []
    )
    return [setting(vector=None), *narrow] if subject.options.vector else narrow


def gap_in_words(report: SectorReport, worst: SectorInstruction) -> str:
    lanes = sorted({lane.address: lane for lane in worst.lanes}.values(), key=lambda lane: lane.address)
    for count, (lane, after) in enumerate(pairwise(lanes), 1):
        if after.address > lane.address + report.lane_bytes:
            size = count * report.lane_bytes
            return (
                f"it takes only {size} byte{'s' * (size > 1)} in a row, and lanes {lane.lane} and "
                f"{after.lane} (elements {list(lane.cell)} and {list(after.cell)}) are "
                f"{after.address - lane.address} bytes apart"
            )
    return f"it starts {lanes[0].address % SECTOR_BYTES} bytes into a sector"


def vector_diagnostics(subject: Subject) -> list[Diagnostic]:
    return once_a_line(_narrowed_accesses(subject))


def _narrowed_accesses(subject: Subject) -> Iterator[Diagnostic]:
    asked = subject.options.vector
    for function, op in subject.ops(*WINDOWED):
        window = window_of(op)
        if not window.tensor.is_global or not window.axes or "combine" in op.attrs:
            continue
        name, dtype, axis = window.tensor.name, window.tensor.dtype, window.contiguous_axis
        widest = VECTOR_BYTES // dtype.itemsize
        why, limit = tightest_limit(window, subject.ranges)
        # A short tile is narrow by the user's own choice, and loses nothing to alignment.
        fits_tile = limit == power_of_two_in(window.tile.shape[axis]) if axis is not None else False
        share = prod(window.tile.shape) // (function.attrs["warps"] * subject.target.lanes)
        if "align" in op.attrs:
            limit, fits_tile = widest, True
            if op.attrs["align"] < (chunk := op.attrs["vector"] * dtype.itemsize):
                message = (
                    f"{name} is accessed in aligned chunks of {chunk} bytes, which extra instructions shift "
                    f"into place: its rows are only known to start at multiples of {op.attrs['align']} bytes"
                )
                yield Diagnostic("vectorization", "note", message, op.loc, name)
        if asked and (asked > widest or (asked > limit and not fits_tile)):
            if limit == widest or fits_tile:
                limit, why = (
                    widest,
                    f"{asked} {dtype} are {asked * dtype.itemsize} bytes, and an access moves 16 at most",
                )
            message = f"vector={asked} is too wide for {name}, which gets {limit} at most: {why}"
            fix = setting(vector=limit)
            yield Diagnostic(
                "vectorization", "warning", message, op.loc, name, candidates=[fix], excess=asked - limit
            )
        elif axis is not None and not fits_tile and limit < min(asked or widest, share):
            message = (
                f"{name} is accessed {limit * dtype.itemsize} bytes at a time, not {VECTOR_BYTES}: {why}"
            )
            yield Diagnostic("vectorization", "note", message, op.loc, name)
