"""Runs a kernel's control flow and index arithmetic on trial arguments, and lists what each block does.

Slots, windows and conditions are then plain numbers, so `S[k % 2]` and `S[(k + 1) % 2]` are told apart
exactly. The trials make loops run once, a few times and many times, whatever the real arguments are.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from tileexplore.analysis.barriers.accesses import Access, Pointer, whole_access, window_access
from tileexplore.analysis.barriers.scout import SYNCHRONIZING, Iteration, Scout
from tileexplore.analysis.walker import compute, locate
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.query.memory import WINDOW_OPS, storage, written_storage
from tileexplore.ir.query.ranges import full_range
from tileexplore.passes.schedule.matrix import is_async

SKIP, NEXT_TILE = Op("skip"), Op("next tile")  # events that forget all accesses, and global ones
_EDGE_TURNS, _OUTER_EDGE_TURNS = 5, 3  # run at each end of a long loop
_MOST_OPS = 30_000  # for one block
_MOST_TRACES = 32  # of the launches in a loop
_MOST_BRANCH_TRIALS = 18
_COMPARISONS = {f"arith.{name}" for name in ("eq", "ne", "lt", "le", "gt", "ge")}


class Trial(NamedTuple):
    side: int  # of every axis of every tensor
    number: float  # for every scalar argument
    seed: int | None  # of the values that scalars read from memory get; with None, they get `number`


TRIALS = (Trial(4000, 7, 0), Trial(8, 1, 1), Trial(96, 2, 2), Trial(328, 0, 3), Trial(24, 3, 4))
EMPTY_TRIAL = Trial(0, 0, 0)


class Event(NamedTuple):
    op: Op
    accesses: tuple[Access, ...] = ()
    product: int = 0  # for an op that reads a wgmma's result: which wgmma of the block, from 1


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
    host = module.region.ops[-1]
    runner, values = _Runner(module, trial), list[Any]()
    for position, param in enumerate(host.region.params):
        given = arguments[position] if arguments else None
        if param.is_scalar:
            values.append(_number(trial.number, param) if given is None else given.item())
        else:
            shape = (trial.side,) * len(param.shape) if given is None else tuple(given.shape)
            values.append(Pointer(param, param, shape))
    runner.run(host.region, values)
    return runner.traces


def trials_for_branches(module: Op) -> list[Trial]:
    """With the numbers that the kernel compares things to, and their neighbours."""
    tests = (op for op in module.walk() if op.name in _COMPARISONS and op.result.is_scalar)
    numbers = (arg.value for op in tests for arg in op.args if isinstance(arg, Constant))
    near = dict.fromkeys(number + step for number in numbers if abs(number) < 2**30 for step in (0, 1, -1))
    return [Trial(int(n) if n >= 1 else TRIALS[2].side, n, None) for n in near][:_MOST_BRANCH_TRIALS]


def _number(number: float, value: Value) -> Any:
    if value.dtype.is_float:
        return float(number)
    low, high, _ = full_range(value.dtype)
    return min(max(int(number), low), high)


class _Runner:
    """A scalar is a number, memory is a Pointer, and a tile is the number of the wgmma that made it, or 0."""

    def __init__(self, module: Op, trial: Trial) -> None:
        functions = module.region.ops[:-1]
        self.scout = Scout(module, self._execute)
        self.is_thorough = True
        self.branches: set[Region] = set()
        self.functions = {function.attrs["name"]: function for function in functions}
        self.trial = trial
        self.traces: list[Trace] = []
        self.values: dict[Value, Any] = {}
        self.events: list[Event] = []
        self.counts: Counter[object] = Counter()
        self.written: set[Value | int] = set()
        self.block = self.blocks = self.budget = 0
        self.stages = max((op.attrs.get("stages", 0) for f in functions for op in f.walk()), default=0)

    def __getitem__(self, value: Value) -> Any:
        return value.value if type(value) is Constant else self.values[value]

    def run(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        self.values.update(zip(region.params, arguments, strict=True))
        self.budget -= len(region.ops)
        for op in region.body:
            args = [self[arg] for arg in op.args]
            if op.name in ELEMENTWISE and op.result.is_scalar:
                self.values[op.result] = compute(op, args)
            else:
                results = self._control(op, args) if op.regions else self._execute(op, args)
                self.values.update(zip(op.results, results or [0] * len(op.results), strict=True))
        return [self[value] for value in region.yielded]

    def _control(self, op: Op, args: list[Any]) -> list[Any]:
        if op.name == "scf.if":
            self.branches.add(branch := op.regions[0 if args[0] else 1])
            return self.run(branch)
        if op.name == "tile.roles":  # the producer only fills rings, and is checked by its shape
            return self.run(op.regions[0])
        is_counted = op.name == "scf.for"
        carried, expected = args[3 * is_counted :], 0
        for iteration in self._iterations(op, args):
            if iteration.number != expected:
                self.events.append(Event(NEXT_TILE if iteration.is_exact else SKIP))
            for k, known in enumerate(iteration.carried):
                carried[k] = carried[k] if known is None else known
            if not is_counted and not self.run(op.regions[0], carried)[0]:
                return carried
            if self.blocks and self.budget < -_MOST_OPS:
                raise _TooLong
            index = [args[0] + iteration.number * args[2]] if is_counted else []
            carried, expected = self.run(op.regions[-1], [*index, *carried]), iteration.number + 1
            if "persistent" in op.attrs:
                self.events.append(Event(NEXT_TILE))
        if not is_counted:
            self.events.append(Event(SKIP))
        return carried

    def _iterations(self, loop: Op, args: list[Any]) -> Iterator[Iteration]:
        """Those that the scout picks; but once the budget is spent, only the last few."""
        inner = {op.name for op in loop.region.ops} if loop.name == "scf.for" else set()
        edge = _OUTER_EDGE_TURNS if "scf.for" in inner else _EDGE_TURNS
        edge = max(edge, self.stages + 2) if "ring.wait" in inner else edge
        edge = 1 if "persistent" in loop.attrs or not self.blocks else edge
        picked, has_skipped = list(self.scout.iterations(loop, args, self.values, edge)), False
        for position, iteration in enumerate(picked):
            is_spent = self.budget < 0 if self.blocks else len(self.traces) > _MOST_TRACES
            if is_spent and edge <= position < len(picked) - edge:
                has_skipped = True
                self.is_thorough = False
            else:
                yield iteration._replace(is_exact=False) if has_skipped else iteration

    def _execute(self, op: Op, args: list[Any]) -> list[Any] | None:
        match op.name:
            case "host.launch":
                self._launch(self.functions[op.attrs["function"]], args[0], args[1:])
            case "host.resident_blocks":
                return [1]
            case "tile.block_id":
                return [self.block]
            case "tile.block_count":
                return [self.blocks]
            case "tile.dim":
                return [args[0].shape[op.attrs["axis"]]]
            case "tile.locate":
                extents = [max(extent, 1) for extent in args[1:]]
                return locate(args[0] % prod(extents), extents, op.attrs["order"])
            case "tile.shared.alloc":
                start, buffer = op.attrs["offset"], op.result
                return [Pointer(buffer, buffer, buffer.shape, (), start, start + op.attrs["bytes"])]
            case "mesh.peer":
                return [args[0]._replace(root=op.result, frame=op.result)]
            case "tile.slot":
                return [args[0].at(args[1], op.args[0], op.result)]
            case "tile.shared.view":
                return [args[0]._replace(frame=op.result, shape=op.result.shape, slot=())]
            case "ring.new" | "ring.acquire" | "ring.commit" | "ring.wait" | "ring.release":
                return self._ring(op, args)
            case "tile.mma" if is_async(op):
                reads = (whole_access(op, arg, False) for arg in args if isinstance(arg, Pointer))
                self.events.append(Event(op, tuple(reads)))
                self.counts["wgmma"] += 1
                return [self.counts["wgmma"]]
            case "tile.mma_wait":
                self.events.append(Event(op))
                return args
            case _:
                return self._observe(op, args)
        return None

    def _launch(self, function: Op, blocks: int, arguments: list[Any]) -> None:
        launch, self.blocks = object(), max(blocks, int(self.trial == EMPTY_TRIAL))
        params = zip(function.region.params, arguments, strict=True)
        arguments = [given if p.is_scalar else given._replace(root=p, frame=p) for p, given in params]
        self.written = written_storage([function])
        for block in self.scout.blocks(function, arguments, self.blocks):
            self.block, self.events, self.counts, self.budget = block, [], Counter(), _MOST_OPS
            self.is_thorough, is_whole = True, True
            try:
                self.run(function.region, arguments)
            except _TooLong:
                is_whole = False
            is_thorough, branches = is_whole and self.is_thorough, frozenset(self.branches)
            self.traces.append(Trace(function, launch, self.events, is_whole, is_thorough, branches))
        self.events, self.blocks = [], 0

    def _ring(self, op: Op, args: list[Any]) -> list[Any] | None:
        self.events.append(Event(op))
        if op.name == "ring.new":
            self.counts[op, "ring.acquire"] = self.counts[op, "ring.wait"] = 0
            return [op]
        self.counts[args[0], op.name] += 1
        return [(self.counts[args[0], op.name] - 1) % args[0].attrs["stages"]] if op.results else None

    def _observe(self, op: Op, args: list[Any]) -> list[Any] | None:
        accesses = [
            each
            for each in self._accesses(op, args)
            if each.pointer.root.space == "shared" or storage(each.pointer.root) in self.written
        ]
        product = max((given for arg, given in zip(op.args, args, strict=True) if arg.is_tile), default=0)
        if accesses or product or op.name in SYNCHRONIZING:
            self.events.append(Event(op, tuple(accesses), product))
        if not (op.results and op.result.is_scalar):
            return None
        if self.trial.seed is None:
            return [_number(self.trial.number, op.result)]
        # One cell gives one value, so that two tests of it agree.
        self.counts[op] += 1
        place = sum(args[1:-1]) + len(op.args[0].name) if op.name == "tile.load" else self.counts[op]
        return [_number((place * (self.trial.seed + 1) + self.trial.seed) % 5, op.result)]

    @staticmethod
    def _accesses(op: Op, args: list[Any]) -> list[Access]:
        if op.name in WINDOW_OPS:
            return [window_access(op, args[0], tuple(args[1:-1]), not op.results)]
        if op.name in ("tile.gather", "tile.scatter"):
            return [Access(op, args[0], not op.results, None)]
        if op.name == "block.shuffle":
            return [whole_access(op, args[0], False)]
        if op.name in ("tile.cp_async", "tma.load", "tma.store"):
            is_store, origin = op.name == "tma.store", tuple(args[-len(args[1].shape) :])
            return [whole_access(op, args[0], not is_store), window_access(op, args[1], origin, is_store)]
        return []
