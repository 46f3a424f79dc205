"""Prints the ops that touch no memory: arithmetic, rearranging registers, and shuffles."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from tileexplore import dtypes
from tileexplore.codegen.llvm.builder import UNSIGNED, Reg, runs
from tileexplore.codegen.llvm.elementwise import combined, computed
from tileexplore.codegen.llvm.narrow_floats import saturated
from tileexplore.codegen.llvm.writer import Writer, prints
from tileexplore.ir.core import Op
from tileexplore.ir.elementwise import ELEMENTWISE

IDENTITIES = {
    "thread.id": "thread",
    "thread.warp_id": "warp",
    "thread.block_id": "block",
    "thread.block_count": "blocks",
    "thread.shared_base": "shared",
}


@prints(*IDENTITIES)
def _identity(w: Writer, op: Op) -> Sequence[Reg]:
    return [w.identities[op.name].to(op.result.dtype)]


@prints(*ELEMENTWISE)
def _elementwise(w: Writer, op: Op) -> Sequence[Reg]:
    return computed(w, op.name, [w.spread(arg, op.result.length) for arg in op.args], op.result.dtype)


def _strided(op: Op) -> list[int]:
    steps = [
        [k * stride for k in range(n)]
        for n, stride in zip(op.attrs["shape"], op.attrs["strides"], strict=True)
    ]
    return [op.attrs["offset"] + sum(parts) for parts in itertools.product(*steps)]


@prints("thread.iota")
def _iota(w: Writer, op: Op) -> Sequence[Reg]:
    return [w.constant(number, op.result.dtype) for number in _strided(op)]


@prints("thread.view")
def _view(w: Writer, op: Op) -> Sequence[Reg]:
    array = w[op.operand("array")]
    return [array[place] for place in _strided(op)]


@prints("thread.splat")
def _splat(w: Writer, op: Op) -> Sequence[Reg]:
    return w.spread(op.operand("value"), op.result.length)


@prints("thread.undefined")
def _undefined(w: Writer, op: Op) -> Sequence[Reg]:
    like = w.constant(0, op.result.dtype)
    return [Reg(w, "undef", like.type, like.dtype)] * op.result.length


@prints("thread.concat", "thread.settle")
def _concat(w: Writer, op: Op) -> Sequence[Reg]:
    return [each for part in op.args for each in w[part]]


@prints("thread.reduce")
def _reduce(w: Writer, op: Op) -> Sequence[Reg]:
    array, combine = w[op.operand("array")], functools.partial(combined, w, op.attrs["combine"])
    return [functools.reduce(combine, run) for run in runs(array, len(array) // op.result.length)]


@prints("thread.scan")
def _scan(w: Writer, op: Op) -> Sequence[Reg]:
    array, combine = w[op.operand("array")], functools.partial(combined, w, op.attrs["combine"])
    return [each for run in runs(array, op.attrs["run"]) for each in itertools.accumulate(run, combine)]


@prints("cvt.satfinite")
def _saturate(w: Writer, op: Op) -> Sequence[Reg]:
    return [saturated(w, x, op.result.dtype) for x in w[op.operand("data")]]


@prints("thread.elect")
def _elect(w: Writer, op: Op) -> Sequence[Reg]:
    return [(w.identities["thread.id"] & w.target.lanes - 1).eq(0)]


@prints("counter.new")
def _counter(w: Writer, op: Op) -> Sequence[Reg]:
    place = w.local("i32")
    w.effect(f"store i32 0, {place}")
    return [place]


@prints("counter.next")
def _count(w: Writer, op: Op) -> Sequence[Reg]:
    place = w.scalar(op.operand("counter"))
    count = w.value(dtypes.uint32, f"load i32, {place}", is_pure=False)
    w.effect(f"store {count + 1}, {place}")
    return [count.to(op.result.dtype)]


@prints("shfl.sync")
def _shuffle(w: Writer, op: Op) -> Sequence[Reg]:
    data, lane = w[op.operand("data")], w.scalar(op.operand("lane")).to(dtypes.int32)
    dtype = op.result.dtype

    def moved(word: Reg) -> Reg:
        return w.family.shuffle(w, word.to(dtypes.uint32), lane, op.attrs["mode"])

    if len(data) * dtype.itemsize % 4 == 0:
        return w.from_words([moved(word) for word in w.words(data)], dtype)
    return [w.unpack(moved(x.bits).to(UNSIGNED[dtype.itemsize]), dtype)[0] for x in data]
