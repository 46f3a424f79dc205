"""Overlaps the work between a loop's two dots with the tensor cores, by running the second an iteration late.

    for n:                                 first(0); between(0)
      s = first(n)                         for n from 1:
      p = between(s)                 ->      start s = first(n); start o = second(p, o)
      o = second(p, o)                       wait for s; p = between(s); wait for o
                                           o = second(p, o)

With `pingpong`, warpgroups take turns to start their pairs, so one's work falls under another's dots.
"""

from __future__ import annotations

from tileexplore.hardware.nvidia.instructions import WARPGROUP
from tileexplore.ir.core import Op, definitions, free_values, users
from tileexplore.ir.ops import OPS
from tileexplore.ir.query.memory import changing_storage, read_storage
from tileexplore.passes.context import Context
from tileexplore.passes.pipelining.expand import expand_loops
from tileexplore.passes.pipelining.plan import LoopPlan, Step, constant_step

_PINGPONG = ("tile.take_turn", "tile.pass_turn")
_TOUCHES_MEMORY = "the loop also writes memory, or reads shared memory"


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

    def plan(self, loop: Op) -> LoopPlan | None:
        waits = [op for op in loop.walk() if op.name == "tile.mma_wait"]
        if len(waits) != 2 or waits[1] not in loop.region.ops:
            return None
        second = self.defined_by[waits[1].operand("acc")]
        if second.name != "tile.mma" or not second.operand("a").is_tile:
            return None
        if isinstance(steps := self.cut(loop, *waits), str):
            message = f"this loop's two dots do not overlap the work between them: {steps}"
            self.context.note("pipeline", message, loop)
            return None
        return LoopPlan(loop, steps)

    def cut(self, loop: Op, wait_first: Op, wait_second: Op) -> list[Step] | str:
        """The steps, or why there are none."""
        body = list(loop.region.body)
        second = self.defined_by[wait_second.operand("acc")]
        if wait_first not in body or not constant_step(loop):
            return "a dot is under a branch, or the loop's step is not a constant"
        if self.used_by[wait_second.result] != [loop.region.ops[-1]] or not loop.region.yielded:
            return "the second dot's result is used before the next iteration"
        stage = self.defined_by[second.operand("b")]
        wait = self.defined_by[stage.operand("index")] if stage.name == "tile.slot" else None
        rings = [self.defined_by[op.operand("ring")] for op in body if op.name.startswith("ring.")]
        if wait is None or wait not in body or not all(ring.attrs["producer"] for ring in rings):
            return "their operands do not all come from a producer warp"
        if self.used_by[wait.result] != [stage] or self.used_by[stage.result] != [second]:
            return "something else reads the second dot's b"
        release = next(op for op in body if op.name == "ring.release" and op.args == wait.args)
        start_second, end_second = [wait, stage, second], [wait_second, release]
        split = body.index(wait_first)
        rest = [op for op in body[split + 1 :] if op not in (*start_second, *end_second)]
        if not all(map(self.may_move, rest)):
            return _TOUCHES_MEMORY

        position = loop.region.yielded.index(wait_second.result)
        after = {loop.region.params[1 + position]}
        late: list[
            Op
        ] = []  # those that need the second dot's last result, and the one that makes its operand
        early: list[Op] = []
        for op in [*body[:split], *rest]:
            is_operand = second.operand("a") in op.results and self.used_by[second.operand("a")] == [second]
            is_late = is_operand or not after.isdisjoint(free_values([op]))
            if is_late and op.name == "tile.mma":
                return "the first dot needs the second's result"
            if is_late and not self.may_move(op):
                return _TOUCHES_MEMORY
            after.update(op.results if is_late else ())
            (late if is_late else early).append(op)
        count = sum(op in early for op in body[:split])
        take, hand_on = ([Op(name, loc=loop.loc)] * self.takes_turns for name in _PINGPONG)
        return [
            Step(take, is_steady=True),
            Step(early[:count]),
            Step(start_second, lag=1),
            Step(hand_on, is_steady=True),
            Step([wait_first, *early[count:]]),
            Step(end_second, lag=1),
            Step(late),
        ]

    def may_move(self, op: Op) -> bool:
        if op.name in ("ring.wait", "ring.release"):
            return True
        plain = all(
            OPS[inner.name].removable and "shared" not in (a.space for a in inner.args) for inner in op.walk()
        )
        return plain and not read_storage([op]) & self.changing
