"""Checks the synchronisation of final Tile IR. It knows nothing of how barriers were inserted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from tileexplore.analysis.barriers.accesses import Access, Overlap, overlap
from tileexplore.analysis.barriers.dependences import deciding, deciding_reads, shared_indices, sources
from tileexplore.analysis.barriers.hazards import Hazard, Replay
from tileexplore.analysis.barriers.traces import Trace, traces
from tileexplore.analysis.barriers.trials import EMPTY_TRIAL, TRIALS, trials_for_branches
from tileexplore.analysis.checks.words import line_key
from tileexplore.analysis.effects import STORES, loads_from
from tileexplore.ir.core import Op, Region, Value
from tileexplore.ir.ops import read_from
from tileexplore.ir.ops.mesh import synchronises

_WANTED = {*STORES, "tile.cp_async", "tile.barrier", "tile.wait"}


class Divergence(NamedTuple):
    barrier: Op
    read: Op  # whose value may differ from thread to thread, and decides whether the barrier is reached
    write: Op  # that races with it
    across_blocks: bool


class Needless(NamedTuple):
    barrier: Op
    neighbour: Op | None  # another of the user's, with no access between the two


class Checker:
    """`arguments` are Placements and scalars, tried as well as the trial ones."""

    def __init__(self, module: Op, arguments: Sequence[Any] | None = None) -> None:
        self.module, self.arguments = module, arguments
        self._overlaps: dict[tuple[Access, Access], Overlap] = {}
        self._sources = sources(module)

    @cached_property
    def _own_traces(self) -> list[Trace]:
        """On the given arguments, with as many trial values in memory as their branches call for."""
        if not self.arguments:
            return []
        found = traces(self.module, TRIALS[0], self.arguments)
        tests = [value for op in self.module.walk() if op.regions for value in deciding(op)]
        if self._is_from_memory(tests):
            found += [trace for trial in TRIALS[1:] for trace in traces(self.module, trial, self.arguments)]
            return self._widened(found, self.arguments)
        return found

    @cached_property
    def _traces(self) -> list[Trace]:
        found = [trace for trial in TRIALS for trace in traces(self.module, trial)]
        return self._widened(found + self._own_traces, None)

    def _widened(self, found: list[Trace], arguments: Sequence[Any] | None) -> list[Trace]:
        for trial in trials_for_branches(self.module):
            if self._unreached(found) or self._branches.difference(*(trace.branches for trace in found)):
                found += traces(self.module, trial, arguments)
        return found

    def _is_from_memory(self, scalars: Sequence[Value]) -> bool:
        return not self._read.isdisjoint(self._sources(scalars))

    @cached_property
    def _read(self) -> set[Value]:
        return {x for op in self.module.walk() if read_from(op) for x in op.results}

    @cached_property
    def _branches(self) -> set[Region]:
        """Both branches of each `if` around an op that matters."""
        tests = (op for op in self.module.walk() if op.name == "scf.if")
        return {region for op in tests if not self._wanted.isdisjoint(op.walk()) for region in op.regions}

    def _unreached(self, found: Sequence[Trace]) -> set[Op]:
        """Of the barriers, the waits, the writes and the shared loads."""
        reached = {event.op for trace in found for event in trace.events}
        return self._wanted - reached

    @cached_property
    def _wanted(self) -> set[Op]:
        return {op for op in self.module.walk() if op.name in _WANTED or loads_from(op, "shared")}

    def _replay(self, found: Sequence[Trace], without: Collection[Op] = ()) -> dict[Hazard, None]:
        # Most blocks, and most trials, do just what another does.
        distinct = {tuple(trace.events): trace for trace in found}.values()
        return {each: None for trace in distinct for each in Replay(trace, self._overlaps, without).hazards}

    @cached_property
    def hazards(self) -> list[Hazard]:
        """Those that happen for some arguments."""
        return self._hazards_of(self._traces)

    @cached_property
    def proven(self) -> list[Hazard]:
        """Those of the given arguments, where no value in memory picks the elements."""
        indices = {op.result: op.operands("index") for op in self.module.walk() if op.name == "tile.slot"}

        def is_guess(op: Op) -> bool:
            return self._is_from_memory(
                [*shared_indices(op), *(i for a in op.args for i in indices.get(a, ()))]
            )

        found = self._hazards_of(self._own_traces)
        return [each for each in found if not (is_guess(each.earlier) or is_guess(each.later))]

    @property
    def may_race(self) -> bool:
        """Whether there are hazards in shared memory, and a scalar argument has a say in them."""
        tests = [value for op in self.module.walk() for value in deciding(op)]
        scalars = (param for param in self.module.region.ops[-1].region.params if param.is_scalar)
        is_steered = not self._sources(tests).isdisjoint(scalars)
        return is_steered and any(b.space == "shared" for each in self.hazards for b in each.buffers)

    def _hazards_of(self, found: Sequence[Trace]) -> list[Hazard]:
        """A thread needs no barrier to come back to its own elements."""
        return [
            each
            for each in self._replay(found)
            if each.overlap == "others" or (each.overlap == "own" and each.kind != "barrier")
        ]

    @cached_property
    def divergences(self) -> list[Divergence]:
        """Every scalar is the same in all of a block's threads, unless it was read in a race."""
        found = []
        for barrier, reads in deciding_reads(self.module).items():
            for read in reads:
                pairs = [(h.earlier, h.later) for h in self.hazards if read in (h.earlier, h.later)]
                found += [Divergence(barrier, read, b if a is read else a, False) for a, b in pairs[:1]]
                if write := self._written_by_another_block(read):
                    found.append(Divergence(barrier, read, write, True))
        return found

    def _written_by_another_block(self, read: Op) -> Op | None:
        """Signals may order two blocks, which only the simulator can tell."""
        for first, second in pairwise(self._traces):
            if (
                first.launch is second.launch
                and read.operand("tensor").is_global
                and not synchronises(first.function)
            ):
                for reader, writer in ((first, second), (second, first)):
                    reads = {access for access in _accesses(reader) if access.op is read}
                    for write in _accesses(writer):
                        if write.writes and any(overlap(write, r) in ("own", "others") for r in reads):
                            return write.op
        return None

    @cached_property
    def needless(self) -> list[Needless]:
        """The user's barriers that can all go, whatever the layouts and whatever the compiler inserts."""
        ops = list(self.module.walk())
        lines: dict[object, list[Op]] = defaultdict(list)
        for op in ops:
            if op.name == "tile.barrier" and not op.attrs.get("inserted"):
                lines[line_key(op.loc)].append(op)
        if not lines or self.hazards or not all(trace.is_thorough for trace in self._traces):
            return []
        tried = [*self._traces, *traces(self.module, EMPTY_TRIAL)]
        if self._unreached(tried):
            return []  # an access that no trial reaches may be what a barrier is for
        own = {op.result for op in ops if op.name == "tile.shared.alloc" and not op.attrs.get("user")}

        def unordered(without: Collection[Op]) -> set[tuple[Op, Op]]:
            return {(h.earlier, h.later) for h in self._replay(tried, without) if own.isdisjoint(h.buffers)}

        gone = {op for op in ops if op.name == "tile.barrier" and op.attrs.get("inserted")}
        before, found = unordered(gone), []
        for barriers in reversed(lines.values()):
            if unordered({*gone, *barriers}) <= before:
                gone.update(barriers)
                found.append(barriers[0])
        return [Needless(barrier, _neighbour(tried, barrier, gone)) for barrier in reversed(found)]


def _accesses(trace: Trace) -> Iterator[Access]:
    return (access for event in trace.events for access in event.accesses)


def _neighbour(tried: Sequence[Trace], barrier: Op, gone: Collection[Op]) -> Op | None:
    for trace in tried:
        ops = [event.op for event in trace.events]
        for pair in pairwise(ops):
            for one, other in (pair, pair[::-1]):
                if one is barrier and other.name == "tile.barrier" and other not in gone:
                    return other
    return None
