"""What a kernel does, as plain records: its source, its memory accesses, and its work over time.

No record holds an op of the IR. So the bank and sector counts and the explorer's tabs, which read only these,
serve any kernel that can be traced, whichever compiler made it, and whether it was predicted or measured.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from tileexplore.errors import Location
from tileexplore.hardware.target import Target


@dataclass(frozen=True)
class Source:
    """The text of a function, or of a whole file. Lines are numbered as a `Location` numbers them."""

    name: str
    file: str
    text: str
    first_line: int = 1
    body_line: int = 1  # the first that is worth reading: after any signature and docstring
    language: str = "python"  # or "cuda" or "ptx"

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")


@dataclass(frozen=True)
class Code:
    """One stage of a compilation as text, with the source behind each line."""

    lines: Sequence[tuple[str, Location | None]]
    opens: int = 0  # the line to show first, past any headers
    help: Mapping[str, str] = field(default_factory=dict)  # by the name of an op or instruction


@dataclass(frozen=True)
class Launch:
    """What one block of a launched function takes from its chip."""

    function: str
    target: Target
    threads: int
    shared_bytes: int
    registers: int | None = None  # of a thread: an estimate, if there is one, until ptxas has run
    spill_bytes: int | None = None  # None until then
    may_spill: bool = False  # by that estimate
    allocator: str = "ptxas"  # what gives out the registers
    details: tuple[tuple[str, int], ...] = ()  # its other figures, such as AMD's VGPRs and AGPRs


@dataclass(frozen=True)
class Site:
    """One instruction of a program. A source line may have many."""

    id: int  # unique in its program
    function: str
    loc: Location | None


@dataclass(frozen=True)
class Buffer:
    """A tensor in global memory, or an array in shared memory."""

    id: int  # unique in its program. The views of one allocation share it
    space: Literal["shared", "global"]
    name: str  # the program's
    label: str | None = None  # the user's
    shape: tuple[int, ...] = ()  # that an access's `elements` index, in shared memory
    itemsize: int = 1
    contiguous_axis: int = 0


@dataclass(frozen=True, eq=False)
class Access:
    """One block's execution of a site. Its arrays are by (warp, step, lane), a step being one instruction.

    Addresses are in bytes: from the start of the block's shared memory, or from any sector's start in global
    memory. There they are None if they depend on data that is not known.
    """

    site: Site
    buffer: Buffer
    kind: str  # "load", "store", "atomic" or "copy"; in global memory also "gather" or "scatter"
    instruction: str  # such as "ld.b128", "ldmatrix.x4", "cp.async.b128" or "tma"
    lane_bytes: int
    addresses: Any
    active: Any = True  # which lanes take part
    weight: float = 1  # how many executions of the launch it stands for
    elements: Sequence[Any] = ()  # for each axis, the index of the lane's first element, if that is known
    row_bytes: int | None = None  # TMA has no lanes: it takes a row of this length at each address
    sizes: Any = None  # each lane's own bytes, if rows may start or end within a vector
    is_guess: bool = False  # data picks the rows, and these addresses stand for any that differ


# What a warp role may wait for, by its span's kind.
WAITS = {
    "wait full": "a stage to fill",
    "wait free": "a stage to be freed",
    "wait wgmma": "wgmma to finish",
    "wait turn": "the other warpgroup to pass the turn",
    "wait store": "a TMA store to read its buffer",
    "wait barrier": "the other warps at a barrier",
    "wait load": "a load from global memory",
    "wait blocks": "other blocks",
}


@dataclass(frozen=True)
class Track:
    """A row of a timeline: a warp role, a hardware unit, or a stage of a ring."""

    kind: Literal["producer", "copy", "stage", "compute", "tensor"]
    number: int = 0  # of the stage or the warpgroup
    name: str = ""  # of a stage's ring; of a copy's instruction, "tma" or "cp.async"


@dataclass(eq=False)
class Span:
    """A stretch of one track, in cycles from the block's start.

    A role's `kind` is issue, work, or one of WAITS. A unit's is load, store or mma. A stage's is
    filling, full or in use.
    """

    track: Track
    kind: str
    label: str
    start: float
    end: float
    tile: int = 0  # which of the block's tiles
    iteration: int | None = None
    locs: tuple[Location, ...] = ()  # the line that takes longest comes first
    cause: Span | None = None  # whose end ends this wait


@dataclass(frozen=True, kw_only=True)
class Ring:
    """The pipeline stages, in shared memory, that some tiles are loaded through."""

    name: str
    tiles: tuple[str, ...]
    copy: str  # "tma" or "cp.async"
    stages: int
    stage_bytes: int


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """What one block does over time."""

    function: str
    origin: Literal["predicted", "measured"]
    spans: Sequence[Span]  # in order of their starts
    cycles: float
    hertz: float | None = None  # the SM's clock
    block: int = 0
    warps: int  # that compute
    groups: int = 1  # the tracks that they make: one for each warpgroup, or one for all
    rings: Sequence[Ring] = ()
    notes: Sequence[str] = ()  # for the reader: how it was made, and what it leaves out
