"""Happens-before between blocks, launches and ranks.

An *actor* is whatever one set of clocks covers: a block of a launch that synchronises, all of any other
launch, or one access by a host. A *horizon* says how much of every rank's work lies behind a thread.
What a thread acquires is filed under that thread and time, so a block's barriers hand it on unawares.
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tileexplore.sim.checked.clocks import Array, History, Knowledge
from tileexplore.sim.checked.faults import Party

if TYPE_CHECKING:
    from tileexplore.sim.concurrent.flags import Flag, Observation
    from tileexplore.sim.concurrent.machine import Gpu

BLOCK, GPU, SYSTEM = range(3)  # scopes, as they index ops.mesh.SCOPES


class Progress(NamedTuple):
    """All of a rank's launches before this one, and of this one a number of releases by each port."""

    launch: int
    releases: Array = np.zeros(0, np.int32)


Horizon = tuple[Progress, ...]  # by rank


def _further(left: Progress, right: Progress) -> Progress:
    if left is right or left.launch != right.launch:
        return left if left.launch > right.launch else right
    short, long = (left, right) if len(left.releases) < len(right.releases) else (right, left)
    if not len(short.releases):
        return long
    releases = long.releases.copy()
    np.maximum(short.releases, releases[: len(short.releases)], out=releases[: len(short.releases)])
    return Progress(left.launch, releases)


def join(left: Horizon, right: Horizon | None) -> Horizon:
    return left if right is None or left is right else tuple(map(_further, left, right))


def advanced(horizon: Horizon, rank: int, progress: Progress) -> Horizon:
    return (*horizon[:rank], _further(horizon[rank], progress), *horizon[rank + 1 :])


class Release(NamedTuple):
    scope: int
    horizon: Horizon
    vector: Array  # what it covers of its own block


@dataclass
class Port:
    """A thread that fences or uses atomics. Each of its releases covers all that the last one did."""

    number: int  # within its launch
    vectors: list[Array] = field(default_factory=list)
    fences: dict[int, Release] = field(default_factory=dict)  # the latest of each scope
    heads: dict[Flag, dict[int, Release]] = field(default_factory=dict)  # the same, of releases on a flag
    unacquired: list[Observation] = field(default_factory=list)
    times: list[int] = field(default_factory=list)  # of its acquires
    horizons: list[Horizon] = field(default_factory=list)  # after each of them


class Actor:
    def __init__(self, gpu: Gpu, history: History, context: str = "", block: int | None = None) -> None:
        self.gpu = gpu
        self.history = history
        self.context = context  # such as "in call 2, of `shift`"
        self.block = block  # None unless its launch synchronises
        self.start = gpu.horizon
        self.launch = gpu.horizon[gpu.rank].launch
        self.ports: dict[int, Port] = {}
        self.proxy_fences: dict[bytes, tuple[Array, list[int], list[Array]]] = {}  # threads, times, vectors
        self.changes = 0  # how often it has changed global memory

    def port(self, thread: int) -> Port:
        if thread not in self.ports:
            self.ports[thread] = Port(self.gpu.ports)
            self.gpu.ports += 1
        return self.ports[thread]

    def horizon(self, vector: Array | None) -> Horizon:
        """That of a thread of this actor with these clocks."""
        horizon = self.start
        for thread, port in self.ports.items():
            if vector is not None and (count := bisect_right(port.times, vector[thread])):
                learnt = port.horizons[count - 1]
                horizon = learnt if horizon is self.start else join(horizon, learnt)
        return horizon

    def learn(self, thread: int, horizon: Horizon) -> None:
        port = self.port(thread)
        port.times.append(self.history.now)
        port.horizons.append(join(port.horizons[-1] if port.horizons else self.start, horizon))

    def release(self, thread: int, vector: Array, scope: int) -> Release:
        port = self.port(thread)
        port.vectors.append(vector)
        releases = np.zeros(port.number + 1, np.int32)
        releases[-1] = len(port.vectors)
        horizon = advanced(self.horizon(vector), self.gpu.rank, Progress(self.launch, releases))
        return Release(scope, horizon, vector)

    def released(self, horizon: Horizon) -> list[Array]:
        """The clocks of this actor's latest releases within a horizon."""
        launch, counts = horizon[self.gpu.rank]
        ports = self.ports.values() if launch == self.launch else ()
        return [p.vectors[counts[p.number] - 1] for p in ports if p.number < len(counts) and counts[p.number]]

    def fence_proxy(self, threads: Array, vector: Array) -> None:
        _, times, vectors = self.proxy_fences.setdefault(threads.tobytes(), (threads, [], []))
        times.append(self.history.now)
        vectors.append(vector)

    def proxy_fenced(self, vector: Array) -> Array:
        """The part of a thread's clocks that lies before a global proxy fence which the thread follows."""
        fenced = np.zeros_like(vector)
        for threads, times, vectors in self.proxy_fences.values():
            if count := bisect_right(times, vector[threads].max()):
                np.maximum(fenced, vectors[count - 1], out=fenced)
        return fenced

    def party(self, time: int, agent: int, action: str) -> Party:
        return replace(self.history.party(time, agent, action), context=self.context)


class Moment:
    """A point in an actor's run, which can tell what happens before it."""

    def __init__(self, actor: Actor, vector: Array | None) -> None:
        self.actor = actor
        self.vector = vector
        self.horizon = actor.horizon(vector)

    @staticmethod
    def of(actor: Actor, knowledge: Knowledge, lane: int) -> Moment:
        return Moment(actor, knowledge.release(np.array([lane])))

    def follows(self, actor: Actor, time: int, agents: Array | int) -> Array | np.bool_:
        """For each agent, or for all at once, whether its access at that time happens before this."""
        if actor is self.actor:
            return np.False_ if self.vector is None else time <= self.vector[agents]
        if self.horizon[actor.gpu.rank].launch > actor.launch:
            return np.True_
        known: Array | np.bool_ = np.False_
        for vector in actor.released(self.horizon):
            known = known | (time <= vector[agents])
        return known
