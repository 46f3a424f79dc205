"""The rule for a dot that runs on scalar multiply-adds."""

from __future__ import annotations

import numpy as np

from tileexplore import dtypes
from tileexplore.ir.core import Op, Value
from tileexplore.ir.ops.meanings import TF32_BITS
from tileexplore.passes.threads.emitter import Emitter, lowers
from tileexplore.passes.threads.registers import pick, register_elements


@lowers("tile.dot")
def multiply_adds(out: Emitter, op: Op) -> Value:
    """Each thread holds all of k, fastest, for its own rows of a and columns of b."""
    depth, layout, total = op.operand("a").shape[1], op.result.layout, out.new(op.operand("acc"))
    operands, firsts = [out.cast(value, op.result.dtype) for value in out.args(op)[:2]], []
    if op.attrs.get("precision") == "tf32":
        words = (
            out.arith("and", out.arith("bitcast", value, dtype=dtypes.uint32), TF32_BITS)
            for value in operands
        )
        operands = [out.arith("bitcast", word, dtype=dtypes.float32) for word in words]
    for axis, operand in enumerate(op.operands("a", "b")):
        held = list(register_elements(operand.layout, axis)[::depth])
        firsts.append(np.array([held.index(element) * depth for element in register_elements(layout, axis)]))
    for k in range(depth):
        factors = [pick(out, operand, first + k) for operand, first in zip(operands, firsts, strict=True)]
        total = out.arith("fma", *factors, total, called=op.result.name)
    return total
