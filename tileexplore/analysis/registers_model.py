"""What ptxas keeps in registers beside the tiles, and how many it ends up taking.

A thread *needs* its live tiles and a few addresses. ptxas *wants* more: it issues loads early, and keeps
addresses and masks round loops. It gives some of that up if one more block then fits on an SM.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tileexplore.analysis.registers_liveness import Liveness, registers_of
from tileexplore.hardware.occupancy import register_limit
from tileexplore.ir.core import Op
from tileexplore.layout.digits import REG
from tileexplore.passes.memory import WINDOW_OPS, window_of

_BELOW_WGMMA = 26  # ptxas places wgmma's operands from R24 up, and keeps two registers to itself
_FULL_OCCUPANCY = 32  # with this many a thread, an SM holds all the threads that it can
_SLOW_PATHS = ("arith.div", "math.sqrt", "math.sin", "math.cos", "arith.pow")  # these call a subroutine


class Weights(NamedTuple):
    """In registers, for each unit of a Demand. `python -m benchmarks.registers --fit` refits them."""

    base: float = 12
    loop: float = 4
    row: float = 0.5
    call: float = 6
    wanted_base: float = 12
    wanted_row: float = 1.5
    wanted_global: float = 0.4
    wanted_shared: float = 0.1
    wanted_fragment: float = 1
    wanted_tile: float = 0.1
    wanted_scan: float = 0.5
    wanted_copy: float = 0.05
    firmness: float = 0.3  # the part of its wants that ptxas will not give up for occupancy


WEIGHTS = Weights()


class Demand(NamedTuple):
    """What is going on just after one op."""

    tiles: int = 0  # registers of the live tiles
    pinned: int = 0  # of those, wgmma's accumulators
    loops: int = 0  # around the op
    rows: int = 0  # global addresses that the innermost loop moves along
    calls: int = 0  # 1 if the op calls a subroutine, whose temporaries come on top
    early_global: int = 0  # registers that streaming loads would fill if they were all issued at once
    early_shared: int = 0
    fragments: int = 0  # registers of mma.sync's operands
    scanned: int = 0  # registers of a tile whose running totals are being taken
    copied: int = 0  # like `early_global`, for loads that only go on to a store

    def others(self, weights: Weights) -> int:
        """The registers that a thread needs beside its tiles."""
        loops = weights.loop * self.loops + weights.row * self.rows
        needed = round(weights.base + loops + weights.call * self.calls)
        return max(needed, _BELOW_WGMMA + self.pinned - self.tiles) if self.pinned else needed

    def extra(self, weights: Weights) -> float:
        """The registers that ptxas would like on top."""
        early = weights.wanted_global * self.early_global + weights.wanted_shared * self.early_shared
        early += weights.wanted_fragment * self.fragments + weights.wanted_copy * self.copied
        spread = weights.wanted_tile * (self.tiles - self.pinned) + weights.wanted_scan * self.scanned
        return early + spread + weights.wanted_row * self.rows + (0 if self.pinned else weights.wanted_base)


def demands(liveness: Liveness, steps: Sequence[Op]) -> list[Demand]:
    """One for each step, or an empty one if there are none."""
    rows: Counter[tuple[Op, ...]] = Counter()
    for op in liveness.steps:
        if liveness.loops[op]:
            rows[liveness.loops[op]] += _global_rows(op)
    wgmma = [op for op in liveness.steps if op.attrs.get("instruction") == "wgmma"]
    accumulators = {op.result.type for op in wgmma}
    found = []
    for op in steps:
        live, early = liveness.live[op], Counter[str]()
        for tile in live & liveness.windows.keys():
            end, space = liveness.destination[tile].name, liveness.defined_by[tile].args[0].space
            kind = {"tile.mma": "fragments", "tile.store": "copied"}.get(end, f"early_{space}")
            early[kind] += registers_of(tile) - (0 if kind == "fragments" else liveness.size(tile))
        found.append(
            Demand(
                tiles=sum(map(liveness.size, live)),
                pinned=sum(liveness.size(tile) for tile in live if tile.type in accumulators),
                loops=len(liveness.loops[op]),
                rows=rows[liveness.loops[op]],
                calls=int(op.name in _SLOW_PATHS),
                scanned=registers_of(op.result) if op.name == "warp.scan" else 0,
                **early,
            )
        )
    return found or [Demand()]


def _global_rows(op: Op) -> int:
    """Instructions along the contiguous axis share an address, and differ by a constant."""
    if op.name not in (*WINDOW_OPS, "tile.cp_async") or "addressing" not in op.attrs:
        return 0
    window = window_of(op)
    if window.tensor.space != "global":
        return 0
    return prod(d.extent for d in op.attrs["addressing"].of(REG) if d.target != window.contiguous_axis)


def allocation(found: Sequence[Demand], threads: int, weights: Weights) -> int:
    """The count that ptxas will report."""
    counts = [(each.tiles + each.others(weights), each.extra(weights)) for each in found]
    firm = max(needed + weights.firmness * extra for needed, extra in counts)
    wanted = max(needed + extra for needed, extra in counts)
    blocks = 1
    while register_limit(threads * (blocks + 1)) >= max(firm, _FULL_OCCUPANCY):
        blocks += 1
    return min(round(wanted), register_limit(threads * blocks))
