"""Step 1: finds the windows, each a run of sibling loops that might be fused.

    %a = scf.for ... { ... }          a nest with one loop
    %z = tile.splat 0.0               glue: it is pure, so it goes wherever its operands allow
    tile.store %A, ..., %a            a nest with no loop, which the plan may move
    %b = scf.for ... %z { ... }       a nest with one loop
    tile.barrier                      ends the window

A grid is one nest, with a loop for each axis. Loops inside a nest belong to the windows one level in.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from tileexplore.ir.builder import index
from tileexplore.ir.core import Constant, Op, Region, Value, free_values
from tileexplore.ir.ops import OPS, is_pure
from tileexplore.ir.query.memory import WINDOW_OPS, read_storage, written_storage

MAX_NESTS = 15
ACCESS_OPS = (*WINDOW_OPS, "tile.gather", "tile.scatter")


class Loop(NamedTuple):
    start: Value
    stop: Value
    step: Value

    @property
    def iterations(self) -> int | None:
        """None if only the run will tell."""
        bounds = [bound.value for bound in self if isinstance(bound, Constant)]
        if len(bounds) < len(self):
            return None
        start, stop, step = bounds
        return max(-((start - stop) // step), 0) if step else 0


@dataclass(frozen=True)
class Nest:
    op: Op
    loops: tuple[Loop, ...]
    after: frozenset[int]  # the nests whose results it needs, directly or through glue

    @cached_property
    def by_hand(self) -> str | None:
        """What it does that fusion must leave alone."""
        return _by_hand(self.op)

    @cached_property
    def touched(self) -> set[Value | int]:
        return read_storage([self.op]) | written_storage([self.op])


@dataclass(frozen=True)
class Window:
    ops: tuple[Op, ...]  # nests and glue, from the first loop to the last
    nests: tuple[Nest, ...]
    is_cut: bool  # more loops follow, which did not fit

    @property
    def of_grids(self) -> bool:
        return self.ops[0].name == "tile.grid"

    def has_candidates(self) -> bool:
        """Whether two loops touch one argument, and neither waits for the other's result. It is quick."""
        loops = [(position, nest) for position, nest in enumerate(self.nests) if nest.loops]
        return any(
            position not in second.after and first.touched & second.touched
            for (position, first), (_, second) in combinations(loops, 2)
        )


def loops_of(op: Op) -> tuple[Loop, ...]:
    if op.name == "tile.grid":
        return tuple(Loop(index(0), extent, index(1)) for extent in op.args)
    return (Loop(*op.operands("start", "stop", "step")),) if op.name == "scf.for" else ()


def regions_at(ops: Sequence[Op], level: int, in_grid: bool = False) -> Iterator[tuple[Region, bool]]:
    """The regions that lie `level` below these ops' own, each with whether it is inside a grid."""
    for op in ops:
        inside = in_grid or op.name == "tile.grid"
        for region in op.regions:
            if "assumes" in op.attrs:  # fusion's own branch, whose loops have been planned
                yield from regions_at(region.ops, level, inside)
            elif level:
                yield from regions_at(region.ops, level - 1, inside)
            else:
                yield region, inside


def discover(region: Region, in_grid: bool) -> Iterator[Window]:
    kind = "scf.for" if in_grid else "tile.grid"
    positions = [position for position, op in enumerate(region.ops) if op.name == kind]
    if len(positions) < 2:
        return
    run: list[Op] = []
    for op in region.ops[positions[0] : positions[-1] + 1]:
        if op.name == kind or not _ends_window(op):
            run.append(op)
        else:
            yield from _windows(run)
            run = []
    yield from _windows(run)


def _ends_window(op: Op) -> bool:
    return any(inner.name == "tile.grid" for inner in op.walk()) or _by_hand(op) is not None


def _by_hand(op: Op) -> str | None:
    for inner in op.walk():
        if any(value.space == "shared" for value in (*inner.args, *inner.results)):
            return "manages shared memory by hand"
        if inner.name == "tile.pin" and op.name == "tile.grid":
            return "pins a tile to a distribution, which sets the warps of its blocks"
        if not OPS[inner.name].is_pure and inner.name not in ACCESS_OPS:
            return f"has a {inner.name}, which must keep its place"
    return None


def _windows(run: Sequence[Op]) -> Iterator[Window]:
    nests = [position for position, op in enumerate(run) if not is_pure(op) or _by_hand(op)]
    loops = [rank for rank, position in enumerate(nests) if loops_of(run[position])]
    while loops:
        taken = [rank for rank in loops[:MAX_NESTS] if rank < loops[0] + MAX_NESTS]
        loops = loops[len(taken) :]
        if len(taken) > 1:
            positions = nests[taken[0] : taken[-1] + 1]
            ops = tuple(run[positions[0] : positions[-1] + 1])
            yield Window(ops, _nests(ops, {run[position] for position in positions}), bool(loops))


def _nests(ops: Sequence[Op], chosen: set[Op]) -> tuple[Nest, ...]:
    nests: list[Nest] = []
    behind: dict[Value, frozenset[int]] = {}
    for op in ops:
        sources = frozenset[int]().union(*(behind.get(value, ()) for value in free_values([op])))
        if op in chosen:
            nests.append(Nest(op, loops_of(op), sources))
            sources |= {len(nests) - 1}
        behind.update(dict.fromkeys(op.results, sources))
    return tuple(nests)
