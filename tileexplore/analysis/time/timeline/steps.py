"""What each role of a launch's first block does, in order and with what it costs: the timeline's input."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from tileexplore.analysis.effects import COPIES, loads_from
from tileexplore.analysis.reports import Reports
from tileexplore.analysis.time.prices import (
    Counts,
    combines_along_axis,
    copy_cycles,
    count_op,
    op_cycles,
    shared_cycles,
    tensor_cycles,
)
from tileexplore.analysis.time.rates import MODEL_SMS, SCHEDULERS, Rates
from tileexplore.analysis.time.work import gathering
from tileexplore.analysis.walker import STAGE_STEPS, Walker, trip_count
from tileexplore.errors import Location
from tileexplore.ir.core import Op
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.host import MAX_BLOCKS
from tileexplore.ir.query.prune import controls
from tileexplore.passes.schedule.matrix import is_async

MOST_ITERATIONS = 64  # half from each end of a loop, so that the deepest ring still fills and empties
ASSUMED_ITERATIONS = 8  # of a loop whose length depends on data
_OUTER_ITERATIONS, _DEEPEST = 2, 3
_AS_THEY_ARE = ("tile.mma_wait", "tile.take_turn", "tile.pass_turn", "tile.barrier", "tile.wait")
_AMONG_BLOCKS = ("cluster.sum", "sync.wait", "sync.barrier")


@dataclass
class Step:
    """`name` is an op's, or "work", "fetch" (a plain load), "blocks", "wgmma" or "mma.sync"."""

    name: str
    tile: int  # which of the block's tiles
    locs: Counter[Location | None]  # with the cycles spent at each
    cycles: float = 0  # that its unit takes for the whole block, with nothing else to do
    words: list[str] = field(default_factory=list)  # the instructions, or the tile that is copied or made
    iteration: int | None = None  # that its stage is for, counted from the tile's first
    ring: Op | None = None
    pending: int = 0
    shared_cycles: float = 0  # of reading shared memory


