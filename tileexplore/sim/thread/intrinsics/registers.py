"""Ops that touch only registers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import ml_dtypes
import numpy as np

from tileexplore.console import say
from tileexplore.dtypes import DType
from tileexplore.ir.core import Op
from tileexplore.ir.elementwise import cast, evaluate
from tileexplore.ir.ptx import run_twin
from tileexplore.ir.text import filled
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.memory import SHARED_BASE
from tileexplore.sim.thread.intrinsics.table import meaning
from tileexplore.sim.thread.state import WarpBatch

# Where Python's operator on NumPy values is `evaluate` exactly, and many times quicker on scalars.
_OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod", "xor")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "and": operator.and_,
    "or": operator.or_,
    "quot": operator.floordiv,
    "rem": operator.mod,
    "shl": operator.lshift,
    "shr": operator.rshift,
}


def elementwise(op: Op) -> Callable[..., Any]:
    name, source, dtype = op.name, op.operand("a").dtype, op.result.dtype
    if (quick := _OPERATORS.get(name.removeprefix("arith."))) and not source.is_narrow_float:
        return quick
    if name == "arith.cast" and not source.is_float and not dtype.is_float:
        return operator.methodcaller("astype", dtype.dtype)
    return lambda *operands: evaluate(name, operands, dtype)[()]


def _integers(op: Op, values: Any) -> Any:
    return np.asarray(values).astype(op.result.dtype.dtype)[()]


@meaning("thread.id")
def thread_id(batch: WarpBatch, op: Op) -> Any:
    return _integers(op, batch.threads % batch.block.threads)


@meaning("thread.warp_id")
def warp_id(batch: WarpBatch, op: Op) -> Any:
    threads = batch.first if batch.width == batch.warp_size else batch.threads
    return _integers(op, threads % batch.block.threads // batch.warp_size)


@meaning("thread.block_id")
def block_id(batch: WarpBatch, op: Op) -> Any:
    ids, threads = batch.block.ids, batch.block.threads
    return _integers(op, ids[batch.home.rank] if batch.width <= threads else np.repeat(ids, threads))


@meaning("thread.block_count")
def block_count(batch: WarpBatch, op: Op) -> Any:
    return _integers(op, batch.block.run.block_count)


@meaning("thread.shared_base")
def shared_base(batch: WarpBatch, op: Op) -> Any:
    return _integers(op, SHARED_BASE)


@meaning("thread.elect")
def elect(batch: WarpBatch, op: Op) -> Array:
    batch.need_whole_warps(op)
    return batch.all_lanes % batch.warp_size == 0


@meaning("thread.splat")
def splat(batch: WarpBatch, op: Op, value: Any) -> Array:
    return np.asarray(value).reshape(1, -1).repeat(op.result.length, axis=0)


@meaning("thread.undefined")
def undefined(batch: WarpBatch, op: Op) -> Array:
    dtype = op.result.dtype
    return np.full((op.result.length, 1), np.nan if dtype.is_float else -0x21524111, dtype.dtype)


@lru_cache(maxsize=4096)
def _numbers(shape: tuple[int, ...], strides: tuple[int, ...], offset: int) -> Array:
    numbers = np.array([offset])
    for extent, stride in zip(shape, strides, strict=True):
        numbers = (numbers[:, None] + np.arange(extent) * stride).ravel()
    return numbers


@meaning("thread.iota")
def iota(batch: WarpBatch, op: Op) -> Array:
    return _integers(op, _numbers(op.attrs["shape"], op.attrs["strides"], op.attrs["offset"])[:, None])


@meaning("thread.view")
def view(batch: WarpBatch, op: Op, array: Array) -> Any:
    if op.result.is_scalar:
        register = array[op.attrs["offset"]]
        return register[0] if len(register) == 1 else register
    return array.take(_numbers(op.attrs["shape"], op.attrs["strides"], op.attrs["offset"]), axis=0)


@meaning("thread.settle")
def settle(batch: WarpBatch, op: Op, number: Any) -> Any:
    return number


@meaning("thread.concat")
def concat(batch: WarpBatch, op: Op, *parts: Any) -> Array:
    width = max(part.shape[-1] if part.ndim else 1 for part in parts)
    array, start = np.empty((op.result.length, width), op.result.dtype.dtype), 0
    for part, arg in zip(parts, op.args, strict=True):
        array[start : start + arg.length] = part
        start += arg.length
    return array


def _running(array: Array, run: int, combine: str, dtype: DType) -> list[Array]:
    first, *rest = array.reshape(-1, run, array.shape[1]).swapaxes(0, 1)
    totals = [first]
    for registers in rest:
        totals.append(evaluate(f"arith.{combine}", (totals[-1], registers), dtype))
    return totals


@meaning("thread.reduce")
def reduce(batch: WarpBatch, op: Op, array: Array) -> Array:
    return _running(array, len(array) // op.result.length, op.attrs["combine"], op.result.dtype)[-1]


@meaning("thread.scan")
def scan(batch: WarpBatch, op: Op, array: Array) -> Array:
    totals = _running(array, op.attrs["run"], op.attrs["combine"], op.result.dtype)
    return np.stack(totals, axis=1).reshape(array.shape)


@meaning("thread.print")
def print_line(batch: WarpBatch, op: Op, *numbers: Any) -> None:
    for lane in batch.lanes:
        say(filled(op, [number[lane] if number.ndim else number for number in numbers]))


@meaning("thread.ptx")
def inline_ptx(batch: WarpBatch, op: Op, *operands: Array) -> Array:
    return run_twin(op, *operands)


@meaning("cvt.satfinite")
def saturate(batch: WarpBatch, op: Op, data: Any) -> Any:
    largest = np.float32(ml_dtypes.finfo(op.result.dtype.dtype).max)
    return cast(np.clip(data, -largest, largest), op.result.dtype)[()]


@meaning("thread.read")
def read_special(batch: WarpBatch, op: Op) -> Any:
    """The simulator has one SM and no time. Its clocks only count their own readings."""
    return np.uint32(0 if op.attrs["register"] == "smid" else next(batch.block.run.readings))


@meaning("counter.new")
def counter_new(batch: WarpBatch, op: Op) -> list[Any]:
    return [np.uint32(0)]


@meaning("counter.next")
def counter_next(batch: WarpBatch, op: Op, counter: list[Any]) -> Any:
    count = counter[0]
    counter[0] = count + (np.uint32(1) if batch.active is None else batch.active)
    return count.astype(op.result.dtype.dtype)


@meaning("shfl.sync")
def shuffle(batch: WarpBatch, op: Op, data: Any, lane: Any) -> Any:
    batch.need_whole_warps(op)
    if data.shape[-1:] != (batch.width,):
        return data
    own, lane = batch.all_lanes, lane.astype(np.intp) % batch.warp_size
    return data.take(own ^ lane if op.attrs["mode"] == "xor" else own - own % batch.warp_size + lane, axis=-1)
