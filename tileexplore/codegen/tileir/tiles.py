"""Arithmetic on tiles: elementwise ops, dots, reductions and scans."""

from __future__ import annotations

import math

import numpy as np

from tileexplore import dtypes
from tileexplore.codegen.tileir.builder import Var, padded, signedness
from tileexplore.codegen.tileir.dialect import TF32, Literal, Shape, Tile
from tileexplore.codegen.tileir.elementwise import cast, compute
from tileexplore.codegen.tileir.writer import Writer, lowers
from tileexplore.dtypes import DType
from tileexplore.ir.core import Op
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops.meanings import TF32_BITS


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


def _identity(combine: str, dtype: DType) -> float:
    least, most = (-math.inf, math.inf) if dtype.is_float else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return {"mul": 1, "min": most, "max": least, "and": -1 if dtype.kind == "int" else most}.get(combine, 0)


def fold(out: Writer, name: str, tile: Var, axis: int, combine: str, shape: Shape = ()) -> Var:
    """A reduce, which drops its axis, or a scan. `shape` is the tile's without its padding."""
    dtype = tile.dtype
    wide = dtype if dtype.itemsize >= 4 else dtypes.float32 if dtype.is_float else dtypes.int32
    identity, rest = _identity(combine, wide), tile.shape[:axis] + tile.shape[axis + 1 :]
    if tile.shape[axis] == 1:
        return tile if name == "scan" else out.reshape(tile, rest)
    tile = _cleared(out, cast(tile, wide), shape or tile.shape, axis, identity)
    block = out.block([Tile(wide)] * 2, lambda a, b: [out.binary(combine, a, b)])
    type = Tile(wide, tile.shape if name == "scan" else rest)
    (result,) = out.emit(name, [type], tile, blocks=[block], axis=axis, identities=(Literal(wide, identity),))
    return cast(result, dtype)


@lowers("tile.reduce", "tile.scan")
def reduce_or_scan(out: Writer, op: Op, tile: Var) -> Var:
    name, attrs = op.name.removeprefix("tile."), op.attrs
    result = fold(out, name, tile, attrs["axis"], attrs["combine"], op.operand("tile").shape)
    return out.reshape(result, padded(op.result.shape))
