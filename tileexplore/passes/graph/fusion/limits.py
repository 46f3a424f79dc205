"""How many leading loops two nests may share, and in words, why no more."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from math import prod
from typing import NamedTuple

from tileexplore.hardware.target import KIB
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.query.memory import storage, tile_bytes
from tileexplore.passes.graph.fusion.dependences import Dependences, Edge
from tileexplore.passes.graph.fusion.discover import Loop

ENOUGH_BLOCKS = 1024  # about eight for each SM of a large GPU
# A fused loop may carry twice its largest tile, bounded by a quarter and a half of an SM's registers.
_CARRIED_BYTES = (64 * KIB, 128 * KIB)
_DEEPEST_FORMULA = 6
_SIGNS = {"arith.add": "+", "arith.sub": "-", "arith.mul": "*", "arith.floordiv": "//", "arith.mod": "%"}


class Freedom(NamedTuple):
    """What a plan may count on. The launch checks whatever is not proved."""

    alike: bool = False  # extents with one formula, such as cdiv(X.shape[0], 64) and cdiv(Y.shape[0], 64)
    partial: bool = False  # grids may share some axes, and walk the others inside a block
    forced: bool = False  # fuse=True: even where that may be slower


class Limit(NamedTuple):
    depth: int
    reason: str  # it calls the nests "the first" and "the second"


class Limits:
    def __init__(self, dependences: Dependences) -> None:
        self.dependences, self.window = dependences, dependences.window
        self.defined_by = dependences.formulas.defined_by
        self.parameters = dependences.formulas.function.region.params
        inside = [list(nest.op.walk()) for nest in self.window.nests]
        self.has_dot = [any(op.name == "tile.dot" for op in ops) for ops in inside]
        self.largest = [
            max((prod(tile.shape) for op in ops for tile in op.results if tile.is_tile), default=0)
            for ops in inside
        ]
        self.batch = list(self._batches())

    def _batches(self) -> Iterator[int]:
        """Numbers the nests so that the tiles which those of one number carry fit in registers together."""
        number, carried = 0, list[int]()
        for nest in self.window.nests:
            own = [tile_bytes(tile) for tile in nest.op.results if tile.is_tile and nest.loops]
            least, most = _CARRIED_BYTES
            if own and carried and sum(carried + own) > min(max(2 * max(carried + own), least), most):
                number, carried = number + 1, []
            carried += own
            yield number

    def key(self, nest: int, freedom: Freedom) -> tuple[Hashable, ...]:
        """Equal, loop by loop, for nests whose loops can be one."""
        # A second copy of a loop with a dot would take a second ring of shared memory.
        alike = freedom.alike and (self.window.of_grids or not self.has_dot[nest])
        return tuple(
            (loop.start, (alike and self._outline(loop.stop)) or loop.stop, loop.step)
            for loop in self.window.nests[nest].loops
        )

    def _outline(self, value: Value, depth: int = _DEEPEST_FORMULA) -> Hashable | None:
        """A formula of extents and scalar arguments, without which ones. None for anything else."""
        op = self.defined_by.get(value)
        if isinstance(value, Constant):
            return value
        if value in self.parameters or (op and op.name == "tile.dim"):
            return value.type
        if not (op and op.name in ELEMENTWISE and depth):
            return None
        operands = [self._outline(arg, depth - 1) for arg in op.args]
        return None if None in operands else (op.name, value.type, *operands)

    def between(self, a: int, b: int, keys: Mapping[int, tuple[Hashable, ...]], freedom: Freedom) -> Limit:
        first, second = self.window.nests[a].loops, self.window.nests[b].loops
        deepest = max(len(first), len(second))
        obstacles = list(self._obstacles(a, b, keys))
        if self.window.of_grids:
            obstacles += self._around_dots(a, b)
        elif self.batch[a] != self.batch[b] and not freedom.forced:
            crowded = "the tiles that these loops carry would crowd the registers together"
            obstacles.append(Limit(0, f"{crowded} (fuse=True does it anyway)"))
        limit = min(obstacles, key=lambda limit: limit.depth, default=Limit(deepest, ""))
        if limit.depth in (0, deepest):
            return limit
        if not freedom.partial:
            return Limit(0, limit.reason)
        if self.has_dot[a] or self.has_dot[b]:
            return Limit(0, f"{limit.reason}, and a grid with a dot keeps all of its axes")
        shared = [loop.iterations for loop in first[: limit.depth]]
        walked = [loop.iterations for loops in (first, second) for loop in loops[limit.depth :]]
        blocks = prod(ENOUGH_BLOCKS if iterations is None else iterations for iterations in shared)
        if blocks < ENOUGH_BLOCKS and set(walked) != {1} and not freedom.forced:
            starved = (
                f"sharing only the axes before would leave the GPU {blocks} blocks, under {ENOUGH_BLOCKS}"
            )
            return Limit(0, f"{limit.reason}; {starved} (fuse=True does it anyway)")
        return limit

    def _obstacles(self, a: int, b: int, keys: Mapping[int, tuple[Hashable, ...]]) -> Iterator[Limit]:
        first, second = self.window.nests[a], self.window.nests[b]
        for which, nest in (("first", first), ("second", second)):
            if nest.by_hand:
                yield Limit(0, f"the {which} {nest.by_hand}")
            if not nest.loops:
                yield Limit(0, f"the {which} is not a loop")
        for edge in self.dependences.edges[a, b]:
            if edge.max_shared < min(len(first.loops), len(second.loops)):
                yield Limit(edge.max_shared, self._explain(edge))
        for depth, (one, other) in enumerate(zip(first.loops, second.loops, strict=False)):
            if keys[a][depth] != keys[b][depth]:
                where = f"extents on axis {depth}" if self.window.of_grids else "ranges"
                yield Limit(depth, f"their {where} differ: {self.loop_text(one)} and {self.loop_text(other)}")
        if len(first.loops) != len(second.loops):
            counts = len(first.loops), len(second.loops)
            yield Limit(min(counts), f"they have {counts[0]} and {counts[1]} axes")

    def _around_dots(self, a: int, b: int) -> Iterator[Limit]:
        """A dot sets the warps, shared memory and copies of its whole launch."""
        if self.has_dot[a] and self.has_dot[b]:
            yield Limit(0, "each has a dot, whose pipeline wants a block's shared memory to itself")
        for own, other in ((a, b), (b, a)):
            if not self.has_dot[own]:
                continue
            written = {storage(each.box.tensor) for each in self.dependences.accesses[other] if each.writes}
            for access in self.dependences.accesses[own]:
                if access.feeds_dots and storage(access.box.tensor) in written:
                    name = access.box.tensor.name
                    yield Limit(
                        0,
                        f"a dot reads {name}, and a launch that writes it cannot copy it ahead",
                    )
            if self.largest[other] > self.largest[own]:
                yield Limit(
                    0, "one has a dot, which sets the warps, and the other's tiles are larger than its own"
                )

    def _explain(self, edge: Edge) -> str:
        if not edge.accesses:
            return "the second needs a value that is final only when the first has ended"
        first, second = (access.box.tensor for access in edge.accesses)
        if first is not second:
            return f"{first.name} and {second.name} overlap in memory in this call, and one is written"
        did, does = ("writes" if access.writes else "reads" for access in edge.accesses)
        other = f"a tile elsewhere on axis {edge.max_shared}" if self.window.of_grids else "another iteration"
        return f"the second {does} elements of {first.name} that the first {did}, perhaps in {other}"

    def loop_text(self, loop: Loop) -> str:
        if self.window.of_grids:
            return self.text(loop.stop)
        start, stop, step = map(self.text, loop)
        return f"range({stop})" if (start, step) == ("0", "1") else f"range({start}, {stop}, {step})"

    def text(self, value: Value, depth: int = _DEEPEST_FORMULA) -> str:
        """An extent, much as the user wrote it."""
        op: Op | None = self.defined_by.get(value)
        if isinstance(value, Constant):
            return str(value.value)
        if op and op.name == "tile.dim":
            return f"{op.operand('tensor').name}.shape[{op.attrs['axis']}]"
        if not (op and op.name in ELEMENTWISE and depth):
            return value.name or "..."
        operands = [self.text(arg, depth - 1) for arg in op.args]
        if op.name not in _SIGNS:
            return f"{op.name.partition('.')[2]}({', '.join(operands)})"
        joined = f" {_SIGNS[op.name]} ".join(operands)
        return joined if depth == _DEEPEST_FORMULA else f"({joined})"
