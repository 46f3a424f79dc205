"""Where each memory op of a kernel points when it runs on given arguments, and how often."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from tileexplore.analysis.effects import COPIES
from tileexplore.analysis.walker import Walker
from tileexplore.ir.core import Op, Value
from tileexplore.ir.host import Placement
from tileexplore.ir.query.memory import WINDOW_OPS, Window, facts_of, window_of
from tileexplore.ir.query.ranges import Ranges

COPY_OPS = ("tile.cp_async", "tma.load", "tma.store")
INDEXED_OPS = ("tile.gather", "tile.scatter", "tile.fetch", "tile.cp_gather")
THREAD_COPIES = ("tile.cp_async", "tile.cp_gather")
_INDEXED_SAMPLES = 4  # executions whose index tiles are worked out


class Visit(NamedTuple):
    origin: tuple[int | None, ...]  # None where it depends on data
    tensor: Placement | None  # the global side
    address: int  # of the shared side, in bytes
    certain: bool  # it is known to happen


class IndexedVisit(NamedTuple):
    indices: tuple[Any, ...]  # an array for each axis, or None where it depends on data
    mask: Any
    tensor: Placement
    rows: tuple[Any, ...] | None  # stand-ins for `indices`, where data picks whole rows and no more


def shared_buffer(op: Op) -> Value | None:
    """The shared side of a load, store, atomic or copy, if it has one."""
    memory = op.operand("buffer" if op.name in COPIES else "tensor")
    return memory if memory.space == "shared" else None


class Visits(Walker):
    def __init__(self, module: Op, arguments: Sequence[Any], blocks: int, iterations: int) -> None:
        super().__init__(module, blocks, iterations)
        self.windows: dict[Op, dict[Visit, float]] = defaultdict(lambda: defaultdict(float))
        self.indexed: dict[Op, list[IndexedVisit]] = defaultdict(list)
        self.executions: dict[Op, float] = defaultdict(float)  # by any block
        self._windows: dict[Op, tuple[Window, bool, Value | None]] = {}
        self.start(arguments)

    def observe(self, op: Op) -> None:
        if op.name in WINDOW_OPS or op.name in COPY_OPS:
            if op not in self._windows:
                self._windows[op] = window_of(op), op.operand("tensor").is_global, shared_buffer(op)
            window, is_global, buffer = self._windows[op]
            origin = tuple([self[start] for start in window.origin])
            tensor = self[window.tensor] if is_global else None
            address = self[buffer] if buffer else 0
            self.windows[op][Visit(origin, tensor, address, self.certain)] += self.weight
            self.executions[op] += self.weight
            self.exact = self.exact and (tensor is not None or None not in origin)
        elif op.name in INDEXED_OPS:
            self.executions[op] += self.weight
            if len(self.indexed[op]) < _INDEXED_SAMPLES:
                known: dict[Any, Any] = {}
                *indices, mask = (self.elements(tile, known) for tile in op.operands("indices", "mask"))
                tensor = self[op.operand("tensor")]
                self.indexed[op].append(IndexedVisit(tuple(indices), mask, tensor, self._rows(op, known)))

    def _rows(self, op: Op, known: dict[Value, Any]) -> tuple[Any, ...] | None:
        """Which rows they are does not change their sectors, so long as they differ."""
        tensor, tiles = op.operand("tensor"), op.operands("indices")
        along, shape = facts_of(tensor).contiguous, self[tensor].shape
        if along is None or 0 in shape or all(known[tile] is not None for tile in tiles):
            return None
        if known[tiles[along]] is None and op.attrs.get("vector", 1) == 1:
            return None
        return tuple(
            self.scattered(tile, known).astype(np.int64) % size if known[tile] is None else known[tile]
            for tile, size in zip(tiles, shape, strict=True)
        )


def representative_origins(op: Op, origin: Sequence[int | None], ranges: Ranges) -> list[tuple[int, ...]]:
    """The origin itself if it is known; else two neighbouring values that its ranges allow."""
    if None not in origin:
        return [cast(tuple[int, ...], tuple(origin))]
    spans = [ranges[start] for start in window_of(op).origin]
    found = (
        tuple(
            min(max(span.low, 0) + step * span.multiple, span.high) if known is None else known
            for known, span in zip(origin, spans, strict=True)
        )
        for step in (0, 1)
    )
    return list(dict.fromkeys(found))
