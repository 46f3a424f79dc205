"""What each role of a launch's first block does, in order and with what it costs: the timeline's input."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.time.rates import MODEL_SMS, SCHEDULERS, WARP_SIZE, WAVEFRONT_BYTES, Rates
from tileexplore.analysis.time.work import work_of_op
from tileexplore.analysis.walker import STAGE_STEPS, Walker, trip_count
from tileexplore.errors import Location
from tileexplore.ir.core import Op
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.host import MAX_BLOCKS
from tileexplore.ir.query.memory import tile_bytes
from tileexplore.linear.digits import REG
from tileexplore.passes.schedule.matrix import is_async

MOST_ITERATIONS = 64  # half from each end of a loop, so that the deepest ring still fills and empties
ASSUMED_ITERATIONS = 8  # of a loop whose length depends on data
_OUTER_TURNS, _DEEPEST = 2, 3
_COPIES = ("tma.load", "tma.store", "tile.cp_async")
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
    iteration: int | None = None  # that its slot is for, counted from the tile's first
    ring: Op | None = None
    pending: int = 0
    shared_cycles: float = 0  # of reading shared memory


class Steps(Walker):
    def __init__(self, analysis: Analysis, function: Op, rates: Rates) -> None:
        super().__init__(analysis.module, 1, ASSUMED_ITERATIONS)
        self.analysis, self.function, self.rates = analysis, function, rates
        self.compute: list[Step] = []
        self.producer: list[Step] = []
        self.longest_cut = 0  # the turns of the longest loop that was shortened
        self.is_guessed = False  # whether data decides a branch or a loop's length
        self._into, self._tile = self.compute, 0
        self._latest: Counter[str] = Counter()  # the turn of the latest ring.acquire and ring.wait
        self._taken: Counter[tuple[Op, str]] = Counter()
        self._cost = cache(lambda op: Counter(dict(work_of_op(op, function.attrs["warps"], analysis))))
        self._priced = cache(self._price)
        self._ways = {
            analysis.op_at(site): r.wavefronts / r.ideal
            for r in analysis.banks
            if r.ideal
            for site in r.sites
        }
        self.blocks_per_sm = analysis.resident_blocks(function)
        self.ops_left = sys.maxsize  # every role must take the same turns, however much it does in each
        self.start(analysis.arguments)

    def observe_arithmetic(self, op: Op) -> None:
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
            self.blocks = min(self[op.args[0]] or 0, MAX_BLOCKS)
            if self.blocks:
                depth, self.depth = self.depth, 0
                self.run(self.function.region, [self[arg] for arg in op.args[1:]])
                self.depth = depth

    def _branch(self, op: Op) -> list[Any] | None:
        """Both roles must go the same way, so an unknown condition is taken to hold."""
        condition = self[op.args[0]]
        self.is_guessed |= condition is None
        return self.run(op.regions[0 if condition is None or condition else 1])

    def _loop(self, op: Op) -> list[Any] | None:
        start, stop, step = (self[arg] for arg in op.args[:3])
        if None in (start, stop, step):
            self.is_guessed, start, step = True, start or 0, step or 1
            stop = start + ASSUMED_ITERATIONS * step
            self.values.update(zip(op.args, (start, stop, step), strict=False))
        count = trip_count(start, stop, step)
        turns: Sequence[int] = range(count)
        if "persistent" in op.attrs:
            turns = turns[:_OUTER_TURNS]
        elif count > (most := self._most_iterations(op)):
            turns = [*turns[: (most + 1) // 2], *turns[count - most // 2 :]]
            self.longest_cut = max(self.longest_cut, count)
        carried = [self[arg] for arg in op.args[3:]]
        for turn in turns:
            if "persistent" in op.attrs:
                self._begin_tile(turn)
            with self._weighted(1, depth=1):
                carried = self.run(op.region, [start + turn * step, *carried])
        return carried

    def _most_iterations(self, loop: Op) -> int:
        """A loop with ring steps gets the same in both roles, though the producer's holds less."""
        inner = [op for op in loop.walk() if op.name == "scf.for" and op is not loop]
        if any(map(_steps_a_ring, inner)) if _steps_a_ring(loop) else inner or self.depth > 1:
            return _OUTER_TURNS if self.depth < _DEEPEST else 1
        return MOST_ITERATIONS

    def _begin_tile(self, number: int) -> None:
        self._tile = number
        self._latest.clear()
        self._taken.clear()

    def _add(self, name: str, op: Op, cycles: float = 0, *words: str, **more: Any) -> None:
        turn = self._latest["ring.acquire" if name in (*_COPIES, "ring.acquire") else "ring.wait"]
        self._into.append(Step(name, self._tile, Counter({op.loc: 1}), cycles, list(words), turn, **more))

    def observe(self, op: Op) -> None:
        if op.name.startswith("ring."):
            ring = self.defined_by[op.args[0]] if op.args else op
            if op.name in STAGE_STEPS:
                self._latest[op.name] = self._taken[ring, op.name]
                self._taken[ring, op.name] += 1
            self._add(op.name, op, ring=ring)
        elif op.name in _COPIES:
            self._copy(op)
        elif op.name == "tile.mma":
            self._product(op)
        elif op.name in (*_AS_THEY_ARE, "tma.store_wait"):
            self._add(op.name, op, pending=op.attrs.get("pending", 0))
        elif op.name in _AMONG_BLOCKS:
            self._add("blocks", op)
        else:
            if op.name in ("tile.load", "tile.gather") and op.args[0].is_global:
                self._add("fetch", op, tile_bytes(op.result) / self.rates.bytes_per_cycle, op.args[0].name)
            self._work(op)

    def _copy(self, op: Op) -> None:
        cycles = tile_bytes(op.args[0]) / self.rates.bytes_per_cycle
        cycles = max(cycles, self._cost(op)["copied_rows"] * self.rates.copied_row)
        is_fill = op.name == "tma.load" or op.attrs.get("ring")
        acquired = (step.ring for step in reversed(self._into) if step.name == "ring.acquire")
        self._add(op.name, op, cycles, op.args[1].name or "a tile", ring=next(acquired) if is_fill else None)
        self._work(op)

    def _product(self, op: Op) -> None:
        cost, name = self._cost(op), op.result.name or "dot"
        if is_async(op):
            reading = cost["operand_bytes"] / WAVEFRONT_BYTES * self.rates.operand_wavefront
            cycles = cost["wgmma_flops"] / self.rates.wgmma_flops_per_cycle
            return self._add("wgmma", op, cycles, name, shared_cycles=reading)
        # The steps of one dot are one bar, in which the loads of operands overlap the products.
        steps, reading = self._into, 0.0
        if steps and steps[-1].name == "work" and steps[-1].shared_cycles == steps[-1].cycles:
            reading = steps.pop().shared_cycles
        if not (steps and steps[-1].name == "mma.sync" and op.loc in steps[-1].locs):
            self._add("mma.sync", op, 0, name)
        idle_schedulers = max(SCHEDULERS / self.function.attrs["warps"], 1)
        steps[-1].cycles += cost["mma_flops"] / self.rates.mma_flops_per_cycle * idle_schedulers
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
        step.shared_cycles += cycles if op.name == "tile.load" and op.args[0].space == "shared" else 0
        step.locs[op.loc] += round(cycles)
        if word and word not in step.words:
            step.words.append(word)

    def _price(self, op: Op) -> tuple[float, str | None]:
        """A scheduler issues one instruction a cycle."""
        cost, rates, warps = self._cost(op), self.rates, self.function.attrs["warps"]
        if op.name in ("tile.load", "tile.store") and op.args[0].space == "shared":
            tile = op.result if op.results else op.args[-1]
            held = tile.layout.size(REG) if tile.is_tile else 1
            wavefronts = held * tile.dtype.itemsize * WARP_SIZE * warps / WAVEFRONT_BYTES
            return wavefronts * self._ways.get(op, 1) * rates.wavefront, _word(op)
        issued = (
            cost["instructions"]
            + cost["fma_flops"] / (2 * WARP_SIZE)
            + cost["special_instructions"] * rates.special_instruction
            + cost["global_instructions"] * rates.global_instruction
        )
        storing = tile_bytes(op.args[-1]) * rates.stored_byte if op.name == "tile.store" else 0
        return max(issued / min(warps, SCHEDULERS), storing), _word(op)


def _steps_a_ring(loop: Op) -> bool:
    return any(op.name.startswith("ring.") for op in loop.walk())


def _word(op: Op) -> str | None:
    """What a bar of work is called by: its instructions, but for plain arithmetic."""
    if op.name.endswith((".reduce", ".scan")):
        return {"add": "sum"}.get(op.attrs["combine"], str(op.attrs["combine"]))
    if op.name in ELEMENTWISE:
        return op.name.partition(".")[2] if op.name.startswith("math.") or op.name == "arith.cast" else None
    for instruction in ("ldmatrix", "stmatrix", "cp.async"):
        if str(op.attrs.get("instruction")).startswith(instruction):
            return instruction
    return op.name.partition(".")[2]
