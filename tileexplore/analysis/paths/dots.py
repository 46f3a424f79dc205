"""Dots that are off their best path, and what holds up the loops that they are in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import ceil

from tileexplore.analysis.effects import PRODUCTS, loads_from
from tileexplore.analysis.paths import rewrites
from tileexplore.analysis.paths.ledger import Ledger, first_op, why
from tileexplore.analysis.places import Place, varying_in
from tileexplore.analysis.time.prices import Counts, is_long_division, issue_cycles, tensor_cycles
from tileexplore.analysis.time.rates import RATES, SCHEDULERS, WAVEFRONT_BYTES
from tileexplore.analysis.time.work import gathering
from tileexplore.diagnostics import Diagnostic
from tileexplore.hardware.nvidia.instructions import WGMMA
from tileexplore.ir.core import Op, Value
from tileexplore.ir.query.memory import has_mbarriers, tile_bytes
from tileexplore.passes.schedule.matrix import is_async, mma_of

_MOVES = ("tile.transpose", "tile.convert", "tile.reshape", "tile.relabel")


def dot_misses(ledger: Ledger) -> Iterator[Diagnostic]:
    has_async = any(each.is_async for each in ledger.target.mma)  # the rest run at one rate
    for group in ledger.find(lambda place: place.op.name in PRODUCTS):
        if (mma := mma_of(group[0].op)) is None or mma.is_async != has_async:
            yield _slow_instruction(ledger, group)
    yield from _serial_dots(ledger)
    reductions = ledger.find(lambda place: place.among_dots and place.op.name == "block.reduce")
    yield from (_block_reduction(ledger, group) for group in reductions)
    reduced = {group[0].op.loc for group in reductions}
    for group in ledger.find(lambda place: place.op.loc not in reduced and _role_of_store(ledger, place)):
        yield from _through_shared(ledger, group)
    for group in ledger.find(_divides_in_loop):
        yield _division(ledger, group)


def _slow_instruction(ledger: Ledger, group: Sequence[Place]) -> Diagnostic:
    (op, function), target = first_op(group), ledger.target
    counts, recorded, mma = ledger.counts(group), ledger.fallback("instruction", op), mma_of(op)
    less = {field: counts[field] for field in ("mma_flops", "fma_flops")}
    avoidable = any(op.operand("a").dtype in (*each.dtypes, *each.widened) for each in target.mma)
    if target.mma:
        less["wgmma_flops" if target.mma[0].is_async else "mma_flops"] = -sum(less.values())
        less["wavefronts"] = _rereading(ledger, group)
    message = f"this dot {f'uses {mma.name}' if mma else 'runs on scalar multiply-adds'}: {why(recorded)}"
    candidates = [
        *rewrites.round_to_tf32(ledger, op),
        *rewrites.defaults(ledger, "warps"),
        *rewrites.tiles_of_at_least(ledger, target.mma[0].rows if target.mma else 0),
    ]
    tile = recorded.tile if recorded else op.result.name
    note = Diagnostic("slow-path", "note", message, op.loc, tile or None, candidates=candidates)
    return ledger.priced(note, ledger.saving(function, less), avoidable)


def _rereading(ledger: Ledger, group: Sequence[Place]) -> float:
    """The wavefronts of a dot's operands, beyond those of reading a once, and b once for each 64 rows."""
    (op, function), reports = first_op(group), ledger.reports
    own = (each for each in reports.banks if (each.function, each.loc) == (function.attrs["name"], op.loc))
    a, b = op.operands("a", "b")
    least = (tile_bytes(a) + tile_bytes(b) * ceil(a.shape[0] / WGMMA.rows)) * ledger.executions(group)
    return max(sum(each.wavefronts for each in own if each.kind == "load") - least / WAVEFRONT_BYTES, 0)


def _serial_dots(ledger: Ledger) -> Iterator[Diagnostic]:
    """Loops whose warps wait for each wgmma as soon as they start it, or that a pass gave up on."""
    loops: dict[Op | None, list[Place]] = {}
    for place in ledger.places:
        if place.among_dots and not place.in_producer:
            loops.setdefault(place.loop, []).append(place)
    told = set()
    for loop, body in loops.items():
        assert loop
        starts = [place.op for place in body if is_async(place.op)]
        at_once = [
            a.op
            for a, b in pairwise(body)
            if is_async(a.op) and b.op.name == "tile.mma_wait" and not b.op.attrs["pending"]
        ]
        blamed = next((op for op in (loop, *starts) if ledger.fallback("overlap", op)), None)
        if not starts or not (blamed or at_once == starts) or (blamed or loop).loc in told:
            continue
        told.add((blamed or loop).loc)
        if blamed is loop:
            what = "this loop's two dots do not overlap the work between them"
        else:
            what = (
                "this loop's dots run one at a time"
                if len(starts) > 1
                else "nothing runs under this loop's dot"
            )
        reason, avoidable = _why_serial(ledger, blamed, body)
        candidates = [*rewrites.defaults(ledger, "overlap", "pingpong", "specialize", "stages", "warps")]
        candidates += rewrites.smaller(ledger) if avoidable else ()
        note = Diagnostic(
            "pipeline", "note", f"{what}: {reason}", (blamed or loop).loc, candidates=candidates
        )
        yield ledger.priced(note, _overlap_saving(ledger, body), avoidable)


