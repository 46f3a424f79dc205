"""Which tiles sit whole in registers after each op of Tile IR.

Not every tile does. ptxas interleaves unrolled elementwise code, so in

    x = load(X); y = exp(x * 2); store(Y, y)

only `x` is ever whole: the others *stream*, a few elements at a time. A computed tile is *held* if it is
needed at two points (before and after a reduction, say), by a loop or by the tensor cores, or if it is
smaller than what it is made from. A load streams too, unless a barrier or a store that may alias it comes
before its use, as here.

No step lists the live tiles, so the time is linear in the ops however many are live at once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from tileexplore.analysis.effects import LOADS, PRODUCTS, STORES
from tileexplore.ir.core import Op, Region, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import written_to
from tileexplore.linear.digits import REG

REGISTER_BYTES = 4
LOOPS = ("scf.for", "scf.while")
# The same registers under another name, or none at all.
_FREE = {f"tile.{name}" for name in ("transpose", "reshape", "relabel", "pin", "convert", "slice", "concat")}
_FREE |= {"tile.broadcast", "tile.splat", "tile.arange"}
_COMPUTED = {*ELEMENTWISE, "warp.scan"}
_STREAMING_USERS = {*STORES, *_COMPUTED, "tile.gather", "tile.dot", "warp.reduce", "block.reduce"}
_LOAD_WINDOW, _FRAGMENT_WINDOW = 4, 16  # registers that a streaming load keeps filled
_MOST_SOURCES = 8  # that one tile streams from
_WAITS = ("tile.barrier", "tile.wait", "ring.wait")
# ptxas moves the arithmetic on a stage's tile up past its release, unless that must wait for a dot.
_FENCES = {
    "global": (*_WAITS, "ring.release"),
    "operand": (*_WAITS, "ring.release"),
    "shared": (*_WAITS, "tile.mma_wait"),
}


def registers_of(tile: Value) -> int:
    """A thread's share. Narrow elements pack."""
    return -(-tile.layout.size(REG) * tile.dtype.itemsize // REGISTER_BYTES)


def _reductions_first(ops: Sequence[Op]) -> list[Op]:
    """ptxas sums a tile as soon as it is made, and does not keep it for a sum that is written later."""
    places = {op: float(position) for position, op in enumerate(ops)}
    made_at = {result: places[op] for op in ops for result in op.results}
    for op in ops:
        if op.name == "warp.reduce" and op.operand("tile") in made_at:
            places[op] = made_at[op.operand("tile")] + 0.5
    return sorted(ops, key=places.__getitem__)


class Span(NamedTuple):
    """A tile is held just after each of the steps from `first` to `last`."""

    tile: Value
    first: int
    last: int


class Liveness:
    """`steps` are the ops in program order, and `spans` say after which of them each tile is held.

    After a loop or a branch comes its first inner op, so its own results appear at its last yield.
    """

    def __init__(self, ops: Sequence[Op]) -> None:
        self.steps: list[Op] = []
        self.loops: dict[Op, tuple[Op, ...]] = {}  # around each op, outermost first
        self.users: dict[Value, list[Op]] = defaultdict(list)
        self.defined_by: dict[Value, Op] = {}  # a region's parameters too
        self.spans: list[Span] = []
        self._live_until: dict[Value, int] = {}  # on the walk back: the live tiles, in the order of meeting
        self._sources: dict[Value, frozenset[Value]] = {}
        self.windows: dict[Value, int] = {}  # of the loads that stream
        self.destination: dict[Value, Op] = {}  # and the op that each streams into
        self._survey(ops, ())
        self.position = {op: position for position, op in enumerate(self.steps)}
        self._after, self._last_use = self._reductions_behind(), self._last_uses()
        self._fences = {kind: self._count_fences(kind) for kind in _FENCES}
        self._choose_held()
        self._walk_back(ops)

    def held(self, spans: Iterable[Span], steps: Sequence[Op]) -> list[int]:
        """The registers that these spans take after each of these steps."""
        changes = [0] * (len(self.steps) + 1)
        for tile, first, last in spans:
            size = self.size(tile)
            changes[first] += size
            changes[last + 1] -= size
        totals = list(accumulate(changes))
        return [totals[self.position[op]] for op in steps]

    def sources(self, values: Iterable[Value]) -> frozenset[Value]:
        """The held tiles that these are, or stream from."""
        return frozenset().union(*(self._sources.get(value, (value,)) for value in values if value.is_tile))

    def size(self, tile: Value) -> int:
        """The registers that a live tile takes."""
        whole = registers_of(tile)
        return min(whole, self.windows.get(tile, whole))

    def _survey(self, ops: Sequence[Op], loops: tuple[Op, ...]) -> None:
        for op in _reductions_first(ops):
            self.steps.append(op)
            self.loops[op] = loops
            for arg in op.args:
                self.users[arg].append(op)
            self.defined_by.update(dict.fromkeys(op.results, op))
            for region in op.regions:
                self.defined_by.update(dict.fromkeys(region.params, op))
                self._survey(region.ops, (*loops, op) if op.name in LOOPS else loops)

    def _reductions_behind(self) -> dict[Op, int]:
        """The step of the last reduction that each op may wait for. A shared load may wait for any."""
        found: dict[Op, int] = {}
        behind: dict[Value, int] = {}
        latest = -1
        for position, op in enumerate(self.steps):
            own = found[op] = max((behind.get(arg, -1) for arg in op.args), default=-1)
            if op.name == "warp.reduce":
                own = latest = position
            inputs = op.operands("a") if op.name in PRODUCTS else op.args
            is_exchange = op.regions or any(arg.space == "shared" for arg in inputs)
            behind.update(dict.fromkeys(op.results, latest if is_exchange else own))
        return found

    def _choose_held(self) -> None:
        tiled = [op for op in self.steps if len(op.results) == 1 and op.result.is_tile]
        computed = [op for op in tiled if op.name in _FREE or op.name in _COMPUTED]
        streaming, loads = set(computed), [op for op in tiled if op.name in LOADS]
        self._find_streamed_loads(loads, self._ends(tiled, streaming))
        for op in computed:
            if op in streaming:
                if op.name in _FREE or self._streams_on(op):
                    self._sources[op.result] = self.sources(op.args)
                else:
                    streaming.remove(op)
        self._find_streamed_loads(loads, self._ends(tiled, streaming))

    def _find_streamed_loads(self, loads: Sequence[Op], ends: dict[Op, set[Op]]) -> None:
        for load in loads:
            if self._can_sink(load, ends[load]):
                end = min(ends[load], key=self.position.__getitem__)
                self.destination[load.result] = end
                self.windows[load.result] = _FRAGMENT_WINDOW if end.name == "tile.mma" else _LOAD_WINDOW

    def _ends(self, ops: Sequence[Op], streaming: set[Op]) -> dict[Op, set[Op]]:
        """The ops that each result reaches by streaming. Those that cannot stream leave `streaming`."""
        ends: dict[Op, set[Op]] = {}
        for op in reversed(ops):
            users = self.users[op.result]
            ends[op] = {end for user in users for end in (ends[user] if user in streaming else (user,))}
            if op.name not in _FREE and not self._streams_into(op, ends[op]):
                streaming.discard(op)
        return ends

    def _streams_into(self, op: Op, ends: set[Op]) -> bool:
        if not ends or any(self.loops[end] != self.loops[op] for end in ends):
            return False
        if len(ends) > 1:  # a sum and a sum of squares are taken in one sweep; a mean and a variance are not
            first = min(map(self.position.__getitem__, ends))
            return all(end.name == "warp.reduce" and self._after[end] < first for end in ends)
        (end,) = ends
        return end.name in _STREAMING_USERS or (end.name == "tile.mma" and op.name == "tile.load")

    def _streams_on(self, op: Op) -> bool:
        """Not if that frees more than its result takes, nor at the end of a long chain of sums."""
        sources = self.sources(op.args)
        freed = sum(
            self.size(tile)
            for tile in sources
            if tile not in self.windows
            and self._last_use[tile] <= self.position[op]
            and self._loops_of(tile) == self.loops[op]
        )
        return freed <= registers_of(op.result) and len(sources) <= _MOST_SOURCES

    def _last_uses(self) -> dict[Value, int]:
        """Under any of a tile's names."""
        found: dict[Value, int] = defaultdict(int)
        for op in reversed(self.steps):
            last = found[op.result] if op.name in _FREE else self.position[op]
            for arg in op.args:
                found[arg] = max(found[arg], last)
        return found

    def _loops_of(self, tile: Value) -> tuple[Op, ...]:
        op = self.defined_by[tile]
        return self.loops[op] if tile in op.results else (*self.loops[op], op)

    def _can_sink(self, load: Op, ends: set[Op]) -> bool:
        if not self._streams_into(load, ends):
            return False
        is_operand = any(end.name == "tile.mma" for end in ends)
        fences = self._fences[
            "global" if load.operand("tensor").is_global else "operand" if is_operand else "shared"
        ]
        return fences[self.position[load]] == fences[min(map(self.position.__getitem__, ends))]

    def _count_fences(self, kind: str) -> list[int]:
        """Up to each step, the ops that a load of this kind cannot sink past."""

        def is_fence(op: Op) -> bool:
            target = written_to(op)
            return bool(
                op.regions or op.name in _FENCES[kind] or (target and target.is_global == (kind == "global"))
            )

        return list(accumulate(map(int, map(is_fence, self.steps))))

    def _walk_back(self, ops: Sequence[Op]) -> None:
        for op in sorted(ops, key=self.position.__getitem__, reverse=True):
            if op.regions:
                self._walk_regions(op)
            elif op.name == "scf.yield" or (op.results and op.results[0] in self._sources):
                continue
            else:
                self._begin(op.results, self.position[op])
            self._keep(op.args, self.position[op] - 1)

    def _walk_regions(self, op: Op) -> None:
        inner = {each for each in op.walk() if each is not op}
        last = self.position[op] + len(inner)
        self._begin(op.results, last + 1)
        if op.name in LOOPS:
            used = self.sources(arg for each in inner for arg in each.args)
            outer = (v for v in used if self.defined_by[v] not in inner and self.defined_by[v] is not op)
            self._keep(outer, last)
        entries = [self._walk_region(op, region) for region in op.regions]
        for tiles in entries if op.name == "scf.if" else entries[:1]:
            self._keep(tiles, self.position[op])
        self._begin((param for region in op.regions for param in region.params), self.position[op])

    def _walk_region(self, op: Op, region: Region) -> list[Value]:
        """Gives the tiles that are live at its start, and that nothing after it needs."""
        if not region.ops:
            return []
        outside, end = len(self._live_until), self.position[region.ops[-1]]
        if op.name == "scf.while" and region is op.regions[0]:
            self._keep(region.params, end)
        elif region.yielded:
            self.spans += [Span(tile, end, end) for tile in op.results if tile.is_tile]
            self._keep(region.yielded, end - 1)
        self._walk_back(region.body)
        entry = list(islice(reversed(self._live_until), len(self._live_until) - outside))
        self._begin(entry, min(map(self.position.__getitem__, region.ops)))
        return entry

    def _keep(self, values: Iterable[Value], last: int) -> None:
        for tile in self.sources(values):
            self._live_until.setdefault(tile, last)

    def _begin(self, tiles: Iterable[Value], first: int) -> None:
        for tile in tiles:
            if first <= (last := self._live_until.pop(tile, -1)):
                self.spans.append(Span(tile, first, last))
