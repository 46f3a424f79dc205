"""Where each op of a function stands: in which loop, and in which role."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tileexplore.analysis.effects import PRODUCTS
from tileexplore.ir.core import Op, Region, Value
from tileexplore.passes.outline import is_tile_loop
from tileexplore.passes.schedule.matrix import FMA


class Place(NamedTuple):
    op: Op
    function: Op
    region: Region
    loop: Op | None  # the innermost of the user's
    among_dots: bool  # that loop has one
    in_producer: bool


def places(function: Op) -> Iterator[Place]:
    def within(around: Place) -> Iterator[Place]:
        for op in around.region.body:
            yield (here := around._replace(op=op))
            if op.name in ("scf.for", "scf.while") and not is_tile_loop(op) and not _is_one_dot(op):
                here = here._replace(loop=op, among_dots=any(inner.name in PRODUCTS for inner in op.walk()))
            for number, region in enumerate(op.regions):
                in_producer = here.in_producer or (op.name == "tile.roles" and number == 1)
                yield from within(here._replace(region=region, in_producer=in_producer))

    return within(Place(function, function, function.region, None, False, False))


def _is_one_dot(loop: Op) -> bool:
    """Multiply-adds run in a loop of the compiler's."""
    return any(op.attrs.get("instruction") == FMA and op.loc == loop.loc for op in loop.regions[-1].ops)


@lru_cache(maxsize=16)
def varying_in(loop: Op) -> set[Value]:
    """What may differ from one iteration to the next."""
    found: set[Value] = set()
    for op in loop.walk():
        if op.regions or op.name.startswith("ring.") or not found.isdisjoint(op.args):
            found.update(op.results, *(region.params for region in op.regions))
    return found
