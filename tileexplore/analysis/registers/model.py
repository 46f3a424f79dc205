"""What ptxas keeps in registers beside the tiles, and how many it ends up taking.

A thread *needs* its live tiles and a few addresses. ptxas *wants* more: it issues loads early, and keeps
addresses and masks round loops. It gives some of that up if one more block then fits on an SM.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import ceil, log2, prod
from operator import mul
from statistics import geometric_mean
from typing import NamedTuple

from tileexplore.analysis.effects import INDEXED
from tileexplore.analysis.registers.liveness import REGISTER_BYTES, Liveness, registers_of
from tileexplore.hardware.occupancy import register_limit
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op, walk
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import OPS
from tileexplore.ir.query.memory import COPY_LOADS, window_of
from tileexplore.linear.digits import REG
from tileexplore.passes.schedule.matrix import is_async

_BELOW_WGMMA = 26  # ptxas places wgmma's operands from R24 up, and keeps two registers to itself
_FULL_OCCUPANCY = 32  # with this many a thread, an SM holds all the threads that it can
_COPY_COUNTERS = 3  # that each thread of a put or get keeps its place with
DOUBT = (0.8, 1, 1.25)
_SLOW_PATHS = ("arith.div", "math.sqrt", "math.sin", "math.cos", "arith.pow")  # these call a subroutine


class Demand(NamedTuple):
    """What is going on just after one op. The weights below have the same fields: registers for each unit."""

    tiles: float = 0  # registers of the live tiles, but for wgmma's accumulators; and of a put or get
    pinned: float = 0  # registers of those
    plain: float = 0  # 1 if there are none
    loops: float = 0  # around the op
    rows: float = 0  # global addresses that the innermost loop moves along
    accesses: float = 0  # log2 of 1 + the loads and stores of global tiles beside the op, or in its loop
    width: float = 0  # log2 of the op's elements a thread: longer unrolled code gets more temporaries
    calls: float = 0  # 1 if the op calls a subroutine
    early_global: float = 0  # registers that streaming loads would fill, were they all issued now
    early_in_loop: float = 0  # the same, in a loop
    early_in_epilogue: float = 0  # the same, beside an accumulator of wgmma
    early_copied: float = 0  # about log2 of the registers of a load that only goes on to a store
    early_shared: float = 0
    fragments: float = 0  # registers of mma.sync's operands
    scanned: float = 0  # registers of a tile whose running totals are being taken
    streamed: float = 0  # registers of the op's result, if that is computed and streams
    packed: float = 0  # registers of the live tiles whose elements must be unpacked to be used
    own_rows: float = 0  # global addresses of the op itself
    copies: float = 0  # a thread's global loads and stores in an iteration of the innermost loop
    scalars: float = 0  # log2 of 1 + that loop's scalar ops, many of which ptxas lifts out and keeps

    def cost(self, weights: Demand) -> float:
        total = sum(map(mul, self, weights))
        return max(total, _BELOW_WGMMA + self.pinned) if self.pinned else total

    @property
    def at_worst(self) -> float:
        """Beside wgmma, ptxas may find no room for a tile among the lowest registers."""
        return max(self.cost(RISKED), _BELOW_WGMMA + self.pinned + self.tiles if self.pinned else 0)

    def spilled(self, limit: int) -> int:
        """An accumulator of wgmma that does not fit moves in large parts. Others may be evicted twice."""
        if (over := round(self.at_worst) - limit) <= 0:
            return 0
        if self.pinned and (short := self.cost(NEEDED) - limit) > 0:
            return ceil(0.55 * self.pinned + 1.2 * short)
        return ceil(over**1.5 / 5 if self.fragments else 0.7 * over)


# What a thread cannot do without, and what ptxas may not manage without. Both come from kernels at the limit.
NEEDED = Demand(tiles=1, pinned=1, width=1, loops=3, rows=0.125, calls=4, plain=6)
RISKED = NEEDED._replace(
    plain=8,
    width=2,
    calls=3,
    rows=0.25,
    early_global=0.5,
    early_in_epilogue=0.55,
    fragments=0.25,
    scanned=0.4,
)
# What ptxas holds on to, even at the price of occupancy, and what it takes when registers are free.
# `python -m benchmarks.registers --fit` finds these two.
FIRM = Demand(
    tiles=1,
    pinned=1,
    loops=7.58,
    rows=0.02,
    accesses=1.54,
    width=1.23,
    early_global=0.63,
    early_shared=0.17,
    fragments=0.03,
    scanned=0.18,
    streamed=0.03,
    copies=0.91,
    scalars=0.5,
)
WANTED = Demand(
    tiles=1,
    pinned=1,
    plain=9.31,
    rows=0.11,
    width=3.46,
    calls=1.69,
    early_global=0.4,
    early_copied=0.37,
    fragments=0.41,
    streamed=0.08,
    packed=0.29,
    own_rows=0.67,
    scalars=5.91,
)


def demands(liveness: Liveness, steps: Sequence[Op], warps: int, lanes: int) -> list[Demand]:
    """One for each step, or one for scalars alone if there are none."""
    totals: dict[tuple[Op, ...], Counter[str]] = defaultdict(Counter)  # by the loops around the ops
    for op in liveness.steps:
        rows, loops = _global_rows(op), liveness.loops[op]
        totals[loops]["accesses"] += bool(rows)
        if loops:
            copies = op.attrs["addressing"].size(REG) // _vector(op) if rows else 0
            totals[loops].update(rows=rows, copies=copies, scalars=any(r.is_scalar for r in op.results))
    accumulators = {op.result.type for op in liveness.steps if is_async(op)}
    spans, early, found = liveness.spans, _early_loads(liveness), []
    whole = {span.tile for span in spans}
    in_accumulators = liveness.held((span for span in spans if span.tile.type in accumulators), steps)
    narrow = liveness.held((span for span in spans if span.tile.dtype.itemsize < REGISTER_BYTES), steps)
    for op, held, pinned, packed in zip(
        steps, liveness.held(spans, steps), in_accumulators, narrow, strict=True
    ):
        tiles, total = (
            [value for value in (*op.args, *op.results) if value.is_tile],
            totals[liveness.loops[op]],
        )
        if pinned:
            early[op]["early_in_epilogue"] = early[op].pop("early_global", 0)
        demand = Demand(
            tiles=held - pinned + _copy_registers(op, warps, lanes),
            pinned=pinned,
            plain=not pinned,
            loops=len(liveness.loops[op]),
            rows=total["rows"],
            accesses=log2(1 + total["accesses"]),
            width=log2(max((tile.layout.size(REG) for tile in tiles), default=1)),
            calls=op.name in _SLOW_PATHS,
            scanned=registers_of(op.result) if op.name == "warp.scan" else 0,
            streamed=registers_of(op.result) if op.name in ELEMENTWISE and op.result not in whole else 0,
            packed=packed,
            own_rows=_global_rows(op),
            copies=total["copies"],
            scalars=log2(1 + total["scalars"]),
            **early[op],
        )
        found.append(demand)
    return found or [Demand(plain=1)]


def _vector(op: Op) -> int:
    return op.attrs.get("vector") or op.attrs.get("width") or 1


def _copy_registers(op: Op, warps: int, lanes: int) -> int:
    """Each piece in flight has its elements and two 64-bit addresses."""
    if op.name != "mesh.copy":
        return 0
    threads, vector = lanes * (1 if op.attrs["scope"] == "warp" else warps), op.attrs["vector"]
    pieces = min(ceil(prod(op.attrs["shape"]) / vector / threads), COPY_LOADS)
    return pieces * (ceil(vector * op.operand("target").dtype.itemsize / REGISTER_BYTES) + 4) + _COPY_COUNTERS


def _early_loads(liveness: Liveness) -> dict[Op, Counter[str]]:
    """At each streaming load, the rest of it and of those after it that nothing holds back."""
    found: dict[Op, Counter[str]] = defaultdict(Counter)
    later: Counter[str] = Counter()
    for op in reversed(liveness.steps):
        if op.regions or op.name == "scf.yield" or not OPS[op.name].removable:
            later = Counter()
        elif op.results and (end := liveness.destination.get(op.results[0])):
            if end.name == "tile.mma":
                kind = "fragments"
            elif op.operand("tensor").is_global:
                kind = "early_in_loop" if _repeats(liveness, op) else "early_global"
            else:
                kind = "early_shared"
            if end.name != "tile.store":  # a plain copy needs only enough to keep the memory busy
                later[kind] += registers_of(op.result) - (kind != "fragments") * liveness.size(op.result)
            found[op] = later.copy()
            found[op]["early_copied"] = (end.name == "tile.store") * registers_of(op.result).bit_length()
    return found


def _repeats(liveness: Liveness, op: Op) -> bool:
    """Within one tile of the grid."""
    return any("persistent" not in loop.attrs for loop in liveness.loops[op])


def widest_wgmma(ops: Sequence[Op]) -> int:
    """The registers without which ptxas refuses to assemble these ops' wgmma at all."""
    products = (op.result for op in walk(ops) if is_async(op))
    columns = (prod(d.extent for d in acc.layout.of(REG) if d.target == 1) for acc in products)
    return max((_BELOW_WGMMA + 2 * count for count in columns), default=0)


