"""Drops what the front end made only in case it was needed.

Every variable that a branch or a loop changes becomes a result, and `T.shape` reads every side. Those
that nothing uses go. What the user computed stays, used or not, so that Graph IR mirrors the source.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tileexplore.ir.core import Op, Region, Value, walk

_STRUCTURED = {"scf.if", "scf.for", "scf.while"}


def _is_scaffolding(op: Op) -> bool:
    if op.name in ("arith.select", "arith.and", "arith.or"):
        return op.result.name in ("", "skip", "stop", "done", "result")
    return op.name == "tile.dim" or (op.name == "tile.splat" and not op.result.name)


def _fixed_count(op: Op) -> int:
    """Operands that come before the initial values."""
    return len(op.args) if op.name == "scf.if" else len(op.args) - len(op.results)


def _carrying(op: Op) -> Sequence[Region]:
    """The regions that yield the results."""
    return op.regions[1:] if op.name == "scf.while" else op.regions


def value_flows(ops: Iterable[Op]) -> dict[Value, list[Value]]:
    """For each result or carried parameter of an scf op, the values that it may take or stand beside."""
    flows: dict[Value, list[Value]] = {}
    for op in walk(ops):
        if op.name in _STRUCTURED:
            for place, result in enumerate(op.results, -len(op.results)):
                flows[result] = [region.yielded[place] for region in _carrying(op)]
                if op.name != "scf.if":
                    flows[result].append(op.args[place])
                    flows.update((region.params[place], [result]) for region in op.regions)
    return flows


def reads_one_number(op: Op) -> bool:
    is_read = op.name in ("tile.load", "tile.item") or op.name.startswith("sync.")
    return is_read and any(result.is_scalar for result in op.results)


def controls(op: Op) -> Sequence[Value]:
    """The values that decide whether and how often an op's regions run."""
    return op.regions[0].yielded if op.name == "scf.while" else op.args[:3]


def device_values(ops: Sequence[Op]) -> set[Value]:
    """Values that the host cannot compute: tiles, what is loaded, and all that depends on those."""
    dependents: dict[Value, list[Value]] = defaultdict(list)
    pending: list[Value] = []
    for value, inputs in value_flows(ops).items():
        for each in inputs:
            dependents[each].append(value)
    for op in walk(ops):
        if reads_one_number(op) or any(result.is_tile for result in op.results if not op.regions):
            pending += op.results
        for arg in controls(op) if op.regions else op.args:
            dependents[arg] += [*op.results, *(param for region in op.regions for param in region.params)]
    found: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += dependents[value]
    return found


def _live_values(ops: Sequence[Op]) -> set[Value]:
    needs = value_flows(ops)
    pending: list[Value] = []
    for op in walk(ops):
        if op.name in _STRUCTURED:
            pending += op.args[: _fixed_count(op)]
            pending += op.regions[0].yielded if op.name == "scf.while" else ()
        elif _is_scaffolding(op):
            needs[op.result] = list(op.args)
        elif op.name != "scf.yield":
            pending += op.args
    live: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in live:
            live.add(value)
            pending += needs.get(value, ())
    return live


def prune(ops: Sequence[Op]) -> tuple[Op, ...]:
    return _pruned(ops, _live_values(ops))


def _pruned(ops: Sequence[Op], live: set[Value]) -> tuple[Op, ...]:
    kept = []
    for op in ops:
        if op.regions:
            op = replace(op, regions=tuple(Region(r.params, _pruned(r.ops, live)) for r in op.regions))
        if op.name in _STRUCTURED:
            op = without_dead_results(op, live)
        is_empty = op.name == "scf.if" and not any(region.ops for region in op.regions)
        if not is_empty and not (_is_scaffolding(op) and op.result not in live):
            kept.append(op)
    return tuple(kept)


def without_dead_results(op: Op, live: set[Value]) -> Op:
    wanted = [result in live for result in op.results]

    def thinned(values: tuple[Value, ...]) -> tuple[Value, ...]:
        keep = [True] * (len(values) - len(wanted)) + wanted
        return tuple(value for value, is_kept in zip(values, keep, strict=True) if is_kept)

    def region(old: Region) -> Region:
        ops = old.ops
        if old in _carrying(op):
            yielded = thinned(old.yielded)
            ops = (*old.body, replace(old.ops[-1], args=yielded)) if yielded else old.body
        return Region(old.params if op.name == "scf.if" else thinned(old.params), ops)

    if all(wanted):
        return op
    args = op.args if op.name == "scf.if" else thinned(op.args)
    return replace(op, args=args, results=thinned(op.results), regions=tuple(map(region, op.regions)))