class Steps(Walker):
    def __init__(self, analysis: Reports, function: Op, rates: Rates) -> None:
        super().__init__(analysis.module, 1, ASSUMED_ITERATIONS)
        self.analysis, self.function, self.rates = analysis, function, rates
        self.compute: list[Step] = []
        self.producer: list[Step] = []
        self.longest_cut = 0  # the iterations of the longest loop that was shortened
        self.is_guessed = False  # whether data decides a branch or a loop's length
        self._into, self._tile = self.compute, 0
        self._latest: Counter[str] = Counter()  # the iteration of the latest ring.acquire and ring.wait
        self._taken: Counter[tuple[Op, str]] = Counter()
        self.warps = function.attrs["warps"]
        self._counts = cache(lambda op: Counts(**dict(count_op(op, self.warps, self.defined_by))))
        self._priced = cache(self._price)
        self._gathering = gathering(function)
        self._ways = {
            analysis.op_at(site): r.wavefronts / r.ideal
            for r in analysis.banks
            if r.ideal
            for site in r.sites
        }
        self.blocks_per_sm = analysis.resident_blocks(function)
        self.ops_left = sys.maxsize  # every role must take the same iterations, however much it does in each
        self.start(analysis.arguments)

    def observe_arithmetic(self, op: Op) -> None:
        self._work(op)

    def observe_scalar(self, op: Op) -> None:
        if op in self._gathering:
            self._work(op)

    def execute(self, op: Op) -> Sequence[Any] | None:
        if op.name == "host.resident_blocks":
            return [MODEL_SMS * self.blocks_per_sm]
        if op.name != "tile.roles":
            return super().execute(op)
        for steps, region in zip((self.compute, self.producer), op.regions, strict=True):
            self._into = steps
            self._begin_tile(0)
            self.run(region)
        self._into = self.compute
        return None

    def _launch(self, op: Op) -> None:
        if op.attrs["function"] == self.function.attrs["name"] and not self.compute:
            self.blocks = min(self[op.operand("blocks")] or 0, MAX_BLOCKS)
            if self.blocks:
                depth, self.depth = self.depth, 0
                self.run(self.function.region, [self[arg] for arg in op.operands("arguments")])
                self.depth = depth

    def _branch(self, op: Op) -> list[Any] | None:
        """Both roles must go the same way, so an unknown condition is taken to hold."""
        condition = self[op.operand("condition")]
        self.is_guessed |= condition is None
        return self.run(op.regions[0 if condition is None or condition else 1])

    def _loop(self, op: Op) -> list[Any] | None:
        start, stop, step = (self[arg] for arg in controls(op))
        if None in (start, stop, step):
            # A loop whose first iterations were peeled off must still end where the producer's does.
            peeled = self._peeled(op)
            self.is_guessed, step = True, step or 1
            start = peeled * step if start is None else start
            stop = start + (ASSUMED_ITERATIONS - peeled) * step
            self.values.update(zip(controls(op), (start, stop, step), strict=True))
        count = trip_count(start, stop, step)
        iterations: Sequence[int] = range(count)
        if "persistent" in op.attrs:
            iterations = iterations[:_OUTER_ITERATIONS]
        elif count > (most := self._most_iterations(op)):
            iterations = [*iterations[: (most + 1) // 2], *iterations[count - most // 2 :]]
            self.longest_cut = max(self.longest_cut, count)
        carried = [self[arg] for arg in op.operands("initial")]
        for iteration in iterations:
            if "persistent" in op.attrs:
                self._begin_tile(iteration)
            with self._weighted(1, depth=1):
                carried = self.run(op.region, [start + iteration * step, *carried])
        return carried

    def _peeled(self, loop: Op) -> int:
        """The iterations that ran before it, by its rings' waits beyond those of earlier, whole loops."""
        rings = {op.operand("ring") for op in loop.region.ops if op.name == "ring.wait"}
        return max((self.ring_steps[ring, "ring.wait"] % ASSUMED_ITERATIONS for ring in rings), default=0)

    def _most_iterations(self, loop: Op) -> int:
        """A loop with ring steps gets the same in both roles, though the producer's holds less."""
        inner = [op for op in loop.walk() if op.name == "scf.for" and op is not loop]
        if any(map(_steps_a_ring, inner)) if _steps_a_ring(loop) else inner or self.depth > 1:
            return _OUTER_ITERATIONS if self.depth < _DEEPEST else 1
        return MOST_ITERATIONS

    def _begin_tile(self, number: int) -> None:
        self._tile = number
        self._latest.clear()
        self._taken.clear()

    def _add(self, name: str, op: Op, cycles: float = 0, *words: str, **more: Any) -> None:
        iteration = self._latest["ring.acquire" if name in (*COPIES, "ring.acquire") else "ring.wait"]
        self._into.append(
            Step(name, self._tile, Counter({op.loc: 1}), cycles, list(words), iteration, **more)
        )

    def observe(self, op: Op) -> None:
        if op.name.startswith("ring."):
            ring = self.defined_by[op.operand("ring")] if op.args else op
            if op.name in STAGE_STEPS:
                self._latest[op.name] = self._taken[ring, op.name]
                self._taken[ring, op.name] += 1
            self._add(op.name, op, ring=ring)
        elif op.name in COPIES:
            self._copy(op)
        elif op.name == "tile.mma":
            self._product(op)
        elif op.name in (*_AS_THEY_ARE, "tma.store_wait"):
            self._add(op.name, op, pending=op.attrs.get("pending", 0))
        elif op.name in _AMONG_BLOCKS:
            self._add("blocks", op)
        else:
            if loads_from(op, "global") and op not in self.analysis.run_ahead:
                cycles = copy_cycles(op, self._counts(op), self.rates)
                self._add("fetch", op, cycles, op.operand("tensor").name)
            self._work(op)

    def _copy(self, op: Op) -> None:
        is_fill = op.name == "tma.load" or op.attrs.get("ring")
        acquired = (step.ring for step in reversed(self._into) if step.name == "ring.acquire")
        cycles, name = copy_cycles(op, self._counts(op), self.rates), op.operand("tensor").name or "a tile"
        self._add(op.name, op, cycles, name, ring=next(acquired) if is_fill else None)
        self._work(op)

    def _product(self, op: Op) -> None:
        cycles, name = tensor_cycles(self._counts(op), self.rates), op.result.name or "dot"
        if is_async(op):
            return self._add(
                "wgmma", op, cycles, name, shared_cycles=shared_cycles(self._counts(op), self.rates)
            )
        # The steps of one dot are one bar, in which the loads of operands overlap the products.
        steps, reading = self._into, 0.0
        if steps and steps[-1].name == "work" and steps[-1].shared_cycles == steps[-1].cycles:
            reading = steps.pop().shared_cycles
        if not (steps and steps[-1].name == "mma.sync" and op.loc in steps[-1].locs):
            self._add("mma.sync", op, 0, name)
        steps[-1].cycles += cycles * max(SCHEDULERS / self.warps, 1)  # too few warps leave schedulers idle
        steps[-1].shared_cycles += reading
        return None

    def _work(self, op: Op) -> None:
        """Ops that wait for nothing join the step before."""
        cycles, word = self._priced(op)
        if not cycles:
            return
        if not self._into or self._into[-1].name != "work":
            self._into.append(Step("work", self._tile, Counter()))
        step = self._into[-1]
        step.cycles += cycles
        step.shared_cycles += cycles if loads_from(op, "shared") else 0
        step.locs[op.loc] += round(cycles)
        if word and word not in step.words:
            step.words.append(word)

    def _price(self, op: Op) -> tuple[float, str | None]:
        if op in self._gathering:
            return self._gathering[op] * self.rates.dependence, _word(op)
        return op_cycles(op, self._counts(op), self.warps, self._ways.get(op, 1), self.rates), _word(op)


def _steps_a_ring(loop: Op) -> bool:
    return any(op.name.startswith("ring.") for op in loop.walk())


def _word(op: Op) -> str | None:
    """What a bar of work is called by: its instructions, but for plain arithmetic."""
    if combines_along_axis(op):
        return {"add": "sum"}.get(op.attrs["combine"], str(op.attrs["combine"]))
    if op.name in ELEMENTWISE:
        return op.name.partition(".")[2] if op.name.startswith("math.") or op.name == "arith.cast" else None
    for instruction in ("ldmatrix", "stmatrix", "cp.async"):
        if str(op.attrs.get("instruction")).startswith(instruction):
            return instruction
    return op.name.partition(".")[2]
