"""How an op is declared: its operands, results, attributes, effects, stages, type rule and line of help."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tileexplore.ir.core import Op

STAGES = ("graph", "schedule", "tile", "thread")
Rule = Callable[[Op], str | None]  # says what is wrong, if anything


@dataclass(frozen=True)
class OpInfo:
    """`args` and `results` list `name:kind`; a `*` marks the one that repeats, zero times or more.

    The kinds are those of `verifier.KINDS`. An attribute that ends in `?` is optional.
    """

    name: str
    args: str
    results: str
    help: str
    attrs: str = ""
    regions: int | None = 0  # None: any number
    reads: str | None = None  # the operand through which it reads memory
    writes: str | None = None
    ordered: bool = False  # it has some other effect, so it is neither moved nor dropped
    rule: Rule | None = None
    stages: str = ""  # those at whose end it may be left
    needs: str | None = None  # a feature of the target
    computes: Callable[..., Any] | None = None  # its one result in NumPy, from the op and its operands
    same_layout: bool = False  # its tiles have one shape, and each thread holds the same elements of all

    @cached_property
    def places(self) -> dict[str, int | slice]:
        """Of each operand. Those after one that repeats count from the end."""
        fields, places = self.args.split(), dict[str, int | slice]()
        repeating = next((k for k, field in enumerate(fields) if field.endswith("*")), len(fields))
        for k, field in enumerate(fields):
            at = (
                k
                if k < repeating
                else k - len(fields)
                if k > repeating
                else slice(k, k + 1 - len(fields) or None)
            )
            places[field.partition(":")[0]] = at
        return places

    @property
    def is_pure(self) -> bool:
        return self.reads is None and self.removable

    @property
    def removable(self) -> bool:
        """Whether it can go when nothing uses its results. What its regions do is not counted."""
        return self.writes is None and not self.ordered


def legal_in(stages: str, infos: Iterable[OpInfo], needs: str | None = None) -> list[OpInfo]:
    """Gives defaults to a group of ops."""
    return [replace(info, stages=info.stages or stages, needs=info.needs or needs) for info in infos]
