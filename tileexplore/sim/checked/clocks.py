"""Happens-before, by vector clocks.

Time counts the memory instructions of a launch. Every access is made by an *agent*: a thread, or a
stream of asynchronous work that finishes in order, such as one thread's cp.async copies. A thread's
vector holds, for each agent, the time up to which that agent's accesses happen before its own.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from tileexplore.sim.checked.faults import Party, PlainSite, Site

Array = np.ndarray[Any, Any]

# Agent number `role * threads + thread`. The roles before WGMMA are a thread's own to hand on.
THREAD = 0  # ordinary loads and stores
WARP = 1  # ldmatrix and stmatrix: a lane gives a row's address, but other lanes move its data
COPY = 2  # cp.async
FENCED = 3  # makes no access: how much of THREAD and WARP a fence.proxy.async has covered
FENCED_COPY = 4  # the same for COPY
FENCED_GLOBAL = 5  # the same for THREAD, and a fence on global memory
BULK = 6  # the reads of TMA stores
WGMMA = 7  # the reads of a warp's wgmma, under its first thread
NEVER = 8  # what nothing in the launch can wait for
TMA = 9  # TMA loads: one agent for each mbarrier, not for each thread
MAX_MBARRIERS = 1024


class History:
    """Who ran what at each time of one launch. Time 0 stands for never."""

    def __init__(self, threads: int, warp_size: int, rank: int | None = None) -> None:
        self.threads = threads
        self.warp_size = warp_size
        self.rank = rank
        self.now = 0
        self.sites: list[Site] = [PlainSite("")]
        self.issuers: dict[int, int] = {}  # the thread behind each TMA load
        self._starts: list[int] = []
        self._blocks: list[Sequence[int]] = []

    def begin(self, blocks: Sequence[int]) -> int:
        """Starts on blocks that run together, and gives the time of their first access."""
        self._starts.append(self.now + 1)
        self._blocks.append(blocks)
        return self.now + 1

    def tick(self, site: Site) -> int:
        self.sites.append(site)
        self.now += 1
        return self.now

    def party(self, time: int, agent: int, action: str) -> Party:
        blocks, site = self._blocks[bisect_right(self._starts, time) - 1], self.sites[time]
        block, thread = divmod(self.issuers.get(time, agent % (len(blocks) * self.threads)), self.threads)
        where = int(blocks[block]), thread
        return Party(*where, action, site.name, site.loc, self.rank, warp_size=self.warp_size)


class Clocks:
    """For blocks that start together: what each thread knows of its own agents, without synchronising."""

    def __init__(self, history: History, blocks: Sequence[int]) -> None:
        self.history = history
        self.start = history.begin(blocks)  # an earlier access is by another block
        self.threads = threads = history.threads * len(blocks)
        self.flat = np.zeros(TMA * threads + MAX_MBARRIERS, np.int32)
        self.own = self.by_role(self.flat)
        self.own[THREAD] = np.iinfo(np.int32).max

    def by_role(self, vector: Array) -> Array:
        return vector[: TMA * self.threads].reshape(TMA, self.threads)

    def blank(self) -> Array:
        return np.zeros(len(self.flat), np.int32)

    def fenced(self, agents: Array, space: str | None) -> Array:
        """The agents that TMA and wgmma must know of, to follow these agents' accesses to a space."""
        if space is None:
            return agents
        return agents + _TO_FENCED[space].take(agents // self.threads, mode="clip") * self.threads


_TO_FENCED = {
    "shared": np.array([FENCED - THREAD, FENCED - WARP, FENCED_COPY - COPY, 0]),
    "global": np.array([FENCED_GLOBAL - THREAD, 0]),
}


class Knowledge:
    """The vectors of `width` lanes, from thread `first` on. Lanes that know the same share a row."""

    def __init__(self, clocks: Clocks, first: int, width: int) -> None:
        self.clocks = clocks
        self.first = first
        self.threads = np.arange(first, first + width)
        self.table = clocks.blank()[None]
        self.rows = np.zeros(width, np.intp)

    def _vectors(self, lanes: Array) -> Array:
        if len(self.table) == 1:
            return self.table
        return self.table[np.bincount(self.rows[lanes]).nonzero()[0]]

    def common(self, lanes: Array) -> Array:
        """What all these lanes know."""
        vectors = self._vectors(lanes)
        return vectors[0] if len(vectors) == 1 else vectors.min(axis=0)

    def knows(self, lanes: Array, times: Any, agents: Array, whole_warp: bool = False) -> Array:
        """For each lane, whether an agent's access at a time happens before what the lane does next."""
        if whole_warp:
            size = self.clocks.history.warp_size
            return times <= self.table[self.rows.reshape(-1, size)[lanes // size], agents[:, None]].min(
                axis=1
            )
        is_own = agents % self.clocks.threads == self.threads[lanes]
        learnt = times <= self.table[self.rows[lanes], agents]
        return learnt | (is_own & (times <= self.clocks.flat[agents]))

    def release(self, lanes: Array) -> Array:
        """A vector of everything that one of these lanes has done or knows."""
        clocks, threads = self.clocks, self.threads[lanes]
        vector = self._vectors(lanes).max(axis=0)
        roles = clocks.by_role(vector)
        roles[:COPY, threads] = clocks.history.now
        roles[COPY:WGMMA, threads] = clocks.own[COPY:WGMMA, threads]
        return vector

    def acquire(self, lanes: Array, vector: Array) -> None:
        if len(lanes) == len(self.rows):
            self.table = np.maximum(self.table, vector)
            return
        self.rows[lanes] += len(self.table)
        self._keep_used(np.concatenate([self.table, np.maximum(self.table, vector)]))

    def become(self, lanes: Array, vector: Array) -> None:
        """Like acquire, for a vector that these lanes have just released into."""
        if len(lanes) == len(self.rows):
            self.table = vector[None]
            self.rows[:] = 0
            return
        self.rows[lanes] = len(self.table)
        self._keep_used(np.concatenate([self.table, vector[None]]))

    def _keep_used(self, table: Array) -> None:
        used = np.bincount(self.rows, minlength=len(table)) > 0
        self.table, self.rows = table[used], (used.cumsum() - 1)[self.rows]
