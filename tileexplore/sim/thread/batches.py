"""How many threads of a function can step together.

Races are found by happens-before and not by luck, so running warps in lockstep hides none. It is
only wrong where one warp must wait while another goes on, and then each warp is its own gang.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tileexplore.ir.core import Op, Value

_NEEDS_WARPS = ("mbarrier.", "wgmma.", "cp.bulk.", "setmaxnreg", "cluster.")
_NEEDS_A_BLOCK = ("bar.", "ld.shared", "st.shared", "red.shared", "ldmatrix", "stmatrix", "cp.async")
_ATOMIC_READS = ("atomic.load", "atomic.wait", "atomic.update")
_DIFFERS_BY_THREAD = ("thread.id", "thread.warp_id", "thread.elect", "counter.next", "ldmatrix", "mma.sync")

# Past these, NumPy's temporaries fall out of the cache.
_MAX_LANES = 8192
_MAX_REGISTERS = 2**16


class Shape(NamedTuple):
    blocks: int  # that run as one
    by_warp: bool  # a gang for each warp, or else one for all


def synchronises(function: Op) -> bool:
    """Whether the blocks of its launches must run at the same time."""
    return any(op.name == "fence" or op.name.startswith("atomic.") for op in function.walk())


def gang_shape(function: Op, lockstep: bool = True) -> Shape:
    if function.attrs.get("cluster") or not lockstep:
        return Shape(function.attrs.get("cluster") or 1, by_warp=True)
    ops, threads = list(function.walk()), function.attrs["threads"]
    partial_barrier = any(op.name == "bar.sync" and op.attrs["threads"] != threads for op in ops)
    if partial_barrier or any(op.name.startswith(_NEEDS_WARPS) for op in ops) or _barrier_may_diverge(ops):
        return Shape(1, by_warp=True)
    if synchronises(function):
        return Shape(1, by_warp=_signals_while_waiting(ops))
    if any(op.name.startswith(_NEEDS_A_BLOCK) for op in ops):
        return Shape(1, by_warp=False)
    longest = max((value.length for op in ops for value in op.results), default=1)
    return Shape(max(1, min(_MAX_LANES, _MAX_REGISTERS // longest) // threads), by_warp=False)


def _signals_while_waiting(ops: Sequence[Op]) -> bool:
    """Whether one warp might signal while another waits for a flag, with no barrier to hold it back."""
    in_loops = {inner for op in ops if op.name == "scf.while" for inner in op.walk()}
    waiting = False
    for op in (*ops, *ops):  # twice, for loops
        if waiting and op.name in ("atomic.store", "atomic.update"):
            return True
        if op.name == "atomic.wait" or (op.name in _ATOMIC_READS and op in in_loops):
            waiting = True
        elif op.name == "bar.sync":
            waiting = False
    return False


def _controls(op: Op) -> Sequence[Value]:
    """The values that decide which of an op's regions run, and how often."""
    return op.regions[0].yielded if op.name == "scf.while" else op.args[: 3 if op.name == "scf.for" else 1]


def _barrier_may_diverge(ops: Sequence[Op]) -> bool:
    varying = {value for op in ops if op.name in _DIFFERS_BY_THREAD + _ATOMIC_READS for value in op.results}
    count = -1
    while count != len(varying):
        count = len(varying)
        for op in ops[1:]:
            if not varying.isdisjoint(_controls(op) if op.regions else op.args):
                varying.update(op.results, *(region.params for region in op.regions))
            elif op.regions:
                varying.update(_carried_variation(op, varying))
    divergent = (op for op in ops[1:] if op.regions and not varying.isdisjoint(_controls(op)))
    return any(inner.name == "bar.sync" for op in divergent for inner in op.walk())


def _carried_variation(op: Op, varying: set[Value]) -> list[Value]:
    """The results and region parameters that a varying value is handed to."""
    count = len(op.results)
    if not count:
        return []
    sources = [region.yielded for region in (op.regions if op.name == "scf.if" else op.regions[-1:])]
    targets = [op.results]
    if op.name != "scf.if":
        sources.append(op.args[-count:])
        targets.extend(region.params[-count:] for region in op.regions)
    places = [place for place in range(count) if any(values[place] in varying for values in sources)]
    return [values[place] for place in places for values in targets]
