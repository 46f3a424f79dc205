"""What the compiler has to say about a kernel, as plain data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any, Literal

from tileexplore import manual
from tileexplore.errors import Location

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class SourceEdit:
    """Replaces whole lines of a file or cell, from `line` on. An insertion has no `old` lines."""

    file: str
    line: int
    old: tuple[str, ...]
    new: tuple[str, ...]

    def moved(self, loc: Location) -> int:
        """The line that a location is on after the edit."""
        follows = loc.file == self.file and loc.line >= self.line + len(self.old)
        return loc.line + (len(self.new) - len(self.old) if follows else 0)

    def __str__(self) -> str:
        return "\n".join([*(f"- {line}" for line in self.old), *(f"+ {line}" for line in self.new)])


@dataclass(frozen=True)
class Fix:
    """A change to a call or to the source. Compiling with it fills in the last four fields."""

    description: str
    changes: Mapping[str, Any] = field(default_factory=dict)  # options and constants, as a call's keywords
    edit: SourceEdit | None = None
    gain: str = ""
    cost: str = ""
    shared_bytes: int = 0  # that it adds to a block; negative if it frees some
    saving: float = field(default=0, compare=False)  # seconds, as predicted; negative if it takes longer

    def __str__(self) -> str:
        return f"{self.description}: {self.gain}; {self.cost}" if self.gain else self.description


@dataclass(frozen=True)
class Diagnostic:
    """`fixes` are those of `candidates` that, once compiled, lower `excess` or clear the diagnostic."""

    code: str
    severity: Severity
    message: str
    loc: Location | None = None
    tile: str | None = None  # the user's name for the tile concerned
    fixes: Sequence[Fix] = field(default_factory=list, compare=False, repr=False)
    candidates: Sequence[Fix] = field(default=(), compare=False, repr=False)
    excess: float = field(default=1, compare=False, repr=False)  # how bad it is, in its code's own unit
    cost: float | None = field(default=None, compare=False, repr=False)  # its predicted share of the time

    @property
    def line(self) -> int | None:
        """The line in the kernel's file or cell."""
        return self.loc.line if self.loc else None

    @property
    def rank(self) -> tuple[int, float]:
        """A key to sort by, worst first. A warning with no cost may mean a wrong result, so it leads."""
        unknown = float(self.severity == "warning")
        cost = unknown if self.cost is None or self.severity == "error" else round(self.cost, 2)
        return SEVERITIES.index(self.severity), -cost

    @property
    def link(self) -> str:
        """The `file:` URL of the page on this code."""
        return manual.url(manual.code_topic(self.code))

    @property
    def help_command(self) -> str:
        """The command that prints that page and its URL. Unlike `link`, it is the same on every machine."""
        return f"tileexplore docs {manual.code_topic(self.code)}"

    @property
    def headline(self) -> str:
        where = f"line {self.line}: " if self.loc else ""
        return f"{where}{self.severity} [{self.code}] {self.message}"

    def __str__(self) -> str:
        return f"{self.headline} (see `{self.help_command}`)"

    def _repr_html_(self) -> str:
        # A browser will not follow a file: link out of JupyterLab, so the explanation unfolds in place.
        return (
            f"<details><summary>{escape(self.headline)}</summary>{manual.explanation(self.code)}"
            f"<p>For an example and the fixes, run <code>{escape(self.help_command)}</code>.</p></details>"
        )
