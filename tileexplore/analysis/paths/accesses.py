"""Global accesses that are off their best paths: TMA or 16-byte vectors, and in a loop of dots, run ahead."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from tileexplore.analysis.checks.proposals import setting
from tileexplore.analysis.effects import COPIES, INDEXED, LOADS_AND_STORES, PRODUCTS, loads_from, moved_tile
from tileexplore.analysis.memory.sectors import SectorReport
from tileexplore.analysis.paths import rewrites
from tileexplore.analysis.paths.ledger import (
    NO_REASON,
    NOTABLE_SHARE,
    Ledger,
    first_op,
    free,
    grouped,
    scaled,
    whole_sectors,
    why,
)
from tileexplore.analysis.places import Place
from tileexplore.analysis.time.counts import LINE_BYTES, box_row_bytes
from tileexplore.analysis.time.work import Amounts
from tileexplore.diagnostics import Diagnostic
from tileexplore.ir.core import Op, Value
from tileexplore.ir.ops import read_from
from tileexplore.ir.query.memory import (
    VECTOR_BYTES,
    facts_of,
    tightest_limit,
    tile_bytes,
    window_of,
)
from tileexplore.ir.query.order import inputs_first
from tileexplore.ir.query.uses import INDEX_OPS
from tileexplore.passes.schedule.staging import GATHERING_WARPS
from tileexplore.passes.shared.access_plans import atomic_vector

_THREAD_ACCESSES = LOADS_AND_STORES | {"tile.cp_async", "tile.cp_gather"}
_STALLED_SHARE = 1 / 3  # of the time
_WASTEFUL = 1.5  # times the fewest sectors


def access_misses(ledger: Ledger) -> Iterator[Diagnostic]:
    for group in ledger.find(_is_thread_access):
        op, _ = first_op(group)
        if ledger.fallback("copy", op):
            yield _unstaged(ledger, group)
        elif ledger.fallback("tma store", op):
            yield _stored_by_threads(ledger, group)
        elif _is_narrow(ledger, group[0]):
            found = _narrow(ledger, group)
            # `vectorization` and `coalescing` have the cheap ones among plain windows.
            if op.name in INDEXED or "combine" in op.attrs or (found.cost or 0) >= NOTABLE_SHARE:
                yield found
        elif op.name in INDEXED:
            yield from _split_sectors(ledger, group)
    for group in ledger.find(
        lambda place: place.op.name == "tma.load" and len(moved_tile(place.op).shape) > 1
    ):
        yield from _narrow_boxes(ledger, group)
    for group in ledger.find(lambda place: _is_awaited(ledger, place)):
        yield _not_ahead(ledger, group)
    yield from _serial_loads(ledger)


def _is_thread_access(place: Place) -> bool:
    op = place.op
    is_access = op.name in _THREAD_ACCESSES and op.operand("tensor").is_global and moved_tile(op).shape
    return bool(is_access) and op.attrs.get("purpose") != "negative origin"


def _lane_bytes(op: Op) -> int:
    return op.attrs.get("vector", 1) * op.operand("tensor").dtype.itemsize


def _widest(ledger: Ledger, place: Place) -> int:
    """The bytes that a lane could take at once. A small tile gives each thread fewer than 16."""
    warps = GATHERING_WARPS if place.in_producer else place.function.attrs["warps"]
    return min(tile_bytes(moved_tile(place.op)) // (warps * ledger.target.lanes), VECTOR_BYTES)


def _is_narrow(ledger: Ledger, place: Place) -> bool:
    return 2 * _lane_bytes(place.op) <= _widest(ledger, place)


def _name(ledger: Ledger, op: Op) -> tuple[str | None, str]:
    """The user's name for what a load gives, and words for it."""
    recorded = ledger.fallback("copy", op) or ledger.fallback("prefetch", op)
    name = recorded.tile if recorded else moved_tile(op).name
    return (
        name or None,
        name or f"the {'tile' if moved_tile(op).shape else 'element'} of {op.operand('tensor').name}",
    )


def _reports(ledger: Ledger, group: Sequence[Place]) -> list[SectorReport]:
    ops = {place.op for place in group}
    return [each for each in ledger.reports.sectors if ledger.reports.op_at(each.sites[0]) in ops]


def _is_wasteful(report: SectorReport) -> bool:
    return bool(report.sectors and report.ideal and report.sectors >= _WASTEFUL * report.ideal)


