"""How an op is declared: its operands, results, attributes, effects, type rule and line of help."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tileexplore.ir.core import Op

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
    reads: int | None = None  # the operand through which it reads memory
    writes: int | None = None
    ordered: bool = False  # it has some other effect, so it is neither moved nor dropped
    rule: Rule | None = None

    @property
    def is_pure(self) -> bool:
        return self.reads is None and self.removable

    @property
    def removable(self) -> bool:
        """Whether it can go when nothing uses its results. What its regions do is not counted."""
        return self.writes is None and not self.ordered
