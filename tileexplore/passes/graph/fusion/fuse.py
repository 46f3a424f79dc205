"""The pass: fuses the windows of one level, then looks for those of the next in the result.

    tile.grid %n { ... tile.store %T, %at, %t }           tile.grid %n {fused=[3, 6]} {
    tile.grid %n { %u = tile.load %T, %at ... }     ->      ... tile.store %T, %at, %t ... %t ...
                                                          }

Each level takes `discover`, a `Decision` for each window, `rewrite` and `forward`.
"""

from __future__ import annotations

from itertools import count

from tileexplore.ir.core import Op
from tileexplore.passes.context import Context
from tileexplore.passes.graph.fusion.boxes import Formulas
from tileexplore.passes.graph.fusion.decision import Decision
from tileexplore.passes.graph.fusion.discover import MAX_NESTS, discover, regions_at
from tileexplore.passes.graph.fusion.forward import forward
from tileexplore.passes.graph.fusion.rewrite import rewrite
from tileexplore.passes.graph.simplify import simplify

_FALLBACKS = {
    "source order": "there are too many ways to order these loops, so only neighbours were fused",
    "nothing": "there are too many ways to group these loops, so the search for the best was given up",
}


def fuse(function: Op, context: Context) -> Op:
    # The end of a launch may be what orders its puts, so loops that reach other blocks stay as written.
    if context.options.fuse is False or any(op.name.startswith(("mesh.", "sync.")) for op in function.walk()):
        return function
    original = function
    for level in count():
        if not (regions := list(regions_at([function], level))):
            break
        formulas, forced = Formulas(function), context.options.fuse is True
        decisions = [Decision(window, formulas, forced) for each in regions for window in discover(*each)]
        context.fusion.decisions += decisions
        if chosen := [decision for decision in decisions if _fuses(decision, context)]:
            # Simplifying makes equal bounds one value, which is how the next level tells that they are.
            function = simplify(forward(rewrite(function, chosen), context.fusion.reuses), context)
    if function is original:
        return function
    groups = dict.fromkeys(op.attrs["fused"] for op in function.walk() if "fused" in op.attrs)
    return function.with_attrs(fusion_groups=tuple(groups))


def _fuses(decision: Decision, context: Context) -> bool:
    window = decision.window
    if not window.has_candidates():
        return False
    if window.is_cut:
        message = f"fusion plans {MAX_NESTS} loops and statements at a time, so this loop joins no later one"
        context.note("fusion", message, window.ops[-1])
    if fallback := _FALLBACKS.get(decision.attempts[-1].plan.searched) or _FALLBACKS.get(
        decision.attempts[0].plan.searched
    ):
        context.note("fusion", fallback, window.ops[0])
    return decision.versions[0].plan.fuses
