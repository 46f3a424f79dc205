"""Step 4: replays a plan's actions into loops.

    tile.grid %m, %n (%i, %j) { A }         tile.grid %m {fused=[3, 6]} (%i) {
    tile.grid %m (%k) { B }           ->      scf.for 0, %n, 1 (%j) { A }
                                              B, with %i for %k
                                            }

`fused` lists the source lines of the loops that became this one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

from tileexplore.ir.builder import Builder
from tileexplore.ir.core import Op, Region, Value, free_values
from tileexplore.ir.rewriter import clone
from tileexplore.passes.graph.fusion.decision import Decision, Equal, Plenty, Version
from tileexplore.passes.graph.fusion.discover import Nest, Window
from tileexplore.passes.graph.fusion.limits import ENOUGH_BLOCKS
from tileexplore.passes.graph.fusion.plan import Action, Plan, groups


def rewrite(function: Op, decisions: Sequence[Decision]) -> Op:
    replacements: dict[Op, list[Op]] = {}
    for decision in decisions:
        replacements |= {op: [] for op in decision.window.ops}
        replacements[decision.window.ops[0]] = _window(decision)
    return _substitute(function, replacements)


def _substitute(op: Op, replacements: Mapping[Op, list[Op]]) -> Op:
    def rebuilt(region: Region) -> Region:
        lists = (replacements[o] if o in replacements else [_substitute(o, replacements)] for o in region.ops)
        return Region(region.params, tuple(new for ops in lists for new in ops))

    return replace(op, regions=tuple(map(rebuilt, op.regions))) if op.regions else op


def _window(decision: Decision) -> list[Op]:
    window, versions = decision.window, decision.versions
    nests = {nest.op for nest in window.nests}
    glue = [op for op in window.ops if op not in nests]
    if len(versions) == 1:
        return _replay(window, versions[0].plan, glue)
    # The conditions need the extents, so glue that waits for no nest goes ahead of the branch.
    early = _take_ready(glue, {result for op in window.ops for result in op.results})
    results = [result for op in (*nests, *glue) for result in op.results]
    order = {result: at for at, op in enumerate(window.ops) for result in op.results}
    return [*early, *_branches(decision, versions, glue, sorted(results, key=order.__getitem__))]


def _branches(
    decision: Decision, versions: Sequence[Version], glue: list[Op], results: list[Value]
) -> list[Op]:
    """Ops that define `results` by the first version whose conditions hold."""
    first, *others = versions
    taken = _replay(decision.window, first.plan, list(glue))
    if not others:
        return taken
    builder = Builder(decision.window.ops[0].loc)
    holds = reduce(partial(builder.arith, "and"), [_test(builder, each) for each in first.conditions])
    regions = []
    for ops in (taken, _branches(decision, others, glue, results)):
        ending = [Op("scf.yield", tuple(results), loc=builder.loc)] if results else []
        regions.append(Region((), tuple(clone([*ops, *ending], {})[0])))
    attrs = {"assumes": " and ".join(map(decision.describe, first.conditions))}
    return [*builder.ops, Op("scf.if", (holds,), tuple(results), attrs, tuple(regions), builder.loc)]


def _test(builder: Builder, condition: Equal | Plenty) -> Value:
    if isinstance(condition, Equal):
        return builder.arith("eq", condition.first, condition.second)
    blocks = reduce(partial(builder.arith, "mul"), condition.shared)
    longest = reduce(partial(builder.arith, "max"), condition.walked)
    return builder.arith("or", builder.arith("ge", blocks, ENOUGH_BLOCKS), builder.arith("le", longest, 1))


def _take_ready(glue: list[Op], undefined: set[Value], count: int | None = None) -> list[Op]:
    """Removes and returns the ops, among the first `count`, that need nothing undefined."""
    ready = []
    for op in glue[:count]:
        if undefined.isdisjoint(free_values([op])):
            ready.append(op)
            undefined.difference_update(op.results)
    taken = set(ready)
    glue[:] = [op for op in glue if op not in taken]
    return ready


def _replay(window: Window, plan: Plan, glue: list[Op]) -> list[Op]:
    position = {op: at for at, op in enumerate(window.ops)}
    undefined = {result for op in (*glue, *(nest.op for nest in window.nests)) for result in op.results}
    ops: list[Op] = []
    for group in groups(plan.actions):
        members = [window.nests[action.nest] for action in group]
        last = max(position[nest.op] for nest in members)
        ops += _take_ready(glue, undefined, sum(position[op] < last for op in glue))
        if len(members) == 1:
            ops.append(members[0].op)
        else:
            ops += _grid_shell(window, group, ()) if window.of_grids else [_range_shell(members)]
        undefined.difference_update(ops[-1].results)
    return ops + glue


def _lines(members: Sequence[Nest]) -> dict[str, tuple[int, ...]]:
    lines = (nest.op.attrs.get("fused") or [nest.op.loc.line if nest.op.loc else 0] for nest in members)
    return {"fused": tuple(line for each in lines for line in each)} if len(members) > 1 else {}


def _range_shell(members: Sequence[Nest]) -> Op:
    """One loop that carries the values of all."""
    loops = [nest.op for nest in members]
    first, index = loops[0], loops[0].region.params[0]
    bodies = [Region((), tuple(clone(op.region.ops, {op.region.params[0]: index})[0])) for op in loops]
    ops = [op for body in bodies for op in body.body]
    if yielded := tuple(value for body in bodies for value in body.yielded):
        ops.append(Op("scf.yield", yielded, loc=first.loc))
    params = (index, *(param for op in loops for param in op.region.params[1:]))
    args = (
        *first.operands("start", "stop", "step"),
        *(initial for op in loops for initial in op.operands("initial")),
    )
    results = tuple(result for op in loops for result in op.results)
    return Op("scf.for", args, results, _lines(members), (Region(params, tuple(ops)),), first.loc)


def _grid_shell(window: Window, group: Sequence[Action], outer: tuple[Value, ...]) -> list[Op]:
    """The axes that all of a group share, past the `outer` ones. The outermost shell is the grid."""
    members = [window.nests[action.nest] for action in group]
    first = members[0]
    depth = min((action.keep for action in group[1:]), default=len(first.loops))
    loops = first.loops[len(outer) : depth]
    own = tuple(Value(index.type, index.name) for index in first.op.region.params[len(outer) : depth])
    if len(group) == 1:
        ops, _ = clone(first.op.region.ops, dict(zip(first.op.region.params, outer + own, strict=True)))
    else:
        ops = [op for part in groups(group, depth) for op in _grid_shell(window, part, outer + own)]
    if not outer:
        extents = tuple(loop.stop for loop in loops)
        return [Op("tile.grid", extents, (), _lines(members), (Region(own, tuple(ops)),), first.op.loc)]
    for loop, index in zip(reversed(loops), reversed(own), strict=True):
        ops = [Op("scf.for", tuple(loop), (), _lines(members), (Region((index,), tuple(ops)),), first.op.loc)]
    return ops
