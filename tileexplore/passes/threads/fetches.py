"""The rule for atomics that give back what they found."""

from __future__ import annotations

from tileexplore import dtypes
from tileexplore.ir.core import Op, Value
from tileexplore.passes.threads.addresses import one_copy
from tileexplore.passes.threads.emitter import Emitter, lowers, thread_type
from tileexplore.passes.threads.registers import real_elements


@lowers("tile.fetch")
def fetch(out: Emitter, op: Op) -> Value:
    """Of the threads that hold an element, one gets its result; `expand-conversions` tells the rest."""
    tensor, mask = op.operands("tensor", "mask")
    conditions = [out.new(mask), *real_elements(out, mask.layout, mask.shape), *one_copy(out, mask.layout)]
    address = out.address_of(tensor)
    for axis, tile in enumerate(op.operands("indices")):
        index, size = out.cast(out.new(tile), dtypes.int64), out.cast(out.size_of(tensor, axis), dtypes.int64)
        conditions += [out.arith("ge", index, 0), out.arith("lt", index, size)]
        address = out.arith("add", address, out.arith("mul", index, out.stride_of(tensor, axis)))
    operands = (address, out.all_of(conditions), *map(out.new, op.operands("tile", "expected")))
    scope = {"scope": "system"} if tensor.space == "mesh" else {}
    return out.value("atom.global", thread_type(op.result), *operands, update=op.attrs["update"], **scope)
