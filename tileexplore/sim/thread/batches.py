"""How many warps of a function can step together, as one warp batch.

Races are found by happens-before and not by luck, so running warps in lockstep hides none. It is
only wrong where one warp must wait while another goes on, and then each warp is its own batch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tileexplore.ir.core import Op
from tileexplore.ir.query.prune import controls, value_flows

_NEEDS_WARPS = ("mbarrier.", "wgmma.", "cp.bulk.", "setmaxnreg", "cluster.")
_NEEDS_A_BLOCK = ("bar.", "ld.shared", "st.shared", "red.shared", "ldmatrix", "stmatrix", "cp.async")
_ATOMIC_READS = ("atomic.load", "atomic.wait", "atomic.update")
_DIFFERS_BY_THREAD = (
    "thread.id",
    "thread.warp_id",
    "thread.elect",
    "counter.next",
    "ldmatrix",
    "mma.sync",
    "mfma",
    "dpas",
)

# Past these, NumPy's temporaries fall out of the cache.
_MAX_LANES = 8192
_MAX_REGISTERS = 2**16


class Shape(NamedTuple):
    blocks: int  # that run as one
    by_warp: bool  # a batch for each warp, or else one for all


def synchronises(function: Op) -> bool:
    """Whether the blocks of its launches must run at the same time."""
    return any(op.name == "fence" or op.name.startswith("atomic.") for op in function.walk())


def batch_shape(function: Op, lockstep: bool = True) -> Shape:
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


def _barrier_may_diverge(ops: Sequence[Op]) -> bool:
    varying = {value for op in ops if op.name in _DIFFERS_BY_THREAD + _ATOMIC_READS for value in op.results}
    flows, count = value_flows(ops[:1]), -1
    while count != len(varying):
        count = len(varying)
        for op in ops[1:]:
            if not varying.isdisjoint(controls(op)):
                varying.update(op.results, *(region.params for region in op.regions))
        varying.update([value for value, group in flows.items() if not varying.isdisjoint(group)])
    divergent = (op for op in ops[1:] if op.regions and not varying.isdisjoint(controls(op)))
    return any(inner.name == "bar.sync" for op in divergent for inner in op.walk())
