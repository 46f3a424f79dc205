"""Where each memory op of a kernel points when it runs on given arguments, and how often."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from tileexplore.analysis.walker import Walker
from tileexplore.ir.core import Op, Value
from tileexplore.ir.host import Placement
from tileexplore.ir.query.memory import WINDOW_OPS, Window, window_of
from tileexplore.ir.query.ranges import Ranges

COPY_OPS = ("tile.cp_async", "tma.load", "tma.store")
INDEXED_OPS = ("tile.gather", "tile.scatter", "tile.fetch")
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


def shared_buffer(op: Op) -> Value | None:
    """The shared side of a load, store, atomic or copy, if it has one."""
    memory = op.operand("buffer" if op.name in COPY_OPS else "tensor")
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
                self.indexed[op].append(IndexedVisit(tuple(indices), mask, self[op.operand("tensor")]))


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
