"""Tensors, loads and stores. Beside dots, a window goes through a view if it can, which becomes TMA."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import prod

from tileexplore import dtypes
from tileexplore.codegen.tileir.builder import Var, padded
from tileexplore.codegen.tileir.dialect import Bounded, DivisibleBy, Shape, TensorView, Tile, TileView
from tileexplore.codegen.tileir.elementwise import cast
from tileexplore.codegen.tileir.writer import Memory, Writer, lowers, stored_as
from tileexplore.dtypes import DType
from tileexplore.ir.core import Op, Value
from tileexplore.ir.ops.views import slice_bounds
from tileexplore.ir.query.memory import VECTOR_BYTES, facts_of
from tileexplore.ir.query.ranges import extent_range

Place = tuple[Var, Var | None]  # pointers, and which of them to follow
STRIDE_LIMIT = 2**40  # bytes, of a tensor that is `forward`: tileiras must know it to choose TMA
_PADDINGS = {"0.0": "zero", "-0.0": "neg_zero", "nan": "nan", "inf": "pos_inf", "-inf": "neg_inf"}


def described(out: Writer, tensor: Value, base: Var, shape: Sequence[Var], strides: Sequence[Var]) -> Memory:
    """With its Facts as assumptions, from which tileiras chooses vectors and TMA."""
    facts, size = facts_of(tensor), tensor.dtype.itemsize

    def assume(value: Var, bounds: Bounded | None, divisor: int) -> Var:
        for fact in (bounds, DivisibleBy(divisor) if divisor > 1 else None):
            value = out.unary("assume", value, fact=fact) if fact else value
        return value

    ranges = [extent_range(tensor, axis) for axis in range(len(shape))]
    shape = [
        assume(n, Bounded(0, known.high), known.multiple) for n, known in zip(shape, ranges, strict=True)
    ]
    positive = Bounded(1, (STRIDE_LIMIT - 1) // size) if facts.forward else None
    strides = [
        out.index(1) if axis == facts.contiguous else assume(stride, positive, facts.align // size)
        for axis, stride in enumerate(strides)
    ]
    return Memory(tensor.dtype, assume(base, None, facts.align), shape, strides, out.key(tensor))


def allocate(out: Writer, shape: Shape, dtype: DType, key: Hashable) -> Memory:
    """tileiras takes it from the device's heap, as malloc does, once for each block."""
    (base,) = out.emit("alloca", [out.pointer_type(dtype)], count=prod(shape), alignment=VECTOR_BYTES)
    strides = [out.index(prod(shape[axis + 1 :])) for axis in range(len(shape))]
    return Memory(dtype, base, list(map(out.index, shape)), strides, key)


@lowers("tile.shared.alloc")
def shared_buffer(out: Writer, op: Op) -> Memory:
    return out.buffers[op]


@lowers("tile.slot")
def slot(out: Writer, op: Op, buffer: Memory, index: Var) -> Memory:
    base = out.offset(buffer.base, out.index(index) * buffer.strides[0])
    return buffer._replace(base=base, shape=buffer.shape[1:], strides=buffer.strides[1:])


@lowers("tile.wait", "tile.barrier")
def synchronise(out: Writer, op: Op) -> None:
    """Tokens order every access already."""


@lowers("tile.dim")
def dim(out: Writer, op: Op, tensor: Memory) -> Var:
    return out.resized(tensor.shape[op.attrs["axis"]], op.result.dtype)


@lowers("tile.subtensor")
def subtensor(out: Writer, op: Op, tensor: Memory, *bounds: Var) -> Memory:
    base, shape = tensor.base, list(tensor.shape)
    for axis, start, length in slice_bounds(op, bounds):
        base, shape[axis] = out.offset(base, out.index(start) * tensor.strides[axis]), out.index(length)
    return described(out, op.result, base, shape, tensor.strides)


@lowers("tile.choose")
def choose(out: Writer, op: Op, index: Var, *tensors: Memory) -> Memory:
    rank = len(op.result.shape)
    chosen = [tensors[0].base, *[out.index(0)] * rank, *tensors[0].strides]
    for number, tensor in enumerate(tensors):
        own = [tensor.base, *tensor.shape, *tensor.strides]
        chosen = [out.select(out.index(index).eq(number), a, b) for a, b in zip(own, chosen, strict=True)]
    return described(out, op.result, chosen[0], chosen[1 : 1 + rank], chosen[1 + rank :])


def elements(out: Writer, memory: Memory, indices: Sequence[Var], shape: Shape, *masks: Var) -> Place:
    """The elements that indices name, but for those outside the tensor or in a tile's padding."""
    pointers, live = memory.base, [*masks, *out.unpadded(shape)]
    axes = zip(map(out.index, indices), memory.shape, memory.strides, strict=True)
    for index, extent, stride in sorted(axes, key=lambda axis: prod(axis[0].shape)):
        pointers = out.offset(pointers, index * stride)
        live += [index >= 0, index < extent]
    mask = out.every(sorted(live, key=lambda each: (prod(each.shape), each.shape)))
    return out.spread(pointers, padded(shape)), mask and out.spread(mask, padded(shape))


def window(
    out: Writer, memory: Memory, origin: Sequence[Var | int], axes: Sequence[int], shape: Shape
) -> Place:
    indices = list(map(out.index, origin))
    for own, axis in enumerate(axes):
        indices[axis] += out.places(padded(shape), own, dtypes.int64)
    return elements(out, memory, indices, shape)


