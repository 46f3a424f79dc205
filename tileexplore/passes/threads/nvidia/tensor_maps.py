"""Which tensor map, and which coordinates in it, move one box of a slice or of a chosen tensor.

The host makes each map, so none holds a slice's run-time bounds. But TMA clips an axis at its end, wherever
in memory that lies. So a map for slices makes a sliced axis 2**30 long, and the box is placed with just as
many rows before that end as the slice has left. Two more axes then add whatever offset leads back to the real
rows, modulo 2**64. The offset also stands for every axis that the box does not run along.

    row       0 ........................ 2**30 - left ... 2**30
    reads                                the slice's last rows | zeros, or nothing is stored
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tileexplore import dtypes
from tileexplore.errors import CompileError
from tileexplore.ir.core import Op, Region, Value
from tileexplore.ir.host import SLICE_SPAN
from tileexplore.ir.query.memory import Window
from tileexplore.ir.types import I32
from tileexplore.passes.graph.align_slices import TMA_TARGET_ALIGNMENT
from tileexplore.passes.threads.emitter import Emitter, View, i32

Box = tuple[Value, Value, list[Value]]  # its address in shared memory, a tensor map, and int32 coordinates


class _Form(NamedTuple):
    axes: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int
    more: dict[str, bool]

    def map_of(self, out: Emitter, tensor: Value, **sliced: tuple[int, ...]) -> Value:
        return out.tensor_map(
            tensor, axes=self.axes, box=self.box, swizzle=self.swizzle, **self.more, **sliced
        )


def boxes(
    out: Emitter,
    window: Window,
    address: Value,
    coordinates: Sequence[Value],
    axes: tuple[int, ...],
    box: tuple[int, ...],
    swizzle: int,
    may_start_early: bool = False,
    **more: bool,
) -> Iterator[Box]:
    """The copy of each must be emitted before the next is asked for, since it may be under a condition."""
    form = _Form(axes, box, swizzle, more)
    if (view := out.views.get(window.tensor)) is None:
        yield address, form.map_of(out, window.tensor), list(coordinates)
        return
    for argument, is_chosen in view.arguments.items():
        with out.when(is_chosen):
            if not view.starts:
                last = out.arith("select", view.exists, coordinates[-1], SLICE_SPAN)
                yield address, form.map_of(out, argument), [*coordinates[:-1], last]
            elif may_start_early:
                is_before = out.arith("lt", coordinates[1], 0)
                with out.when(out.arith("not", is_before)):
                    yield address, *_clipped(out, view, argument, coordinates, form)
                with out.when(is_before):
                    yield from _row_by_row(out, view, argument, address, coordinates, form)
            else:
                yield address, *_clipped(out, view, argument, coordinates, form)


def _row_by_row(
    out: Emitter, view: View, argument: Value, address: Value, coordinates: Sequence[Value], form: _Form
) -> Iterator[Box]:
    """One box cannot be clipped at both ends."""
    (width, height, *_), (column, first, *others), row = form.box, coordinates, Value(I32, "row")
    if (row_bytes := width * argument.dtype.itemsize) % TMA_TARGET_ALIGNMENT:
        raise CompileError(
            f"the origin may lie before the slice of {argument.name}; write max(origin, 0)", out.loc
        )
    with out.nested() as ops:
        at, one = (
            [column, out.arith("add", first, row), *others],
            form._replace(box=(width, 1, *form.box[2:])),
        )
        yield (
            out.arith("add", address, out.arith("mul", row, row_bytes)),
            *_clipped(out, view, argument, at, one),
        )
    out.append(Op("scf.for", (i32(0), i32(height), i32(1)), (), {}, (Region((row,), tuple(ops)),), out.loc))


def _clipped(
    out: Emitter, view: View, argument: Value, coordinates: Sequence[Value], form: _Form
) -> tuple[Value, list[Value]]:
    count = 1 + max(place for place, extent in enumerate(form.box) if extent > 1 or place == 0)
    placed, conditions, offset = [], [view.exists], out.cast(0, dtypes.int64)
    for place, (axis, coordinate) in enumerate(zip(form.axes, coordinates, strict=True)):
        if place < count and axis not in view.starts:
            placed.append(coordinate)
            continue
        index, stride = out.cast(coordinate, dtypes.int64), out.stride_of(argument, axis)
        if place >= count:
            conditions += [out.arith("ge", coordinate, 0), out.arith("lt", coordinate, view.sizes[axis])]
        else:
            left = out.arith(
                "sub", view.sizes[axis], out.arith("min", coordinate, view.sizes[axis]), called="left"
            )
            placed.append(out.arith("sub", SLICE_SPAN, left))
            index = out.arith("sub", index, out.cast(placed[-1], dtypes.int64))
            if place > 0:  # the host gives an axis of one element a stride of its own
                stride = out.arith("select", out.arith("gt", out.size_of(argument, axis), 1), stride, 16)
        index = out.arith("add", index, view.starts.get(axis, 0))
        offset = out.arith("add", offset, out.arith("mul", index, stride))
    low, high = (
        out.cast(out.arith("and", out.arith("shr", offset, bits), SLICE_SPAN - 1), dtypes.int32)
        for bits in (4, 34)
    )
    form = form._replace(axes=form.axes[:count], box=form.box[:count])
    tensor_map = form.map_of(out, argument, sliced=tuple(axis for axis in form.axes if axis in view.starts))
    return tensor_map, [*placed, low, out.arith("select", out.all_of(conditions), high, SLICE_SPAN)]