def _with_vectors(ledger: Ledger, group: Sequence[Place]) -> float:
    """What whole vectors would save: instructions, and sectors that are only partly used."""
    op, _ = first_op(group)
    kept = min(_lane_bytes(op) / max(_widest(ledger, group[0]), 1), 1)
    fewer = scaled(global_instructions=kept, instructions=kept, integer_instructions=kept)

    def mend(counts: Amounts) -> Amounts:
        sectors = whole_sectors(counts)
        return {
            **fewer(counts),
            **sectors,
            "atomic_bytes": min(sectors["atomic_bytes"], sectors["stored_bytes"]),
        }

    return ledger.saving(group, mend)


def _by_copies(ledger: Ledger, group: Sequence[Place]) -> float:
    """What it would save if the warps had no part in it, nor in its way through shared memory."""
    steps = (each for place in group for each in ledger.beside(place, lambda op: op.name not in PRODUCTS))
    return ledger.saving(list(dict.fromkeys(steps)), free)


def _unstaged(ledger: Ledger, group: Sequence[Place]) -> Diagnostic:
    """A dot's operand."""
    op, _ = first_op(group)
    recorded, (tile, words) = ledger.fallback("copy", op), _name(ledger, op)
    assert recorded
    message = f"{words} is read with {recorded.taken}, not {recorded.best}: {recorded.why}"
    note = Diagnostic(
        "slow-path", "note", message, op.loc, tile, candidates=rewrites.defaults(ledger, "vector")
    )
    return ledger.priced(note, _by_copies(ledger, group))


def _stored_by_threads(ledger: Ledger, group: Sequence[Place]) -> Diagnostic:
    """A dot's result."""
    op, function = first_op(group)
    name, verb = op.operand("tensor").name, "updated" if "combine" in op.attrs else "written"
    reason = why(ledger.fallback("tma store", op))
    message = f"{name} is {verb} {_lane_bytes(op)} bytes at a time by each thread, not by TMA: {reason}"
    candidates = rewrites.defaults(ledger, "vector", "stages")
    if "no room" in reason:
        candidates += rewrites.fewer_stages(function)
    note = Diagnostic("slow-path", "note", message, op.loc, name, candidates=candidates)
    return ledger.priced(note, _by_copies(ledger, group))


def _narrow(ledger: Ledger, group: Sequence[Place]) -> Diagnostic:
    op, _ = first_op(group)
    name, (reason, avoidable) = op.operand("tensor").name, _why_narrow(ledger, op)
    if "combine" in op.attrs or op.name == "tile.fetch":
        verb = "updated atomically"
    else:
        verb = (("written", "read"), ("scattered to", "gathered"))[op.name in INDEXED][bool(read_from(op))]
    if "combine" in op.attrs and any(map(_is_wasteful, _reports(ledger, group))):
        reason += ", and a warp's lanes use only a part of each sector"
    size = f"{_lane_bytes(op)} byte{'s' * (_lane_bytes(op) > 1)}"
    message = f"{name} is {verb} {size} at a time, not {_widest(ledger, group[0])}: {reason}"
    note = Diagnostic(
        "slow-path", "note", message, op.loc, name, candidates=rewrites.defaults(ledger, "vector", "decouple")
    )
    return ledger.priced(note, _with_vectors(ledger, group), avoidable)


def _narrow_boxes(ledger: Ledger, group: Sequence[Place]) -> Iterator[Diagnostic]:
    """TMA takes as long over a short row as over a whole line. Only a costly case is reported."""
    op, _ = first_op(group)
    row, name = box_row_bytes(op), ledger.reports.tile_name(op.operand("buffer")) or op.operand("tensor").name
    if row < LINE_BYTES and ledger.is_costly(
        saving := ledger.saving(group, scaled(copied_rows=row / LINE_BYTES))
    ):
        is_asked = ledger.options.swizzle == "none"
        reason = (
            'swizzle="none" was asked for'
            if is_asked
            else "the tile is that narrow along its contiguous axis"
        )
        message = f"TMA loads {name} in rows of {row} bytes, not {LINE_BYTES}: {reason}"
        candidates = [setting(swizzle="auto")] if is_asked else rewrites.larger(ledger)
        yield ledger.priced(
            Diagnostic("slow-path", "note", message, op.loc, name, candidates=candidates), saving
        )


def _split_sectors(ledger: Ledger, group: Sequence[Place]) -> Iterator[Diagnostic]:
    """`coalescing` cannot show the lanes of an access whose rows data picks."""
    op, _ = first_op(group)
    for report in _reports(ledger, group):
        if _is_wasteful(report) and not report.worst:
            ratio = (report.sectors or 0) / (report.ideal or 1)
            message = (
                f"the rows of {report.tile} take {ratio:.1f} times the sectors that they need: "
                f"a warp's {report.instruction} uses only a part of each"
            )
            note = Diagnostic("slow-path", "note", message, op.loc, report.tile)
            yield ledger.priced(note, _with_vectors(ledger, group), avoidable=False)