def read(out: Writer, memory: Memory, place: Place, fill: Var) -> Var:
    pointers, mask = place
    fill = out.spread(cast(fill, stored_as(memory.dtype)), pointers.shape)
    return cast(
        out.access("load_ptr_tko", memory, [fill.type], pointers, mask=mask, fill=mask and fill), memory.dtype
    )


def write(out: Writer, memory: Memory, place: Place, tile: Var) -> None:
    out.access("store_ptr_tko", memory, [], place[0], cast(tile, stored_as(memory.dtype)), mask=place[1])


class _View:
    """A window as one tile of a view, whose axes are all of the tensor's, in the tensor's order."""

    def __init__(self, out: Writer, op: Op, memory: Memory, origin: Sequence[Var], type: TileView) -> None:
        base, strides = memory.base, tuple(each for each in memory.strides if each.number is None)
        whole = out.value("make_tensor_view", type.tensor, base, shape=tuple(memory.shape), strides=strides)
        self.view = out.value(
            "make_partition_view" if type.steps == type.tile else "make_strided_view", type, whole
        )
        self.type, self.tests = Tile(type.tensor.dtype, type.tile), list[Var]()
        index = []
        for axis, (start, step) in enumerate(zip(origin, type.steps, strict=True)):
            if not op.attrs["inside"][axis]:
                start = out.index(start)
                self.tests.append(inside := (start >= 0) & (start < memory.shape[axis]))
                start = out.select(inside, start, 0)
            start = out.resized(start, dtypes.int32)
            index.append(start >> step.bit_length() - 1 if step > 1 else start)
        self.fields = {"index": tuple(index), "inbounds": (False,) * len(index)}


def _view_type(out: Writer, op: Op, shape: Shape, padding: str | None) -> TileView | None:
    """None if the window might start before its tensor and reach into it, or TMA could not start there."""
    if not out.has_dots:  # tileiras would give it a producer warpgroup, and a whole SM to each block
        return None
    tensor, axes = op.operand("tensor"), op.attrs["axes"]
    if not (tensor.is_global and axes and (facts := facts_of(tensor)).forward) or facts.huge:
        return None
    tile = [1] * len(tensor.shape)
    for axis, extent in zip(axes, padded(shape), strict=True):
        tile[axis] = extent
    steps = list(map(min, tile, op.attrs["multiples"]))
    for axis in (axis for axis in axes if steps[axis] < tile[axis]):
        is_unaligned = axis == facts.contiguous and steps[axis] * tensor.dtype.itemsize < VECTOR_BYTES
        if is_unaligned or not op.attrs["natural"][axis] or not op.results:
            return None
    strides = tuple(1 if axis == facts.contiguous else None for axis in range(len(tile)))
    return TileView(TensorView(stored_as(tensor.dtype), strides), tuple(tile), tuple(steps), padding)


@lowers("tile.load")
def load(out: Writer, op: Op, memory: Memory, *operands: Var) -> Var:
    *origin, fill = operands
    axes, shape = op.attrs["axes"], op.result.shape
    padding = _PADDINGS.get(repr(float(fill.number))) if fill.number is not None else None
    if not (padding and (type := _view_type(out, op, shape, padding))) or (
        padding != "zero" and memory.dtype.itemsize == 1
    ):
        return read(out, memory, window(out, memory, origin, axes, shape), fill)
    view, in_order = _View(out, op, memory, origin, type), sorted(axes)

    def through_view() -> list[Var]:
        tile = out.access("load_view_tko", memory, [view.type], view.view, **view.fields)
        tile = out.reshape(tile, tuple(type.tile[axis] for axis in in_order))
        return [cast(out.permute(tile, [in_order.index(axis) for axis in axes]), memory.dtype)]

    if not (inside := out.every(view.tests)):
        return through_view()[0]
    if (
        op.operand("tensor") not in out.defined_by
    ):  # an argument has a first tile, to load in this one's place
        return out.select(inside, through_view()[0], fill)
    return out.choose(inside, out.ordered_in(op), through_view, lambda: [out.spread(fill, padded(shape))])[0]


@lowers("tile.store")
def store(out: Writer, op: Op, memory: Memory, *operands: Var) -> None:
    *origin, tile = operands
    axes, shape = op.attrs["axes"], op.operand("tile").shape
    if shape != tile.shape or not (type := _view_type(out, op, shape, None)):
        write(out, memory, window(out, memory, origin, axes, shape), tile)
        return
    view = _View(out, op, memory, origin, type)
    tile = out.permute(cast(tile, view.type.dtype), [axes.index(axis) for axis in sorted(axes)])

    def through_view() -> list[Var]:
        out.access("store_view_tko", memory, [], out.reshape(tile, type.tile), view.view, **view.fields)
        return []

    if inside := out.every(view.tests):
        out.choose(inside, out.ordered_in(op), through_view, list)
    else:
        through_view()


@lowers("tile.cp_async")
def copy(out: Writer, op: Op, buffer: Memory, tensor: Memory, *origin: Var) -> None:
    shape = op.operand("buffer").shape
    tile = read(
        out, tensor, window(out, tensor, origin, op.attrs["axes"], shape), out.constant(0, tensor.dtype)
    )
    write(out, buffer, window(out, buffer, [0] * len(shape), range(len(shape)), shape), tile)


@lowers("tile.gather")
def gather(out: Writer, op: Op, memory: Memory, *operands: Var) -> Var:
    *indices, mask, fill = operands
    return read(out, memory, elements(out, memory, indices, op.result.shape, mask), fill)