def _why_serial(ledger: Ledger, blamed: Op | None, body: Sequence[Place]) -> tuple[str, bool]:
    """And whether that can be helped."""
    if blamed:
        return why(ledger.fallback("overlap", blamed)), True
    if ledger.options.overlap is False:
        return "overlap=False was asked for", True
    if len({place.region for place in body if is_async(place.op)} | {body[0].region}) > 1:
        return "a dot is under a branch", False
    if any(_role_of_store(ledger, place) == "operand" for place in body):
        return "an operand's buffer is written again in each iteration", False
    rings = (ledger.reports.defined_by[p.op.operand("ring")] for p in body if p.op.name == "ring.wait")
    if not all(map(has_mbarriers, rings)):
        return "the warps copy an operand themselves, so they finish with its stage first", False
    if body[0].function.attrs["stages"] == 1:
        return "its operands have a single stage, which cannot be refilled until it ends", False
    return "the work that comes next needs the result", False


def _overlap_saving(ledger: Ledger, body: Sequence[Place]) -> float:
    """If the loop's other instructions ran under its products, as far as those last."""
    counts, function = ledger.counts(body), body[0].function
    work, per_cycle = Counts(**counts), min(SCHEDULERS, function.attrs["warps"] / RATES.dependence)
    hidden = min(tensor_cycles(work, RATES) * per_cycle / max(issue_cycles(work, RATES), 1), 1)
    return ledger.saving(
        function, {"instructions": counts["instructions"] * hidden, "drains": counts["drains"]}
    )


def _block_reduction(ledger: Ledger, group: Sequence[Place]) -> Diagnostic:
    op, function = first_op(group)
    axis = op.attrs["axis"]
    beside = [place for place in ledger.places if place.op.loc == op.loc and place.loop is group[0].loop]
    message = (
        "this reduction crosses warps, so in each iteration they all meet at barriers between their dots: "
        f"the tile's axis {axis} is spread over {op.operand('partials').shape[axis]} warps"
    )
    note = Diagnostic(
        "pipeline",
        "note",
        message,
        op.loc,
        op.result.name or None,
        candidates=rewrites.defaults(ledger, "warps"),
    )
    return ledger.priced(note, ledger.saving(function, ledger.counts(beside)))


def _role_of_store(ledger: Ledger, place: Place) -> str | None:
    """Of the buffer, if this is the compiler's own store to shared memory in a loop of dots."""
    op = place.op
    if not place.among_dots or op.name != "tile.store" or op.operand("tensor").is_global:
        return None
    role = ledger.reports.allocation(op.operand("tensor")).attrs.get("role")
    return role if role in ("operand", "conversion") else None


def _origin(ledger: Ledger, tile: Value) -> tuple[Value, Op | None]:
    while (op := ledger.reports.defined_by.get(tile)) and op.name in _MOVES:
        tile = op.operand("tile")
    return tile, op


def _through_shared(ledger: Ledger, group: Sequence[Place]) -> Iterator[Diagnostic]:
    (op, function), loop = first_op(group), group[0].loop
    tile, source = _origin(ledger, op.operand("tile"))
    if source and loads_from(source, "global") and ledger.fallback("copy", source):
        return  # the load's own finding covers it
    if _role_of_store(ledger, group[0]) == "operand" and not ledger.target.has("cp.async"):
        return  # no operand has another way there
    assert loop
    name, is_operand = (
        ledger.reports.tile_name(op.operand("tensor")),
        _role_of_store(ledger, group[0]) == "operand",
    )
    avoidable = False
    if not is_operand:
        reason = "it is made in one layout, and used in another"
    elif tile not in varying_in(loop):
        reason, avoidable = "it stays the same, but is transposed or stored only where its dot is", True
    elif source and loads_from(source, "shared"):
        reason, avoidable = "the dot cannot read it as it lies in shared memory", True
    else:
        reason = "it is computed, and the dot takes only an untransposed first operand from registers"
    what = name or ("an operand" if is_operand else "a tile")
    what = what if name == tile.name or not name else f"a tile made from {name}"
    message = f"{what} goes from registers through shared memory in each iteration: {reason}"
    count = ledger.executions(group)
    less = {
        "wavefronts": count * tile_bytes(op.operand("tile")) / WAVEFRONT_BYTES * (2 - is_operand),
        "barriers": 2 * count,
        "instructions": ledger.counts(group)["instructions"],
    }
    note = Diagnostic("slow-path", "note", message, op.loc, name)
    yield ledger.priced(note, ledger.saving(function, less), avoidable)


def _divides_in_loop(place: Place) -> bool:
    return bool(place.loop and is_long_division(place.op) and place.op.result in varying_in(place.loop))


def _division(ledger: Ledger, group: Sequence[Place]) -> Diagnostic:
    (op, function), loop = first_op(group), group[0].loop
    assert loop
    divisor = op.operand("b")
    if divisor.is_tile or divisor in varying_in(loop):
        reason = f"its divisor is {'a tile' if divisor.is_tile else 'not the same each time'}"
    else:
        reason = "only // and % of signed integers in a for loop become multiplications"
    message = f"each iteration runs a 64-bit division: its operands may not fit in 32 bits, and {reason}"
    less, producing = dict(ledger.counts(group)), gathering(function)
    less["producer_instructions"] = sum(
        producing.get(each.op, 0) * ledger.executions([each]) for each in group
    )
    return ledger.priced(
        Diagnostic("slow-path", "note", message, op.loc, op.result.name or None),
        ledger.saving(function, less),
    )
