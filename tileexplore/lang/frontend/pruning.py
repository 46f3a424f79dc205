"""Drops what the front end made only in case it was needed.

Every variable that a branch or a loop changes becomes a result, and `T.shape` reads every extent. Those
that nothing uses go. What the user computed stays, used or not, so that Graph IR mirrors the source.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tileexplore.ir.core import Op, Region, Value, walk
from tileexplore.ir.query.prune import controls, value_flows, without_dead_results

_STRUCTURED = {"scf.if", "scf.for", "scf.while"}


def _is_scaffolding(op: Op) -> bool:
    if op.name in ("arith.select", "arith.and", "arith.or"):
        return op.result.name in ("", "skip", "stop", "done", "result")
    return op.name == "tile.dim" or (op.name == "tile.splat" and not op.result.name)


def reads_one_number(op: Op) -> bool:
    is_read = op.name in ("tile.load", "tile.item") or op.name.startswith("sync.")
    return is_read and any(result.is_scalar for result in op.results)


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


def _live_values(ops: Sequence[Op], kept: Sequence[Value]) -> set[Value]:
    needs = value_flows(ops)
    pending = list(kept)
    for op in walk(ops):
        if op.name in _STRUCTURED:
            pending += controls(op)
        elif _is_scaffolding(op):
            needs[op.result] = op.args
        elif op.name != "scf.yield":
            pending += op.args
    live: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in live:
            live.add(value)
            pending += needs.get(value, ())
    return live


def prune(ops: Sequence[Op], kept: Sequence[Value] = ()) -> tuple[Op, ...]:
    return _pruned(ops, _live_values(ops, kept))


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
