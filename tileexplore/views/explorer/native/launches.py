"""A kernel may choose among several launches. The views show those that its arguments reach."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.walker import Walker
from tileexplore.errors import Location
from tileexplore.ir.core import Op, walk

_HOST_ITERATIONS = 256


class _Launches(Walker):
    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis.module, 1, _HOST_ITERATIONS)
        self.names: set[str] = set()
        self.start(analysis.arguments)

    def execute(self, op: Op) -> Sequence[Any] | None:
        if op.name != "host.launch":
            return super().execute(op)
        if self[op.operand("blocks")] != 0:
            self.names.add(op.attrs["function"])
        return None


def reached(analysis: Analysis) -> Analysis:
    """The analysis of those launches alone; or of all, if the arguments reach none."""
    names = _Launches(analysis).names if len(analysis.functions) > 1 else set()
    if len(names) in (0, len(analysis.functions)):
        return analysis
    part = copy.copy(analysis)
    part.functions = [function for function in analysis.functions if function.attrs["name"] in names]
    for field in ("banks", "sectors", "shared_maps", "registers"):
        setattr(part, field, [each for each in getattr(analysis, field) if each.function in names])
    return part


def unreached_locations(part: Analysis) -> set[Location | None]:
    """Of code that is only in launches that `reached` has left out."""
    others = [function for function in part.module.region.ops[:-1] if function not in part.functions]
    return {op.loc for op in walk(others)} - {op.loc for op in walk(part.functions)} if others else set()
