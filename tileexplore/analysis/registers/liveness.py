"""Which tiles sit whole in registers after each op of Tile IR.

Not every tile does. ptxas interleaves unrolled elementwise code, so in

    x = load(X); y = exp(x * 2); store(Y, y)

only `x` is ever whole: the others *stream*, a few elements at a time. A computed tile is *held* if it is
needed at two points (before and after a reduction, say), by a loop or by the tensor cores, or if it is
smaller than what it is made from. A load streams too, unless a barrier or a store that may alias it comes
before its use, as here.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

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
_FENCES = ("tile.barrier", "tile.wait", "ring.wait", "ring.release")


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


class Liveness:
    """`steps` are the ops in program order, and `live[op]` the tiles that are held just after one.

    After a loop or a branch comes its first inner op, so its own results appear at its last yield.
    """

    def __init__(self, ops: Sequence[Op]) -> None:
        self.steps: list[Op] = []
        self.loops: dict[Op, tuple[Op, ...]] = {}  # around each op, outermost first
        self.users: dict[Value, list[Op]] = defaultdict(list)
        self.defined_by: dict[Value, Op] = {}  # a region's parameters too
        self.live: dict[Op, frozenset[Value]] = {}
        self._sources: dict[Value, frozenset[Value]] = {}
        self.windows: dict[Value, int] = {}  # of the loads that stream
        self.destination: dict[Value, Op] = {}  # and the op that each streams into
        self._registers_of = cache(registers_of)  # it is asked of each live tile at each step
        self._survey(ops, ())
        self.position = {op: position for position, op in enumerate(self.steps)}
        self._after = self._reductions_behind()
        self._choose_held()
        self._live_before(ops, frozenset())

    def sources(self, values: Iterable[Value]) -> frozenset[Value]:
        """The held tiles that these are, or stream from."""
        return frozenset().union(*(self._sources.get(value, (value,)) for value in values if value.is_tile))

    def size(self, tile: Value) -> int:
        """The registers that a live tile takes."""
        whole = self._registers_of(tile)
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

    def _reductions_behind(self) -> dict[Op, frozenset[Op]]:
        """The reductions that each op may have to wait for. A shared load may read any earlier one."""
        found: dict[Op, frozenset[Op]] = {}
        behind: dict[Value, frozenset[Op]] = {}
        so_far: frozenset[Op] = frozenset()
        for op in self.steps:
            found[op] = frozenset().union(*(behind.get(arg, ()) for arg in op.args))
            own = {op} if op.name == "warp.reduce" else set()
            so_far |= own
            inputs = op.operands("a") if op.name in PRODUCTS else op.args
            is_exchange = op.regions or any(arg.space == "shared" for arg in inputs)
            behind.update(dict.fromkeys(op.results, so_far if is_exchange else found[op] | own))
        return found

    def _choose_held(self) -> None:
        tiled = [op for op in self.steps if len(op.results) == 1 and op.result.is_tile]
        computed = [op for op in tiled if op.name in _FREE or op.name in _COMPUTED]
        streaming, loads = set(computed), [op for op in tiled if op.name in LOADS]
        self._find_streamed_loads(loads, self._ends(tiled, streaming))
        for op in computed:
            if op in streaming:
                if op.name in _FREE or self._freed_by(op) <= registers_of(op.result):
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
            return all(end.name == "warp.reduce" and ends.isdisjoint(self._after[end]) for end in ends)
        (end,) = ends
        return end.name in _STREAMING_USERS or (end.name == "tile.mma" and op.name == "tile.load")

    def _freed_by(self, op: Op) -> int:
        """The registers of the held tiles that nothing needs once this op has run."""
        return sum(
            registers_of(tile)
            for tile in self.sources(op.args)
            if tile not in self.windows
            and self._last_use(tile) <= self.position[op]
            and self._loops_of(tile) == self.loops[op]
        )

    def _last_use(self, tile: Value) -> int:
        users = self.users[tile]
        later = (self._last_use(op.result) if op.name in _FREE else self.position[op] for op in users)
        return max(later, default=0)

    def _loops_of(self, tile: Value) -> tuple[Op, ...]:
        op = self.defined_by[tile]
        return self.loops[op] if tile in op.results else (*self.loops[op], op)

    def _can_sink(self, load: Op, ends: set[Op]) -> bool:
        if not self._streams_into(load, ends):
            return False
        end = min(ends, key=self.position.__getitem__)
        return not any(
            op.regions
            or op.name in _FENCES
            or ((target := written_to(op)) and target.is_global == load.operand("tensor").is_global)
            for op in self.steps[self.position[load] : self.position[end] + 1]
        )

    def _live_before(self, ops: Sequence[Op], live: frozenset[Value]) -> frozenset[Value]:
        for op in sorted(ops, key=self.position.__getitem__, reverse=True):
            if op.regions:
                self.live[op] = self._live_inside(op, live)
                live = self.live[op].difference(*(region.params for region in op.regions))
                live |= self.sources(op.args)
            elif op.name != "scf.yield":
                self.live[op] = live
                if not op.results or op.results[0] not in self._sources:
                    live = live.difference(op.results) | self.sources(op.args)
        return live

    def _live_inside(self, op: Op, after: frozenset[Value]) -> frozenset[Value]:
        through = after.difference(op.results)
        if op.name in LOOPS:
            inner = {each for each in op.walk() if each is not op}
            used = self.sources(arg for each in inner for arg in each.args)
            through |= {v for v in used if self.defined_by[v] not in inner and self.defined_by[v] is not op}
        entries = [self._live_in_region(op, region, through) for region in op.regions]
        return frozenset().union(*entries) if op.name == "scf.if" else entries[0]

    def _live_in_region(self, op: Op, region: Region, through: frozenset[Value]) -> frozenset[Value]:
        is_test = op.name == "scf.while" and region is op.regions[0]
        live = through | self.sources(region.params if is_test else region.yielded)
        if region.yielded:
            self.live[region.ops[-1]] = live if is_test else through | self.sources(op.results)
        return self._live_before(region.body, live)
