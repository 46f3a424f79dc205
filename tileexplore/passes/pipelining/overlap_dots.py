"""Overlaps the work between a loop's dots with the tensor cores, by running the last dots an iteration late.

    for n:                                 first(0); between(0)
      s = first(n)                         for n from 1:
      p = between(s)                 ->      start s = first(n); start o = second(p, o)
      o = second(p, o)                       wait for s; p = between(s); wait for o
                                           o = second(p, o)

There may be several of each: a second dot is one that takes `a` from registers, and only adds to what the
loop carries. With `pingpong`, warpgroups take turns to start their dots, so one's work falls under another's.
"""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore.hardware.nvidia.instructions import WARPGROUP
from tileexplore.ir.core import Op, Value, definitions, free_values, users
from tileexplore.ir.ops import is_removable, written_to
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.ir.query.loops import constant_step
from tileexplore.ir.query.memory import changing_storage, read_storage
from tileexplore.ir.rewriter import clone
from tileexplore.passes.context import Context
from tileexplore.passes.pipelining.dot_order import (
    VIEW_OPS,
    WORKING_REGISTERS,
    chained,
    is_start,
    overlapped,
    tile_registers,
)
from tileexplore.passes.pipelining.expand import expand_loops
from tileexplore.passes.pipelining.plan import LoopPlan, Step
from tileexplore.passes.pipelining.warp_specialize import compute_registers

_PINGPONG = ("tile.take_turn", "tile.pass_turn")
_QUICK = (*VIEW_OPS, "ring.wait", "tile.mma", "tile.splat")  # tile ops that a warpgroup may run in its turn


def overlap_dots(function: Op, context: Context) -> Op:
    if context.options.overlap is False:
        return function
    return expand_loops(function, _Planner(function, context).plan)


