"""Runs one block's warp batches in a seeded order, and says why if they cannot finish."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Any

from tileexplore.sim.checked.faults import Fault, numbered
from tileexplore.sim.thread.batches import Shape
from tileexplore.sim.thread.intrinsics import barriers, clusters, tma, wgmma
from tileexplore.sim.thread.program import Program
from tileexplore.sim.thread.state import PAUSE, Block, Results, Run, Wait, WarpBatch

_TURNS_AFTER_UNINITIALIZED = 2000  # how long to look for the write that a read came too early for


Turns = Iterator[Mapping[WarpBatch, Wait] | None]


class Starter:
    """Makes the blocks of one launch."""

    def __init__(self, run: Run, shape: Shape, arguments: Sequence[Any]) -> None:
        self.program = Program(run.function, run.find_nan)
        self.by_warp = shape.by_warp
        self.arguments = arguments
        self.initial: dict[tuple[int, int], list[Any]] = {}

    def start(self, run: Run, ids: Sequence[int]) -> tuple[Block, dict[WarpBatch, Results]]:
        block = Block(run, ids)
        width = run.target.lanes if self.by_warp else block.clocks.threads
        for first in range(0, block.clocks.threads, width):
            batch = WarpBatch(block, first, width)
            if (first, width) not in self.initial:
                self.initial[first, width] = self.program.initial_values(batch, self.arguments)
            batch.values = list(self.initial[first, width])
            block.batches.append(batch)
            batch.home.batches.append(batch)
        return block, {batch: self.program.body.run(batch) for batch in block.batches}


def run_block(block: Block, tasks: Mapping[WarpBatch, Results], random: Random) -> Turns:
    """Pauses before each atomic and now and then, and gives the warps' waits if only a flag can end them."""
    try:
        yield from _interleave(block, tasks, random)
        barriers.check_registers(block)
        tma.check_finished(block)
        wgmma.check_finished(block)
        clusters.check_exits(block)
    except Fault as fault:
        # Anything else that follows an uninitialized read may be the poison's doing.
        if block.uninitialized is None or (fault.kind == "race" and fault.space == "shared"):
            raise
    if block.uninitialized is not None:
        raise block.uninitialized


def _interleave(block: Block, tasks: Mapping[WarpBatch, Results], random: Random) -> Turns:
    waits: dict[WarpBatch, Wait | None] = dict.fromkeys(tasks)
    turns, patience = 0, _TURNS_AFTER_UNINITIALIZED
    while waits and patience:
        if ready := [batch for batch, wait in waits.items() if wait is None or wait.ready()]:
            batch = random.choice(ready)
            try:
                waits[batch] = next(tasks[batch])
            except StopIteration:
                del waits[batch]
            if waits.get(batch) is PAUSE:
                yield None
        elif loading := [barrier for barrier in block.mbarriers if barrier.loads]:
            random.choice(loading).land()
        else:
            stuck = {batch: wait for batch, wait in waits.items() if wait}
            if block.uninitialized is not None or not any(wait.polls for wait in stuck.values()):
                raise _deadlock(block, stuck)
            yield stuck
        patience -= block.uninitialized is not None
        if (turns := turns + 1) % 64 == 0:
            yield None


def _deadlock(block: Block, waits: Mapping[WarpBatch, Wait]) -> Fault:
    alike: dict[tuple[object, int, str], list[WarpBatch]] = {}
    for batch, wait in waits.items():
        alike.setdefault((wait.op, batch.home.rank, wait.describe()), []).append(batch)
    parties = []
    for (_, _, action), (first, *others) in alike.items():
        company = f" (so too {numbered('warp', [batch.warp for batch in others])})" if others else ""
        parties.append(first.party(waits[first].op, action + company))
    is_cluster, finished = len(block.members) > 1, []
    for member in block.members:
        if warps := [batch.warp for batch in member.batches if batch not in waits]:
            finished.append(numbered("warp", warps) + f" of block {block.ids[member.rank]}" * is_cluster)
    advice = f"Already finished: {'; '.join(finished)}." if finished else ""
    if all(wait.op.name == "bar.sync" for wait in waits.values()):
        message = "divergent barrier: some threads wait at a barrier that the others never reach"
        return Fault(message, "divergence", parties, advice=advice)
    stuck = numbered("block", block.ids[: len(block.members)])
    return Fault(f"deadlock: no warp of {stuck} can go on", "deadlock", parties, advice=advice)
