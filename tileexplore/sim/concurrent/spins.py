"""`while` loops that poll flags. One that comes back to an earlier state sleeps until a flag changes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tileexplore.ir.core import Op, Value
from tileexplore.ir.ops import OPS
from tileexplore.sim.concurrent.flags import any_changed
from tileexplore.sim.thread.control import Body, repeat
from tileexplore.sim.thread.intrinsics.atomics import actor_of
from tileexplore.sim.thread.state import Gang, Results, Wait


def polls_flags(op: Op) -> bool:
    return op.name == "scf.while" and any(inner.name.startswith("atomic.") for inner in op.walk())


def _deciding(loop: Op) -> list[int]:
    """The places of the carried values that can affect what the loop does. A count of its trips cannot."""
    test, body = loop.regions
    inner = [op for op in loop.walk() if op is not loop]
    needed: set[Value] = set(test.yielded)
    count = -1
    while count != len(needed):
        count = len(needed)
        for op in inner:
            if op.name == "scf.if":
                used = [place for place, result in enumerate(op.results) if result in needed]
                needed.update(op.args, (region.yielded[place] for region in op.regions for place in used))
            elif op.regions:
                needed.update(op.args, *(region.yielded for region in op.regions))
            elif op.name != "scf.yield" and (not OPS[op.name].is_pure or not needed.isdisjoint(op.results)):
                needed.update(op.args)
        places = [n for n, pair in enumerate(zip(test.params, body.params, strict=True)) if needed & {*pair}]
        needed.update(body.yielded[place] for place in places)
    return places


def spin_loop(loop: Op) -> Callable[[Gang, Op, Sequence[Body], Sequence[Any]], Results]:
    return partial(_spin, _deciding(loop))


def _spin(places: list[int], gang: Gang, op: Op, bodies: Sequence[Body], operands: Sequence[Any]) -> Results:
    actor, (test, body) = actor_of(gang), bodies
    states: set[int] = set()
    since = trip = len(gang.polls)

    def watched_test(carried: Sequence[Any]) -> Results:
        nonlocal since, trip
        if seen := tuple((id(poll.flag), poll.value) for poll in gang.polls[trip:]):
            values = tuple(np.asarray(carried[place]).tobytes() for place in places)
            shared = gang.home.shared.data.tobytes()
            state = hash((seen, values, shared, gang.lanes.tobytes(), actor.changes))
            if state in states:
                polls = tuple({(poll.flag, poll.value): poll for poll in gang.polls[since:]}.values())
                yield Wait(op, lambda: any_changed(polls) or actor.gpu.rehearsal is not None, str, polls)
                if actor.gpu.rehearsal is not None:
                    return [np.False_]
                states.clear()
                since = len(gang.polls)
            else:
                states.add(state)
        trip = len(gang.polls)
        return (yield from test.run(gang, carried))

    return repeat(gang, op, operands, watched_test, lambda values: body.run(gang, values))
