"""Happens-before for many blocks at once, in the terms that `sim.checked` asks for.

Only the threads of one cluster (without clusters, one block) can synchronise directly, so a vector covers
just those, as an array by (role, thread). Between clusters there is one coarse rule: a thread that reads a
flag follows all that other clusters did before the flag was last released.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from tileexplore.sim.checked import clocks
from tileexplore.sim.checked.clocks import COPY, FENCED, THREAD, WGMMA, Array
from tileexplore.sim.checked.faults import Party

# Roles, besides those of `clocks`.
ACROSS = 4  # makes no access: the time up to which other clusters' accesses are known, under thread 0
BULK_WRITE = 5  # the writes of TMA stores
MBARRIER = 8  # this and the next: the TMA loads that report to each mbarrier
ROLES = 10


class History(clocks.History):
    def party(self, time: int, agent: int, action: str) -> Party:
        """A TMA load's agent tells its block, and `issuers` its thread."""
        issuer = self.issuers.pop(time, None)
        party = super().party(time, agent, action)
        if issuer is None:
            return party
        self.issuers[time] = issuer
        return replace(party, thread=issuer % self.threads)


class Ordering:
    """Serves as both the `Clocks` and the `Knowledge` of a batch's lanes."""

    start = 0  # `knows` deals with earlier batches
    first = 0

    def __init__(self, history: History, blocks: Array, cluster: int) -> None:
        self.history = history
        self.clocks = self
        self.began = history.begin(blocks.tolist())
        self.threads = history.threads * len(blocks)
        self.span = history.threads * cluster  # the lanes of a cluster
        self.clusters = len(blocks) // cluster
        lanes = np.arange(self.threads)
        self.cluster_of, self.place = np.divmod(lanes, self.span)
        self.leader = lanes - lanes % history.threads % 128  # the first lane of each one's warpgroup
        self.table = np.zeros((self.clusters, ROLES, self.span), np.int32)
        self.rows = self.cluster_of  # lanes that know the same share a row of the table
        self.own = np.zeros((ROLES, self.threads), np.int32)  # what each lane knows of its own agents
        self.own[THREAD] = np.iinfo(np.int32).max
        self.mates = np.zeros_like(self.own)  # what its warp knows of them; for wgmma, its warpgroup
        self.converged = np.zeros(self.threads // 32, np.int32)  # when each warp last ran an op as one
        self.nothing = np.zeros(ROLES * self.threads, np.int32)
        self._common: tuple[Any, Array, Array] | None = None

    def fenced(self, agents: Array, space: str | None) -> Array:
        """The agents that TMA and wgmma must know of. As in Triton's code, cp.async needs no fence."""
        if space is None:
            return agents
        return np.where(agents < COPY * self.threads, agents % self.threads + FENCED * self.threads, agents)

    def common(self, lanes: Array) -> Array:
        """For each agent, what all those of these lanes that are in its cluster know."""
        is_plain = self.rows is self.cluster_of
        if self._common and self._common[1] is self.table and (is_plain or self._common[0] is lanes):
            return self._common[2]
        least = self.table
        if not is_plain:
            least = np.full((self.clusters, ROLES, self.span), np.iinfo(np.int32).max, np.int32)
            owners = np.full(len(self.table), -1)
            owners[self.rows[lanes]] = self.cluster_of[lanes]
            for row in (owners >= 0).nonzero()[0].tolist():
                np.minimum(least[owners[row]], self.table[row], out=least[owners[row]])
        self._common = lanes, self.table, least.swapaxes(0, 1).ravel()
        return self._common[2]

    def knows(self, lanes: Array, times: Any, agents: Array, whole_warp: bool = False) -> Array:
        """For each lane, whether an agent's access at a time happens before what the lane does next."""
        is_earlier = np.asarray(times < self.began)
        if is_earlier.any():
            agents = np.where(is_earlier, 0, agents)
        roles, others = np.divmod(agents, self.threads)
        is_near = (self.cluster_of[others] == self.cluster_of[lanes]) & ~is_earlier
        columns = np.where(is_near, roles * self.span + self.place[others], ACROSS * self.span)
        table, rows = self.table.reshape(len(self.table), -1), self.rows.reshape(-1, 32)
        if whole_warp and (rows != rows[:, :1]).any():
            known = times <= table[rows[lanes >> 5], columns[:, None]].min(axis=1)
        else:
            known = times <= table[self.rows[lanes], columns]
        is_mate = is_near & np.where(roles == WGMMA, others == self.leader[lanes], others >> 5 == lanes >> 5)
        known |= is_mate & (times <= self.mates.take(agents))
        if not whole_warp:
            known |= is_near & (others == lanes) & (times <= self.own.take(agents))
        return known

    def _handed_on(self, lanes: Any) -> Array:
        """What lanes know of their own agents now, by (role, lane)."""
        times = self.own[:, lanes].copy()
        times[:COPY] = self.history.now
        return times

    def release(self, lanes: Array) -> Array:
        """A vector of everything that one of these lanes, all of one cluster, has done or knows."""
        rows = self.rows[lanes]
        vector = self.table[rows[0]].copy() if (rows == rows[0]).all() else self.table[np.unique(rows)].max(0)
        for warp in {*(lanes >> 5).tolist()}:
            start, leader = warp * 32, self.leader[warp * 32]
            part = vector[:, start % self.span :][:, :32]
            np.maximum(part, self.mates[:, start : start + 32], out=part)
            place = WGMMA, leader % self.span
            vector[place] = max(vector[place], self.mates[WGMMA, leader])
        places = self.place[lanes]
        vector[:, places] = np.maximum(vector[:, places], self._handed_on(lanes))
        return vector

    def acquire(self, lanes: Array, vectors: Array, which: Any = 0) -> None:
        """Each lane learns one of the vectors."""
        pairs = self.rows[lanes] * len(vectors) + which
        kinds, news = _renumbered(pairs)
        self._replace(
            lanes, np.maximum(self.table[kinds // len(vectors)], vectors[kinds % len(vectors)]), news
        )

    def become(self, lanes: Array, vector: Array) -> None:
        """Like acquire, for a vector that these lanes have just released into."""
        self._replace(lanes, vector[None], 0)

    def _replace(self, lanes: Array, vectors: Array, which: Any) -> None:
        rows = self.rows.copy()
        rows[lanes] = which + len(self.table)
        used, rows = _renumbered(rows)
        kept = used[used < len(self.table)]
        self.table = np.concatenate([self.table[kept], vectors]) if len(kept) else vectors
        self.rows = self.cluster_of if np.array_equal(rows, self.cluster_of) else rows

    def synchronize(self, chosen: Array | None = None) -> None:
        """All the threads of each cluster meet, or of those with these numbers."""
        if self.rows is self.cluster_of:
            merged = self.table
        else:
            merged = np.zeros((self.clusters, ROLES, self.span), np.int32)
            owners = np.zeros(len(self.table), np.intp)
            owners[self.rows] = self.cluster_of
            for row, owner in enumerate(owners.tolist()):
                np.maximum(merged[owner], self.table[row], out=merged[owner])
        own = np.maximum(self._handed_on(slice(None)), self.mates)
        merged = np.maximum(merged, own.reshape(ROLES, -1, self.span).swapaxes(0, 1), order="C")
        if chosen is None:
            self.table, self.rows = merged, self.cluster_of
        else:
            lanes = (chosen[:, None] * self.span + np.arange(self.span)).ravel()
            self._replace(lanes, merged[chosen], np.arange(len(chosen)).repeat(self.span))

    def synchronize_warps(self, warps: Array) -> None:
        lanes = (warps[:, None] * 32 + np.arange(32)).ravel()
        self.mates[:, lanes] = np.maximum(self.mates[:, lanes], self._handed_on(lanes))
        rows = self.rows[lanes].reshape(-1, 32)
        if (mixed := (rows != rows[:, :1]).any(axis=1)).any():
            vectors = np.stack([self.table[np.unique(each)].max(axis=0) for each in rows[mixed]])
            self._replace(lanes.reshape(-1, 32)[mixed].ravel(), vectors, np.arange(len(vectors)).repeat(32))

    def fence_proxy(self, lanes: Array) -> None:
        """It covers what the lanes have done, and also what they know that others have."""
        self.own[FENCED, lanes] = self.history.now
        warps = np.flatnonzero(np.bincount(lanes >> 5))
        by_warp = self.mates.reshape(ROLES, -1, 32)
        by_warp[FENCED, warps] = by_warp[THREAD, warps]
        kinds, news = _renumbered(self.rows[lanes])
        vectors = self.table[kinds]
        np.maximum(vectors[:, FENCED], vectors[:, THREAD], out=vectors[:, FENCED])
        self._replace(lanes, vectors, news)

    def learn_across(self, lanes: Array, times: Array) -> None:
        """These lanes have read flags that were released at these times, by any cluster."""
        if (news := times > self.table[self.rows[lanes], ACROSS, 0]).any():
            distinct, which = np.unique(times[news], return_inverse=True)
            vectors = np.zeros((len(distinct), ROLES, self.span), np.int32)
            vectors[:, ACROSS, 0] = distinct
            vectors[:, :COPY] = distinct[:, None, None]
            self.acquire(lanes[news], vectors, which)


def _renumbered(numbers: Array) -> tuple[Array, Array]:
    """The distinct small numbers, and the place of each number among them."""
    used = np.bincount(numbers) > 0
    return used.nonzero()[0], (used.cumsum() - 1)[numbers]


class AcrossClusters:
    """The same knowledge for global memory, where an earlier access may be any cluster's."""

    first = 0

    def __init__(self, ordering: Ordering) -> None:
        self.clocks = ordering
        self.knows = ordering.knows

    def common(self, lanes: Array) -> Array:
        return self.clocks.nothing
