"""Runs a kernel's control flow and index arithmetic on trial arguments, and lists what each block does.

Stages, windows and conditions are then plain numbers, so `S[k % 2]` and `S[(k + 1) % 2]` are told apart
exactly.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from tileexplore.analysis.barriers.accesses import Access, Pointer, whole_access, window_access
from tileexplore.analysis.barriers.scout import SYNCHRONIZING, TURNS, Iteration, Scout
from tileexplore.analysis.barriers.trials import EMPTY_TRIAL, Trial, clamped
from tileexplore.analysis.effects import COPIES, INDEXED, WINDOWED
from tileexplore.analysis.walker import Walker
from tileexplore.ir.core import Op, Region, Value
from tileexplore.ir.ops import OPS
from tileexplore.ir.query.memory import storage, written_storage
from tileexplore.passes.schedule.matrix import is_async

SKIP, NEXT_TILE = Op("skip"), Op("next tile")  # events that forget all accesses, and global ones
_EDGE, _OUTER_EDGE = 5, 3  # iterations that run at each end of a long loop
_MOST_OPS = 30_000  # for one block
_MOST_TRACES = 32  # of the launches in a loop


class Event(NamedTuple):
    op: Op
    accesses: tuple[Access, ...] = ()
    product: int = 0  # which wgmma of the block, from 1, if it reads a result that has passed no wait


class Trace(NamedTuple):
    function: Op
    launch: object  # shared by the blocks of one launch
    events: list[Event]
    is_whole: bool  # the block ran to its end
    is_thorough: bool  # and through every kind of iteration
    branches: frozenset[Region]  # that it took


class _TooLong(Exception):
    pass


def traces(module: Op, trial: Trial, arguments: Sequence[Any] | None = None) -> list[Trace]:
    """Of a few blocks of each launch. `arguments`, as Placements and scalars, win if given."""
    tracer, values = _Tracer(module, trial), list[Any]()
    for position, param in enumerate(tracer.host.region.params):
        given = arguments[position] if arguments else None
        if param.is_scalar:
            values.append(clamped(trial.number, param) if given is None else given.item())
        else:
            shape = (trial.extent,) * len(param.shape) if given is None else tuple(given.shape)
            values.append(Pointer(param, param, shape))
    tracer.run(tracer.host.region, values)
    return tracer.traces


class _Tracer(Walker):
    """Every scalar is known, memory is a Pointer, and a tile is the number of the wgmma that it awaits.

    The scout picks the blocks and iterations, where other walkers sample them.
    """

    def __init__(self, module: Op, trial: Trial) -> None:
        super().__init__(module, blocks=0, iterations=0)
        self.trial, self.scout = trial, Scout(module, self.place)
        self.traces: list[Trace] = []
        self.events: list[Event] = []
        self.is_thorough = True
        self.branches: set[Region] = set()
        self.counts: Counter[object] = Counter()
        self.written: set[Value | int] = set()
        self.stages = max((op.attrs.get("stages", 0) for op in module.walk()), default=0)

    def execute(self, op: Op) -> Sequence[Any] | None:
        match op.name:
            case "tile.roles":  # the producer only fills rings, and is checked by its shape
                return self.run(op.regions[0])
            case "host.resident_blocks":
                return [1]
            case "tile.shared.alloc":
                start, buffer = op.attrs["offset"], op.result
                return [Pointer(buffer, buffer, buffer.shape, (), start, start + op.attrs["bytes"])]
            case "mesh.peer":
                return [self[op.operand("tensor")]._replace(root=op.result, frame=op.result)]
            case "tile.subtensor" | "tile.choose":
                shape = self._view(op).shape if op.name == "tile.choose" else None
                whole = self[next(arg for arg in op.args if arg.is_global)]
                return [whole._replace(root=op.result, frame=op.result, shape=shape or whole.shape)]
            case "tile.slot":
                buffer, index = op.args
                return [self[buffer].at(self[index], buffer, op.result)]
            case "tile.shared.view":
                return [self[op.operand("buffer")]._replace(frame=op.result, shape=op.result.shape, stage=())]
            case "tile.mma" if is_async(op):
                reads = (whole_access(op, self[arg], False) for arg in op.args if arg.space == "shared")
                self.events.append(Event(op, tuple(reads)))
                self.counts["wgmma"] += 1
                return [self.counts["wgmma"]]
            case "tile.mma_wait":
                self.events.append(Event(op))
                self.counts["done"] = max(self.counts["done"], self.counts["wgmma"] - op.attrs["pending"])
                product = self[op.operand("acc")] or 0
                return [product if product > self.counts["done"] else None]
        return super().execute(op)

    def observe(self, op: Op) -> None:
        accesses = [
            each
            for each in self._accesses(op)
            if each.pointer.root.space == "shared" or storage(each.pointer.root) in self.written
        ]
        product = max((self[arg] or 0 for arg in op.args if arg.is_tile), default=0)
        if accesses or product or op.name in (*SYNCHRONIZING, *TURNS) or op.name.startswith("ring."):
            self.events.append(Event(op, tuple(accesses), product))

    observe_arithmetic = observe

    def _accesses(self, op: Op) -> Iterator[Access]:
        writes = OPS[op.name].writes
        if op.name in COPIES or op.name == "block.shuffle":
            yield whole_access(op, self[op.operand("buffer")], writes == "buffer")
        if op.name in WINDOWED:
            origin = tuple([self[start] for start in op.operands("origin")])
            yield window_access(op, self[op.operand("tensor")], origin, writes == "tensor")
        elif op.name in INDEXED:
            yield Access(op, self[op.operand("tensor")], writes == "tensor", None)

    def place(self, op: Op, args: Sequence[Any]) -> list[int]:
        if op.name == "tile.locate":  # a trial may launch a block that has no tile
            number, *extents = args
            extents = [max(extent, 1) for extent in extents]
            args = [number % prod(extents), *extents]
        return super().place(op, args)

    def from_data(self, op: Op) -> list[Any] | None:
        if self.trial.seed is None:
            return [clamped(self.trial.number, op.result)]
        self.counts[op] += 1
        place = self.counts[op]
        if op.name in WINDOWED:  # one element gives one value, so that two tests of it agree
            place = sum(self[start] for start in op.operands("origin")) + len(op.operand("tensor").name)
        return [clamped((place * (self.trial.seed + 1) + self.trial.seed) % 5, op.result)]

    def _launch(self, op: Op) -> None:
        function, launch = self.functions[op.attrs["function"]], object()
        self.blocks = max(self[op.operand("blocks")], int(self.trial == EMPTY_TRIAL))
        params = zip(function.region.params, op.operands("arguments"), strict=True)
        arguments = [self[arg] if p.is_scalar else self[arg]._replace(root=p, frame=p) for p, arg in params]
        self.written = written_storage([function])
        for block in self.scout.blocks(function, arguments, self.blocks):
            self.block, self.events, self.counts, self.ops_left = block, [], Counter(), _MOST_OPS
            self.is_thorough, is_whole = True, True
            try:
                self.run(function.region, arguments)
            except _TooLong:
                is_whole = False
            is_thorough, branches = is_whole and self.is_thorough, frozenset(self.branches)
            self.traces.append(Trace(function, launch, self.events, is_whole, is_thorough, branches))
        self.events, self.blocks = [], 0

    def _branch(self, op: Op) -> list[Any]:
        self.branches.add(branch := op.regions[0 if self[op.operand("condition")] else 1])
        return self.run(branch)

    def _loop(self, op: Op) -> list[Any]:
        is_counted, expected = op.name == "scf.for", 0
        bounds = [self[arg] for arg in op.operands("start", "stop", "step")] if is_counted else []
        carried = [self[arg] for arg in op.operands("initial")]
        for iteration in self._iterations(op, bounds, carried):
            if iteration.number != expected:
                self.events.append(Event(NEXT_TILE if iteration.is_exact else SKIP))
            for k, known in enumerate(iteration.carried):
                carried[k] = carried[k] if known is None else known
            if not is_counted and not self.run(op.regions[0], carried)[0]:
                return carried
            if self.blocks and self.ops_left < -_MOST_OPS:
                raise _TooLong
            index = [bounds[0] + iteration.number * bounds[2]] if is_counted else []
            carried, expected = self.run(op.regions[-1], [*index, *carried]), iteration.number + 1
            if "persistent" in op.attrs:
                self.events.append(Event(NEXT_TILE))
        if not is_counted:
            self.events.append(Event(SKIP))
        return carried

    _repeat = _loop

    def _iterations(self, loop: Op, bounds: list[int], initial: list[Any]) -> Iterator[Iteration]:
        """Those that the scout picks; but once the budget is spent, only the last few."""
        inner = {op.name for op in loop.region.ops} if bounds else set()
        edge = _OUTER_EDGE if "scf.for" in inner else _EDGE
        edge = max(edge, self.stages + 2) if "ring.wait" in inner else edge
        edge = 1 if "persistent" in loop.attrs or not self.blocks else edge
        picked, has_skipped = list(self.scout.iterations(loop, bounds, initial, self.values, edge)), False
        for position, iteration in enumerate(picked):
            is_spent = self.ops_left < 0 if self.blocks else len(self.traces) > _MOST_TRACES
            if is_spent and edge <= position < len(picked) - edge:
                has_skipped = True
                self.is_thorough = False
            else:
                yield iteration._replace(is_exact=False) if has_skipped else iteration
