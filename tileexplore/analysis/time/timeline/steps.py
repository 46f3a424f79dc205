"""What each role of a block does, in order: the input of its timeline."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tileexplore.analysis.effects import COPIES, loads_from
from tileexplore.analysis.time.control import Control
from tileexplore.ir.core import Op, Region, Value
from tileexplore.ir.ops import OPS, written_to
from tileexplore.ir.ops.tile import WAIT_KINDS
from tileexplore.passes.outline import is_tile_loop
from tileexplore.passes.schedule.matrix import is_async

_STEADY = 4  # iterations at least, that stand for the middle of a loop
_MOST_VISITS = 20_000  # of a role. Past it, as in a deep nest, one iteration stands for each loop
_FETCHES = ("tile.fetch", "sync.read", "sync.atomic", "mesh.copy")


@dataclass(eq=False)
class Step:
    """`name` is "work", "fetch" (loads that wait together), "wgmma", "copy", "store", or its one op's."""

    name: str
    region: Region
    ops: list[Op] = field(default_factory=list)
    ring: Op | None = None


class Visit(NamedTuple):
    step: Step
    weight: float  # how many executions it stands for
    tile: int  # which of the block's tiles
    iteration: int  # that its stage is for, counted from the tile's first
    repeats: int = 1  # a loop that waits for nothing is one visit


