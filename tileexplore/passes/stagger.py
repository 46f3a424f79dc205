"""Overlaps the work between a loop's two dots with the tensor cores, by running the second a turn late.

    for n:                                 first(0); between(0)
      s = first(n)                         for n from 1:
      p = between(s)                 ->      start s = first(n); start o = second(p, o)
      o = second(p, o)                       wait for s; p = between(s); wait for o
                                           o = second(p, o)

With `pingpong`, warpgroups take turns to start their pairs, so one's work falls under another's dots.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tileexplore.hardware.nvidia.instructions import WARPGROUP
from tileexplore.ir.core import Constant, Op, Region, Value, definitions, free_values, users
from tileexplore.ir.ops import OPS
from tileexplore.ir.rewriter import Rewriter, clone
from tileexplore.passes.context import Context
from tileexplore.passes.memory import changing_storage, read_storage

_TOUCHES_MEMORY = "the loop also writes memory, or reads shared memory"


@dataclass(frozen=True)
class _Parts:
    """A loop's body, cut up."""

    start_first: Sequence[Op]
    wait_first: Op
    between: Sequence[Op]  # those that do not need the second dot's last result
    late: Sequence[Op]  # those that do, and the one that makes its operand
    start_second: Sequence[Op]
    end_second: Sequence[Op]
    position: int  # at which the loop carries the second dot's result

    @property
    def second(self) -> Op:
        return self.start_second[-1]


def stagger_dots(function: Op, context: Context) -> Op:
    return function if context.options.overlap is False else _Stagger(function, context).run(function)


class _Stagger(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.context = context
        self.used_by, self.defined_by = users([function]), definitions([function])
        self.changing = changing_storage(function)
        self.takes_turns = context.options.pingpong is not False and function.attrs["warps"] > WARPGROUP

    def visit(self, op: Op) -> None:
        waits = (
            [inner for inner in op.walk() if inner.name == "tile.mma_wait"] if op.name == "scf.for" else []
        )
        if (
            len(waits) != 2
            or waits[1] not in op.region.ops
            or not self.defined_by[waits[1].args[0]].args[0].is_tile
        ):
            self.keep(op)
        elif isinstance(parts := self.cut(op, *waits), str):
            self.context.note(
                "pipeline", f"this loop's two dots do not overlap the work between them: {parts}", op
            )
            self.keep(op)
        else:
            self.rewrite(op, parts)

    def cut(self, loop: Op, wait_first: Op, wait_second: Op) -> _Parts | str:
        """The parts, or why there are none."""
        body, step = list(loop.region.body), loop.args[2]
        second = self.defined_by[wait_second.args[0]]
        if wait_first not in body or not isinstance(step, Constant) or step.value == 0:
            return "a dot is under a branch, or the loop's step is not a constant"
        if self.used_by[wait_second.result] != [loop.region.ops[-1]] or not loop.region.yielded:
            return "the second dot's result is used before the next turn"
        slot = self.defined_by[second.args[1]]
        wait = self.defined_by[slot.args[1]] if slot.name == "tile.slot" else None
        rings = [self.defined_by[op.args[0]] for op in body if op.name.startswith("ring.")]
        if wait is None or wait not in body or not all(ring.attrs["producer"] for ring in rings):
            return "their operands do not all come from a producer warp"
        if self.used_by[wait.result] != [slot] or self.used_by[slot.result] != [second]:
            return "something else reads the second dot's b"
        release = next(op for op in body if op.name == "ring.release" and op.args == wait.args)
        start_second, end_second = [wait, slot, second], [wait_second, release]
        split = body.index(wait_first)
        rest = [op for op in body[split + 1 :] if op not in (*start_second, *end_second)]
        if not all(map(self.may_move, rest)):
            return _TOUCHES_MEMORY

        position = loop.region.yielded.index(wait_second.result)
        after = {loop.region.params[1 + position]}
        late: list[Op] = []
        early: list[Op] = []
        for op in [*body[:split], *rest]:
            is_operand = second.args[0] in op.results and self.used_by[second.args[0]] == [second]
            is_late = is_operand or not after.isdisjoint(free_values([op]))
            if is_late and op.name == "tile.mma":
                return "the first dot needs the second's result"
            if is_late and not self.may_move(op):
                return _TOUCHES_MEMORY
            after.update(op.results if is_late else ())
            (late if is_late else early).append(op)
        count = sum(op in early for op in body[:split])
        return _Parts(early[:count], wait_first, early[count:], late, start_second, end_second, position)

    def may_move(self, op: Op) -> bool:
        if op.name in ("ring.wait", "ring.release"):
            return True
        plain = all(
            OPS[inner.name].removable and "shared" not in (a.space for a in inner.args) for inner in op.walk()
        )
        return plain and not read_storage([op]) & self.changing

    def copy(self, ops: Sequence[Op], values: dict[Value, Value]) -> None:
        copies, mapping = clone(ops, values)
        self.ops.extend(copies)
        values.update(mapping)

    def turn(
        self, loop: Op, parts: _Parts, index: Value, carried: Sequence[Value], is_first: bool
    ) -> list[Value]:
        """One turn. It hands on the second dot's accumulator in place of its result, and then its operand."""
        values = dict(zip(loop.region.params, [index, *carried], strict=False))
        self.ops += [Op("tile.take_turn", loc=loop.loc)] * (self.takes_turns and not is_first)
        self.copy(parts.start_first, values)
        if is_first:
            self.copy([parts.wait_first, *parts.between], values)
        else:
            earlier = self.start_second(parts, carried)
            self.ops += [Op("tile.pass_turn", loc=loop.loc)] * self.takes_turns
            self.copy([parts.wait_first.with_attrs(pending=1), *parts.between], values)
            self.copy(parts.end_second, earlier)
            values[loop.region.params[1 + parts.position]] = earlier[parts.end_second[0].result]
        self.copy(parts.late, values)
        handed = [*loop.region.yielded, parts.second.args[0]]
        handed[parts.position] = parts.second.args[2]
        return [values.get(value, value) for value in handed]

    def start_second(self, parts: _Parts, carried: Sequence[Value]) -> dict[Value, Value]:
        values = {parts.second.args[0]: carried[-1], parts.second.args[2]: carried[parts.position]}
        self.copy(parts.start_second, values)
        return values

    def rewrite(self, loop: Op, parts: _Parts) -> None:
        start, stop, step, *initial = loop.args
        assert isinstance(step, Constant)

        def at_least_once() -> list[Value]:
            carried = self.turn(loop, parts, start, initial, is_first=True)
            bounds = (self.arith("add", start, step), stop, step)
            called = loop.region.params[0].name
            *results, operand = self.loop(
                bounds, carried, lambda n, *now: self.turn(loop, parts, n, now, False), called
            )
            last = self.start_second(parts, [*results, operand])
            self.copy(parts.end_second, last)
            results[parts.position] = last[parts.end_second[0].result]
            return results

        runs = self.arith("lt" if step.value > 0 else "gt", start, stop)
        never = Region((), (replace(loop.region.ops[-1], args=tuple(initial)),))
        self.append(
            Op("scf.if", (runs,), loop.results, {}, (self.region((), at_least_once), never), loop.loc)
        )
