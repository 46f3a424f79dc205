"""Predicts what a kernel does across its mesh, by a discrete-event model of its Schedule IR.

Every block of every rank runs its scalar code, and none of its data. docs/distributed-views.md lists what is
assumed.
"""

from __future__ import annotations

import gc

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.mesh.collectives import Collectives
from tileexplore.analysis.mesh.deadlock import explain_deadlock
from tileexplore.analysis.mesh.engine import Engine
from tileexplore.analysis.mesh.flags import Flags
from tileexplore.analysis.mesh.trace import Trace
from tileexplore.analysis.mesh.transfers import Transfers
from tileexplore.analysis.time.rates import RATES, Rates
from tileexplore.hardware.links import Links


def predict(analysis: Analysis, own_rank: int | None, links: Links, rates: Rates = RATES) -> Trace:
    """`own_rank` is the place of that hidden parameter, if the kernel has it."""
    collects = gc.isenabled()
    gc.disable()  # the run keeps a tuple for each step, and searching them for cycles takes half its time
    try:
        return _run(Engine(analysis, own_rank, links, rates))
    finally:
        if collects:
            gc.enable()


def _run(engine: Engine) -> Trace:
    flags, collectives, trace = Flags(engine), Collectives(engine), engine.trace
    for part in (flags, collectives, Transfers(engine, flags)):
        engine.handlers.update(part.handlers())
    for rank in engine.ranks:
        engine.next_launch(0.0, rank)
    engine.drain()
    # A guess may have left out the very signal, so that proves no deadlock.
    while flags.are_guessed() and flags.force_waits("this wait is taken to end, though no signal is seen"):
        engine.drain()
    trace.alone = max(rank.alone for rank in engine.ranks)
    if any(rank.site for rank in engine.ranks):
        explain_deadlock(engine, flags, collectives)
    return trace
