"""How long a block works between two synchronisation points, by the cost model of one GPU.

Each straight run of Schedule IR is priced as if all resident blocks were at it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tileexplore.analysis.time.cost import seconds
from tileexplore.analysis.time.prices import count_scheduled_op
from tileexplore.analysis.time.rates import Rates
from tileexplore.analysis.time.work import Work
from tileexplore.ir.core import Op
from tileexplore.ir.ops import read_from


def is_staged(op: Op) -> bool:
    """Whether it is a load that runs ahead of its use."""
    return read_from(op) is not None and op.attrs.get("stages", 1) > 1


def stretch_seconds(ops: Sequence[Op], grid: Op, running: int, per_sm: int, rates: Rates) -> float:
    """`running` blocks are resident. Where `ops` has the grid itself, that stands for a block's start."""
    totals: dict[str, Any] = Counter()
    for op in ops:
        for field, amount in count_scheduled_op(op, grid.attrs["warps"]):
            totals[field] += amount
    for once in ("round_trips", "iterations", "self_fed_iterations"):  # neighbouring loads wait together
        totals[once] = min(totals[once], 1)
    totals["round_trips"] += totals.pop("waits", 0)
    rates = replace(rates, launch_seconds=0, cached_share=1e9)
    if grid not in ops:
        if not any(totals.values()):
            return 0.0
        rates = replace(rates, block=0, persistent_tile=0, block_start=0)
    work = Work(
        launches=1,
        tiles=running,
        warps=grid.attrs["warps"],
        blocks_per_sm=per_sm,
        persistent=grid.attrs["persistent"],
        stages=max(op.attrs.get("stages", 1) for op in ops),
        **{field: amount * running for field, amount in totals.items()},
    )
    # Powers differ between CPUs in their last bit, which would reorder ties.
    return round(float(seconds(work, rates)), 12)