class _Planner:
    def __init__(self, function: Op, context: Context) -> None:
        self.context = context
        self.used_by, self.defined_by = users([function]), definitions([function])
        self.changing = changing_storage(function)
        self.takes_turns = context.options.pingpong is not False and function.attrs["warps"] > WARPGROUP
        self.budget = compute_registers(function, context.target) - WORKING_REGISTERS

    def plan(self, loop: Op) -> LoopPlan | None:
        waits = [op for op in loop.walk() if op.name == "tile.mma_wait"]
        own = [wait for wait in waits if wait in loop.region.ops]
        seconds = [wait for wait in own if self.is_second(loop, wait)]
        if not seconds or len(seconds) == len(waits) or any(wait.attrs["pending"] for wait in waits):
            return None
        steps = self.cut(loop, seconds) if own == waits else "a dot is under a branch, or in an inner loop"
        if not isinstance(steps, str):
            return LoopPlan(loop, steps)
        if len(waits) == 2:  # with more, `schedule_dots` finds other work to overlap
            self.context.fall_back("overlap", loop, steps)
        return None

    def start_of(self, wait: Op) -> Op:
        return self.defined_by[wait.operand("acc")]

    def is_second(self, loop: Op, wait: Op) -> bool:
        is_carried = bool(loop.region.yielded) and self.used_by.get(wait.result) == [loop.region.ops[-1]]
        return is_carried and is_start(start := self.start_of(wait)) and start.operand("a").is_tile

    def source_of(self, operand: Value, body: Sequence[Op]) -> list[Op]:
        """The ops of the body that lead to a shared operand, first first."""
        found: list[Op] = []
        while (op := self.defined_by[operand]) in body:
            found.insert(0, op)
            if op.name not in VIEW_OPS:
                break
            operand = op.operand("index" if op.name == "tile.slot" else "buffer")
        return found

    def cut(self, loop: Op, waits: Sequence[Op]) -> list[Step] | str:
        """The steps, or why there are none."""
        body, starts = list(loop.region.body), list(map(self.start_of, waits))
        if not constant_step(loop) or synchronises(loop):
            return "the loop's step is not a constant, or it puts, signals or waits"
        rings = [self.defined_by[op.operand("ring")] for op in loop.walk() if op.name.startswith("ring.")]
        sources = [self.source_of(start.operand("b"), body) for start in starts]
        if not all(ring.attrs["producer"] for ring in rings) or any(
            s and s[0].name != "ring.wait" for s in sources
        ):
            return "their operands do not all come from a producer warp"
        firsts = [op for op in body if is_start(op) and op not in starts]
        in_flight = {*(op.result for op in [*firsts, *starts]), *(start.operand("a") for start in starts)}
        in_flight -= {self.start_of(self.defined_by[acc]).result for acc in self.continued(firsts)}
        if sum(map(tile_registers, in_flight)) > self.budget:
            return "a thread has too few registers for both to be in flight"

        # A stage that only the second dots read is waited for late too. One that they share is held.
        reading = list(dict.fromkeys(op for source in sources for op in source))
        moved = {*starts, *waits}
        for op in sorted(reading, key=body.index, reverse=True):
            moved.update([op] if moved.issuperset(self.used_by[op.result]) else ())
        taken = [op.operand("ring") for op in reading if op.name == "ring.wait"]
        releases = [op for op in body if op.name == "ring.release" and op.operand("ring") in taken]
        # The producer fills in order, and cannot get past a single stage that is released late.
        ring_waits = [op for op in loop.walk() if op.name == "ring.wait"]
        last_on_time = max((k for k, op in enumerate(ring_waits) if op not in moved), default=-1)
        held = (op.operand("ring") for op in ring_waits[: last_on_time + 1] if op in reading)
        if any(self.defined_by[ring].attrs["stages"] < 2 for ring in held):
            return "the second dot's tile has a single stage, and it or a later one is needed on time"
        rest = [op for op in body if op not in moved and op not in releases]
        if isinstance(parts := self.split(loop, rest, waits), str):
            return parts
        early, late = parts
        if len(firsts) > 1:
            early = overlapped(chained(early, self.used_by), self.defined_by, lambda _: True) or early
        count = 1 + max(position for position, op in enumerate(early) if is_start(op))
        before, own_turn = self.turn(early[:count], body)
        take, hand_on = ([Op(name, loc=loop.loc)] * bool(before is not None) for name in _PINGPONG)
        start_seconds = self.with_own_views([op for op in body if op in (*reading, *starts)], moved)
        return [
            Step(before or ()),
            Step(take, is_steady=True),
            Step(own_turn),
            Step(start_seconds, lag=1),
            Step(hand_on, is_steady=True),
            Step(early[count:]),
            Step([*waits, *releases], lag=1),
            Step(late),
        ]

    def continued(self, starts: Sequence[Op]) -> list[Value]:
        """The results of waits that one of these dots goes on adding to."""
        accumulators = (self.defined_by.get(start.operand("acc")) for start in starts)
        return [op.result for op in accumulators if op and op.name == "tile.mma_wait"]

    def with_own_views(self, ops: Sequence[Op], moved: set[Op]) -> list[Op]:
        """Only a stage's number can be carried to the next iteration, so its views are made again there."""
        shared = [op for op in ops if op not in moved and op.name in VIEW_OPS]
        copies, renamed = clone(shared, {})
        own = [op for op in ops if op in moved]
        renewed = (
            Op(op.name, tuple(renamed.get(a, a) for a in op.args), op.results, op.attrs, (), op.loc)
            for op in own
        )
        return [*copies, *renewed]

    def split(self, loop: Op, ops: Sequence[Op], waits: Sequence[Op]) -> tuple[list[Op], list[Op]] | str:
        """Late ops need the second dots' last results, or make their operands."""
        after = {loop.region.params[1 + loop.region.yielded.index(wait.result)] for wait in waits}
        starts = set(map(self.start_of, waits))
        operands = {a for start in starts if starts.issuperset(self.used_by[a := start.operand("a")])}
        early: list[Op] = []
        late: list[Op] = []
        for op in ops:
            is_operand = not operands.isdisjoint(op.results) and self.may_move(op) and len(op.results) == 1
            is_late = is_operand or not after.isdisjoint(free_values([op]))
            if is_late and op.name in ("tile.mma", "tile.mma_wait"):
                return "the first dot needs the second's result"
            if is_late and not self.may_move(op):
                return "the second dot's result is stored, or meets what is read from memory that changes"
            after.update(op.results if is_late else ())
            (late if is_late else early).append(op)
        return early, late

    def turn(self, ops: list[Op], body: Sequence[Op]) -> tuple[list[Op] | None, list[Op]]:
        """What comes before a warpgroup's turn, and in it. A block barrier in a turn would deadlock."""
        stores = (written_to(op) for top in body for op in top.walk())
        if not self.takes_turns or any(memory and memory.space == "shared" for memory in stores):
            return None, ops
        slow = [k for k, op in enumerate(ops) if op.name not in _QUICK and not _is_scalar_code(op)]
        count = max(slow, default=-1) + 1
        return (None, ops) if any(map(is_start, ops[:count])) else (ops[:count], ops[count:])

    def may_move(self, op: Op) -> bool:
        in_shared = any(arg.space == "shared" for inner in op.walk() for arg in inner.args)
        return is_removable(op) and not in_shared and not read_storage([op]) & self.changing


def _is_scalar_code(op: Op) -> bool:
    return op.name.startswith(("arith.", "math.", "tile.dim")) and op.result.is_scalar
