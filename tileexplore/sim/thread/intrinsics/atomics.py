"""Atomics on flags, fences and traps. concurrent/flags.py says what they order."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.ir.ops.mesh import ACQUIRES, COMBINES, RELEASES
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.shadow import POLLS, UPDATES
from tileexplore.sim.concurrent.causality import SYSTEM, Actor, Moment, Release
from tileexplore.sim.concurrent.flags import Observation, Poll, Signal, Version, scope_of
from tileexplore.sim.concurrent.ledger import Ledger
from tileexplore.sim.concurrent.memory import ActorMemory
from tileexplore.sim.thread.intrinsics.table import meaning
from tileexplore.sim.thread.state import PAUSE, Results, Wait, WarpBatch


def _memory(batch: WarpBatch) -> ActorMemory:
    memory = batch.block.run.memory
    assert isinstance(memory, ActorMemory)
    return memory


def actor_of(batch: WarpBatch) -> Actor:
    return _memory(batch).actor


def _release(moment: Moment, thread: int, scope: int) -> Release:
    assert moment.vector is not None
    if scope == SYSTEM:
        moment.actor.gpu.outbox.land_before(moment)
    return moment.actor.release(thread, moment.vector, scope)


class _Atomic:
    """One lane's part in an atomic op."""

    def __init__(self, batch: WarpBatch, op: Op, lane: int, address: Any, action: str) -> None:
        self.batch, self.op, self.lane, self.action = batch, op, lane, action
        self.memory, self.actor, self.thread = _memory(batch), actor_of(batch), batch.first + lane
        self.dtype = dtype = (op.results or op.args)[-1].dtype.dtype
        self.access = batch.access(op, np.array([batch.at(address, lane)]), dtype.itemsize, np.array([lane]))
        self.allocation = allocation = self.memory.locate(self.access, action)
        offset, ledger = self.access.low, allocation.ledger
        assert isinstance(ledger, Ledger)
        self.flag = ledger.flag(offset, allocation.data[offset : offset + dtype.itemsize].view(dtype))
        self.buffer, _, self.element = allocation.element_at(offset)
        self.port = self.actor.port(self.thread)

    @property
    def is_dry_run(self) -> bool:
        return self.actor.gpu.dry_run is not None

    def now(self) -> Moment:
        return Moment.of(self.actor, self.batch.knowledge, self.lane)

    def poll(self, compare: str | None, value: int) -> Poll:
        return Poll(self.op, self.lane, self.flag, self.buffer, self.element, compare, value)

    def read(self, version: Version) -> int:
        self.batch.polls.append(self.poll(None, version.value))
        if self.is_dry_run:
            return version.value
        actor, port, time = self.actor, self.port, self.actor.history.tick(self.op)
        seen = Observation(actor, self.thread, time, self.op, self.flag, version, self.element)
        version.readers.append((actor, time, self.thread))
        actor.gpu.observations.append(seen)
        port.unacquired.append(seen)
        if self.op.attrs["order"] in ACQUIRES:
            _acquire(self.batch, self.lane, scope_of(self.op), lambda each: each.flag is self.flag)
        return version.value

    def check(self) -> None:
        """A read is checked after its acquire, which may be what orders it after an ordinary write."""
        self.access.time = self.actor.history.tick(self.op)
        self.visit = self.memory.note(self.allocation, self.access, self.action)

    def write(self, value: int, combine: str, may_be_late: bool) -> None:
        actor, flag, dtype = self.actor, self.flag, self.dtype
        if actor.gpu.dry_run is not None:
            actor.gpu.dry_run.append((flag, actor.block or 0, self.op))
            return
        moment, heads, scope = self.now(), self.port.heads.setdefault(flag, {}), scope_of(self.op)
        if self.op.attrs["order"] in RELEASES:
            heads[scope] = _release(moment, self.thread, scope)
        releases = [*self.port.fences.values(), *heads.values()]
        signal = Signal(moment, self.thread, self.access.time, self.op, releases)

        def result() -> int:
            return np.array(COMBINES[combine](flag.value, value) % 2**64, np.uint64).astype(dtype).item()

        actor.changes += result() != flag.value
        if may_be_late:
            self.memory.deliver(self.allocation, self.visit, lambda: flag.write(result(), signal))
        else:
            flag.write(result(), signal)


