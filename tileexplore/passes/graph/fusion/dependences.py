"""Which nests of a window must stay in order, and how many loops they can share all the same."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, compress, takewhile
from math import prod
from typing import NamedTuple

from tileexplore.ir.core import Op, Value, users
from tileexplore.ir.query.memory import storage, tile_bytes
from tileexplore.ir.query.uses import only_feeds_dots
from tileexplore.passes.graph.fusion.boxes import Box, Formulas, equal_where_they_meet
from tileexplore.passes.graph.fusion.discover import ACCESS_OPS, Window, loops_of


@dataclass(frozen=True, eq=False)
class Access:
    nest: int
    op: Op
    box: Box
    bytes: int  # in one iteration of the nest's loops
    home: int  # the deepest of the nest's loops that the box mentions; 0 if none
    is_certain: bool  # it is under no branch or further loop
    feeds_dots: bool

    @property
    def writes(self) -> bool:
        return not self.op.results


class Edge(NamedTuple):
    source: int
    target: int
    kind: str  # RAW, WAR or WAW through memory; "value" through registers; "order" around code by hand
    max_shared: int = 0  # the loops that both may share
    accesses: tuple[Access, ...] = ()  # the source's and the target's
    weight: int = 0  # bytes of the store and the reload, in one iteration

    @property
    def rho(self) -> int:
        """The loops that both must share to hand the tile over."""
        return max(1, *(access.home for access in self.accesses))


class Dependences:
    def __init__(self, window: Window, formulas: Formulas) -> None:
        self.window, self.formulas = window, formulas
        self.outer = formulas.level_of(window.ops[0])
        self.shared_depth = cache(self._shared_depth)
        self.accesses = [
            list(self._accesses(position, [nest.op], 1, users([nest.op])))
            for position, nest in enumerate(window.nests)
        ]
        self.edges = {pair: list(self._edges(*pair)) for pair in combinations(range(len(window.nests)), 2)}

    def _accesses(
        self, nest: int, ops: Sequence[Op], times: int, used_by: Mapping[Value, list[Op]]
    ) -> Iterator[Access]:
        own = self.window.nests[nest]
        for op in ops:
            if op.name in ACCESS_OPS and op.operand("tensor").is_global:
                box, tile = self.formulas.box(op), op.result if op.results else op.operand("tile")
                depths = (level - self.outer for level in box.levels)
                home = max((depth for depth in depths if 0 < depth <= len(own.loops)), default=0)
                is_certain = op is own.op or (bool(own.loops) and op in own.op.region.ops)
                feeds_dots = bool(op.results) and only_feeds_dots(tile, used_by)
                yield Access(nest, op, box, times * tile_bytes(tile), home, is_certain, feeds_dots)
            iterations = 1 if op is own.op else prod(loop.iterations or 1 for loop in loops_of(op))
            for region in op.regions:
                yield from self._accesses(nest, region.ops, times * iterations, used_by)

    def _shared_depth(self, a: Access, b: Access) -> int | None:
        """None if they never touch one element. Else the depth to which doing so implies equal indices."""
        if storage(a.box.tensor) != storage(b.box.tensor):
            return None
        pairs = zip(self.window.nests[a.nest].loops, self.window.nests[b.nest].loops, strict=False)
        once = tuple(first.iterations == second.iterations == 1 for first, second in pairs)
        levels = range(self.outer + 1, self.outer + 1 + len(once))
        known = [*range(1, self.outer + 1), *compress(levels, once)]
        equal = equal_where_they_meet(a.box, b.box, known, levels)
        return None if equal is None else len(list(takewhile(equal.__contains__, levels)))

    def _edges(self, source: int, target: int) -> Iterator[Edge]:
        nests = self.window.nests
        if source in nests[target].after:
            yield Edge(source, target, "value")
        if nests[source].by_hand or nests[target].by_hand:
            yield Edge(source, target, "order")
        for a in self.accesses[source]:
            for b in self.accesses[target]:
                if (a.writes or b.writes) and not _commute(a, b):
                    if (depth := self.shared_depth(a, b)) is None:
                        continue
                    kind = "WAR" if not a.writes else "WAW" if b.writes else "RAW"
                    flows = kind == "RAW" and not self._is_overwritten(a, target)
                    yield Edge(source, target, kind, depth, (a, b), 2 * min(a.bytes, b.bytes) * flows)

    def _is_overwritten(self, write: Access, before: int) -> bool:
        """Such a write still orders the nests, but has no tile to hand over."""
        nests = self.window.nests
        return any(
            later.op.name == "tile.store" and later.is_certain and later.box == write.box
            for position in range(write.nest + 1, before)
            if nests[position].loops == nests[write.nest].loops
            for later in self.accesses[position]
        )


def _commute(a: Access, b: Access) -> bool:
    """Integer atomics of one kind give the same in any order. Floats would round differently."""
    combine, tensor = a.op.attrs.get("combine"), a.box.tensor
    return (
        combine is not None
        and (combine, tensor) == (b.op.attrs.get("combine"), b.box.tensor)
        and tensor.dtype.is_integer
    )
