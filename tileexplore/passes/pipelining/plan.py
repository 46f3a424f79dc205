"""How one loop is software-pipelined, as data. A pass decides it, and `expand` carries it out.

A plan lists the loop's ops in their new order, each group with the iteration that it works on:

    Fill(copies, lead=2)     runs for iteration k + 2
    Step(ops)                runs for iteration k
    Step(ops, lag=1)         runs for iteration k - 1
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tileexplore.ir.core import Op


@dataclass(frozen=True, eq=False)
class Fill:
    """The copies into one stage of a ring, started ahead of their use."""

    index_ops: Sequence[Op]  # that compute their operands from the loop's index
    copies: Sequence[Op]
    commit: Op  # it runs past the loop's end too, so that the count of groups in flight never changes
    lead: int


@dataclass(frozen=True)
class Step:
    ops: Sequence[Op]
    lag: int = 0  # 0 or 1
    is_steady: bool = False  # it belongs only where two iterations overlap


@dataclass(frozen=True)
class LoopPlan:
    loop: Op
    steps: Sequence[Step | Fill]
    fills: Sequence[Fill] = ()  # those among the steps, in the order in which they first run
    in_flight: Sequence[int] = ()  # carried accumulators whose last mma is waited for only after the loop
