"""Step 3: finds the cheapest order of a window's nests, and the loops that each shares with the one before.

A state is the nests placed so far, a stack of open loops (*shells*), and the residents in those. An
action closes shells down to `keep`, opens the nest's own loops down to `open`, and places it there.

This is a dynamic programme over those states. It takes them cheapest first, counting the bytes that must
still be fetched, so most are never reached. Sets are bit masks, since the budget is tens of milliseconds.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from operator import and_
from typing import Literal, NamedTuple

from tileexplore.passes.graph.fusion.problem import Problem

# States that one search may make. A count and not a clock, so that a kernel always compiles the same way.
STATE_BUDGET = 1500
ALWAYS_EXACT = 6  # a window of up to this many nests is searched to the end


class Cost(NamedTuple):
    """Compared in this order. The first three are bytes."""

    write_cut: int = 0  # stored by one nest and loaded again by another
    shared_read: int = 0  # loaded, and stored by no nest before
    live_range: int = 0  # held for a later nest, summed over the nests that pass meanwhile
    reorder: int = 0  # pairs of nests that change places


class Action(NamedTuple):
    nest: int
    keep: int
    open: int


class Plan(NamedTuple):
    actions: tuple[Action, ...]
    cost: Cost
    # What the budget allowed: every order, the source's order only, or no search at all.
    searched: Literal["all", "source order", "nothing"] = "all"

    @property
    def fuses(self) -> bool:
        return any(action.keep for action in self.actions)


class _State(NamedTuple):
    placed: int
    shells: tuple[int, ...]  # for each, the nests that may still join it
    residents: int


def groups(actions: Sequence[Action], depth: int = 0) -> list[list[Action]]:
    """The runs of nests that share more than `depth` loops."""
    found: list[list[Action]] = []
    for action in actions:
        if not found or action.keep <= depth:
            found.append([])
        found[-1].append(action)
    return found


def plan(problem: Problem, budget: int = STATE_BUDGET) -> Plan:
    """Of equally cheap plans, the one whose actions come first."""
    search = _Search(problem)
    if found := search.run(None if len(problem.nodes) <= ALWAYS_EXACT else budget, in_order=False):
        return found
    if found := search.run(budget, in_order=True):
        return found._replace(searched="source order")
    return unfused(problem)._replace(searched="nothing")


def unfused(problem: Problem) -> Plan:
    needed = [problem.residents[number] for node in problem.nodes for number in node.needs]
    cut = sum(resident.bytes for resident in needed if resident.is_written)
    actions = tuple(Action(nest, 0, 0) for nest in range(len(problem.nodes)))
    return Plan(actions, Cost(cut, sum(resident.bytes for resident in needed) - cut))


def _mask(members: Iterable[int]) -> int:
    return sum(1 << member for member in members)


class _Search:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        nodes, residents = problem.nodes, problem.residents
        self.after, self.needs, self.evicts, self.makes = (
            [_mask(getattr(node, field)) for node in nodes] for field in ("after", "needs", "evicts", "makes")
        )
        depths = range(max(node.depth for node in nodes) + 1)
        self.down_to = [_mask(n for n, r in enumerate(residents) if r.depth <= depth) for depth in depths]
        self.partners = [
            [_mask(other for other, most in enumerate(row) if most > depth) for depth in range(node.depth)]
            for node, row in zip(nodes, problem.max_shared, strict=True)
        ]
        self.bytes, self.unmade, self.wanted = cache(self._bytes), cache(self._unmade), cache(self._wanted)

    def _bytes(self, residents: int) -> tuple[int, int]:
        """Of those that the window writes, and of the others."""
        totals = [0, 0]
        while residents:
            number = residents.bit_length() - 1
            resident = self.problem.residents[number]
            totals[not resident.is_written] += resident.bytes
            residents ^= 1 << number
        return totals[0], totals[1]

    def _unmade(self, placed: int) -> int:
        """The residents that the other nests need, and that none of them makes."""
        needed = made = 0
        for nest in range(len(self.needs)):
            if not placed >> nest & 1:
                needed, made = needed | self.needs[nest], made | self.makes[nest]
        return needed & ~made

    def _wanted(self, shells: tuple[int, ...]) -> int:
        """The residents that some nest may yet take from their shell. No other is worth holding."""
        wanted = 0
        for depth, joiners in enumerate(accumulate(shells, and_)):
            for nest, needs in enumerate(self.needs):
                if joiners >> nest & 1:
                    wanted |= needs & self.down_to[depth + 1] & ~self.down_to[depth]
        return wanted

    def run(self, budget: int | None, in_order: bool) -> Plan | None:
        everything, made = (1 << len(self.needs)) - 1, 0
        nothing = (0, 0, 0, 0)
        queue: list[tuple[tuple[int, ...], tuple[Action, ...], tuple[int, ...], _State]]
        queue = [(nothing, (), nothing, _State(0, (), 0))]
        solved: set[_State] = set()
        while budget is None or made <= budget:
            _, actions, (cut, read, live, moved), state = heapq.heappop(queue)
            if state.placed == everything:
                return Plan(actions, Cost(cut, read, live, moved))
            if state in solved:
                continue
            solved.add(state)
            for action, step, following in self.moves(state, in_order):
                made += 1
                if following not in solved:
                    cost = (cut + step[0], read + step[1], live + step[2], moved + step[3])
                    to_cut, to_read = self.bytes(self.unmade(following.placed) & ~following.residents)
                    at_least = (cost[0] + to_cut, cost[1] + to_read, cost[2], cost[3])
                    heapq.heappush(queue, (at_least, (*actions, action), cost, following))
        return None

    def moves(self, state: _State, in_order: bool) -> Iterator[tuple[Action, tuple[int, ...], _State]]:
        skipped = 0
        for nest, node in enumerate(self.problem.nodes):
            bit = 1 << nest
            if state.placed & bit:
                continue
            if not self.after[nest] & ~state.placed:
                placed = state.placed | bit
                depths = range(node.depth + 1) if self.problem.partial else sorted({0, node.depth})
                own = [partners & ~placed for partners in self.partners[nest]]
                for keep in depths:
                    if keep > len(state.shells) or (
                        keep and not all(shell & bit for shell in state.shells[:keep])
                    ):
                        break
                    on_hand = state.residents & self.down_to[keep]
                    fetched = self.bytes(self.needs[nest] & ~on_hand)
                    on_hand = (on_hand | self.needs[nest]) & ~self.evicts[nest] | self.makes[nest]
                    shells = (*(a & b for a, b in zip(state.shells[:keep], own, strict=False)), *own[keep:])
                    for open in depths:
                        # To open a shell that no nest can join changes no cost.
                        if open == keep or (open > keep and shells[open - 1]):
                            held = on_hand & self.wanted(shells[:open])
                            step = (*fetched, sum(self.bytes(held)), skipped)
                            yield Action(nest, keep, open), step, _State(placed, shells[:open], held)
            if in_order:
                return
            skipped += 1
