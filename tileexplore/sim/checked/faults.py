"""What the simulator reports, as text and as data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple, Protocol

from tileexplore.errors import Location, SimulationError

_MOST_LISTED = 8  # parties of a deadlock at one line

Kind = Literal[
    "race",
    "fence",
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
    "assert",
    "runaway",
]


class Site(Protocol):
    """An instruction of the program, which is the same object each time it runs. An `Op` is one."""

    @property
    def name(self) -> str:
        """What reports call it, such as "st.shared"."""

    @property
    def loc(self) -> Location | None: ...


class PlainSite(NamedTuple):
    """A site with no op behind it."""

    name: str
    loc: Location | None = None


@dataclass(frozen=True)
class Party:
    """A thread that takes part in a fault, and what it was doing."""

    block: int | None  # None for a rank's host code
    thread: int
    action: str  # such as "reads" or "waits at barrier 0"
    op: str
    loc: Location | None
    rank: int | None = None  # None outside a World
    context: str = ""  # which of its rank's calls it is in
    warp_size: int = field(default=1, repr=False)

    def __str__(self) -> str:
        if self.block is None:
            return f"the host of rank {self.rank} {self.action}"
        context = f", {self.context}," if self.context else ""
        if self.rank is not None:
            who = f"rank {self.rank}, block {self.block}, thread {self.thread}{context}"
        else:
            warp, lane = divmod(self.thread, self.warp_size)
            who = f"thread {self.thread} (warp {warp}, lane {lane}) of block {self.block}"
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
        self.rank: int | None = None  # in a World, the rank that ran into it

    def __str__(self) -> str:
        lines = [self.message if self.parties else super().__str__()]
        for party in self.parties:
            lines.append(f"- {party}")
            lines.extend(place.underlined() for place in (party.loc.chain() if party.loc else ()))
        return "\n".join([*lines, self.advice] if self.advice else lines)


class Sender(NamedTuple):
    rank: int | None
    block: int | None  # None if it is inferred from what the other ranks did
    loc: Location | None = None  # of the signal that it has yet to reach


class Waiter(NamedTuple):
    """A block that waits for `cell compare expected`. A loop waits for `!=` the value that it last saw."""

    rank: int | None
    block: int
    buffer: str | None
    cell: str  # such as "arrived[3] on rank 1"
    compare: str
    expected: int
    value: int
    signalled: tuple[Sender, ...]  # who has signalled it so far
    awaited: tuple[Sender, ...]  # who still would, or normally does


class Deadlock(Fault):
    """Blocks or ranks that wait for each other. `parties` has one of each group of alike `waiters`."""

    waiters: tuple[Waiter, ...] = ()
    cycle: tuple[tuple[int | None, int], ...] = ()  # ranks and blocks, each waiting for the next
    finished: tuple[int, ...] = ()  # ranks
    unstarted: Mapping[int | None, tuple[int, ...]] = {}  # by rank, the blocks that found the GPU full

    def __str__(self) -> str:
        lines = [self.message]
        for loc, group in groupby(self.parties, lambda party: party.loc):
            parties = list(group)
            lines += [f"- {party}" for party in parties[:_MOST_LISTED]]
            if rest := parties[_MOST_LISTED:]:
                ranks = sorted({party.rank for party in rest if party.rank is not None})
                whose = f", of {numbered('rank', ranks)}" if ranks else ""
                lines.append(f"- and {len(rest)} more groups wait here{whose}")
            lines.extend(place.underlined() for place in (loc.chain() if loc else ()))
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
