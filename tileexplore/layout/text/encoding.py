"""One of Triton's encodings, by the names that MLIR prints, with checked access to its fields."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from reprlib import repr as brief
from typing import Any

from tileexplore.layout.checks import LayoutError, integer, integer_lists, integers, permutation
from tileexplore.layout.text.bases import Basis, check_bits, log2

MAX_RANK = 12
_CLUSTER_FIELDS = ("CTAsPerCGA", "CTASplitNum", "CTAOrder", "CGALayout", "block")


def powers_of_two(values: Any, name: str, count: int | None = None) -> list[int]:
    numbers = integers(values, name, 1, count)
    if len(numbers) > MAX_RANK:
        raise LayoutError(f"{name} has {len(numbers)} dimensions; the limit is {MAX_RANK}")
    for x, number in enumerate(numbers):
        if number.bit_count() != 1:
            raise LayoutError(f"{name}[{x}] must be a power of two in Triton, got {number}")
    check_bits(sum(map(log2, numbers)))
    return list(numbers)


@dataclass
class Encoding:
    kind: str
    fields: dict[str, Any] = field(repr=False)  # aliases can make a tree of any size
    _read: set[str] = field(default_factory=set, repr=False)

    def get(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        value = self.fields.get(name)
        if value is None and default is None:
            raise LayoutError(f"a {self.kind} layout needs the field {name}")
        return default if value is None else value

    def size(self, name: str, default: int | None = None) -> int:
        number = integer(self.get(name, default), name, 1)
        if number.bit_count() != 1:
            raise LayoutError(f"{name} must be a power of two in Triton, got {number}")
        return number

    def sizes(self, name: str, count: int | None = None, default: Sequence[int] | None = None) -> list[int]:
        return powers_of_two(self.get(name, default), name, count)

    def one_of(self, name: str, allowed: Sequence[int], default: int | None = None) -> int:
        if (value := self.get(name, default)) not in allowed:
            raise LayoutError(f"{name} must be one of {', '.join(map(str, allowed))}, got {brief(value)}")
        return int(value)

    def flag(self, name: str) -> bool:
        return bool(self.one_of(name, (False, True), False))

    def order(self) -> list[int]:
        """The dimensions, fastest first."""
        order = list(integers(self.get("order"), "order"))
        permutation(order, len(order), "order")
        return order

    def bases(self, name: str, rank: int) -> list[Basis]:
        rows = integer_lists(self.get(name), name, 0)
        return [tuple(integers(row, f"{name}[{k}]", count=rank)) for k, row in enumerate(rows)]

    def spanned(self, *names: str) -> list[int]:
        """The shape that a linear layout gives itself, or else the one that its bases reach."""
        rows = [row for name in names for row in integer_lists(self.get(name), name, 0)]
        reached = [2 ** max(steps).bit_length() for steps in zip(*rows, strict=False)]
        return self.sizes("shape", default=reached)

    def parent(self) -> Encoding:
        if not isinstance(parent := self.get("parent"), Encoding):
            raise LayoutError(f"parent must be a layout, got {brief(parent)}")
        return parent

    def ignore(self, *names: str) -> None:
        self._read.update(names)

    def check_understood(self) -> None:
        """A field that was not read may change the layout, so it is an error, never skipped."""
        for name, value in self.fields.items():
            if value is None:
                continue
            if name not in (*self._read, *_CLUSTER_FIELDS):
                raise LayoutError(f"a {self.kind} layout has no field {brief(name)} that is known here")
            splits = name == "CTASplitNum" and any(n > 1 for n in integers(value, name))
            if splits or (name in ("CGALayout", "block") and any(map(any, integer_lists(value, name)))):
                raise LayoutError(
                    f"{name} = {brief(value)} spans several blocks, but a layout here describes one"
                )
            if name == "parent":
                self.parent().check_understood()

    @property
    def title(self) -> str:
        return f"{self.kind} of {self.parent().title}" if "parent" in self.fields else self.kind
