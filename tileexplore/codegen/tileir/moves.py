"""Ops that move a tile's elements. Tile IR cuts and joins only at powers of two: the rest go by a buffer."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tileexplore import dtypes
from tileexplore.codegen.tileir.builder import Var, padded
from tileexplore.codegen.tileir.dialect import Shape, Tile
from tileexplore.codegen.tileir.memory import elements, read, window, write
from tileexplore.codegen.tileir.writer import Memory, Writer, lowers
from tileexplore.ir.core import Constant, Op, Value


def buffer_for(op: Op) -> Value | None:
    """A value of the shape and dtype of the buffer that an op needs, if it needs one."""
    match op.name:
        case "tile.shared.alloc":
            return op.result
        case "tile.reshape" if _grouped(op.operand("tile").shape) != _grouped(op.result.shape):
            return op.operand("tile")
        case "tile.take" if not _is_regular(op):
            return op.operand("tile")
        case "tile.concat" if not _joins_in_pairs(op):
            return op.result
    return None


def _grouped(shape: Shape) -> list[int]:
    """Equal for shapes whose elements lie alike in their padded tiles.

    An axis with no padding can merge into the one before it. So can any into axes of one element.
    """
    groups = [1]
    for extent in shape:
        if extent.bit_count() == 1 or groups == [1]:
            groups[-1] *= extent
        else:
            groups.append(extent)
    return groups


def _is_regular(take: Op) -> bool:
    """Whether it takes one of the equal parts of an axis, or every so many of its elements."""
    index, axis, step = take.operand("index"), take.attrs["axis"], take.attrs["step"]
    old, new = take.operand("tile").shape[axis], take.result.shape[axis]
    if not isinstance(index, Constant) or step < 1 or step.bit_count() > 1:
        return False
    (span,) = padded([new * step])
    return (
        index.value >= 0
        and index.value % span < step
        and index.value + (new - 1) * step < old
        and span <= padded([old])[0]
    )


def _joins_in_pairs(concat: Op) -> bool:
    extent, *others = {part.shape[concat.attrs["axis"]] for part in concat.args}
    return not others and extent.bit_count() == len(concat.args).bit_count() == 1


@lowers("tile.pin")
def pin(out: Writer, op: Op, tile: Var) -> Var:
    return tile


@lowers("tile.transpose")
def transpose(out: Writer, op: Op, tile: Var) -> Var:
    return out.permute(tile, op.attrs["order"])


def _put(out: Writer, buffer: Memory, tile: Var, shape: Shape, axis: int = 0, start: int = 0) -> None:
    origin = [start * (each == axis) for each in range(len(shape))]
    write(out, buffer, window(out, buffer, origin, range(len(shape)), shape), tile)


def _get(out: Writer, buffer: Memory, shape: Shape) -> Var:
    """Its elements, in order, as a tile of this shape."""
    strides = [out.index(prod(shape[axis + 1 :])) for axis in range(len(shape))]
    buffer = buffer._replace(shape=list(map(out.index, shape)), strides=strides)
    return read(
        out,
        buffer,
        window(out, buffer, [0] * len(shape), range(len(shape)), shape),
        out.constant(0, buffer.dtype),
    )


@lowers("tile.reshape", "tile.item")
def reshape(out: Writer, op: Op, tile: Var) -> Var:
    if op not in out.buffers:
        return out.reshape(tile, padded(op.result.shape))
    _put(out, out.buffers[op], tile, op.operand("tile").shape)
    return _get(out, out.buffers[op], op.result.shape)


def _split(out: Writer, tile: Var, axis: int, extents: Sequence[int]) -> Var:
    return out.reshape(tile, (*tile.shape[:axis], *extents, *tile.shape[axis + 1 :]))


def _part(out: Writer, tile: Var, axis: int, extent: int, number: int) -> Var:
    if tile.shape[axis] == extent:
        return tile
    shape = (*tile.shape[:axis], extent, *tile.shape[axis + 1 :])
    index = (out.constant(number * (each == axis), dtypes.int32) for each in range(len(shape)))
    return out.value("extract", Tile(tile.dtype, shape), tile, *index)


def _joined(out: Writer, parts: Sequence[Var], axis: int) -> Var:
    if len(parts) == 1:
        return parts[0]
    a, b = _joined(out, parts[: len(parts) // 2], axis), _joined(out, parts[len(parts) // 2 :], axis)
    shape = (*a.shape[:axis], 2 * a.shape[axis], *a.shape[axis + 1 :])
    return out.value("cat", Tile(a.dtype, shape), a, b, axis=axis)


@lowers("tile.take")
def take(out: Writer, op: Op, tile: Var, index: Var) -> Var:
    axis, step, shape = op.attrs["axis"], op.attrs["step"], padded(op.result.shape)
    if op not in out.buffers:
        number, first = divmod(index.number, shape[axis] * step)
        part = _part(out, tile, axis, shape[axis] * step, number)
        return (
            part
            if step == 1
            else out.reshape(
                _part(out, _split(out, part, axis, (shape[axis], step)), axis + 1, 1, first), shape
            )
        )
    _put(out, buffer := out.buffers[op], tile, op.operand("tile").shape)
    indices = [out.places(shape, each, dtypes.int64) for each in range(len(shape))]
    indices[axis] = indices[axis] * step + out.index(index)
    return read(out, buffer, elements(out, buffer, indices, op.result.shape), out.constant(0, tile.dtype))


@lowers("tile.concat")
def concat(out: Writer, op: Op, *parts: Var) -> Var:
    axis, start = op.attrs["axis"], 0
    if op not in out.buffers:
        return _joined(out, parts, axis)
    for part, own in zip(parts, op.args, strict=True):
        _put(out, out.buffers[op], part, own.shape, axis, start)
        start += own.shape[axis]
    return _get(out, out.buffers[op], op.result.shape)


@lowers("tile.butterfly")
def butterfly(out: Writer, op: Op, tile: Var) -> Var:
    axis, flip, shape = op.attrs["axis"], op.attrs["flip"], tile.shape
    for size in (1 << bit for bit in range(flip.bit_length()) if flip >> bit & 1):
        pairs = _split(out, tile, axis, (shape[axis] // size // 2, 2, size))
        tile = out.reshape(_joined(out, [_part(out, pairs, axis + 1, 1, k) for k in (1, 0)], axis + 1), shape)
    return tile
