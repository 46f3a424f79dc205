"""Flags, the elements that atomics use, and what their values carry, by the memory model of the PTX manual.

A release pattern is a release on the flag, or such a release or a fence and then an atomic write by the same
thread. An acquire pattern mirrors it. One synchronises with the other if the read sees the write, or a
chain of updates that starts from it, and every scope involved holds both threads.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.ir.ops.mesh import SCOPES
from tileexplore.sim.checked.clocks import Array, Knowledge
from tileexplore.sim.concurrent.causality import BLOCK, GPU, SYSTEM, Actor, Horizon, Moment, Release, join

if TYPE_CHECKING:
    from tileexplore.sim.concurrent.ledger import Ledger

# What the releases behind a value offer: to an actor, to a GPU, and under None to the whole system.
Message = dict[object, Horizon]


def scope_of(op: Op) -> int:
    return SCOPES.index(op.attrs["scope"])


class Signal(NamedTuple):
    """An atomic write."""

    moment: Moment
    thread: int
    time: int
    op: Op
    releases: list[Release]  # the patterns that it ends


@dataclass
class Version:
    value: int
    message: Message
    signal: Signal | None = None  # None: something other than these atomics left the value
    previous: Version | None = None
    readers: list[tuple[Actor, int, int]] = field(default_factory=list)  # actor, time, thread

    @property
    def is_update(self) -> bool:
        return self.signal is None or self.signal.op.name == "atomic.update"

    def is_behind(self, moment: Moment) -> bool:
        """Whether coherence forbids a read at this moment to see anything older."""
        if (signal := self.signal) is None or moment.follows(signal.moment.actor, signal.time, signal.thread):
            return True
        return any(moment.follows(*reader) for reader in self.readers)


@dataclass
class Observation:
    """An atomic read."""

    actor: Actor
    thread: int
    time: int
    op: Op
    flag: Flag
    version: Version
    element: str  # as the reader names it
    acquires: list[tuple[int, int]] = field(default_factory=list)  # the scope and time of each

    def acquire(self, scope: int, knowledge: Knowledge, lane: int) -> None:
        actor, message, scope = self.actor, self.version.message, min(scope, scope_of(self.op))
        self.acquires.append((scope, actor.history.now))
        for reach, domain in ((BLOCK, actor), (GPU, actor.gpu), (SYSTEM, None)):
            if (horizon := message.get(domain)) is None:
                continue
            if scope >= reach > BLOCK:
                actor.learn(self.thread, horizon)
            if len(actor.ports) > 1 and (scope == SYSTEM or reach < SYSTEM):
                for vector in actor.released(horizon):
                    knowledge.acquire(np.array([lane]), vector)


class Flag:
    def __init__(self, ledger: Ledger, offset: int, element: Array) -> None:
        self.ledger = ledger
        self.offset = offset
        self.element = element  # a view of its bytes
        self._latest = Version(self.value, {})
        self.senders: dict[tuple[int, int], int] = {}  # how many signals have come from each rank and block
        # How to wake each block, by what it waits for: most often all wait for the same.
        self.sleepers: dict[tuple[str, int], dict[object, Callable[[], object]]] = {}

    @property
    def value(self) -> int:
        return self.element.item()

    @property
    def latest(self) -> Version:
        if self._latest.value != self.value:  # red.global, or the host
            self._latest = Version(self.value, self._latest.message, None, self._latest)
        return self._latest

    def forget(self) -> None:
        self._latest = Version(self.value, {})

    def oldest(self, holds: Callable[[int], bool], moment: Moment) -> Version:
        """The first value that could have ended a wait, so that a lucky late look hides no race."""
        version = self.latest
        while version.previous and holds(version.previous.value) and not version.is_behind(moment):
            version = version.previous
        return version

    def was_seen(self, actor: Actor, time: int, moment: Moment) -> bool:
        """Whether a read before this moment saw that signal, or a later value. If so, it is over."""
        version: Version | None = self._latest
        is_seen = False
        while version and (signal := version.signal):
            is_seen = is_seen or any(moment.follows(*reader) for reader in version.readers)
            if signal.moment.actor is actor and signal.time == time:
                return is_seen
            version = version.previous
        return False

    def write(self, value: int, signal: Signal) -> None:
        actor, scope, previous = signal.moment.actor, scope_of(signal.op), self.latest
        message: Message = {}
        if signal.op.name == "atomic.update":
            message = {key: each for key, each in previous.message.items() if _within(key, actor, scope)}
        for release in signal.releases:
            for domain in ((actor,), (actor.gpu,), (actor.gpu, None))[min(release.scope, scope)]:
                message[domain] = join(release.horizon, message.get(domain))
        self.element[0] = value
        self._latest = Version(value, message, signal, previous)
        sender = actor.gpu.rank, actor.block or 0
        self.senders[sender] = self.senders.get(sender, 0) + 1
        for compare, expected in list(self.sleepers):
            if getattr(operator, compare)(value, expected):
                for wake in self.sleepers.pop((compare, expected)).values():
                    wake()


def _within(domain: object, actor: Actor, scope: int) -> bool:
    """Whether an update of this scope passes on what was offered to a domain."""
    if scope == SYSTEM or domain is actor:
        return True
    return scope == GPU and actor.gpu is (domain.gpu if isinstance(domain, Actor) else domain)


class Poll(NamedTuple):
    """An element that a warp batch is waiting on, in an atomic.wait or round a loop."""

    op: Op
    lane: int
    flag: Flag
    buffer: str | None
    element: str
    compare: str | None  # None in a loop, which waits for any change
    value: int  # compared with; in a loop, the value last seen

    @property
    def condition(self) -> tuple[str, int]:
        return self.compare or "ne", self.value


def any_changed(polls: Iterable[Poll]) -> bool:
    return any(poll.flag.value != poll.value for poll in polls)
