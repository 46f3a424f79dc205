"""Rules for gathers and scatters. An access takes a run of elements, and the indices of the first."""

from __future__ import annotations

from tileexplore import dtypes
from tileexplore.ir.core import Op, Value
from tileexplore.ir.query.memory import facts_of
from tileexplore.linear.digits import REG, Digit, Layout
from tileexplore.passes.threads.addresses import one_copy
from tileexplore.passes.threads.emitter import Emitter, lowers, thread_type
from tileexplore.passes.threads.memory import combining
from tileexplore.passes.threads.registers import real_elements, rearrange


def row_addresses(out: Emitter, op: Op) -> tuple[Value, Value]:
    """The address of each of the op's accesses, and whether it is unmasked and inside the tensor."""
    tensor, addressing = op.operand("tensor"), op.attrs["addressing"]

    def firsts(tile: Value) -> Value:
        return rearrange(out, out.new(tile), tile.layout, addressing)

    address, conditions = out.address_of(tensor), [firsts(op.operand("mask"))]
    # The contiguous axis comes last: it is the one that a loop moves along, so the rest can be hoisted.
    for axis, tile in sorted(
        enumerate(op.operands("indices")), key=lambda e: e[0] == facts_of(tensor).contiguous
    ):
        index, size = firsts(tile), out.size_of(tensor, axis)
        is_short = index.dtype is size.dtype is dtypes.int32
        unsigned = dtypes.uint32 if is_short else dtypes.uint64  # so that a negative index is too large
        conditions.append(out.arith("lt", out.cast(index, unsigned), out.cast(size, unsigned)))
        if size.dtype is dtypes.int32:  # as is every index that is inside
            index = out.cast(index, dtypes.uint32)
        distance = out.arith("mul", out.cast(index, dtypes.int64), out.stride_of(tensor, axis))
        address = out.arith("add", address, distance)
    return address, out.all_of(conditions)


@lowers("tile.gather", "tile.scatter")
def indexed(out: Emitter, op: Op) -> Value | None:
    layout, addressing, vector = op.operand("mask").layout, op.attrs["addressing"], op.attrs["vector"]
    address, wanted = row_addresses(out, op)
    conditions = [wanted, *real_elements(out, addressing, op.operand("mask").shape)]
    order = Layout([Digit(REG, vector, op.attrs.get("axis"), 1), *addressing.of(REG)])
    if op.name == "tile.gather":
        operands = (address, out.all_of(conditions), out.new(op.operand("fill")))
        data = out.value("ld.global", thread_type(op.result), *operands, called=op.result.name, vector=vector)
        return rearrange(out, data, order, layout)
    name, attrs = ("red.global", combining(op)) if "combine" in op.attrs else ("st.global", {})
    data = rearrange(out, out.new(op.operand("tile")), layout, order)
    out.effect(name, address, out.all_of([*conditions, *one_copy(out, layout)]), data, vector=vector, **attrs)
    return None
