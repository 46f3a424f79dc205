"""Rules for ops that stay within a thread's own registers."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.types import ArrayType, ScalarType
from tileexplore.linear.digits import REG, Layout
from tileexplore.passes.threads.emitter import Emitter, lowers, thread_type


def strided(table: Any) -> dict[str, Any] | None:
    """The shape, strides and offset whose row-major walk gives these numbers, if any does."""
    shape: list[int] = []
    strides: list[int] = []
    while len(table) > 1:
        stride = table[1] - table[0]
        breaks = np.flatnonzero(np.diff(table) != stride) + 1
        run = int(np.gcd.reduce([len(table), *breaks]))
        if run == 1:
            return None
        shape.insert(0, run)
        strides.insert(0, int(stride))
        table = table[::run]
    return {"shape": tuple(shape), "strides": tuple(strides), "offset": int(table[0])}


def constants(out: Emitter, table: Any, dtype: DType = dtypes.int32) -> Value:
    """An array of these numbers; a scalar if they are all equal."""
    if (table == table[0]).all():
        return Constant(int(table[0]), dtype)
    type = ArrayType(len(table), dtype)
    if pattern := strided(table):
        return out.value("thread.iota", type, **pattern)
    return out.value("thread.concat", type, *(Constant(int(number), dtype) for number in table))


def pick(out: Emitter, array: Value, positions: Any) -> Value:
    """The registers at these positions."""
    if np.array_equal(positions, np.arange(array.length)):
        return array
    type = ArrayType(len(positions), array.dtype)
    if (pattern := strided(positions)) and min(pattern["strides"], default=0) >= 0:
        return out.value("thread.view", type, array, **pattern)
    return out.value("thread.concat", type, *(register(out, array, int(position)) for position in positions))


def register(out: Emitter, array: Value, position: int) -> Value:
    return out.value("thread.view", ScalarType(array.dtype), array, shape=(), strides=(), offset=position)


def as_array(out: Emitter, value: Value, length: int) -> Value:
    return out.value("thread.splat", ArrayType(length, value.dtype), value) if value.is_scalar else value


def register_elements(layout: Layout, axis: int) -> Any:
    """How far along an axis each of a thread's registers is from its first."""
    positions = np.arange(layout.size(REG))
    return positions * 0 + layout.apply({REG: positions}, axis)


def rearrange(
    out: Emitter,
    array: Value,
    old: Layout,
    new: Layout,
    ignored: Collection[int] = (),
    shift: Mapping[int, int] | None = None,
) -> Value:
    """For each register of `new`, the one of `old` at that element plus `shift`, the `ignored` axes aside."""
    axes = {d.target for d in (*old.of(REG), *new.of(REG)) if isinstance(d.target, int)} - set(ignored)
    keys = [np.zeros(layout.size(REG), np.int64) for layout in (old, new)]
    for axis in axes:
        extent = old.span(axis) + new.span(axis)
        keys[0] = keys[0] * extent + register_elements(old, axis)
        keys[1] = keys[1] * extent + register_elements(new, axis) + (shift or {}).get(axis, 0)
    order = np.argsort(keys[0])
    positions = order[np.searchsorted(keys[0], keys[1], sorter=order)]
    assert np.array_equal(keys[0][positions], keys[1]), (
        f"{new} needs elements that {old} keeps in other threads"
    )
    return pick(out, array, positions)


def elements_along(out: Emitter, layout: Layout, axis: int) -> Value:
    """The position along an axis of each of this thread's elements."""
    return out.arith("add", out.first_element(layout, axis), constants(out, register_elements(layout, axis)))


def real_elements(out: Emitter, layout: Layout, shape: tuple[int, ...]) -> list[Value]:
    """Conditions that leave out the spare elements of a padded layout."""
    padded = (axis for axis, extent in enumerate(shape) if layout.span(axis) > extent)
    return [out.arith("lt", elements_along(out, layout, axis), shape[axis]) for axis in padded]


@lowers("tile.splat")
def splat(out: Emitter, op: Op) -> Value:
    return out.value("thread.splat", thread_type(op.result), *out.args(op))


@lowers("tile.arange")
def arange(out: Emitter, op: Op) -> Value:
    layout = op.result.layout
    return as_array(out, out.cast(elements_along(out, layout, 0), op.result.dtype), layout.size(REG))


@lowers("tile.transpose", "tile.reshape", "tile.relabel", "tile.pin", "tile.shared.view")
def unchanged(out: Emitter, op: Op) -> Value:
    """Their layouts were chosen so that each element stays where it is."""
    return out.new(*op.args)


@lowers("tile.broadcast", "tile.convert", "tile.slice")
def reorder(out: Emitter, op: Op) -> Value:
    (tile,) = op.args
    grown = [axis for axis, extent in enumerate(tile.shape) if extent < op.result.shape[axis]]
    shift = {op.attrs["axis"]: op.attrs["start"]} if op.name == "tile.slice" else None
    return rearrange(out, out.new(tile), tile.layout, op.result.layout, grown, shift)


@lowers("tile.item")
def item(out: Emitter, op: Op) -> Value:
    return register(out, out.new(op.operand("tile")), 0)


@lowers("tile.ptx")
def inline_ptx(out: Emitter, op: Op) -> Value:
    """The last pack is filled up with repeats."""
    count = op.result.layout.size(REG)
    places = np.arange(count + -count % op.attrs["pack"]) % count
    operands = [pick(out, array, places) for array in out.args(op)]
    result = out.value("thread.ptx", ArrayType(len(places), op.result.dtype), *operands, **op.attrs)
    return pick(out, result, places[:count])
