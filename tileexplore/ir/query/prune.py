"""Drops what nothing needs: ops, and the values that loops and branches carry."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tileexplore.ir.core import Op, Region, Value
from tileexplore.ir.ops import OPS

_CONTROL = ("scf.for", "scf.if", "scf.while")


def has_effect(op: Op) -> bool:
    return not OPS[op.name].removable and op.name != "tile.shared.alloc"


def prune(ops: Sequence[Op], is_root: Callable[[Op], bool] = has_effect) -> list[Op]:
    """The backward slice of the root ops, with the control flow around it."""
    needs: dict[Value | Op, list[Value | Op]] = {}
    roots: list[Value | Op] = []
    _link(ops, None, needs, roots, is_root)
    live = set(roots)
    while roots:
        for needed in needs.get(roots.pop(), ()):
            if needed not in live:
                live.add(needed)
                roots.append(needed)
    return _keep(ops, live)


def carried_groups(op: Op) -> list[tuple[Value, ...]]:
    """For each result of a control op: the result, and every value that stands in its place."""
    count = len(op.results)
    if not count:
        return []
    columns = [op.results, *(r.yielded for r in op.regions[op.name == "scf.while" :])]
    if op.name != "scf.if":
        columns += [op.args[-count:], *(region.params[-count:] for region in op.regions)]
    return list(zip(*columns, strict=True))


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
        if op.name in _CONTROL:
            needs[op] += {"scf.for": op.args[:3], "scf.if": op.args, "scf.while": op.regions[0].yielded}[
                op.name
            ]
            params = {param for region in op.regions for param in region.params}
            for position, group in enumerate(carried_groups(op)):
                own = [group[0], *(r.params[position - len(op.results)] for r in op.regions if params)]
                for value in own:
                    needs[value] = [op, *group]
        else:
            needs[op] += op.args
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
        flags = [result in live for result in op.results]
        regions = []
        for region in op.regions:
            is_test = op.name == "scf.while" and region is op.regions[0]
            yielded = region.yielded if is_test else _select(region.yielded, flags)
            ending = [replace(region.ops[-1], args=yielded)] if yielded else []
            params = _select(region.params, flags) if region.params else ()
            regions.append(Region(params, (*_keep(region.body, live), *ending)))
        args = op.args if op.name == "scf.if" else _select(op.args, flags)
        kept.append(Op(op.name, args, _select(op.results, flags), op.attrs, tuple(regions), op.loc))
    return kept


def _select(values: Sequence[Value], flags: Sequence[bool]) -> tuple[Value, ...]:
    """Filters the last values by the flags, and keeps those before them."""
    fixed = len(values) - len(flags)
    return (*values[:fixed], *(value for value, flag in zip(values[fixed:], flags, strict=True) if flag))
