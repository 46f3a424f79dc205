"""Runs one block's gangs in a seeded order, and says why if they cannot finish."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from random import Random

from tileexplore.sim.control import Results
from tileexplore.sim.faults import Fault, numbered
from tileexplore.sim.intrinsics import barriers, clusters, tma, wgmma
from tileexplore.sim.state import Block, Gang, Wait

_TURNS_AFTER_UNINITIALIZED = 2000  # how long to look for the write that a read came too early for


def run_block(
    block: Block, tasks: Mapping[Gang, Results], random: Random, pulse: Callable[[], object]
) -> None:
    """`pulse` is called now and then, for the progress bar."""
    try:
        _interleave(block, tasks, random, pulse)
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


def _interleave(
    block: Block, tasks: Mapping[Gang, Results], random: Random, pulse: Callable[[], object]
) -> None:
    waits: dict[Gang, Wait | None] = dict.fromkeys(tasks)
    turns, patience = 0, _TURNS_AFTER_UNINITIALIZED
    while waits and patience:
        if ready := [gang for gang, wait in waits.items() if wait is None or wait.ready()]:
            gang = random.choice(ready)
            try:
                waits[gang] = next(tasks[gang])
            except StopIteration:
                del waits[gang]
        elif loading := [barrier for barrier in block.mbarriers if barrier.loads]:
            random.choice(loading).land()
        else:
            raise _deadlock(block, {gang: wait for gang, wait in waits.items() if wait})
        patience -= block.uninitialized is not None
        if (turns := turns + 1) % 64 == 0:
            pulse()


def _deadlock(block: Block, waits: Mapping[Gang, Wait]) -> Fault:
    alike: dict[tuple[object, int, str], list[Gang]] = {}
    for gang, wait in waits.items():
        alike.setdefault((wait.op, gang.home.rank, wait.describe()), []).append(gang)
    parties = []
    for (_, _, action), (first, *others) in alike.items():
        company = f" (so too {numbered('warp', [gang.warp for gang in others])})" if others else ""
        parties.append(first.party(waits[first].op, action + company))
    is_cluster, finished = len(block.members) > 1, []
    for member in block.members:
        if warps := [gang.warp for gang in member.gangs if gang not in waits]:
            finished.append(numbered("warp", warps) + f" of block {block.ids[member.rank]}" * is_cluster)
    advice = f"Already finished: {'; '.join(finished)}." if finished else ""
    if all(wait.op.name == "bar.sync" for wait in waits.values()):
        message = "divergent barrier: some threads wait at a barrier that the others never reach"
        return Fault(message, "divergence", parties, advice=advice)
    stuck = numbered("block", block.ids[: len(block.members)])
    return Fault(f"deadlock: no warp of {stuck} can go on", "deadlock", parties, advice=advice)
