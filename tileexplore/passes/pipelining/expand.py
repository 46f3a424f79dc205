"""Rewrites each loop by its `LoopPlan`, into a prologue, a steady state and an epilogue.

fills that lead by 2            steps that lag, and need no     steps that lag, and need
                                value of their iteration        values of their iteration

for k in range(2):              for k in range(n):              early(0)
  if k < n: fill(k)               use(k)                        for k in range(1, n):
for k in range(n):                if k != 0: release              early(k); late(k - 1)
  if k + 2 < n: fill(k + 2)     if n > 0: release               late(n - 1)
  use(k)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from tileexplore.ir.core import Op, Region, Value, free_values
from tileexplore.ir.query.loops import constant_step
from tileexplore.ir.query.uses import is_global_read
from tileexplore.ir.rewriter import Rewriter, clone
from tileexplore.passes.pipelining.dot_order import with_pending
from tileexplore.passes.pipelining.plan import Fill, LoopPlan, Step


def expand_loops(function: Op, plan_for: Callable[[Op], LoopPlan | None]) -> Op:
    """`plan_for` sees each counted loop as it was, and may decline."""
    return _Expander(plan_for).run(function)


class _Expander(Rewriter):
    def __init__(self, plan_for: Callable[[Op], LoopPlan | None]) -> None:
        super().__init__()
        self.plan_for = plan_for

    def visit(self, op: Op) -> None:
        if op.name != "scf.for" or (plan := self.plan_for(op)) is None:
            self.keep(op)
            return
        lagging = [each for step in plan.steps if isinstance(step, Step) and step.lag for each in step.ops]
        own = {*op.region.params, *(result for each in op.region.ops for result in each.results)}
        if handed := [value for value in free_values(lagging) if value in own]:
            _Peeled(self, plan, lagging, handed).emit()
        else:
            self.predicated(plan, lagging)

    def before_end(self, loop: Op, index: Value) -> Value:
        return self.arith("lt" if constant_step(loop) > 0 else "gt", index, loop.operand("stop"))

    def fill(self, loop: Op, fill: Fill, index: Value) -> None:
        """Reads of tables stand outside the condition, from where `prefetch_loads` can move them ahead."""
        ops, _ = clone([*fill.index_ops, *fill.copies], {loop.region.params[0]: index})
        count = len(fill.index_ops) if any(map(is_global_read, fill.index_ops)) else 0
        self.ops.extend(ops[:count])
        with self.when(self.before_end(loop, index)):
            self.ops.extend(ops[count:])
        self.append(fill.commit)

    def predicated(self, plan: LoopPlan, lagging: Sequence[Op]) -> None:
        """The body stays in one piece, and a condition holds back what has no iteration to work on."""
        loop, (index, *_) = plan.loop, plan.loop.region.params
        start, step = loop.operands("start", "step")
        (lead,) = {fill.lead for fill in plan.fills} or {0}

        def prologue(early: Value) -> None:
            first = self.arith("add", start, self.arith("mul", early, step))
            for fill in plan.fills:
                self.fill(loop, fill, first)

        if lead:
            self.loop((0, lead, 1), (), prologue, called="early")
        with self.nested() as body:
            ahead = self.arith("add", index, lead * constant_step(loop), called="ahead")
            for each in plan.steps:
                if isinstance(each, Fill):
                    self.fill(loop, each, ahead)
                elif each.lag:
                    with self.when(self.arith("ne", index, start)):
                        self.ops.extend(each.ops)
                else:
                    self.visit_all(each.ops)
        running = [Value(r.type, r.name) if k in plan.in_flight else r for k, r in enumerate(loop.results)]
        ending = loop.region.ops[len(loop.region.body) :]
        self.append(replace(loop.with_body([*body, *ending]), results=tuple(running)))
        for k in plan.in_flight:
            self.append(Op("tile.mma_wait", (running[k],), (loop.results[k],), {"pending": 0}, (), loop.loc))
        if plan.in_flight or lagging:
            with self.when(self.before_end(loop, start)):
                self.ops.extend(lagging)


class _Peeled:
    """The first iteration runs without the lagging steps, and the last one's follow the loop.

    What they need of an iteration is carried to the next. A carried value that they make is never carried
    itself, so its place takes the accumulator from which they make it.
    """

    def __init__(
        self, out: _Expander, plan: LoopPlan, lagging: Sequence[Op], handed: Sequence[Value]
    ) -> None:
        self.out, self.loop, self.lagging = out, plan.loop, lagging
        self.steps = [step for step in plan.steps if isinstance(step, Step)]
        made_by = {result: op for op in lagging for result in op.results}
        self.yielded = self.loop.region.yielded
        self.late = [k for k, value in enumerate(self.yielded) if value in made_by]
        self.carried = list(self.yielded)
        for k in self.late:
            self.carried[k] = made_by[made_by[self.yielded[k]].operand("acc")].operand("acc")
        self.carried += [value for value in handed if value not in self.carried]

    def copy(self, ops: Sequence[Op], values: dict[Value, Value]) -> list[Op]:
        copies, mapping = clone(ops, values)
        values.update(mapping)
        return copies

    def iteration(self, index: Value, *given: Value, is_first: bool = False) -> list[Value]:
        _, *params = self.loop.region.params
        now = dict(zip(self.loop.region.params, [index, *given], strict=False))
        before, ops = dict(zip(self.carried, given, strict=False)), list[Op]()
        for step in self.steps:
            if step.lag and not is_first:
                ops += self.copy(step.ops, before)
                now.update(
                    {params[k]: before[self.yielded[k]] for k in self.late if self.yielded[k] in before}
                )
            elif not step.lag and not (is_first and step.is_steady):
                ops += self.copy(step.ops, now)
        self.out.ops += with_pending(ops)
        return [now.get(value, value) for value in self.carried]

    def emit(self) -> None:
        out, loop = self.out, self.loop
        start, stop, step, *initial = loop.args

        def at_least_once() -> list[Value]:
            carried = self.iteration(start, *initial, is_first=True)
            bounds = (out.arith("add", start, step), stop, step)
            final = out.loop(bounds, carried, self.iteration, loop.region.params[0].name)
            last = dict(zip(self.carried, final, strict=True))
            out.ops += with_pending(self.copy(self.lagging, last))
            return [last[value] if k in self.late else final[k] for k, value in enumerate(self.yielded)]

        runs = out.before_end(loop, start)
        never = Region((), (replace(loop.region.ops[-1], args=tuple(initial)),))
        out.append(Op("scf.if", (runs,), loop.results, {}, (out.region((), at_least_once), never), loop.loc))
