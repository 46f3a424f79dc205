"""The errors that users see, and the source locations they point at."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Location:
    """A span of one line of the user's source. `caller` is the call that a helper was inlined at."""

    file: str  # as shown: a path, "Cell In[4]" or "<string>"
    line: int
    column: int = 0  # in characters
    end_column: int = 0
    function: str = ""
    text: str = ""  # the whole line
    caller: Location | None = None

    def chain(self) -> Iterator[Location]:
        """This location, then each call site out to the kernel's own line."""
        location: Location | None = self
        while location is not None:
            yield location
            location = location.caller

    def underlined(self) -> str:
        place = self.file if self.file.startswith("Cell") else f'File "{self.file}"'
        lines = [f"  {place}, line {self.line}" + (f", in {self.function}" if self.function else "")]
        if code := self.text.strip():
            lines.append(f"    {code}")
            indent = len(self.text) - len(self.text.lstrip())
            if self.end_column > self.column >= indent:
                lines.append(" " * (4 + self.column - indent) + "^" * (self.end_column - self.column))
        return "\n".join(lines)


class TileError(Exception):
    """Base of every error that tileexplore raises."""

    def __init__(self, message: str, loc: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.loc = loc

    def __str__(self) -> str:
        places = [place.underlined() for place in self.loc.chain()] if self.loc else []
        return "\n".join([self.message, *places])


class CompileError(TileError):
    """The kernel's source cannot be compiled, or this configuration of it cannot run."""


class ArgumentError(TileError):
    """A call's arguments or options are wrong. Nothing was launched or written."""


class SimulationError(TileError):
    """The simulator caught a fault: a race, a deadlock, or a bad read or write."""


class DeviceError(TileError):
    """The GPU, its driver or NVIDIA's tools are missing or have failed."""
