"""Made-up arguments for the barrier checker, which make loops run once, a few times and many times."""

from __future__ import annotations

from typing import Any, NamedTuple

from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.query.ranges import full_range

_MOST_BRANCH_TRIALS = 18
_COMPARISONS = {name for name, info in ELEMENTWISE.items() if info.gives_bool}


class Trial(NamedTuple):
    extent: int  # of every axis of every tensor
    number: float  # for every scalar argument
    seed: int | None  # of the values that scalars read from memory get; with None, they get `number`


TRIALS = (Trial(4000, 7, 0), Trial(8, 1, 1), Trial(96, 2, 2), Trial(328, 0, 3), Trial(24, 3, 4))
EMPTY_TRIAL = Trial(0, 0, 0)


def trials_for_branches(module: Op) -> list[Trial]:
    """With the numbers that the kernel compares things to, and their neighbours."""
    tests = (op for op in module.walk() if op.name in _COMPARISONS and op.result.is_scalar)
    numbers = (arg.value for op in tests for arg in op.args if isinstance(arg, Constant))
    near = dict.fromkeys(number + step for number in numbers if abs(number) < 2**30 for step in (0, 1, -1))
    return [Trial(int(n) if n >= 1 else TRIALS[2].extent, n, None) for n in near][:_MOST_BRANCH_TRIALS]


def clamped(number: float, value: Value) -> Any:
    """The nearest number that this scalar can hold."""
    if value.dtype.is_float:
        return float(number)
    low, high, _ = full_range(value.dtype)
    return min(max(int(number), low), high)