def _why_narrow(ledger: Ledger, op: Op) -> tuple[str, bool]:
    """And whether that can be helped."""
    tensor, vector, target = op.operand("tensor"), op.attrs.get("vector", 1), ledger.target
    if op.name == "tile.fetch":
        return "an atomic that gives the old value takes one element", False
    if "combine" in op.attrs and atomic_vector(tensor, op.attrs["combine"], target) == vector:
        return f"{target.name} has no wider atomic {op.attrs['combine']} for {tensor.dtype}", False
    if op.name in INDEXED:
        along = facts_of(tensor).contiguous
        if along is not None and not _counts_up(ledger, op.operands("indices")[along]):
            return "data picks each element", False
        if recorded := ledger.fallback("vector", op):
            return recorded.why, True
    else:
        reason, limit = tightest_limit(window_of(op), ledger.reports.ranges)
        if limit <= vector:
            return reason, True
        if vector == ledger.options.vector:
            return f"vector={vector} was asked for", True
        if vector == op.attrs.get("width"):
            return "it takes the width of a narrower access, or a wider type, that it meets", True
    if vector < op.attrs.get("width", prod(moved_tile(op).shape)):
        return f"its layout gives a thread only {vector} neighbouring element{'s' * (vector > 1)}", True
    return NO_REASON, True


def _counts_up(ledger: Ledger, index: Value) -> bool:
    """Whether a `te.arange` has a part in it, so that it may have been meant to pick rows."""
    defined_by = ledger.reports.defined_by

    def operands(tile: Value) -> Sequence[Value]:
        op = defined_by.get(tile)
        return op.args if tile.is_tile and op and op.name in (*INDEX_OPS, "tile.convert") else ()

    sources = (defined_by.get(each) for each in inputs_first([index], operands))
    return any(op and op.name == "tile.arange" for op in sources)


def _is_awaited(ledger: Ledger, place: Place) -> bool:
    """In each iteration of a loop of dots. Other loops leave it to other warps to hide the wait."""
    op = place.op
    if op.name in COPIES:
        return bool(read_from(op) is op.operand("tensor") and ledger.fallback("prefetch", op))
    is_plain = place.among_dots and loads_from(op, "global") and op not in ledger.reports.run_ahead
    return is_plain and not ledger.fallback("copy", op)


def _serial_loads(ledger: Ledger) -> Iterator[Diagnostic]:
    """In loops with no dot, where there are too few other warps to hide the waits."""
    found = (p for p in ledger.places if p.loop and not p.among_dots and loads_from(p.op, "global"))
    for loads in grouped(found, lambda place: place.loop):
        saving = ledger.saving(loads, scaled(waits=0, held_loads=0))
        if ledger.is_costly(saving, _STALLED_SHARE):
            names = " and ".join(dict.fromkeys(place.op.operand("tensor").name for place in loads))
            message = (
                f"each iteration waits for its loads of {names}, and too few other warps hide that. "
                "Load several iterations' elements as one tile, or load the next before using these"
            )
            note = Diagnostic(
                "pipeline", "note", message, loads[0].op.loc, candidates=rewrites.larger(ledger)
            )
            yield ledger.priced(note, saving, avoidable=ledger.is_modelled)


def _not_ahead(ledger: Ledger, group: Sequence[Place]) -> Diagnostic:
    (op, _), place = first_op(group), group[0]
    tile, words = _name(ledger, op)
    waits = [p for p in ledger.places if p.loop is place.loop and p.op.name in ("ring.wait", "tile.wait")]
    saving = ledger.saving(waits if op.name in COPIES else group, scaled(waits=0))
    assert place.loop
    is_direct = place.loop.name == "scf.for" and place.region is place.loop.region
    otherwise = (
        "nothing else in its loop is pipelined" if is_direct else "it is under a branch, or in a while loop"
    )
    message = (
        f"{words} is not loaded ahead of its use: {why(ledger.fallback('prefetch', op), otherwise=otherwise)}"
    )
    candidates = [
        *rewrites.add_atomically(ledger, op.loc),
        *rewrites.defaults(ledger, "specialize", "stages"),
    ]
    note = Diagnostic("pipeline", "note", message, op.loc, tile, candidates=candidates)
    return ledger.priced(note, saving, avoidable=ledger.is_modelled or op.name in COPIES)
