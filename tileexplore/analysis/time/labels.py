"""What a stretch of ops is called in a timeline, and which source lines its time belongs to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tileexplore.analysis.effects import COPIES
from tileexplore.analysis.time.counts import Counts, combines_along_axis
from tileexplore.analysis.time.prices import feed_cycles, work_cycles
from tileexplore.analysis.time.timeline.rings import RingOrder
from tileexplore.analysis.time.work import Launched
from tileexplore.errors import Location
from tileexplore.ir.core import Op
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import OPS, read_from, written_to
from tileexplore.passes.schedule.matrix import is_async


class About(NamedTuple):
    text: str
    lines: dict[Location, float]  # each one's predicted share, largest first
    product: str | None  # the name of the dot among them
    tensor_cycles: float  # that all the warps' part of it takes, at the published rate


def describe(own: Launched, rings: Sequence[RingOrder], ops: Sequence[Op]) -> About:
    if ops and ops[0].name in ("ring.wait", "ring.acquire", "ring.drain"):
        ring = next(ring for ring in rings if ring.op.result is ops[0].operand("ring"))
        return About(", ".join(ring.tiles), _shares(dict.fromkeys(ring.fills, 1)), None, 0)
    cycles: Any = Counter()
    flops, warps = 0.0, own.function.attrs["warps"]
    for op in ops:
        counts = Counts(**own.counts.get(op, {}))
        cycles[op.loc] += (
            work_cycles(counts, warps, 1, own.gpu, own.rates)[1] + 4 * feed_cycles(counts, own.rates) + 1e-3
        )
        flops += counts.wgmma_flops + counts.mma_flops
    product = next((op.result.name or "dot" for op in ops if op.name == "tile.mma"), None)
    words = dict.fromkeys(word for op in ops if (word := _word(op)))
    is_wait = len(ops) == 1 and OPS[ops[0].name].ordered and ops[0].name != "tile.mma"
    return About(
        "" if is_wait else ", ".join(words) or "arithmetic",
        _shares(cycles),
        product,
        flops / own.gpu.tensor_flops,
    )


def _shares(cycles: dict[Location | None, Any]) -> dict[Location, float]:
    lines: Any = Counter()
    for loc, amount in cycles.items():
        if loc:
            lines[whole_line(loc)] += float(amount)
    total = lines.total()
    return {loc: amount / total for loc, amount in lines.most_common()}


def whole_line(loc: Location) -> Location:
    return replace(loc, column=0, end_column=0, caller=loc.caller and whole_line(loc.caller))


def _word(op: Op) -> str | None:
    """Its instruction, but for plain arithmetic."""
    if op.name == "tile.mma":
        return "wgmma" if is_async(op) else str(op.attrs["instruction"])
    if combines_along_axis(op):
        return {"add": "sum"}.get(op.attrs["combine"], str(op.attrs["combine"]))
    if op.name in ELEMENTWISE:
        is_named = op.result.is_tile and (op.name.startswith("math.") or op.name == "arith.cast")
        return op.name.partition(".")[2] if is_named else None
    if op.name.startswith("tma.") and op.name in COPIES:
        return "TMA"
    for instruction in ("ldmatrix", "stmatrix", "cp.async"):
        if str(op.attrs.get("instruction")).startswith(instruction):
            return instruction
    moves = read_from(op) or written_to(op) or op.name in ("tile.dot", "warp.shuffle")
    return op.name.partition(".")[2] if moves else None
