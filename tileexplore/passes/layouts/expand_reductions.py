"""Splits reductions and scans into a part within each warp and a part across the block.

    %s = tile.reduce %x    ->    %partials = warp.reduce %x          one element for each warp on the axis
                                 %all = tile.convert %partials       every thread gets all of them
                                 %s = block.reduce %all

Where each thread would then read many partials, the threads share that sum out. Its result is stored from
where it lies, and converted back for any other use.

Spare elements of a padded layout are first set to the value that changes nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import prod

from tileexplore.ir.core import Op, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.query.prune import prune
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import TensorType
from tileexplore.linear.digits import LANE, REG, WARP, Digit, Layout
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.register_layouts import coalesced, project, reshaped

_WORTH_A_BARRIER = 32  # registers that each thread no longer moves through shared memory


def expand_reductions(function: Op, context: Context) -> Op:
    expander = _Expander()
    function = expander.run(function)
    context.reasons |= dict.fromkeys(expander.spread.values(), "the threads share out a sum across warps")
    return prune([function])[0] if expander.spread else function


def _with_extent(shape: Sequence[int], axis: int, extent: int) -> tuple[int, ...]:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def _packed(layout: Layout, axis: int, kept: Iterable[Digit]) -> Layout:
    """Along `axis` only these digits remain, closed up. Threads that differ in the others hold copies."""
    strides, stride = {}, 1
    for digit in sorted(kept, key=lambda digit: digit.stride):
        strides[digit], stride = stride, stride * digit.extent
    digits = (d for d in layout.digits if d.target != axis or d in strides or d.source != REG)
    return Layout(d._replace(stride=strides.get(d, 0)) if d.target == axis else d for d in digits)


def _gathered(partials: Value, axis: int) -> TensorType:
    """All of that axis in each thread. The other axes are spread over all threads, if that saves much."""
    parts, rest = partials.shape[axis], project(partials.layout, axis)
    spread = coalesced(_with_extent(partials.shape, axis, 1), None, 4, rest.size(WARP), rest.size(LANE))
    held, share = rest.size(REG), spread.size(REG)
    if held * parts - (share * (parts + 1) + held) >= _WORTH_A_BARRIER:
        rest = spread
    return replace(partials.tensor, layout=Layout([Digit(REG, parts, axis, 1), *rest.digits]))


class _Expander(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.spread: dict[Value, Value] = {}  # twins of tiles, as they lie after a sum that was shared out

    def visit(self, op: Op) -> None:
        if op.name == "tile.reduce":
            self.reduce(op)
        elif op.name == "tile.scan":
            self.scan(op)
        elif (tiles := [arg for arg in op.args if arg.is_tile]) and all(map(self.spread.__contains__, tiles)):
            self.follow(op, [self.spread[tile] for tile in tiles])
        else:
            self.keep(op)

    def follow(self, op: Op, twins: Sequence[Value]) -> None:
        """Repeats it on the twins. Whichever version is left unused is pruned."""
        args, first = tuple(self.spread.get(arg, arg) for arg in op.args), twins[0]
        if op.name in ("tile.store", "tile.atomic") and op.operand("tensor").is_global:
            self.append(replace(op, args=args))
            return
        self.keep(op)
        layout = None
        if op.name == "tile.reshape":
            layout = reshaped(first.layout, first.shape, op.result.shape)
        elif op.name in ELEMENTWISE and all(twin.layout == first.layout for twin in twins):
            layout = first.layout
        if layout:
            twin = self.spread[op.result] = Value(replace(op.result.tensor, layout=layout), op.result.name)
            self.append(replace(op, args=args, results=(twin,)))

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
        whole = self.value("tile.convert", _gathered(partials, axis), partials, called="partials")
        if (layout := project(whole.layout, axis)) == project(partials.layout, axis):
            self.finish(op, "block.reduce", whole, **op.attrs)
            return
        type = replace(op.result.tensor, layout=layout)
        self.spread[op.result] = self.value("block.reduce", type, whole, called="totals", **op.attrs)
        self.finish(op, "tile.convert", self.spread[op.result])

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
        totals = self.value("tile.convert", _gathered(totals, last), totals, called="totals")
        before = self.value(
            "warp.scan", totals.type, totals, called="before", axis=last, combine=combine, exclusive=True
        )
        before = self.value(
            "tile.broadcast", type, self.value("tile.convert", one_each, before, called="before")
        )
        self.finish(op, "tile.relabel", self.arith(combine, before, within))
