"""What every pass is given, and where it leaves word of its decisions."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tileexplore.diagnostics import Diagnostic, Severity
from tileexplore.errors import Location
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op, Value
from tileexplore.passes.graph.fusion.record import Record
from tileexplore.passes.options import Options

# The fast paths that an op may miss.
FastPath = Literal["copy", "prefetch", "vector", "tma store", "instruction", "overlap"]


class Fallback(NamedTuple):
    """Why a pass left an op off a fast path. `analysis/paths` finds such ops, and prices them."""

    why: str
    tile: str  # the user's name for it, if it has one
    taken: str  # in its place, where the final IR cannot show that
    best: str


@dataclass
class Context:
    options: Options
    target: Target
    notes: list[Diagnostic] = field(default_factory=list)
    reasons: dict[Value, str] = field(default_factory=dict)  # why each tile or buffer got its layout
    fusion: Record = field(default_factory=Record)
    most_stages: dict[int, int] = field(default_factory=dict)  # by grid, where more were found not to fit
    sharing: set[int] = field(default_factory=set)  # the grids that want a second block on their SM
    fallbacks: dict[tuple[FastPath, Location | None], Fallback] = field(default_factory=dict)
    speculated: set[Location | None] = field(default_factory=set)  # loads moved out of their branches

    def fall_back(self, path: FastPath, op: Op, why: str, taken: str = "", best: str = "") -> None:
        """The first reason for each place in the source stands."""
        tile = next((result.name for result in op.results), "")
        self.fallbacks.setdefault((path, op.loc), Fallback(why, tile, taken, best))

    def note(self, code: str, message: str, op: Op, tile: str = "", severity: Severity = "note") -> None:
        diagnostic = Diagnostic(code, severity, message, op.loc, tile or None)
        if diagnostic not in self.notes:
            self.notes.append(diagnostic)
