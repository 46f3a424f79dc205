"""Rules for what concerns the whole block: its place in the grid, and its barriers."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from tileexplore.ir.core import Op, Value
from tileexplore.ir.expr import Expr
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import I32
from tileexplore.passes.threads.emitter import Emitter, lowers


@lowers("tile.func")
def function(out: Emitter, op: Op) -> None:
    out.visit_all(op.region.ops)


@lowers("tile.block_id", "tile.block_count")
def block_index(out: Emitter, op: Op) -> Value:
    return out.cast(out.value(op.name.replace("tile.", "thread."), I32), op.result.dtype)


def locate(out: Rewriter, op: Op) -> None:
    """It is scalar arithmetic, which CUDA Tile IR takes too."""
    natural = partial(Expr, out, natural=True)
    number, *extents = map(natural, out.args(op))
    order, indices = op.attrs["order"], []
    if order == "column":
        extents.reverse()
    if isinstance(order, int) and len(extents) > 1:
        *extents, rows, columns = extents
        place = number % (rows * columns) if extents else number
        number = number // (rows * columns)
        indices = _in_groups(place, rows, columns, order)
    while extents:
        extent = extents.pop()
        indices.append(number % extent if extents else number)
        number = number // extent
    for result, index in zip(op.results, indices if order == "column" else reversed(indices), strict=True):
        out.replaced[result] = index.value
        index.value.name = index.value.name or result.name


def _in_groups(place: Expr, rows: Expr, columns: Expr, height: int) -> list[Expr]:
    """The column and the row. The first load waits for them, so they take only one run-time division."""
    whole = rows // height * height  # the rows of full groups; the last group may be short
    beyond = place - whole * columns

    def choose(in_short: Expr, in_full: Expr) -> Expr:
        chosen = place.builder.arith("select", is_short.value, in_short.value, in_full.value)
        return replace(place, value=chosen)

    is_short = beyond >= 0
    top, bottom = choose(beyond, place // height), choose(rows - whole, columns)
    quotient = top // bottom
    rest = top - quotient * bottom
    return [choose(quotient, rest), choose(whole + rest, quotient * height + place % height)]


@lowers("tile.locate")
def locate_once(out: Emitter, op: Op) -> None:
    """NVVM would spread a group's choices through every address, and put the division off until the store."""
    locate(out, op)
    for result in op.results[-2:] if isinstance(op.attrs["order"], int) and len(op.results) > 1 else ():
        index = out.replaced[result]
        out.replaced[result] = out.settled(index, result.name)
        if out.replaced[result] is not index:
            index.name = ""


@lowers("tile.barrier")
def barrier(out: Emitter, op: Op) -> None:
    out.effect("bar.sync", id=out.barrier_id, threads=out.warps * out.lanes)
