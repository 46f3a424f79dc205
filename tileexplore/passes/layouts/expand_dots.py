"""Cuts each dot into the steps of its instruction.

    %c = tile.dot %a, %b, %acc {instruction="wgmma"}    ->    %started = tile.mma %a, %b, %acc
                                                              %c = tile.mma_wait %started {pending=0}

For mma.sync, each 32 bytes along k load a's and b's fragments and take a tile.mma. For multiply-adds, a loop
along k loads a few columns of a and rows of b, and takes a tile.dot in registers.
"""

from __future__ import annotations

from tileexplore import dtypes
from tileexplore.hardware.mma import Mma
from tileexplore.ir.builder import Builder, Operand
from tileexplore.ir.core import Constant, Op, Value, definitions
from tileexplore.ir.ops.meanings import TF32_BITS
from tileexplore.ir.query.memory import has_mbarriers, ring_of
from tileexplore.ir.query.prune import prune
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import TensorType
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.expand_conversions import load_into
from tileexplore.passes.schedule import matrix

FMA_DEPTHS = (4, 3, 2, 1)


def expand_dots(function: Op, context: Context) -> Op:
    return prune([_Expander(function, context).run(function)])[0]


def _is_zero(value: Value) -> bool:
    return value == Constant(0, value.dtype)


def as_tf32(builder: Builder, value: Value) -> Value:
    bits = builder.arith("and", builder.arith("bitcast", value, dtype=dtypes.uint32), TF32_BITS)
    return builder.arith("bitcast", bits, dtype=dtypes.float32)


class _Expander(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.context, self.defined_by = context, definitions([function])
        self.zeros = {
            op.result for op in function.walk() if op.name == "tile.splat" and _is_zero(op.operand("value"))
        }

    def visit(self, op: Op) -> None:
        if op.name != "tile.dot":
            self.keep(op)
            return
        a, b, acc = self.args(op)
        if (mma := matrix.mma_of(op)) is None:
            result = self.multiply_adds(op, a, b, acc)
        else:
            result = self.start_and_wait(mma, op, a, b, acc) if mma.is_async else self.steps(mma, op, acc)
        self.replaced[op.result] = result
        self.context.reasons[result] = self.context.reasons[op.result]

    def start_and_wait(self, mma: Mma, dot: Op, a: Value, b: Value, acc: Value) -> Value:
        apart = matrix.sums_apart(dot) and acc not in self.zeros
        name = "partial" if apart else dot.result.name
        if apart or acc in self.zeros:
            zeros = self.value("tile.splat", acc.type, Constant(0, acc.dtype))
            started = self.value(
                "tile.mma", acc.type, a, b, zeros, called=name, instruction=mma.name, fresh=True
            )
        else:
            started = self.value("tile.mma", acc.type, a, b, acc, called=name, instruction=mma.name)
        buffers = [each for each in (a, b) if each.space == "shared" and not self.is_released(each)]
        product = self.value("tile.mma_wait", acc.type, started, *buffers, called=name, pending=0)
        return self.arith("add", acc, product, called=dot.result.name) if apart else product

    def is_released(self, buffer: Value) -> bool:
        """At an mbarrier. Any other buffer is kept, and guarded by barriers, only while an op names it."""
        return (ring := ring_of(buffer, self.defined_by)) is not None and has_mbarriers(ring)

    def steps(self, mma: Mma, dot: Op, acc: Value) -> Value:
        dtype = matrix.input_dtype(dot)
        step = mma.depth(dtype)
        for start in range(0, matrix.dot_sizes(dot)[2], step):
            parts = [self.cast(part, dtype) for part in self.parts(dot, start, step)]
            if mma.is_exact and dot.attrs.get("precision") == "tf32":
                parts = [as_tf32(self, part) for part in parts]
            acc = self.value("tile.mma", acc.type, *parts, acc, called=dot.result.name, instruction=mma.name)
        return acc

    def multiply_adds(self, dot: Op, a: Value, b: Value, acc: Value) -> Value:
        depth = a.shape[1]
        step = depth if a.is_tile or b.is_tile else next(d for d in FMA_DEPTHS if depth % d == 0)

        def iteration(start: Operand, total: Value) -> list[Value]:
            parts = self.parts(dot, start, step)
            return [self.value("tile.dot", total.type, *parts, total, called=dot.result.name, **dot.attrs)]

        return (
            iteration(0, acc)
            if step == depth
            else self.loop((0, depth, step), [acc], iteration, called="depth")
        )[0]

    def read(self, part: Value, buffer: Value, origin: list[Operand]) -> None:
        if not (view := self.defined_by[buffer]).attrs.get("transposed"):
            load_into(self, part, buffer, origin)
            return
        load_into(self, part, view.operand("buffer"), origin[::-1])
        self.ops[-1] = self.ops[-1].with_attrs(axes=(1, 0))

    def parts(self, dot: Op, start: Operand, depth: int) -> list[Value]:
        """Both operands from `start` along k, in the registers where the instruction wants them."""
        parts = []
        for operand, whole in enumerate(self.args(dot)[:2]):
            layout = matrix.operand_layout(dot, dot.result.layout, operand, depth)
            shape = (whole.shape[0], depth) if operand == 0 else (depth, whole.shape[1])
            type = TensorType(shape, whole.dtype, "reg", layout)
            if whole.type == type:
                parts.append(whole)
                continue
            if whole.is_tile:
                part = self.value("tile.slice", type, whole, called=whole.name, axis=1 - operand, start=start)
            else:
                part = Value(type, whole.name.removesuffix("_shared"))
                self.read(part, whole, [0, start] if operand == 0 else [start, 0])
            self.context.reasons[part] = (
                f"{dot.attrs['instruction']} takes its {'ab'[operand]} operand like this"
            )
            parts.append(part)
        return parts
