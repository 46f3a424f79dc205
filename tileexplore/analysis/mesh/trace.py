"""What a run of the mesh model leaves behind, and the figures that follow from it. Times are in seconds."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tileexplore.analysis.mesh.sites import Site
from tileexplore.ir.core import Op

COMPUTING, SENDING, WAITING = range(3)
DATA_KINDS = ("put", "get", "load", "store", "collective")


class Launch(NamedTuple):
    """Of a grid or a collective."""

    rank: int
    site: int
    asked: float
    start: float
    end: float
    tiles: int


class Arrow(NamedTuple):
    """From a rank's latest signal on a flag to the first wait that saw it."""

    source: int
    target: int
    sent: float
    seen: float
    signal: int  # sites
    wait: int
    stalled: bool  # the wait began before the signal arrived


@dataclass
class Stuck:
    """Blocks that wait for ever."""

    rank: int
    site: int
    since: float
    blocks: int
    awaited: set[int]  # the ranks that would end the wait, if they got that far
    flag: tuple[int, int, tuple[int, ...]] | None = None  # a flag's rank, tensor and index
    wanted: int | None = None
    holds: int | None = None


@dataclass
class Trace:
    ranks: int
    sites: list[Site]
    shapes: list[tuple[int, ...]]  # of the arguments
    seconds: float = 0.0  # until the last rank ends, or nothing more can happen
    launches: list[Launch] = field(default_factory=list)
    spans: list[Any] = field(default_factory=list)  # rank, activity, start, end, site, blocks, peer
    # (source, target, site, the launch's number on the rank that asks) -> [bytes, count, start, arrival]
    flows: dict[tuple[int, int, int, int], list[Any]] = field(default_factory=dict)
    arrows: list[Arrow] = field(default_factory=list)
    # For each site: the rank that holds the tensor, the rank that asks, and the windows' origins.
    windows: dict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))
    stuck: list[Stuck] = field(default_factory=list)
    guesses: dict[Op, str] = field(default_factory=dict)
    largest_batch: int = 1
    alone: float = 0.0  # the slowest rank's time if transfers were free and nothing made it wait

    def traffic(self, kinds: tuple[str, ...] = DATA_KINDS) -> np.ndarray:
        """Bytes that go from the row's rank to the column's."""
        found = np.zeros((self.ranks, self.ranks), np.int64)
        for (source, target, site, _), (size, *_) in self.flows.items():
            if self.sites[site].kind in kinds:
                found[source, target] += size
        return found

    def boxes(self, site: Site) -> np.ndarray:
        """A row for each window that a site touches: the holder, the asker, its start, and its stop."""
        records = self.windows.get(site.number, [])
        rows = [(holder, asker, *origins) for holder, asker, origins in records]
        if self.largest_batch == 1:
            table = np.array(rows, np.int64).reshape(-1, 2 + len(site.origins))
        else:
            table = _spread(rows, 2 + len(site.origins))
        extents = site.windows[0].tile.shape
        first, last = (
            np.zeros((len(table), len(extents)), np.int64),
            np.tile(np.array(extents, np.int64), (len(table), 1)),
        )
        column, inside = 2, np.ones(len(table), bool)
        for window, tensor in zip(site.windows, site.tensors, strict=True):
            for axis, length in enumerate(self.shapes[tensor]):
                start, column = table[:, column], column + 1
                if axis in window.axes:
                    k = window.axes.index(axis)
                    first[:, k], last[:, k] = (
                        np.maximum(first[:, k], -start),
                        np.minimum(last[:, k], length - start),
                    )
                else:
                    inside &= (start >= 0) & (start < length)
        starts = table[:, 2 : 2 + len(self.shapes[site.tensor])].copy()
        stops, axes = starts + 1, list(site.windows[0].axes)
        stops[:, axes] = starts[:, axes] + last
        starts[:, axes] += first
        return np.hstack([table[:, :2], starts, stops])[inside & (last > first).all(axis=1)]

    @cached_property
    def span_table(self) -> np.ndarray:
        return np.fromiter(self.spans, np.dtype((float, 7)), len(self.spans)).reshape(-1, 7)

    @cached_property
    def communicating(self) -> float:
        """The longest that any rank has data on its way, in or out."""
        rows = self.span_table[self.span_table[:, 1] == SENDING]
        if not len(rows):
            return 0.0
        ranks = np.concatenate([rows[:, 0], rows[:, 6]])
        # Each rank's spans are moved to a stretch of time of their own, so that one pass joins them all.
        starts, ends = (np.tile(rows[:, k], 2) + ranks * 2 * rows[:, 3].max() for k in (2, 3))
        order = np.argsort(starts)
        reached = np.maximum.accumulate(ends[order])
        fresh = reached - np.maximum(starts[order], np.concatenate([[0], reached[:-1]]))
        return float(np.bincount(ranks[order].astype(int), fresh).max())

    @property
    def without_overlap(self) -> float:
        return max(self.alone + self.communicating, self.seconds)

    @property
    def hidden(self) -> float | None:
        """The share of the communication's time that does not add to the kernel's."""
        if not self.communicating:
            return None
        return min((self.without_overlap - self.seconds) / self.communicating, 1.0)


def _spread(rows: list[Any], width: int) -> np.ndarray:
    """Rows of numbers, where a tile batch's row has arrays and stands for several."""
    counts = [max(len(item) if type(item) is np.ndarray else 1 for item in row) for row in rows]
    table, at = np.empty((sum(counts), width), np.int64), 0
    for row, count in zip(rows, counts, strict=True):
        for column, item in enumerate(row):
            table[at : at + count, column] = item
        at += count
    return table
