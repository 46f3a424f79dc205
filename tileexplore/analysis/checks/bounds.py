"""The `bounds` diagnostic: windows and indices that provably miss their tensor.

Such an access reads the fill or is dropped, which is why it goes unnoticed. Those that `misses` proves to
be mistakes are errors. The rest come from a sample of this call's blocks and iterations.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tileexplore.analysis.checks.misses import Miss, Misses
from tileexplore.analysis.checks.words import once_a_line
from tileexplore.analysis.effects import COPIES, INDEXED, WINDOWED
from tileexplore.analysis.memory.lanes import inside
from tileexplore.analysis.memory.visits import Visit
from tileexplore.analysis.subject import Subject
from tileexplore.diagnostics import Diagnostic, Severity
from tileexplore.ir.core import Op
from tileexplore.ir.ops import read_from
from tileexplore.ir.query.memory import Window, window_of
from tileexplore.ir.types import HUGE_SIDE_LIMIT


class _Miss(NamedTuple):
    wholly: bool
    words: str


def bounds_diagnostics(subject: Subject) -> list[Diagnostic]:
    sampled = once_a_line([*_windows(subject), *_indexed(subject)])
    (graph,) = subject.lowering.at("graph").region.ops
    errors = []
    for error in map(_error, Misses(graph).find(subject.arguments)):
        # A sample that says the same has the very numbers.
        alike = [each for each in sampled if (each.loc, each.tile, each.excess) == (error.loc, error.tile, 2)]
        errors.append(replace(alike[0], severity="error") if alike else error)
    return once_a_line([*errors, *sampled])


def _error(miss: Miss) -> Diagnostic:
    op, tensor, axis, _, extent = miss.reach
    name, words = tensor.name or "the shared tile", _words(*miss.starts[:2], extent, axis, miss.size)
    message = f"this access lies outside {name}: {words}, so those elements {_effect(op)}"
    return Diagnostic("bounds", "error", message, op.loc, name, excess=2)


def _words(low: int, high: int, extent: int, axis: int, size: int) -> str:
    first = high if high < 0 else low
    elements = f"index {first}" if extent == 1 else f"{first}:{first + extent}"
    has = "starts at 0" if high < 0 else f"has {size} elements"
    return f"it takes {elements}{'' if low == high else ' or beyond'} on axis {axis}, which {has}"


def _miss(subject: Subject, op: Op, window: Window, visit: Visit) -> _Miss | None:
    misses = []
    extents = dict(zip(window.axes, window.tile.shape, strict=True))
    shape = visit.tensor.shape if visit.tensor else window.tensor.shape
    if visit.tensor and op not in subject.visits.windows:  # it runs only for arguments of other shapes
        shape = (HUGE_SIDE_LIMIT,) * len(shape)
    for axis, (start, size) in enumerate(zip(visit.origin, shape, strict=True)):
        low, high = subject.ranges[window.origin[axis]][:2] if start is None else (start, start)
        extent = extents.get(axis, 1)
        if size == 0:
            return None
        if high < 0 or low + extent > size:
            misses.append(_Miss(high + extent <= 0 or low >= size, _words(low, high, extent, axis, size)))
    return max(misses, key=lambda miss: miss.wholly, default=None)


def _effect(op: Op) -> str:
    if op.name in COPIES and read_from(op) is op.operand("tensor"):
        return "become 0"
    return "read the fill value" if op.results else "are dropped"


def _as_written(subject: Subject, names: Collection[str]) -> Iterator[Op]:
    """Without the loads that the compiler moved out of a branch or a loop, which guarded them."""
    rotated = {op.loc for op in subject.run_ahead}
    for _, op in subject.ops(*names):
        is_moved = op.loc in subject.lowering.speculated or (
            op.loc in rotated and op not in subject.run_ahead
        )
        if not (is_moved and read_from(op)) and op.attrs.get("purpose") != "negative origin":
            yield op


def _windows(subject: Subject) -> Iterator[Diagnostic]:
    first_subtiles: dict[object, Op] = {}
    for op in _as_written(subject, WINDOWED):
        window = window_of(op)
        tensor = window.tensor
        # TMA may store a tile in subtiles. The tile misses the tensor only if its first subtile does.
        if op.name == "tma.store" and first_subtiles.setdefault((op.loc, tensor), op) is not op:
            continue
        is_shared = tensor.space == "shared"
        if is_shared and not subject.allocation(tensor).attrs.get("user"):
            continue
        misses = [(_miss(subject, op, window, visit), visit.certain) for visit in subject.visits_of(op)]
        always = all(miss for miss, _ in misses)
        proven = [miss for miss, certain in misses if miss and (certain or always)]
        worst = max(proven, key=lambda miss: miss.wholly, default=None)
        if worst is None or not (worst.wholly or is_shared):
            continue
        is_useless = all(miss and miss.wholly for miss, _ in misses)
        severity: Severity = "warning" if is_useless or is_shared else "note"
        name = (subject.tile_name(tensor) or "the shared tile") if is_shared else tensor.name
        how = "lies outside" if is_useless else "at times lies outside" if worst.wholly else "runs past"
        message = f"this access {how} {name}: {worst.words}, so those elements {_effect(op)}"
        yield Diagnostic("bounds", severity, message, op.loc, name, excess=1 + is_useless)


def _indexed(subject: Subject) -> Iterator[Diagnostic]:
    for op in _as_written(subject, INDEXED):
        visits, name = subject.visits.indexed[op], op.operand("tensor").name
        for axis, tile in enumerate(op.operands("indices") if visits else ()):
            size, span = visits[0].tensor.shape[axis], subject.ranges[tile]
            seen = [visit.indices[axis] for visit in visits]
            # The indices are known for every execution only if there were no more than were worked out.
            is_whole = len(visits) >= subject.visits.executions[op] and all(s is not None for s in seen)
            if is_whole and not inside([np.stack(seen)], [size]).any():
                low, high = int(np.min(seen)), int(np.max(seen))
            elif span.high < 0 or span.low >= size:
                low, high = span[:2]
            else:
                continue
            if size:
                message = (
                    f"every index lies outside {name}: they run from {low} to {high} on axis {axis}, "
                    f"which has {size} elements, so those elements {_effect(op)}"
                )
                yield Diagnostic("bounds", "warning", message, op.loc, name, excess=2)
