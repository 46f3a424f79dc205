"""Branches and loops. Where lanes disagree, each side runs under a mask, and they join after it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.thread.intrinsics.wgmma import touch
from tileexplore.sim.thread.state import Gang, Results


class Body(NamedTuple):
    """A region, with its values as slots."""

    params: list[int]
    steps: list[Callable[[Gang], Any]]
    yielded: list[int]

    def run(self, gang: Gang, arguments: Sequence[Any] = ()) -> Results:
        values = gang.values
        for slot, argument in zip(self.params, arguments, strict=False):
            values[slot] = argument
        for step in self.steps:
            if (steps := step(gang)) is not None:
                yield from steps
        return [values[slot] for slot in self.yielded]


def _among_active(gang: Gang, condition: Any) -> tuple[Array | None, bool]:
    """The active lanes where a condition holds (None if they all agree), and whether there are any."""
    if not condition.ndim:
        return None, bool(condition)
    mask = condition if gang.active is None else condition & gang.active
    count = int(np.count_nonzero(mask))
    return mask if 0 < count < len(gang.lanes) else None, count > 0


def _merge(gang: Gang, op: Op, mask: Array, chosen: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    return [
        new if new is old else np.where(mask, touch(gang, op, result, new), touch(gang, op, result, old))
        for result, new, old in zip(op.results, chosen, others, strict=True)
    ]


def branch(gang: Gang, op: Op, bodies: Sequence[Body], operands: Sequence[Any]) -> Results:
    mask, taken = _among_active(gang, operands[0])
    if mask is None:
        return (yield from bodies[0 if taken else 1].run(gang))
    outer = gang.active, gang.lanes
    gang.activate(mask)
    chosen = yield from bodies[0].run(gang)
    gang.activate(~mask if outer[0] is None else outer[0] & ~mask)
    others = yield from bodies[1].run(gang)
    gang.active, gang.lanes = outer
    return _merge(gang, op, mask, chosen, others)


def repeat(
    gang: Gang,
    op: Op,
    carried: Sequence[Any],
    test: Callable[[Sequence[Any]], Results],
    trip: Callable[[Sequence[Any]], Results],
) -> Results:
    """A loop that lanes may leave at different times. Those that have left keep their values."""
    outer = gang.active, gang.lanes
    while True:
        (condition,) = yield from test(carried)
        mask, going = _among_active(gang, condition)
        if not going:
            gang.active, gang.lanes = outer
            return carried
        if mask is not None:
            gang.activate(mask)
        results = yield from trip(carried)
        if gang.active is not None and gang.active is not outer[0]:
            results = _merge(gang, op, gang.active, results, carried)
        carried = results
        yield None


def while_loop(gang: Gang, op: Op, bodies: Sequence[Body], operands: Sequence[Any]) -> Results:
    test, body = bodies
    return repeat(
        gang, op, operands, lambda values: test.run(gang, values), lambda values: body.run(gang, values)
    )


def for_loop(gang: Gang, op: Op, bodies: Sequence[Body], operands: Sequence[Any]) -> Results:
    (body,), (start, stop, step), carried = bodies, operands[:3], operands[3:]
    if not (start.ndim or stop.ndim or step.ndim):
        for index in range(int(start), int(stop), int(step)) if step else ():
            carried = yield from body.run(gang, (start.dtype.type(index), *carried))
            yield None
        return carried
    # Counting trips, in 64 bits, keeps an index that wraps on its last step from going round again.
    trips, done = -((start.astype(np.int64) - stop.astype(np.int64)) // step.astype(np.int64)), -1

    def test(_: Sequence[Any]) -> Results:
        nonlocal done
        done += 1
        yield from ()
        return [trips > done]

    def trip(values: Sequence[Any]) -> Results:
        return body.run(gang, (start + np.int64(done).astype(step.dtype) * step, *values))

    return (yield from repeat(gang, op, carried, test, trip))


CONTROL = {"scf.if": branch, "scf.for": for_loop, "scf.while": while_loop}
