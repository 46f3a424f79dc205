"""What the compiler has to say about a kernel, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tileexplore.errors import Location

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Diagnostic:
    code: str
    severity: Severity
    message: str
    loc: Location | None = None
    tile: str | None = None  # the user's name for the tile concerned
    fixes: Sequence[Any] = ()

    @property
    def line(self) -> int | None:
        """The line in the kernel's file or cell."""
        return self.loc.line if self.loc else None

    def __str__(self) -> str:
        where = f"line {self.line}: " if self.loc else ""
        return f"{where}{self.severity} [{self.code}] {self.message}"
