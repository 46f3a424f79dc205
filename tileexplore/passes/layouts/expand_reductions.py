"""Splits reductions and scans into a part within each warp and a part across the block.

    %s = tile.reduce %x    ->    %partials = warp.reduce %x          one element for each warp on the axis
                                 %all = tile.convert %partials       every thread gets all of them
                                 %s = block.reduce %all

Spare elements of a padded layout are first set to the value that changes nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import prod

from tileexplore.ir.core import Op, Value
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import TensorType
from tileexplore.linear.digits import REG, WARP, Digit, Layout
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.register_layouts import project


def expand_reductions(function: Op, context: Context) -> Op:
    return _Expander().run(function)


def _with_extent(shape: Sequence[int], axis: int, extent: int) -> tuple[int, ...]:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def _packed(layout: Layout, axis: int, kept: Iterable[Digit]) -> Layout:
    """Along `axis` only these digits remain, closed up. Threads that differ in the others hold copies."""
    strides, stride = {}, 1
    for digit in sorted(kept, key=lambda digit: digit.stride):
        strides[digit], stride = stride, stride * digit.extent
    digits = (d for d in layout.digits if d.target != axis or d in strides or d.source != REG)
    return Layout(d._replace(stride=strides.get(d, 0)) if d.target == axis else d for d in digits)


def _in_every_thread(tile: Value, axis: int) -> TensorType:
    return replace(
        tile.tensor,
        layout=Layout([Digit(REG, tile.shape[axis], axis, 1), *project(tile.layout, axis).digits]),
    )


class _Expander(Rewriter):
    def visit(self, op: Op) -> None:
        if op.name == "tile.reduce":
            self.reduce(op)
        elif op.name == "tile.scan":
            self.scan(op)
        else:
            self.keep(op)

    def finish(self, op: Op, name: str, *args: Value, **attrs: object) -> None:
        self.append(Op(name, args, op.results, attrs, (), op.loc))

    def reduce(self, op: Op) -> None:
        tile, axis = op.operand("tile"), op.attrs["axis"]
        across = [digit for digit in tile.layout.of(WARP) if digit.target == axis]
        if not across:
            self.finish(op, "warp.reduce", tile, **op.attrs)
            return
        shape = _with_extent(tile.shape, axis, prod(digit.extent for digit in across))
        type = TensorType(shape, tile.dtype, "reg", _packed(tile.layout, axis, across))
        partials = self.value("warp.reduce", type, tile, called="partials", **op.attrs)
        everywhere = self.value("tile.convert", _in_every_thread(partials, axis), partials, called="partials")
        self.finish(op, "block.reduce", everywhere, **op.attrs)

    def scan(self, op: Op) -> None:
        """Scans each run that lies in one warp, then adds the total of the runs before it."""
        tile, axis, combine = op.operand("tile"), op.attrs["axis"], op.attrs["combine"]
        along = [digit for digit in tile.layout.digits if digit.target == axis]
        run = min((digit.stride for digit in along if digit.source == WARP), default=None)
        if run is None:
            self.finish(op, "warp.scan", tile, **op.attrs)
            return
        # The runs get a new last axis. Spare elements come after all real ones, so they harm no total.
        last, count = len(tile.shape), tile.layout.span(axis) // run
        layout = Layout(
            d._replace(target=last, stride=d.stride // run) if d in along and d.stride >= run else d
            for d in tile.layout.digits
        )
        type = TensorType((*_with_extent(tile.shape, axis, run), count), tile.dtype, "reg", layout)
        runs = self.value("tile.relabel", type, tile, called="runs")
        within = self.value("warp.scan", type, runs, **op.attrs)
        one_each = replace(type, shape=_with_extent(type.shape, axis, 1), layout=project(layout, axis))
        totals = self.value("warp.reduce", one_each, runs, called="totals", **op.attrs)
        totals = self.value("tile.convert", _in_every_thread(totals, last), totals, called="totals")
        before = self.value(
            "warp.scan", totals.type, totals, called="before", axis=last, combine=combine, exclusive=True
        )
        before = self.value(
            "tile.broadcast", type, self.value("tile.convert", one_each, before, called="before")
        )
        self.finish(op, "tile.relabel", self.arith(combine, before, within))
