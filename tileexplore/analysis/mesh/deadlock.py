"""When the mesh model runs out of events before the kernel ends: who is stuck, and waiting for whom."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from tileexplore.analysis.mesh.collectives import Collectives
from tileexplore.analysis.mesh.engine import Engine
from tileexplore.analysis.mesh.flags import Flags
from tileexplore.analysis.mesh.trace import Stuck, Trace
from tileexplore.errors import ArgumentError


def explain_deadlock(engine: Engine, flags: Flags, collectives: Collectives) -> None:
    """Fills in the trace's `stuck`. To learn who is awaited, it lets the waits end and sees who signals."""
    trace, found, everyone = engine.trace, dict[Any, Stuck](), set(range(engine.size))
    trace.seconds = max(trace.seconds, engine.now)
    for key, flag in flags.at.items():
        flag.senders.clear()
        for (_, wanted), waiters in flag.waiting.items():
            for block, site, since, _ in waiters:
                new = Stuck(block.rank.number, site.number, since, 0, flag.senders, key, wanted, flag.value)
                found.setdefault((new.rank, new.site, key, wanted), new).blocks += block.weight
    for rank in engine.ranks:
        if rank.site is None:
            continue
        engine.record_launch(trace.seconds, rank)
        for block, since, site in rank.at_barrier:
            arrived = collectives.arrived[None]
            absent = everyone - set(arrived) if rank.number in arrived else {rank.number}
            new = Stuck(rank.number, site.number, since, 0, absent)
            found.setdefault((rank.number, site.number), new).blocks += block.weight
        if rank.site.kind == "collective":
            arrived = collectives.arrived[rank.site]
            absent = everyone - set(arrived)
            found[rank.number] = Stuck(rank.number, rank.site.number, arrived[rank.number], 1, absent)
    trace.stuck = sorted(found.values(), key=lambda stuck: (stuck.rank, stuck.since))
    # What follows a deadlock never runs, so neither its times nor its faults are kept.
    engine.trace = Trace(trace.ranks, trace.sites, trace.shapes)
    with suppress(ArgumentError):
        while flags.force_waits(""):
            engine.drain()
