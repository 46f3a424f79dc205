"""Arithmetic on tiles: elementwise ops, dots, reductions and scans."""

from __future__ import annotations

from tileexplore import dtypes
from tileexplore.codegen.tileir.builder import Var, padded, signedness
from tileexplore.codegen.tileir.dialect import TF32, Literal, Shape, Tile
from tileexplore.codegen.tileir.elementwise import cast, compute
from tileexplore.codegen.tileir.writer import Writer, lowers
from tileexplore.ir.core import Op
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops.meanings import TF32_BITS
from tileexplore.passes.threads.collectives import identity


@lowers(*ELEMENTWISE)
def elementwise(out: Writer, op: Op, *operands: Var) -> Var:
    return compute(op.name, operands, op.result.dtype)


@lowers("tile.splat", "tile.broadcast")
def broadcast(out: Writer, op: Op, value: Var) -> Var:
    return out.spread(value, padded(op.result.shape))


@lowers("tile.arange")
def arange(out: Writer, op: Op) -> Var:
    return cast(out.places(padded(op.result.shape), 0), op.result.dtype)


def _cleared(out: Writer, tile: Var, shape: Shape, axis: int, number: float) -> Var:
    """With this number in the padding of one axis."""
    own = out.every(out.unpadded(shape, [axis]))
    return out.select(own, tile, number) if own else tile


@lowers("tile.dot")
def dot(out: Writer, op: Op, a: Var, b: Var, acc: Var) -> Var:
    a, b = _cleared(out, a, op.operand("a").shape, 1, 0), _cleared(out, b, op.operand("b").shape, 0, 0)
    dtype, precision = acc.dtype, op.attrs.get("precision")
    if dtype.is_float:
        wide = dtypes.float64 if dtype is dtypes.float64 else dtypes.float32
        if precision == "tf32" and wide is dtypes.float32:
            a, b = (_as_tf32(out, each) for each in (a, b))
        elif not (a.dtype.is_narrow_float and wide is dtypes.float32):
            a, b = cast(a, wide), cast(b, wide)
        return cast(
            out.value("mmaf", Tile(wide, acc.shape), a, b, cast(acc, wide), fast=precision == "fast"), dtype
        )
    if a.dtype.is_integer and a.dtype.itemsize == 1:  # mmai saturates, and our sums wrap
        zero = out.constant(0, dtypes.int32, acc.shape)
        return acc + cast(out.value("mmai", zero.type, a, b, zero, signedness=signedness(a.dtype)), dtype)
    return _by_outer_products(out, cast(a, dtype), cast(b, dtype), acc, op.operand("a").shape[1])


def _as_tf32(out: Writer, tile: Var) -> Var:
    """The conversion would round, where the tensor cores drop bits."""
    cut = out.bitcast(out.bitcast(tile, dtypes.uint32) & TF32_BITS, dtypes.float32)
    return out.value("ftof", Tile(TF32, tile.shape), cut)


def _by_outer_products(out: Writer, a: Var, b: Var, acc: Var, depth: int) -> Var:
    zero, stop, one = (out.constant(each, dtypes.int32) for each in (0, depth, 1))

    def step(k: Var, total: Var) -> list[Var]:
        column = out.value("extract", Tile(a.dtype, (a.shape[0], 1)), a, zero, k)
        return [total + column * out.value("extract", Tile(b.dtype, (1, b.shape[1])), b, k, zero)]

    return out.count([zero, stop, one], [acc], step)[0]


def _widened(tile: Var) -> Var:
    dtype = tile.dtype
    return tile if dtype.itemsize >= 4 else cast(tile, dtypes.float32 if dtype.is_float else dtypes.int32)


def fold(out: Writer, tile: Var, axis: int, combine: str) -> Var:
    """It leaves the axis with one element."""
    if tile.shape[axis] == 1:
        return tile
    wide, before, after = _widened(tile), tile.shape[:axis], tile.shape[axis + 1 :]
    block = out.block([Tile(wide.dtype)] * 2, lambda a, b: [out.binary(combine, a, b)])
    identities = (Literal(wide.dtype, identity(combine, wide.dtype).value),)
    type = Tile(wide.dtype, before + after)
    (result,) = out.emit("reduce", [type], wide, blocks=[block], axis=axis, identities=identities)
    return cast(out.reshape(result, (*before, 1, *after)), tile.dtype)


@lowers("tile.reduce")
def reduce(out: Writer, op: Op, tile: Var) -> Var:
    axis, combine, wide = op.attrs["axis"], op.attrs["combine"], _widened(tile)
    wide = _cleared(out, wide, op.operand("tile").shape, axis, identity(combine, wide.dtype).value)
    return cast(fold(out, wide, axis, combine), tile.dtype)


@lowers("tile.scan")
def scan(out: Writer, op: Op, tile: Var) -> Var:
    """In groups of 2, 4, 8, ..., each upper half takes in the total of its lower half.

    Tile IR's own scan is not used: tileiras 13.5 gets it wrong after a dot, a cat or some reshapes.
    """
    axis, combine, shape = op.attrs["axis"], op.attrs["combine"], tile.shape
    running = wide = _widened(tile)
    for half in (1 << bit for bit in range(shape[axis].bit_length() - 1)):
        grouped = (*shape[:axis], shape[axis] // half // 2, 2 * half, *shape[axis + 1 :])
        is_upper = (out.places(shape, axis) & half).ne(0)
        lower = out.reshape(out.select(is_upper, identity(combine, wide.dtype).value, wide), grouped)
        totals = out.reshape(out.spread(fold(out, lower, axis + 1, combine), grouped), shape)
        running = out.select(is_upper, out.binary(combine, totals, running), running)
    return cast(running, tile.dtype)
