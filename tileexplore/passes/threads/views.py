"""Rules for slices of tensors, and choices among them. Each only works out an address, sizes and strides."""

from __future__ import annotations

from collections.abc import Callable

from tileexplore import dtypes
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.ops.views import slice_bounds
from tileexplore.ir.query.memory import facts_of
from tileexplore.passes.threads.emitter import TRUE, Emitter, View, lowers


def _as_size(out: Emitter, size: Value, tensor: Value) -> Value:
    return out.cast(size, dtypes.int64 if facts_of(tensor).huge else dtypes.int32)


@lowers("tile.choose")
def choose(out: Emitter, op: Op) -> None:
    index, tensors, axes = out.new(op.operand("index")), op.operands("tensors"), range(len(op.result.shape))
    conditions = [out.arith("eq", index, place) for place in range(len(tensors))]
    exists: Value = TRUE
    if not out.ranges[op.operand("index")].within(0, len(tensors) - 1):
        exists = out.arith("and", out.arith("ge", index, 0), out.arith("lt", index, len(tensors)))
        conditions[0] = out.arith("or", conditions[0], out.arith("not", exists))

    def chosen(ask: Callable[[Value], Value]) -> Value:
        found = ask(tensors[0])
        for condition, tensor in zip(conditions[1:], tensors[1:], strict=True):
            found = found if (own := ask(tensor)) == found else out.arith("select", condition, own, found)
        return found

    def size(axis: int) -> Value:
        found = chosen(lambda tensor: _as_size(out, out.size_of(tensor, axis), op.result))
        return out.arith("select", exists, found, 0)

    def stride(axis: int) -> Value:
        return chosen(lambda tensor: out.stride_of(tensor, axis))

    arguments, address = dict(zip(tensors, conditions, strict=True)), chosen(out.address_of)
    out.views[op.result] = View(
        arguments, exists, address, tuple(map(size, axes)), tuple(map(stride, axes)), {}
    )


@lowers("tile.subtensor")
def subtensor(out: Emitter, op: Op) -> None:
    whole, axes = op.operand("tensor"), range(len(op.result.shape))
    address, sizes, starts = out.address_of(whole), [out.size_of(whole, axis) for axis in axes], {}
    strides = tuple(out.stride_of(whole, axis) for axis in axes)
    view = out.views.get(whole) or View({whole: TRUE}, TRUE, address, (), (), {})
    for axis, start, length in slice_bounds(op, [out.new(bound) for bound in op.operands("bounds")]):
        starts[axis] = out.cast(start, dtypes.int64)
        sizes[axis] = out.arith("select", view.exists, _as_size(out, length, whole), 0)
        if starts[axis] != Constant(0, dtypes.int64):
            address = out.arith("add", address, out.arith("mul", starts[axis], strides[axis]))
    out.views[op.result] = view._replace(address=address, sizes=tuple(sizes), strides=strides, starts=starts)
