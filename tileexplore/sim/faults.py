"""What the simulator reports, as text and as data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tileexplore.errors import Location, SimulationError

Kind = Literal[
    "race",
    "proxy-fence",
    "uninitialized",
    "bounds",
    "read-only",
    "alignment",
    "deadlock",
    "divergence",
    "mbarrier",
    "tensor-map",
    "wgmma",
    "registers",
    "unfinished",
    "exited",
    "launch",
    "nan",
]


@dataclass(frozen=True)
class Party:
    """A thread that takes part in a fault, and what it was doing."""

    block: int
    thread: int
    action: str  # such as "reads" or "waits at barrier 0"
    op: str
    loc: Location | None

    def __str__(self) -> str:
        who = (
            f"thread {self.thread} (warp {self.thread // 32}, lane {self.thread % 32}) of block {self.block}"
        )
        return f"{who} {self.action} [{self.op}]"


class Fault(SimulationError):
    """`parties` are in the order in which they acted. `address` is a byte offset: from the start of
    shared memory, or from the element at index 0 of the argument that `buffer` names.
    """

    def __init__(
        self,
        message: str,
        kind: Kind = "launch",
        parties: Sequence[Party] = (),
        *,
        space: str | None = None,
        buffer: str | None = None,
        address: int | None = None,
        value: str | None = None,
        advice: str = "",
        loc: Location | None = None,
    ) -> None:
        super().__init__(message, parties[-1].loc if parties else loc)
        self.kind = kind
        self.parties = tuple(parties)
        self.space = space
        self.buffer = buffer
        self.address = address
        self.value = value  # the user's name for the value concerned
        self.advice = advice

    def __str__(self) -> str:
        lines = [self.message if self.parties else super().__str__()]
        for party in self.parties:
            lines.append(f"- {party}")
            lines.extend(place.underlined() for place in (party.loc.chain() if party.loc else ()))
        return "\n".join([*lines, self.advice] if self.advice else lines)


def numbered(noun: str, numbers: Sequence[int]) -> str:
    """Such as "warp 3", or "lanes 0-3, 7"."""
    runs: list[list[int]] = []
    for number in sorted(map(int, numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    text = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    return f"{noun}{'' if len(numbers) == 1 else 's'} {text}"
