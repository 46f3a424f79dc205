"""What every pass is given, and where it leaves word of its decisions."""

from __future__ import annotations

from dataclasses import dataclass, field

from tileexplore.diagnostics import Diagnostic, Severity
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op, Value
from tileexplore.passes.graph.fusion.record import Record
from tileexplore.passes.options import Options


@dataclass
class Context:
    options: Options
    target: Target
    notes: list[Diagnostic] = field(default_factory=list)
    reasons: dict[Value, str] = field(default_factory=dict)  # why each tile or buffer got its layout
    fusion: Record = field(default_factory=Record)
    most_stages: dict[int, int] = field(default_factory=dict)  # by grid, where more were found not to fit

    def note(self, code: str, message: str, op: Op, tile: str = "", severity: Severity = "note") -> None:
        diagnostic = Diagnostic(code, severity, message, op.loc, tile or None)
        if diagnostic not in self.notes:
            self.notes.append(diagnostic)
