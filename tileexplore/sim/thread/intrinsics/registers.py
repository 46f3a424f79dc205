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
from tileexplore.ir.text import filled
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.memory import SHARED_BASE
from tileexplore.sim.thread.intrinsics.table import meaning
from tileexplore.sim.thread.state import Gang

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
    name, source, dtype = op.name, op.args[0].dtype, op.result.dtype
    if (quick := _OPERATORS.get(name.removeprefix("arith."))) and not source.is_narrow_float:
        return quick
    if name == "arith.cast" and not source.is_float and not dtype.is_float:
        return operator.methodcaller("astype", dtype.dtype)
    return lambda *operands: evaluate(name, operands, dtype)[()]


def _integers(op: Op, values: Any) -> Any:
    return np.asarray(values).astype(op.result.dtype.dtype)[()]


@meaning("thread.id")
def thread_id(gang: Gang, op: Op) -> Any:
    return _integers(op, gang.threads % gang.block.threads)


@meaning("thread.warp_id")
def warp_id(gang: Gang, op: Op) -> Any:
    threads = gang.first if gang.width == gang.warp_size else gang.threads
    return _integers(op, threads % gang.block.threads // gang.warp_size)


@meaning("thread.block_id")
def block_id(gang: Gang, op: Op) -> Any:
    ids, threads = gang.block.ids, gang.block.threads
    return _integers(op, ids[gang.home.rank] if gang.width <= threads else np.repeat(ids, threads))


@meaning("thread.block_count")
def block_count(gang: Gang, op: Op) -> Any:
    return _integers(op, gang.block.run.block_count)


@meaning("thread.shared_base")
def shared_base(gang: Gang, op: Op) -> Any:
    return _integers(op, SHARED_BASE)


@meaning("thread.elect")
def elect(gang: Gang, op: Op) -> Array:
    gang.need_whole_warps(op)
    return gang.all_lanes % gang.warp_size == 0


@meaning("thread.splat")
def splat(gang: Gang, op: Op, value: Any) -> Array:
    return np.asarray(value).reshape(1, -1).repeat(op.result.length, axis=0)


@meaning("thread.undefined")
def undefined(gang: Gang, op: Op) -> Array:
    dtype = op.result.dtype
    return np.full((op.result.length, 1), np.nan if dtype.is_float else -0x21524111, dtype.dtype)


@lru_cache(maxsize=4096)
def _numbers(shape: tuple[int, ...], strides: tuple[int, ...], offset: int) -> Array:
    numbers = np.array([offset])
    for side, stride in zip(shape, strides, strict=True):
        numbers = (numbers[:, None] + np.arange(side) * stride).ravel()
    return numbers


@meaning("thread.iota")
def iota(gang: Gang, op: Op) -> Array:
    return _integers(op, _numbers(op.attrs["shape"], op.attrs["strides"], op.attrs["offset"])[:, None])


@meaning("thread.view")
def view(gang: Gang, op: Op, array: Array) -> Any:
    if op.result.is_scalar:
        register = array[op.attrs["offset"]]
        return register[0] if len(register) == 1 else register
    return array.take(_numbers(op.attrs["shape"], op.attrs["strides"], op.attrs["offset"]), axis=0)


@meaning("thread.concat")
def concat(gang: Gang, op: Op, *parts: Any) -> Array:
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
def reduce(gang: Gang, op: Op, array: Array) -> Array:
    return _running(array, len(array) // op.result.length, op.attrs["combine"], op.result.dtype)[-1]


@meaning("thread.scan")
def scan(gang: Gang, op: Op, array: Array) -> Array:
    totals = _running(array, op.attrs["run"], op.attrs["combine"], op.result.dtype)
    return np.stack(totals, axis=1).reshape(array.shape)


@meaning("thread.print")
def print_line(gang: Gang, op: Op, *numbers: Any) -> None:
    for lane in gang.lanes:
        say(filled(op, [number[lane] if number.ndim else number for number in numbers]))


@meaning("cvt.satfinite")
def saturate(gang: Gang, op: Op, data: Any) -> Any:
    largest = np.float32(ml_dtypes.finfo(op.result.dtype.dtype).max)
    return cast(np.clip(data, -largest, largest), op.result.dtype)[()]


@meaning("counter.new")
def counter_new(gang: Gang, op: Op) -> list[Any]:
    return [np.uint32(0)]


@meaning("counter.next")
def counter_next(gang: Gang, op: Op, counter: list[Any]) -> Any:
    count = counter[0]
    counter[0] = count + (np.uint32(1) if gang.active is None else gang.active)
    return count.astype(op.result.dtype.dtype)


@meaning("shfl.sync")
def shuffle(gang: Gang, op: Op, data: Any, lane: Any) -> Any:
    gang.need_whole_warps(op)
    if data.shape[-1:] != (gang.width,):
        return data
    own, lane = gang.all_lanes, lane.astype(np.intp) % gang.warp_size
    return data.take(own ^ lane if op.attrs["mode"] == "xor" else own - own % gang.warp_size + lane, axis=-1)
