"""The rule for a dot that runs on scalar multiply-adds."""

from __future__ import annotations

import numpy as np

from tileexplore.ir.core import Op, Value
from tileexplore.passes.layouts.expand_dots import as_tf32
from tileexplore.passes.threads.emitter import Emitter, lowers
from tileexplore.passes.threads.registers import pick, register_elements


@lowers("tile.dot")
def multiply_adds(out: Emitter, op: Op) -> Value:
    """Each thread holds all of k, fastest, for its own rows of a and columns of b."""
    depth, layout, total = op.operand("a").shape[1], op.result.layout, out.new(op.operand("acc"))
    operands, firsts = [out.cast(value, op.result.dtype) for value in out.args(op)[:2]], []
    if op.attrs.get("precision") == "tf32":
        operands = [as_tf32(out, value) for value in operands]
    for axis, operand in enumerate(op.operands("a", "b")):
        held = list(register_elements(operand.layout, axis)[::depth])
        firsts.append(np.array([held.index(element) * depth for element in register_elements(layout, axis)]))
    for k in range(depth):
        factors = [pick(out, operand, first + k) for operand, first in zip(operands, firsts, strict=True)]
        total = out.arith("fma", *factors, total, called=op.result.name)
    return total
