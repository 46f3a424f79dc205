"""Dots that are off their best path, and what holds up the loops that they are in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import ceil, prod

from tileexplore.analysis.effects import PRODUCTS, loads_from
from tileexplore.analysis.paths import rewrites
from tileexplore.analysis.paths.ledger import Ledger, first_op, free, grouped, scaled, why
from tileexplore.analysis.places import Place, varying_in
from tileexplore.analysis.time.counts import is_long_division
from tileexplore.analysis.time.prices import WAVEFRONT_BYTES
from tileexplore.analysis.time.work import Amounts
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
    (op, _), target = first_op(group), ledger.target
    recorded, mma = ledger.fallback("instruction", op), mma_of(op)
    avoidable = any(op.operand("a").dtype in (*each.dtypes, *each.widened) for each in target.mma)
    message = f"this dot {f'uses {mma.name}' if mma else 'runs on scalar multiply-adds'}: {why(recorded)}"
    candidates = [
        *rewrites.round_to_tf32(ledger, op),
        *rewrites.defaults(ledger, "warps"),
        *rewrites.tiles_of_at_least(ledger, target.mma[0].rows if target.mma else 0),
    ]
    tile = recorded.tile if recorded else op.result.name
    note = Diagnostic("slow-path", "note", message, op.loc, tile or None, candidates=candidates)
    return ledger.priced(note, _on_best_instruction(ledger, group), avoidable)


def _on_best_instruction(ledger: Ledger, group: Sequence[Place]) -> float:
    """Its operands would then be read once, and b once for each 64 rows."""
    (op, function), target = first_op(group), ledger.target
    if not target.mma or function not in ledger.launched:
        return 0
    a, b = op.operands("a", "b")
    steps = [each for each in ledger.places if each.function is function and each.op.loc == op.loc]
    least = (tile_bytes(a) + tile_bytes(b) * ceil(a.shape[0] / WGMMA.rows)) * ledger.executions(group)
    kept = min(least / WAVEFRONT_BYTES / max(ledger.launched[function].total(steps)["wavefronts"], 1), 1)
    best = "wgmma_flops" if target.mma[0].is_async else "mma_flops"

    def mend(counts: Amounts) -> Amounts:
        if flops := counts.get("product_flops"):
            return {**free(counts), best: flops * a.dtype.itemsize / 2}
        return scaled(wavefronts=kept, instructions=kept if counts.get("wavefronts") else 1)(counts)

    return ledger.saving(steps, mend)


def _serial_dots(ledger: Ledger) -> Iterator[Diagnostic]:
    """Loops whose warps wait for each wgmma as soon as they start it, or that a pass gave up on."""
    consuming = (place for place in ledger.places if place.among_dots and not place.in_producer)
    told = set()
    for body in grouped(consuming, lambda place: place.loop):
        loop = body[0].loop
        assert loop
        starts = [place.op for place in body if is_async(place.op)]
        at_once = [
            a.op
            for a, b in pairwise(body)
            if is_async(a.op) and b.op.name == "tile.mma_wait" and not b.op.attrs["pending"]
        ]
        blamed = next((op for op in (loop, *starts) if ledger.fallback("overlap", op)), None)
        if "remainder" in loop.attrs:  # what is left after a loop of pairs
            continue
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
        yield ledger.priced(
            note, ledger.saving([p for p in body if p.op.name == "tile.mma_wait"], scaled(waits=0)), avoidable
        )


def _why_serial(ledger: Ledger, blamed: Op | None, body: Sequence[Place]) -> tuple[str, bool]:
    """And whether that can be helped."""
    if blamed:
        return why(ledger.fallback("overlap", blamed)), True
    if ledger.options.overlap is False:
        return "overlap=False was asked for", True
    if body[0].loop and body[0].loop.name == "scf.while":
        return "only a for loop's iterations overlap", True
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


def _block_reduction(ledger: Ledger, group: Sequence[Place]) -> Diagnostic:
    op, _ = first_op(group)
    axis = op.attrs["axis"]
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
    is_partial = prod(op.result.shape) > 1  # the whole of a tile always spans its warps
    return ledger.priced(note, ledger.saving(ledger.beside(group[0]), free), avoidable=is_partial)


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
    (op, _), loop = first_op(group), group[0].loop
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
    steps = ledger.beside(
        group[0],
        lambda op: op.name in ("tile.store", "tile.barrier") or (loads_from(op, "shared") and not is_operand),
    )
    note = Diagnostic("slow-path", "note", message, op.loc, name)
    yield ledger.priced(note, ledger.saving(steps, free), avoidable)


def _divides_in_loop(place: Place) -> bool:
    return bool(place.loop and is_long_division(place.op) and place.op.result in varying_in(place.loop))


def _division(ledger: Ledger, group: Sequence[Place]) -> Diagnostic:
    (op, _), loop = first_op(group), group[0].loop
    assert loop
    divisor = op.operand("b")
    if divisor.is_tile or divisor in varying_in(loop):
        reason = f"its divisor is {'a tile' if divisor.is_tile else 'not the same each time'}"
    else:
        reason = "only // and % of signed integers in a for loop become multiplications"
    message = f"each iteration runs a 64-bit division: its operands may not fit in 32 bits, and {reason}"
    return ledger.priced(
        Diagnostic("slow-path", "note", message, op.loc, op.result.name or None),
        ledger.saving(group, free),
    )
