"""Fusion's record as plain data and words: for the explorer, and to print."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from tileexplore.errors import Location
from tileexplore.passes.graph.fusion.decision import Attempt, Decision
from tileexplore.passes.graph.fusion.dependences import Edge
from tileexplore.passes.graph.fusion.plan import Action, Cost, groups, unfused
from tileexplore.passes.graph.fusion.record import Record


class NestReport(NamedTuple):
    loc: Location | None
    text: str  # "grid(m, n)", "range(n)", or the op of a statement
    reads: tuple[str, ...]
    writes: tuple[str, ...]


class EdgeReport(NamedTuple):
    source: int
    target: int
    kind: str
    tensor: str  # empty for a dependence through registers
    max_shared: int  # the loops that this dependence lets both share


class Apart(NamedTuple):
    first: int
    second: int
    shared: int  # loops that they share all the same
    reason: str


class Reused(NamedTuple):
    tensor: str
    load: Location | None
    source: Location | None
    is_forwarded: bool  # from a store, and not from another load


@dataclass(frozen=True)
class WindowReport:
    of_grids: bool
    nests: tuple[NestReport, ...]  # in the source's order; the other fields index these
    edges: tuple[EdgeReport, ...]
    groups: tuple[tuple[int, ...], ...]  # in the order in which they run
    cost: Cost
    unfused_cost: Cost
    condition: str  # under which these groups run; empty if always
    apart: tuple[Apart, ...]

    def __str__(self) -> str:
        lines = [f"{'grid' if self.of_grids else 'range'} loops:"]
        lines += [f"  {number}: {where(nest.loc)}, {nest.text}" for number, nest in enumerate(self.nests)]
        order = " ".join(str(list(group)) for group in self.groups)
        lines.append(f"  groups: {order}" + (f" if {self.condition}" if self.condition else ""))
        costs = zip(Cost._fields, self.unfused_cost, self.cost, strict=True)
        lines.append("  costs: " + ", ".join(f"{name} {before} -> {after}" for name, before, after in costs))
        for pair in self.apart:
            how = f"share only their first {pair.shared}" if pair.shared else "stay apart"
            lines.append(f"  {pair.first} and {pair.second} {how}: {pair.reason}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Report:
    windows: tuple[WindowReport, ...]
    reused: tuple[Reused, ...]

    def __str__(self) -> str:
        loads = (
            f"the load of {each.tensor} at {where(each.load)} takes the tile "
            f"{'stored' if each.is_forwarded else 'loaded'} at {where(each.source)}"
            for each in self.reused
        )
        return "\n".join([*map(str, self.windows), *loads]) or "no adjacent loops were considered"


def report(record: Record) -> Report:
    """Loops that the IR holds more than once, in the branches of a condition, are reported once."""
    windows = dict.fromkeys(map(_window, record.decisions))
    reused = dict.fromkeys(
        Reused(load.operand("tensor").name, load.loc, source.loc, not source.results)
        for load, source in record.reuses
    )
    return Report(tuple(windows), tuple(reused))


def where(loc: Location | None) -> str:
    """A line of a helper comes with the kernel's own line that calls it."""
    if loc is None:
        return "an unknown line"
    *inner, outer = loc.chain()
    return f"line {outer.line}" + (f" ({loc.function}, line {loc.line})" if inner else "")


def _window(decision: Decision) -> WindowReport:
    best, dependences = decision.versions[0], decision.limits.dependences
    edges = dict.fromkeys(_edge(edge) for edges in dependences.edges.values() for edge in edges)
    attempt = next(attempt for attempt in decision.attempts if attempt.plan is best.plan)
    return WindowReport(
        decision.window.of_grids,
        tuple(_nest(decision, position) for position in range(len(decision.window.nests))),
        tuple(edges),
        tuple(tuple(action.nest for action in group) for group in groups(best.plan.actions)),
        best.plan.cost,
        unfused(attempt.problem).cost,
        " and ".join(map(decision.describe, best.conditions)),
        tuple(_apart(decision, best.plan.actions)),
    )


def _nest(decision: Decision, position: int) -> NestReport:
    nest, limits = decision.window.nests[position], decision.limits
    loops = ", ".join(map(limits.loop_text, nest.loops))
    text = f"grid({loops})" if decision.window.of_grids else loops or nest.op.name.partition(".")[2]
    accesses = limits.dependences.accesses[position]
    reads, writes = (
        tuple(dict.fromkeys(each.box.tensor.name for each in accesses if each.writes == writing))
        for writing in (False, True)
    )
    return NestReport(nest.op.loc, text, reads, writes)


def _edge(edge: Edge) -> EdgeReport:
    names = dict.fromkeys(access.box.tensor.name for access in edge.accesses)
    return EdgeReport(edge.source, edge.target, edge.kind, "/".join(names), edge.max_shared)


def _apart(decision: Decision, actions: Sequence[Action]) -> Iterator[Apart]:
    nests = decision.window.nests
    place = {action.nest: at for at, action in enumerate(actions)}
    for a, b in combinations([position for position, nest in enumerate(nests) if nest.loops], 2):
        low, high = sorted((place[a], place[b]))
        shared = min(action.keep for action in actions[low + 1 : high + 1])
        if shared < max(len(nests[a].loops), len(nests[b].loops)):
            yield Apart(a, b, shared, _reason(decision, decision.attempts[-1], a, b, shared))


def _reason(decision: Decision, freest: Attempt, a: int, b: int, shared: int) -> str:
    limit, nodes = freest.limits[a, b], freest.problem.nodes
    if limit.depth <= shared:
        return limit.reason
    if not (nodes[a].needs | nodes[a].makes) & nodes[b].needs:
        no_tile = "they have no tile in common, so to fuse them would save no bytes"
        return limit.reason or no_tile
    follows = {a}
    for position in range(a + 1, b):
        if nodes[position].after & follows:
            follows.add(position)
    for between in sorted(follows & nodes[b].after - {a}):
        if min(freest.limits[a, between].depth, freest.limits[between, b].depth) <= shared:
            return (
                f"{where(decision.window.nests[between].op.loc)} must run between them, and cannot join both"
            )
    if freest.plan.searched != "all":
        return "the search ran out of its budget"
    return "another grouping saves as many bytes or more"