def _global_rows(op: Op) -> int:
    """Instructions along the contiguous axis share an address, and differ by a constant."""
    if "addressing" not in op.attrs:
        return 0
    if op.name in INDEXED:
        return prod(d.extent for d in op.attrs["addressing"].of(REG) if d.target != op.attrs.get("axis"))
    window = window_of(op)
    if not window.tensor.is_global:
        return 0
    return prod(d.extent for d in op.attrs["addressing"].of(REG) if d.target != window.contiguous_axis)


def allocation(
    found: Sequence[Demand], target: Target, threads: int, firm: Demand = FIRM, wanted: Demand = WANTED
) -> int:
    """The count that ptxas will report."""
    least = max(each.cost(firm) for each in found)
    most = max(each.cost(weights) for each in found for weights in (NEEDED, wanted))
    # Near the edge of a step in occupancy it may fall either way, so this lies between the two.
    counts = [min(most, ceiling(least * factor, target, threads)) for factor in DOUBT]
    return round(geometric_mean(counts))


def ceiling(registers: float, target: Target, threads: int) -> int:
    """The most registers with which an SM holds as many blocks as it does with these."""
    blocks = 1
    while register_limit(target, threads * (blocks + 1)) >= max(registers, _FULL_OCCUPANCY):
        blocks += 1
    return register_limit(target, threads * blocks)
