"""The flags of the mesh model: their values as signals land, and the blocks that wait on them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tileexplore.analysis.mesh.sites import Site
from tileexplore.ir.ops.mesh import COMBINES
from tileexplore.ir.query.ranges import full_range

Key = tuple[int, int, tuple[int, ...]]  # a rank, a tensor and an index
Condition = tuple[Callable[[int, int], bool], int]  # a comparison, and what the cell is compared with


class Waiter(NamedTuple):
    block: Any
    site: Site
    since: float
    step: tuple[Any, ...]


class Cell:
    """It starts at zero. Its value is None after a write of data."""

    __slots__ = ("senders", "unseen", "value", "waiting")

    def __init__(self) -> None:
        self.value: int | None = 0
        self.waiting: dict[Condition, list[Waiter]] = {}
        self.unseen: dict[tuple[int, int], float] = {}  # (rank, site) -> when its latest signal left
        self.senders: set[int] = set()

    def combine(self, how: str, value: int | None, limits: tuple[int, int], expected: int = 0) -> None:
        if how == "cas":
            self.value = value if self.value == expected else self.value
        elif value is None or (self.value is None and how != "set"):
            self.value = None
        else:
            low, count = limits
            self.value = (COMBINES[how](self.value or 0, value) - low) % count + low

    def woken(self) -> list[Waiter]:
        """Takes out the waiters that may go on."""
        met = [key for key in self.waiting if self.value is None or key[0](self.value, key[1])]
        return [waiter for key in met for waiter in self.waiting.pop(key)]


def limits_of(site: Site) -> tuple[int, int]:
    """The least value of its flags' dtype, and how many values there are."""
    known = full_range(site.op.args[0].dtype)
    return int(known.low), int(known.high - known.low) + 1
