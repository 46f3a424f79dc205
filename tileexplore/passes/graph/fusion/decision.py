"""Plans a window with more and more freedom, and keeps each plan that moves fewer bytes than the last.

A plan may count on what only a launch can tell: that two extents are equal, or that the axes which two
grids share give enough blocks. It then runs under that condition, and the plan before it runs otherwise.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import NamedTuple

from tileexplore.ir.core import Value
from tileexplore.passes.graph.fusion.boxes import Formulas
from tileexplore.passes.graph.fusion.dependences import Dependences
from tileexplore.passes.graph.fusion.discover import Window
from tileexplore.passes.graph.fusion.limits import ENOUGH_BLOCKS, Freedom, Limit, Limits
from tileexplore.passes.graph.fusion.plan import Plan, groups, plan
from tileexplore.passes.graph.fusion.problem import Problem, build_problem


@dataclass(frozen=True)
class Equal:
    first: Value
    second: Value


@dataclass(frozen=True)
class Plenty:
    """The shared axes give enough blocks, or no axis that a block would walk is longer than 1."""

    shared: tuple[Value, ...]
    walked: tuple[Value, ...]


class Version(NamedTuple):
    plan: Plan
    conditions: tuple[Equal | Plenty, ...]


class Attempt(NamedTuple):
    problem: Problem
    limits: dict[tuple[int, int], Limit]
    plan: Plan


class Decision:
    """Worked out when first asked for, which for a window with no candidates is by the explorer or never."""

    def __init__(self, window: Window, formulas: Formulas, forced: bool) -> None:
        self.window, self.formulas, self.forced = window, formulas, forced

    @cached_property
    def limits(self) -> Limits:
        return Limits(Dependences(self.window, self.formulas))

    @cached_property
    def attempts(self) -> list[Attempt]:
        freedoms = [Freedom(forced=self.forced)]
        positions = range(len(self.window.nests))
        loops = [[self.limits.key(p, Freedom(alike)) for p in positions] for alike in (False, True)]
        if len({key for keys in loops[0] for key in keys}) > len({key for keys in loops[1] for key in keys}):
            freedoms.append(Freedom(alike=True, forced=self.forced))
        if any(len(nest.loops) > 1 for nest in self.window.nests):
            freedoms.append(Freedom(alike=True, partial=True, forced=self.forced))
        attempts = []
        for freedom in freedoms:
            problem, limits = build_problem(self.limits, freedom)
            attempts.append(Attempt(problem, limits, plan(problem)))
        return attempts

    @cached_property
    def versions(self) -> list[Version]:
        """Best first. The first whose conditions hold runs, and the last has none."""
        found: list[Version] = []
        for attempt in self.attempts:
            if not found or self._saves_more(attempt):
                conditions = tuple(dict.fromkeys(self._conditions(attempt.plan)))
                reachable = [old for old in found if not set(conditions) <= set(old.conditions)]
                found = [Version(attempt.plan, conditions), *reachable]
        return found

    def _saves_more(self, attempt: Attempt) -> bool:
        earlier = self.attempts[: self.attempts.index(attempt)]
        return attempt.plan.fuses and all(attempt.plan.cost[:2] < other.plan.cost[:2] for other in earlier)

    def _conditions(self, chosen: Plan) -> Iterator[Equal | Plenty]:
        nests = self.window.nests
        for before, action in pairwise(chosen.actions):
            for one, other in zip(
                nests[before.nest].loops[: action.keep], nests[action.nest].loops, strict=False
            ):
                if one.stop != other.stop:
                    yield Equal(one.stop, other.stop)
        for group in groups(chosen.actions):
            if len(group) > 1 and not self.forced:
                depth = min(action.keep for action in group[1:])
                shared = nests[group[0].nest].loops[:depth]
                walked = [loop for a in group for loop in nests[a.nest].loops[depth:] if loop.iterations != 1]
                if walked and prod(loop.iterations or 0 for loop in shared) < ENOUGH_BLOCKS:
                    stops = dict.fromkeys(loop.stop for loop in walked)
                    yield Plenty(tuple(loop.stop for loop in shared), tuple(stops))

    def describe(self, condition: Equal | Plenty) -> str:
        text = self.limits.text
        if isinstance(condition, Equal):
            return f"{text(condition.first)} == {text(condition.second)}"
        enough = f"{' * '.join(text(extent) for extent in condition.shared)} >= {ENOUGH_BLOCKS}"
        return f"({enough} or {' and '.join(f'{text(extent)} <= 1' for extent in condition.walked)})"
