"""Drops what nothing needs: ops, and the values that loops and branches carry."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace

from tileexplore.ir.core import Op, Region, Value, walk
from tileexplore.ir.ops import OPS

_CONTROL = ("scf.for", "scf.if", "scf.while")


def has_effect(op: Op) -> bool:
    return not OPS[op.name].removable and op.name != "tile.shared.alloc"


def prune(ops: Sequence[Op], is_root: Callable[[Op], bool] = has_effect) -> list[Op]:
    """The backward slice of the root ops, with the control flow around it."""
    needs: dict[Value | Op, list[Value | Op]] = {}
    roots: list[Value | Op] = []
    _link(ops, None, needs, roots, is_root)
    for value, group in value_flows(ops).items():
        needs.setdefault(value, []).extend(group)
    live = set(roots)
    while roots:
        for needed in needs.get(roots.pop(), ()):
            if needed not in live:
                live.add(needed)
                roots.append(needed)
    return _keep(ops, live)


def controls(op: Op) -> Sequence[Value]:
    """The values that decide whether and how often an op's regions run."""
    if op.name == "scf.while":
        return op.regions[0].yielded
    return op.operands("start", "stop", "step") if op.name == "scf.for" else op.args


def carried_groups(op: Op) -> list[tuple[Value, ...]]:
    """For each result of a control op: the result, and every value that stands in its place."""
    count = len(op.results)
    if not count:
        return []
    columns = [op.results, *(r.yielded for r in op.regions[op.name == "scf.while" :])]
    if op.name != "scf.if":
        columns += [op.args[-count:], *(region.params[-count:] for region in op.regions)]
    return list(zip(*columns, strict=True))


def value_flows(ops: Iterable[Op]) -> dict[Value, Sequence[Value]]:
    """The group of each result and each carried parameter, at any depth."""
    flows: dict[Value, Sequence[Value]] = {}
    for op in walk(ops):
        if op.name in _CONTROL:
            for place, group in enumerate(carried_groups(op), -len(op.results)):
                params = (region.params[place] for region in op.regions if region.params)
                flows.update(dict.fromkeys((op.results[place], *params), group))
    return flows


def without_dead_results(op: Op, live: Container[object]) -> Op:
    """A control op that carries only its live results."""
    flags = [result in live for result in op.results]
    if all(flags):
        return op

    def select(values: Sequence[Value]) -> tuple[Value, ...]:
        kept = [True] * (len(values) - len(flags)) + flags  # the carried values come last
        return tuple(value for value, flag in zip(values, kept, strict=True) if flag)

    def thinned(region: Region) -> Region:
        ops, is_test = region.ops, op.name == "scf.while" and region is op.regions[0]
        if not is_test:
            ops = (*region.body, replace(ops[-1], args=select(region.yielded))) if any(flags) else region.body
        return Region(region.params and select(region.params), ops)

    args = op.args if op.name == "scf.if" else select(op.args)
    return replace(op, args=args, results=select(op.results), regions=tuple(map(thinned, op.regions)))


def _link(
    ops: Iterable[Op],
    parent: Op | None,
    needs: dict[Value | Op, list[Value | Op]],
    roots: list[Value | Op],
    is_root: Callable[[Op], bool],
) -> None:
    for op in ops:
        needs[op] = [parent] if parent else []
        for result in op.results:
            needs[result] = [op]
        needs[op] += controls(op)
        if is_root(op):
            roots.append(op)
        for region in op.regions:
            _link(region.body, op, needs, roots, is_root)


def _keep(ops: Iterable[Op], live: set[Value | Op]) -> list[Op]:
    kept = []
    for op in ops:
        if op not in live:
            continue
        if not op.regions:
            kept.append(op)
            continue
        regions = tuple(
            Region(r.params, (*_keep(r.body, live), *(r.ops[-1:] if r.yielded else ()))) for r in op.regions
        )
        kept.append(without_dead_results(replace(op, regions=regions), live))
    return kept
