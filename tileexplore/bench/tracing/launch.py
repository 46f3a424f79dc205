"""What was measured of one launch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tileexplore.errors import Location
from tileexplore.records import Ring


@dataclass(frozen=True, kw_only=True)
class Label:
    """What all the spans that end at one mark share."""

    kind: str  # a role's, as in `Span`
    text: str
    lines: Sequence[tuple[Location, float]]  # each with its predicted share of the span, largest first
    ring: str | None  # that it waits on
    product: str | None  # the name of the dot that it issues
    tensor_cycles: float  # that the tensor cores need for that, at the chip's published rate
    in_loop: bool
    ends_tile: bool


class Role(NamedTuple):
    """Its spans follow one another from the block's start."""

    labels: Sequence[int]
    cycles: Sequence[int]
    is_cut: bool  # there was no room for its later spans


class Detail(NamedTuple):
    block: int
    roles: Sequence[Role]  # each warpgroup, or all the compute warps; then the producer, if there is one


@dataclass(frozen=True, kw_only=True)
class TracedLaunch:
    function: str
    warps: int
    groups: int
    hertz: float  # the SMs' mean clock
    rings: Sequence[Ring]
    labels: Sequence[Label]
    sms: Sequence[int]  # this and the next two have an item for each block
    starts: Sequence[int]  # in nanoseconds, from the start of the trace's first block
    ends: Sequence[int]
    details: Sequence[Detail]

    @property
    def seconds(self) -> float:
        return (max(self.ends) - min(self.starts)) / 1e9

    @property
    def idle_share(self) -> float:
        """Of the time of the SMs that ran a block: after each one's last has ended."""
        last = {sm: end for end, sm in sorted(zip(self.ends, self.sms, strict=True))}
        return sum(max(last.values()) - end for end in last.values()) / len(last) / max(self.seconds * 1e9, 1)
