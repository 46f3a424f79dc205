"""Branches and loops. Where lanes disagree, each side runs under a mask, and they join after it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.thread.intrinsics.wgmma import touch
from tileexplore.sim.thread.state import Results, WarpBatch


class Body(NamedTuple):
    """A region, with its values as slots."""

    params: list[int]
    steps: list[Callable[[WarpBatch], Any]]
    yielded: list[int]

    def run(self, batch: WarpBatch, arguments: Sequence[Any] = ()) -> Results:
        values = batch.values
        for slot, argument in zip(self.params, arguments, strict=False):
            values[slot] = argument
        for step in self.steps:
            if (steps := step(batch)) is not None:
                yield from steps
        return [values[slot] for slot in self.yielded]


def _among_active(batch: WarpBatch, condition: Any) -> tuple[Array | None, bool]:
    """The active lanes where a condition holds (None if they all agree), and whether there are any."""
    if not condition.ndim:
        return None, bool(condition)
    mask = condition if batch.active is None else condition & batch.active
    count = int(np.count_nonzero(mask))
    return mask if 0 < count < len(batch.lanes) else None, count > 0


def _merge(batch: WarpBatch, op: Op, mask: Array, chosen: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    return [
        new if new is old else np.where(mask, touch(batch, op, result, new), touch(batch, op, result, old))
        for result, new, old in zip(op.results, chosen, others, strict=True)
    ]


def branch(batch: WarpBatch, op: Op, bodies: Sequence[Body], operands: Sequence[Any]) -> Results:
    mask, taken = _among_active(batch, operands[0])
    if mask is None:
        return (yield from bodies[0 if taken else 1].run(batch))
    outer = batch.active, batch.lanes
    batch.activate(mask)
    chosen = yield from bodies[0].run(batch)
    batch.activate(~mask if outer[0] is None else outer[0] & ~mask)
    others = yield from bodies[1].run(batch)
    batch.active, batch.lanes = outer
    return _merge(batch, op, mask, chosen, others)


def repeat(
    batch: WarpBatch,
    op: Op,
    carried: Sequence[Any],
    test: Callable[[Sequence[Any]], Results],
    iteration: Callable[[Sequence[Any]], Results],
) -> Results:
    """A loop that lanes may leave at different times. Those that have left keep their values."""
    outer = batch.active, batch.lanes
    while True:
        (condition,) = yield from test(carried)
        mask, going = _among_active(batch, condition)
        if not going:
            batch.active, batch.lanes = outer
            return carried
        if mask is not None:
            batch.activate(mask)
        results = yield from iteration(carried)
        if batch.active is not None and batch.active is not outer[0]:
            results = _merge(batch, op, batch.active, results, carried)
        carried = results
        yield None


def while_loop(batch: WarpBatch, op: Op, bodies: Sequence[Body], operands: Sequence[Any]) -> Results:
    test, body = bodies
    return repeat(
        batch, op, operands, lambda values: test.run(batch, values), lambda values: body.run(batch, values)
    )


def for_loop(batch: WarpBatch, op: Op, bodies: Sequence[Body], operands: Sequence[Any]) -> Results:
    (body,), (start, stop, step), carried = bodies, operands[:3], operands[3:]
    if not (start.ndim or stop.ndim or step.ndim):
        for index in range(int(start), int(stop), int(step)) if step else ():
            carried = yield from body.run(batch, (start.dtype.type(index), *carried))
            yield None
        return carried
    # Counting trips, in 64 bits, keeps an index that wraps on its last step from going round again.
    trips, done = -((start.astype(np.int64) - stop.astype(np.int64)) // step.astype(np.int64)), -1

    def test(_: Sequence[Any]) -> Results:
        nonlocal done
        done += 1
        yield from ()
        return [trips > done]

    def iteration(values: Sequence[Any]) -> Results:
        return body.run(batch, (start + np.int64(done).astype(step.dtype) * step, *values))

    return (yield from repeat(batch, op, carried, test, iteration))


CONTROL = {"scf.if": branch, "scf.for": for_loop, "scf.while": while_loop}
