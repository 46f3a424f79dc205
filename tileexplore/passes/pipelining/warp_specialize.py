"""Warp specialisation: a producer issues TMA loads and gathers as far ahead as the rings allow.

    fill; wait; use; release   ->   tile.roles { wait; use; release } { fill }

The producer's program is the backward slice of the fills, loops and branches included.
"""

from __future__ import annotations

from tileexplore.hardware.nvidia.instructions import WARPGROUP
from tileexplore.hardware.occupancy import REGISTER_STEP, register_limit, round_up
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op, Region, walk
from tileexplore.ir.query.memory import tile_bytes
from tileexplore.ir.query.prune import has_effect, prune
from tileexplore.ir.rewriter import clone
from tileexplore.passes.context import Context
from tileexplore.passes.outline import loops_around
from tileexplore.passes.schedule.matrix import sums_apart
from tileexplore.passes.schedule.staging import GATHERING_WARPS

PRODUCER_REGISTERS = {8: 40, 12: 32}  # by compute warps; beyond these, the least that there can be
LEAST_REGISTERS = 24
GATHERING_REGISTERS = 72  # the least that such a producer gets
CROWDED = 176  # accumulators past which the compute warps need all that the producer can spare
WORKING_REGISTERS = 56  # that a compute thread needs beside its accumulators


def warp_specialize(function: Op, context: Context) -> Op:
    ops = function.region.ops
    rings = {op.result for op in ops if op.name == "ring.new" and op.attrs["producer"]}
    if not rings:
        return function

    def is_fill(op: Op) -> bool:
        if op.name == "tile.cp_gather":
            return op.attrs["producer"]
        return op.name in ("ring.acquire", "tma.load", "ring.commit") and not rings.isdisjoint(op.args)

    common = [op for op in ops if op.name == "ring.new" or op.attrs.get("role") == "ring"]
    work = [op for op in ops if op not in common]
    consumer = prune(work, lambda op: has_effect(op) and not is_fill(op))
    producer, _ = clone(prune(work, is_fill), {})
    regions = (Region((), tuple(consumer)), Region((), tuple(producer)))
    return function.with_body(
        [*common, Op("tile.roles", (), (), _share_registers(function, context.target), regions, function.loc)]
    )


def _share_registers(function: Op, target: Target) -> dict[str, object]:
    """One producer warp is enough, unless the others need its registers: only whole warpgroups can trade."""
    warps = function.attrs["warps"]
    dots = [op for op in walk(function.region.ops) if op.name == "tile.dot"]
    continued = {dot.operand("acc") for dot in dots}
    dots = [dot for dot in dots if dot.result not in continued]
    words = sum(tile_bytes(dot.result) // 4 * (1 + sums_apart(dot)) for dot in dots)
    accumulators = words // (warps * target.lanes)
    at_entry = register_limit(target, (warps + WARPGROUP) * target.lanes)
    can_trade = target.has("setmaxnreg") and warps % WARPGROUP == 0 and warps > WARPGROUP
    gathers = any(op.name == "tile.cp_gather" and op.attrs["producer"] for op in function.walk())
    producer = PRODUCER_REGISTERS.get(warps, LEAST_REGISTERS) if accumulators <= CROWDED else LEAST_REGISTERS
    if gathers:  # it holds indices for each of its rows, so it gets all that the others do not need
        kept = round_up(accumulators + WORKING_REGISTERS, REGISTER_STEP)
        producer = max((at_entry * (warps + WARPGROUP) - kept * warps) // WARPGROUP, GATHERING_REGISTERS)
        producer = producer // REGISTER_STEP * REGISTER_STEP
    needed = max(accumulators, _in_pairs(function, dots) // (warps * target.lanes)) + WORKING_REGISTERS
    if not can_trade or needed <= at_entry or producer >= at_entry:
        return {"producer_warps": GATHERING_WARPS if gathers else 1}
    share = (at_entry * (warps + WARPGROUP) - producer * WARPGROUP) // warps
    share = min(share, target.max_registers_per_thread) // REGISTER_STEP * REGISTER_STEP
    return {"producer_warps": WARPGROUP, "registers": (share, producer)}


def _in_pairs(function: Op, dots: list[Op]) -> int:
    """The words that a lone dot which starts afresh would like: see `pair_iterations`."""
    splats = {op.result for op in function.walk() if op.name == "tile.splat"}
    fresh = [
        dot
        for dot, loops in loops_around(function.region.ops)
        if loops and dot in dots and dot.operand("acc") in splats
    ]
    return 3 * tile_bytes(fresh[0].result) // 4 if len(fresh) == len(dots) == 1 else 0


def compute_registers(function: Op, target: Target) -> int:
    """The most that a thread of the compute warps may have."""
    roles = next((op.attrs for op in function.region.ops if op.name == "tile.roles"), {})
    threads = (function.attrs["warps"] + roles.get("producer_warps", 0)) * target.lanes
    return roles["registers"][0] if "registers" in roles else register_limit(target, threads)
