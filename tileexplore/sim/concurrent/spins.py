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
from tileexplore.sim.thread.state import Results, Wait, WarpBatch


def polls_flags(op: Op) -> bool:
    return op.name == "scf.while" and any(inner.name.startswith("atomic.") for inner in op.walk())


def _deciding(loop: Op) -> list[int]:
    """The places of the carried values that can affect what the loop does. An iteration count cannot."""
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


def spin_loop(loop: Op) -> Callable[[WarpBatch, Op, Sequence[Body], Sequence[Any]], Results]:
    return partial(_spin, _deciding(loop))


def _spin(
    places: list[int], batch: WarpBatch, op: Op, bodies: Sequence[Body], operands: Sequence[Any]
) -> Results:
    actor, (test, body) = actor_of(batch), bodies
    states: set[int] = set()
    since = latest = len(batch.polls)

    def watched_test(carried: Sequence[Any]) -> Results:
        nonlocal since, latest
        if seen := tuple((id(poll.flag), poll.value) for poll in batch.polls[latest:]):
            values = tuple(np.asarray(carried[place]).tobytes() for place in places)
            shared = batch.home.shared.data.tobytes()
            state = hash((seen, values, shared, batch.lanes.tobytes(), actor.changes))
            if state in states:
                polls = tuple({(poll.flag, poll.value): poll for poll in batch.polls[since:]}.values())
                yield Wait(op, lambda: any_changed(polls) or actor.gpu.dry_run is not None, str, polls)
                if actor.gpu.dry_run is not None:
                    return [np.False_]
                states.clear()
                since = len(batch.polls)
            else:
                states.add(state)
        latest = len(batch.polls)
        return (yield from test.run(batch, carried))

    return repeat(batch, op, operands, watched_test, lambda values: body.run(batch, values))
