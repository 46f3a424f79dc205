"""What can be asked for in a grid's source: variables, the expressions between them, and stores."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tileexplore.errors import Location
from tileexplore.ir.core import Op, Region, Value
from tileexplore.sim.blocks import LOOPS, is_write

_RESHAPING = ("tile.splat", "tile.broadcast", "tile.reshape")
_LONGEST_NAME = 44


@dataclass(frozen=True, eq=False)
class Site:
    op: Op
    value: Value  # its result, or what it writes
    name: str  # a variable, the tensor that is written, or else the expression
    loc: Location
    loops: tuple[Op, ...]  # around it, outermost first

    @property
    def is_write(self) -> bool:
        return self.value not in self.op.results

    @property
    def lines(self) -> list[int]:
        """Its own, then that of each call that it was inlined at."""
        return [link.line for link in self.loc.chain()]


def sites_of(region: Region, loops: tuple[Op, ...] = ()) -> Iterator[Site]:
    body = region.body
    for op, following in zip(body, (*body[1:], None), strict=False):
        for inner in op.regions:
            yield from sites_of(inner, (*loops, op) if op.name in LOOPS else loops)
        if op.regions or op.loc is None:
            continue
        if is_write(op) and not op.results and op.name != "sync.atomic":
            yield Site(op, op.operand("tile"), op.operand("tensor").name or "stored", op.loc, loops)
        for value in (value for value in op.results if value.is_tile or value.is_scalar):
            # One expression takes several ops, and only the last is its value.
            is_whole = op.name not in _RESHAPING and not (following and following.loc == op.loc)
            if value.name or (value.is_tile and is_whole):
                yield Site(op, value, value.name or _expression(op.loc), op.loc, loops)


def _expression(loc: Location) -> str:
    text = (loc.text[loc.column : loc.end_column] or loc.text).strip()
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"