def _acquire(batch: WarpBatch, lane: int, scope: int, chosen: Callable[[Observation], bool]) -> None:
    """Ends an acquire pattern for the thread's earlier reads."""
    port = actor_of(batch).port(batch.first + lane)
    reads, port.unacquired = port.unacquired, []
    for seen in reads:
        if chosen(seen) and all(scope > earlier for earlier, _ in seen.acquires):
            seen.acquire(scope, batch.knowledge, lane)
        if not chosen(seen) or scope < scope_of(seen.op):
            port.unacquired.append(seen)


def _results(batch: WarpBatch, op: Op) -> Array:
    return np.zeros(batch.width, op.result.dtype.dtype)


@meaning("atomic.load")
def load(batch: WarpBatch, op: Op, address: Any) -> Results:
    yield PAUSE
    values = _results(batch, op)
    for lane in batch.lanes.tolist():
        atomic = _Atomic(batch, op, lane, address, POLLS)
        values[lane] = atomic.read(atomic.flag.latest)
        atomic.check()
    return [values]


@meaning("atomic.wait")
def wait(batch: WarpBatch, op: Op, address: Any, value: Any) -> Results:
    yield PAUSE
    values = _results(batch, op)
    for lane in batch.lanes.tolist():
        values[lane] = yield from _wait(_Atomic(batch, op, lane, address, POLLS), batch.at(value, lane))
    return [values]


def _wait(atomic: _Atomic, expected: int) -> Any:
    name, flag = atomic.op.attrs["compare"], atomic.flag
    compare = getattr(operator, name)

    def is_over() -> bool:
        return compare(flag.value, expected) or atomic.is_dry_run

    if not is_over():
        yield Wait(atomic.op, is_over, str, (atomic.poll(name, expected),))
    if atomic.is_dry_run:
        return expected
    seen = atomic.read(flag.oldest(lambda value: compare(value, expected), atomic.now()))
    atomic.check()
    return seen


@meaning("atomic.store")
def store(batch: WarpBatch, op: Op, address: Any, value: Any) -> Results:
    yield PAUSE
    for lane in batch.lanes.tolist():
        atomic = _Atomic(batch, op, lane, address, UPDATES)
        atomic.check()
        atomic.write(batch.at(value, lane), "set", may_be_late=True)
    return []


@meaning("atomic.update")
def update(batch: WarpBatch, op: Op, address: Any, value: Any, expected: Any) -> Results:
    yield PAUSE
    values, combine = _results(batch, op), op.attrs["combine"]
    # With no use for the old value it is a reduction: it reads nothing, and does not wait for an answer.
    reads = op.result in batch.block.run.used or op.attrs["order"] in ACQUIRES or combine == "cas"
    for lane in batch.lanes.tolist():
        atomic = _Atomic(batch, op, lane, address, UPDATES)
        if reads:
            values[lane] = atomic.read(atomic.flag.latest)
        atomic.check()
        if combine != "cas" or atomic.flag.value == batch.at(expected, lane):
            atomic.write(batch.at(value, lane), combine, may_be_late=not reads)
    return [values]


@meaning("fence")
def fence(batch: WarpBatch, op: Op) -> None:
    actor, scope = actor_of(batch), scope_of(op)
    actor.history.tick(op)
    for lane in batch.lanes.tolist():
        _acquire(batch, lane, scope, lambda seen: True)
        thread, moment = batch.first + lane, Moment.of(actor, batch.knowledge, lane)
        actor.port(thread).fences[scope] = _release(moment, thread, scope)


def fence_global_proxy(batch: WarpBatch, op: Op) -> None:
    if isinstance(memory := batch.block.run.memory, ActorMemory):
        batch.block.history.tick(op)
        memory.actor.fence_proxy(batch.threads[batch.lanes], batch.knowledge.release(batch.lanes))


@meaning("thread.trap")
def trap(batch: WarpBatch, op: Op) -> None:
    raise batch.fault("bounds", op.attrs["message"], op)
