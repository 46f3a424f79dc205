"""Lowers a load or store whose rows may start and end anywhere.

    tile.load %X, %n {vector=8, align=2}  ->  %chunks = ld.unaligned %address, %low, %high, 0 {vector=8, ...}
                                              %x = ld.realign %chunks

A thread's vectors along the contiguous axis are equally far from alignment, so one address serves them all.
"""

from __future__ import annotations

from typing import NamedTuple

from tileexplore import dtypes
from tileexplore.ir.core import Op, Value
from tileexplore.ir.query.memory import Window, window_of
from tileexplore.linear.digits import LANE, REG, Digit, Layout
from tileexplore.passes.threads.addresses import (
    first_index,
    global_addresses,
    index_dtype,
    inside_tensor,
    one_copy,
)
from tileexplore.passes.threads.emitter import Emitter, i32, thread_type
from tileexplore.passes.threads.registers import elements_along, rearrange

_FAR = 2**30  # from any element of a tile


class _Rows(NamedTuple):
    vector: Digit  # a thread's neighbouring elements
    repeat: Digit  # its vectors in one row
    addressing: Layout  # reg counts rows


def _rows(addressing: Layout, axis: int, vector: int) -> _Rows:
    digits = list(addressing.digits)

    def take(stride: int | None) -> Digit | None:
        along = (d for d in digits if d.source == REG and d.target == axis and stride in (None, d.stride))
        if found := next(along, None):
            digits.remove(found)
        return found

    while more := take(vector):
        vector *= more.extent
    repeat = take(None) or Digit(REG, 1, axis, vector)
    return _Rows(Digit(REG, vector, axis, 1), repeat, Layout(digits))


def _adjacent_lanes(addressing: Layout, axis: int, vector: int) -> int:
    lanes = 1
    for digit in addressing.of(LANE):
        if (digit.target, digit.stride) != (axis, lanes * vector):
            break
        lanes *= digit.extent
    return lanes


def _bounds(out: Emitter, window: Window, addressing: Layout, axis: int, writes: bool) -> tuple[Value, Value]:
    """The elements of each row that exist, counted from the thread's first."""
    along, extents, layout = window.axes[axis], window.tile.shape, window.tile.layout
    dtype = index_dtype(out, window, along)

    def short(distance: Value) -> Value:
        if dtype is not dtypes.int32:
            distance = out.arith("min", out.arith("max", distance, -_FAR), _FAR)
        return out.cast(distance, dtypes.int32)

    index, origin = first_index(out, window, addressing, along, dtype), out.ranges[window.origin[along]]
    if dtype is not dtypes.int32:  # so that the subtractions cannot wrap round
        index = out.arith("max", index, -(2**62))
    low = short(out.arith("sub", 0, index)) if origin.low < 0 else i32(-_FAR)
    high = short(out.arith("sub", out.cast(out.size_of(window.tensor, along), dtype), index))
    conditions = inside_tensor(out, window, addressing, but=along)
    for padded in (each for each, extent in enumerate(extents) if layout.span(each) > extent):
        left = out.arith("sub", extents[padded], elements_along(out, addressing, padded))
        if padded == axis:
            high = out.arith("min", high, left)
        else:
            conditions.append(out.arith("gt", left, 0))
    if writes:
        conditions += one_copy(out, addressing)
    return low, out.arith("select", out.all_of(conditions), high, -_FAR)


def unaligned_access(out: Emitter, op: Op) -> Value | None:
    window = window_of(op)
    tile, axis = window.tile, window.contiguous_axis
    assert axis is not None
    vector, repeat, addressing = _rows(op.attrs["addressing"], axis, op.attrs["vector"])
    order = Layout([vector, repeat, *addressing.of(REG)])
    operands = (
        global_addresses(out, window, addressing),
        *_bounds(out, window, addressing, axis, not op.results),
    )
    attrs = {
        "vector": vector.extent,
        "count": repeat.extent,
        "step": repeat.stride,
        "align": op.attrs["align"],
        "bytes": op.attrs["vector"] * tile.dtype.itemsize,
    }
    if op.results:
        type, fill = thread_type(tile), out.new(op.operand("fill"))
        chunks = out.value("ld.unaligned", type, *operands, fill, called=f"{window.tensor.name}_row", **attrs)
        return rearrange(out, out.value("ld.realign", type, chunks, called=tile.name), order, tile.layout)
    data, lanes = (
        rearrange(out, out.new(tile), tile.layout, order),
        _adjacent_lanes(addressing, axis, vector.extent),
    )
    out.effect("st.unaligned", *operands, data, lanes=lanes, **attrs)
    return None
