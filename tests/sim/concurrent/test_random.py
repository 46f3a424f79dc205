"""Random programs over ranks, calls and blocks, judged by plain reachability in a graph of their steps."""

from itertools import combinations
from random import Random
from typing import NamedTuple

import pytest

from tests.sim.concurrent.signals import on_ranks
from tileexplore.sim.checked.faults import Fault

RANKS, CALLS, BLOCKS = 2, 2, 2


class Step(NamedTuple):
    rank: int
    call: int
    block: int
    kind: str
    cell: int  # of data or flags; each flag is used once
    on: int
    order: str = ""
    scope: str = ""


def program(random):
    """Listed in an order in which it can run. Mostly each block hands on to the next."""
    steps, calls, here = [], [0] * RANKS, (0, 0, 0)
    for flag in range(4):
        steps.append(Step(*here, random.choice(["get", "put"]), 0, 0))
        rank = random.randrange(RANKS)
        calls[rank] = max(calls[rank], random.random() < 0.3)
        there = (rank, int(calls[rank]), random.randrange(BLOCKS))
        for who, kind, order in ((here, "signal", "release"), (there, "wait", "acquire")):
            order, scope = (
                random.choices([order, "relaxed"], [9, 1]),
                random.choices(["system", "gpu"], [4, 1]),
            )
            steps.append(Step(*who, kind, flag, rank, *order, *scope))
        here = there
    return steps


def has_race(steps):
    before = []
    for late in steps:
        direct = [n for n, early in enumerate(steps[: len(before)]) if orders(early, late)]
        before.append(set(direct).union(*(before[n] for n in direct)))
    accesses = [n for n, step in enumerate(steps) if step.kind in ("get", "put")]
    pairs = combinations(accesses, 2)
    return any("put" in (steps[a].kind, steps[b].kind) and a not in before[b] for a, b in pairs)


def orders(early, late):
    if early[:3] == late[:3] or (early.rank == late.rank and early.call < late.call):
        return True
    is_pair = (early.order, late.order, early.cell) == ("release", "acquire", late.cell)
    return is_pair and (early.rank == late.rank or early.scope == late.scope == "system")


@pytest.mark.parametrize("seed", range(16))
def test_a_fault_is_reported_exactly_when_two_accesses_are_unordered(seed):
    steps = program(Random(seed))

    def main(rank):
        for call in range(CALLS):
            with rank.call(BLOCKS) as k:
                for step in (step for step in steps if step[:2] == (rank.rank, call)):
                    with k.in_block(step.block):
                        if step.kind == "signal":
                            k.signal("flags", step.cell, on=step.on, order=step.order, scope=step.scope)
                        elif step.kind == "wait":
                            k.wait("flags", step.cell, order=step.order, scope=step.scope)
                        else:
                            getattr(k, step.kind)("data", k.tid, *[1] * (step.kind == "put"), on=step.on)

    if has_race(steps):
        with pytest.raises(Fault, match="missing fence for data"):
            on_ranks(RANKS, main, seed)
    else:
        on_ranks(RANKS, main, seed)