class Program:
    """Of a block that takes these tiles in turn. Long loops lose their middles, down to about `shown`."""

    def __init__(
        self, control: Control, tiles: Sequence[int], run_ahead: Collection[Op], shown: int = 0
    ) -> None:
        self.function, self._tiles, self._run_ahead, self._shown = control.function, tiles, run_ahead, shown
        self.compute: list[Visit] = []
        self.producer: list[Visit] = []
        self.longest_cut = 0  # the iterations of the longest loop that was shortened
        self._defined_by, self._into, self._tile = control.defined_by, self.compute, 0
        self._items: dict[Region, list[Step | Op]] = {}
        self._skips: dict[object, int] = {}  # the producer leaves out what the compute warps did
        self._taken: Counter[object] = Counter()
        self._iteration: dict[bool, int] = defaultdict(int)
        self._run(self.function.region, control.of_tile(tiles[0]), 1, ())

    def _run(self, region: Region, scope: Control, weight: float, path: tuple[int, ...]) -> None:
        if region not in self._items:
            self._items[region] = list(self._cut(region))
        for item in self._items[region]:
            if isinstance(item, Step):
                self._visit(item, weight)
            elif item.name == "scf.if":
                self._run(item.regions[not scope.condition(item).all()], scope, weight, path)
            elif item.name == "tile.roles":
                for visits, side in zip((self.compute, self.producer), item.regions, strict=True):
                    self._into = visits
                    self._begin(0)
                    self._run(side, scope, weight, path)
                self._into = self.compute
            elif is_tile_loop(item):
                for place, number in enumerate(self._tiles):
                    self._begin(place)
                    self._run(item.region, scope.inside(item, number, 0, 0), weight, (place,))
            else:
                self._loop(item, scope, weight, path)

    def _begin(self, tile: int) -> None:
        self._tile = tile
        self._taken.clear()
        self._iteration.clear()

    def _visit(self, step: Step, weight: float) -> None:
        fills = step.name in ("ring.acquire", "copy")
        if step.name in ("ring.acquire", "ring.wait"):
            self._iteration[fills] = self._taken[step.ring, fills]
            self._taken[step.ring, fills] += 1
        self._into.append(Visit(step, weight, self._tile, self._iteration[fills]))

    def _loop(self, loop: Op, scope: Control, weight: float, path: tuple[int, ...]) -> None:
        start, step, trips = scope.trips(loop)
        body, count = loop.regions[-1], int(np.max(trips))
        if body not in self._items:
            self._items[body] = list(self._cut(body))
        items = self._items[body]
        if count and all(isinstance(item, Step) and item.name == "work" for item in items):
            for item in items:
                assert isinstance(item, Step)
                self._into.append(Visit(item, weight, self._tile, self._iteration[False], count))
            return
        has_control = not all(isinstance(item, Step) for item in items)
        for iteration, share in self._iterations(loop, count, path):
            inner = scope.inside(loop, start, step, iteration) if has_control else scope
            self._run(body, inner, weight * share, (*path, iteration))

    def _iterations(self, loop: Op, count: int, path: tuple[int, ...]) -> Iterator[tuple[int, float]]:
        """Rings fill in the first few and empty in the last few. A lap between stands for the rest."""
        rings = [self._ring(op) for op in loop.walk() if op.name in ("ring.wait", "ring.acquire")]
        is_outer = any(op.name in ("scf.for", "scf.while") for op in loop.regions[-1].ops)
        ends = 1 if is_outer or not rings else max(ring.attrs["stages"] for ring in rings if ring)
        middle = 1 if is_outer or not rings else -(-max(_STEADY, self._shown - 2 * ends) // ends) * ends
        if len(self._into) > _MOST_VISITS or len(path) > 3:
            ends, middle = 0, 1
        waits = Counter(op.operand("ring") for op in loop.regions[-1].ops if op.name == "ring.wait")
        width = max(waits.values(), default=1)  # 2, if its iterations were paired
        ends, middle = -(-ends // width), -(-middle // width)
        skipped = max(count - 2 * ends - middle, 0)
        if self._into is self.compute:
            if "remainder" not in loop.attrs:
                self._skips[loop.loc, path] = skipped * width
        elif (
            abs((theirs := self._skips.get((loop.loc, path), skipped)) - skipped) <= middle <= count - theirs
        ):
            skipped = theirs  # their loop may have had its first iteration peeled off
        if not skipped:
            return ((iteration, 1) for iteration in range(count))
        self.longest_cut = max(self.longest_cut, count * width)
        head = min(ends, count - skipped - middle)
        steady = range(head, head + middle)
        chosen = [*range(head + middle), *range(head + middle + skipped, count)]
        if is_outer and ends:  # what an outer loop holds often grows with its index
            chosen[head], steady = count // 2, range(count // 2, count // 2 + 1)
        return ((each, 1 + skipped / middle * (each in steady)) for each in chosen)

    def _ring(self, op: Op) -> Op | None:
        if op.name == "ring.new":
            return op
        return self._defined_by[op.operand("ring")] if "ring" in OPS[op.name].places else None

    def _cut(self, region: Region) -> Iterator[Step | Op]:
        """Loads start together, unless one needs another's result or must stay behind a store or a wait."""
        found: list[Step | Op] = []
        fetch, filling, pending = None, None, set[Value]()
        for op in region.body:
            if (loads_from(op, "global") and op not in self._run_ahead) or op.name in _FETCHES:
                if fetch is None or not pending.isdisjoint(op.args):
                    found.append(fetch := Step("fetch", region))
                    pending = set()
                fetch.ops.append(op)
                pending.update(op.results)
                continue
            if not pending.isdisjoint(op.args):
                pending.update(op.results)
            name = _step_name(op)
            if name != "work" or op.regions or written_to(op):
                fetch = None
            if op.regions:
                found.append(op)
            elif name != "work":
                filling = self._ring(op) if op.name == "ring.acquire" else filling
                ring = self._ring(op) or (filling if op.attrs.get("ring") else None)
                found.append(Step(name, region, [op], ring))
            elif found and isinstance(last := found[-1], Step) and last.name == "work":
                last.ops.append(op)
            else:
                found.append(Step("work", region, [op]))
        return iter(found)


def _step_name(op: Op) -> str:
    if is_async(op):
        return "wgmma"
    if op.name in COPIES:
        return "store" if op.name == "tma.store" else "copy"
    is_ordered = op.name in WAIT_KINDS or op.name.startswith("ring.") or op.name == "tile.pass_turn"
    return op.name if is_ordered else "work"
