"""What fusion leaves on the Context. `report.py` puts it in words."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from tileexplore.ir.core import Op

if TYPE_CHECKING:
    from tileexplore.passes.graph.fusion.decision import Decision


class Reuse(NamedTuple):
    """A load that has gone, and the store or load whose tile stands in for it."""

    load: Op
    source: Op


@dataclass
class Record:
    decisions: list[Decision] = field(default_factory=list)
    reuses: list[Reuse] = field(default_factory=list)
