"""Step 2: states a window as plain numbers, so that the planner need know nothing of the IR.

A *resident* is a tile that a nest has on hand: one that it stores, or one that it has read. It lives in
the open loop at its `depth`, and a later nest that shares this loop has it for nothing.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from tileexplore.passes.graph.fusion.dependences import Access
from tileexplore.passes.graph.fusion.limits import Freedom, Limit, Limits


class Resident(NamedTuple):
    depth: int
    bytes: (
        int  # over all iterations of the loops down to its depth; an extent that is not constant counts as 1
    )
    is_written: bool  # a nest of the window stores it, so to fetch it is a write cut and not a shared read


class Node(NamedTuple):
    """A nest. The last three are sets of residents."""

    depth: int
    after: frozenset[int]  # the nests that must come before it
    needs: frozenset[int]
    evicts: frozenset[int]
    makes: frozenset[int]


@dataclass(frozen=True)
class Problem:
    nodes: tuple[Node, ...]
    residents: tuple[Resident, ...]
    max_shared: tuple[tuple[int, ...], ...]  # for each two nests, the leading loops that they may share
    partial: bool  # a nest may share some of its loops; otherwise all or none


def build_problem(limits: Limits, freedom: Freedom) -> tuple[Problem, dict[tuple[int, int], Limit]]:
    """The problem, and the limit on each pair of nests with its reason."""
    dependences, nests = limits.dependences, limits.window.nests
    positions = range(len(nests))
    keys = {position: limits.key(position, freedom) for position in positions}
    pairs = {pair: limits.between(*pair, keys, freedom) for pair in dependences.edges}
    numbers: dict[Hashable, int] = {}
    residents: list[Resident] = []
    reads: list[Access] = []  # one that fetches each resident
    needs: list[set[int]] = [set() for _ in nests]
    makes: list[set[int]] = [set() for _ in nests]

    def need(read: Access, depth: int, size: int, write: Access | None = None) -> int:
        # A load that is shared must give the same tile, in the same place: registers or a dot's ring.
        form = None if write else (read.op.attrs.get("axes", read), read.feeds_dots)
        number = numbers.setdefault((write, read.box, form, depth, keys[read.nest][:depth]), len(numbers))
        if number == len(residents):
            iterations = prod(loop.iterations or 1 for loop in nests[read.nest].loops[:depth])
            residents.append(Resident(depth, size * iterations, write is not None))
            reads.append(read)
        needs[read.nest].add(number)
        return number

    flows = [edge for edges in dependences.edges.values() for edge in edges if edge.weight]
    for edge in flows:
        write, read = edge.accesses
        number = need(read, edge.rho, edge.weight, write)
        if pairs[edge.source, edge.target].depth >= edge.rho:
            makes[edge.source].add(number)
    fed = {edge.accesses[1] for edge in flows}
    for nest, accesses in zip(nests, dependences.accesses, strict=True):
        for read in accesses:
            if not read.writes and read not in fed:
                need(read, read.home or max(min(len(nest.loops), len(read.box.extents)), 1), read.bytes)

    def node(position: int) -> Node:
        writes = [access for access in dependences.accesses[position] if access.writes]
        evicts = (
            number
            for number, read in enumerate(reads)
            if any(dependences.shared_depth(write, read) is not None for write in writes)
        )
        after = frozenset(earlier for earlier in range(position) if dependences.edges[earlier, position])
        depth = len(nests[position].loops)
        return Node(depth, after, frozenset(needs[position]), frozenset(evicts), frozenset(makes[position]))

    max_shared = tuple(
        tuple(0 if a == b else pairs[min(a, b), max(a, b)].depth for b in positions) for a in positions
    )
    return Problem(tuple(map(node, positions)), tuple(residents), max_shared, freedom.partial), pairs
