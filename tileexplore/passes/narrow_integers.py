"""Does index arithmetic in 32 bits, and divides plainly, wherever the ranges prove that it is safe.

    %row = arith.mul %i, 128 : tile.scalar<i64>    ->    %row = arith.mul %i, 128:i32 : tile.scalar<i32>

The language's integers are 64 bits wide, so an index that might not fit is still right.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import permutations

from tileexplore.dtypes import int32, int64
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.elementwise import COMPARISONS, ELEMENTWISE
from tileexplore.ir.query.memory import WINDOW_OPS
from tileexplore.ir.query.prune import prune
from tileexplore.ir.query.ranges import Range, Ranges, is_small
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import HandleType, with_dtype
from tileexplore.passes.context import Context

_SOURCES = (
    "tile.dim",
    "tile.arange",
    "tile.block_id",
    "tile.block_count",
    "tile.locate",
    "ring.acquire",
    "ring.wait",
)
_MOVERS = ("tile.splat", "tile.broadcast", "tile.reshape", "tile.transpose")
_TAKE_ANY_INDEX = (
    *WINDOW_OPS,
    "tile.gather",
    "tile.scatter",
    "tile.cp_async",
    "tile.cp_gather",
    "tma.load",
    "tma.store",
    "tile.slot",
)
_PLAIN_DIVISION = {"arith.floordiv": "arith.quot", "arith.mod": "arith.rem"}


def narrow_integers(function: Op, context: Context) -> Op:
    (function,) = prune([_Narrower(function, context).run(function)])
    return function


def _is_wide(value: Value) -> bool:
    return not isinstance(value.type, HandleType) and value.dtype is int64 and value.space in (None, "reg")


class _Narrower(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.ranges = Ranges([function])
        self.reasons = context.reasons
        self.splats = {op.result: op.operand("value") for op in function.walk() if op.name == "tile.splat"}
        self.narrowed: dict[Value, Value] = {}

    def fits(self, *values: Value) -> bool:
        return all(self.ranges[value].fits(int32) for value in values if _is_wide(value))

    def short(self, value: Value) -> Value:
        """The 32-bit form of an operand that fits."""
        return self.narrowed.get(value) or (self.cast(value, int32) if _is_wide(value) else value)

    def shorten(self, value: Value) -> Value:
        if not _is_wide(value):
            return value
        self.narrowed[value] = short = Value(with_dtype(value.type, int32), value.name)
        if value in self.reasons:
            self.reasons[short] = self.reasons[value]
        return short

    def widen(self, values: tuple[Value, ...]) -> None:
        """Defines the 64-bit forms again, for users that need them. Most are pruned."""
        for value in values:
            if value in self.narrowed:
                self.append(Op("arith.cast", (self.narrowed[value],), (value,), loc=self.loc))

    def visit(self, op: Op) -> None:
        if op.name in (*_PLAIN_DIVISION, "arith.cdiv") and op.result.dtype.is_integer:
            op = self.divide_plainly(op)
        if op.name in COMPARISONS and op.result.is_tile:
            op = self.clamp_scalar(op)
        if op.name == "scf.for" and self.counts_in_32_bits(op):
            self.narrow_loop(op)
        elif op.name in _TAKE_ANY_INDEX:
            data = len(op.args) - 1 if op.name in (*WINDOW_OPS, "tile.gather", "tile.scatter") else None
            self.append(
                replace(
                    op, args=tuple(a if i == data else self.narrowed.get(a, a) for i, a in enumerate(op.args))
                )
            )
        elif op.name in ELEMENTWISE or op.name in (*_SOURCES, *_MOVERS):
            # tile.locate's operands fit because the host refuses a grid with more tiles.
            if (
                op.name != "arith.bitcast"
                and self.fits(*op.results)
                and (op.name == "tile.locate" or self.fits(*op.args))
            ):
                args = tuple(
                    self.narrowed.get(a, a) if op.name == "arith.cast" else self.short(a) for a in op.args
                )
                self.append(replace(op, args=args, results=tuple(map(self.shorten, op.results))))
                self.widen(op.results)
            else:
                self.append(op)
        else:
            self.keep(op)

    def clamp_scalar(self, op: Op) -> Op:
        """A tile compares alike with all scalars beyond its range, so the nearest of them will do."""
        for position, (wide, tile) in enumerate(permutations(op.args)):
            found, scalar = self.ranges[tile], self.splats.get(wide, wide)
            if scalar.is_scalar and not self.fits(wide) and is_small(found):
                low, high = found.low - 1, found.high + 1
                clamped = self.cast(self.arith("min", self.arith("max", scalar, low), high), int32)
                stand_in = Value(wide.type)
                self.narrowed[stand_in] = (
                    self.value("tile.splat", with_dtype(wide.type, int32), clamped)
                    if wide.is_tile
                    else clamped
                )
                self.ranges.assume(stand_in, Range(low, high))
                return replace(op, args=(tile, stand_in) if position else (stand_in, tile))
        return op

    def divide_plainly(self, op: Op) -> Op:
        a, b = op.args
        top, bottom = self.ranges[a], self.ranges[b]
        if top.low < 0 or bottom.low < 1:
            return op
        if op.name in _PLAIN_DIVISION:
            return replace(op, name=_PLAIN_DIVISION[op.name])
        if not isinstance(b, Constant) or not Range(0, top.high + b.value).fits(int32) or not _is_wide(a):
            return op
        raised = self.arith("add", self.short(a), b.value - 1)
        wide = Value(a.type)
        self.narrowed[wide] = raised
        self.ranges.assume(wide, Range(0, top.high + b.value))
        self.widen((wide,))
        return replace(op, name="arith.quot", args=(wide, b))

    def counts_in_32_bits(self, loop: Op) -> bool:
        stop, step = self.ranges[loop.operand("stop")], self.ranges[loop.operand("step")]
        overshoot = Range(stop.low + min(step.low, 0), stop.high + max(step.high, 0))
        return (
            _is_wide(loop.operand("start"))
            and self.fits(*loop.operands("start", "stop", "step"))
            and is_small(overshoot)
        )

    def narrow_loop(self, loop: Op) -> None:
        index, *carried = loop.region.params
        bounds, short = (
            [self.short(bound) for bound in loop.operands("start", "stop", "step")],
            self.shorten(index),
        )
        with self.nested() as body:
            self.widen((index,))
            self.visit_all(loop.region.ops)
        self.append(
            replace(
                loop,
                args=(*bounds, *loop.operands("initial")),
                regions=(Region((short, *carried), tuple(body)),),
            )
        )
