"""Cuts each dot into the steps of its instruction.

wgmma       one tile.mma that reads shared memory, then a tile.mma_wait
mma.sync    for each 16 along k: load a's and b's fragments, then a tile.mma
fma         a loop along k: load a few columns of a and rows of b, then a tile.dot in registers
"""

from __future__ import annotations

from tileexplore.ir.builder import Operand
from tileexplore.ir.core import Op, Value
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import TensorType
from tileexplore.passes import matrix
from tileexplore.passes.context import Context
from tileexplore.passes.conversions import load_into

FMA_DEPTHS = (4, 3, 2, 1)


def expand_dots(function: Op, context: Context) -> Op:
    return _Expander(context).run(function)


class _Expander(Rewriter):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context

    def visit(self, op: Op) -> None:
        if op.name != "tile.dot":
            self.keep(op)
            return
        a, b, acc = self.args(op)
        instruction, depth, name = op.attrs["instruction"], a.shape[1], op.result.name
        if instruction == "wgmma":
            started = self.value("tile.mma", acc.type, a, b, acc, called=name, instruction=instruction)
            acc = self.value("tile.mma_wait", acc.type, started, called=name, pending=0)
        elif instruction == "mma.sync":
            for start in range(0, depth, matrix.MMA_DEPTH):
                parts = self.parts(op, start, matrix.MMA_DEPTH)
                acc = self.value("tile.mma", acc.type, *parts, acc, called=name, instruction=instruction)
        else:
            step = depth if a.is_tile or b.is_tile else next(d for d in FMA_DEPTHS if depth % d == 0)

            def turn(start: Operand, total: Value) -> list[Value]:
                parts = self.parts(op, start, step)
                return [
                    self.value("tile.dot", total.type, *parts, total, called=name, instruction=instruction)
                ]

            (acc,) = (
                turn(0, acc) if step == depth else self.loop((0, depth, step), [acc], turn, called="depth")
            )
        self.context.reasons[acc] = self.context.reasons[op.result]
        self.replaced[op.result] = acc

    def parts(self, dot: Op, start: Operand, depth: int) -> list[Value]:
        """Both operands from `start` along k, in the registers where the instruction wants them."""
        parts = []
        for operand, whole in enumerate(self.args(dot)[:2]):
            layout = matrix.operand_layout(dot.attrs["instruction"], dot.result.layout, operand, depth)
            shape = (whole.shape[0], depth) if operand == 0 else (depth, whole.shape[1])
            type = TensorType(shape, whole.dtype, "reg", layout)
            if whole.type == type:
                parts.append(whole)
                continue
            if whole.is_tile:
                part = self.value("tile.slice", type, whole, called=whole.name, axis=1 - operand, start=start)
            else:
                origin = [0, start] if operand == 0 else [start, 0]
                part = load_into(self, Value(type, whole.name.removesuffix("_shared")), whole, origin)
            self.context.reasons[part] = (
                f"{dot.attrs['instruction']} takes its {'ab'[operand]} operand like this"
            )
            parts.append(part)
        return parts
