"""Turns a thread.func into closures, once, so that running an op looks nothing up."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import OPS
from tileexplore.ir.types import ArrayType, HandleType
from tileexplore.sim.concurrent.spins import polls_flags, spin_loop
from tileexplore.sim.thread.control import CONTROL, Body
from tileexplore.sim.thread.intrinsics import MEANINGS
from tileexplore.sim.thread.intrinsics.registers import elementwise
from tileexplore.sim.thread.intrinsics.wgmma import Fenced, touch
from tileexplore.sim.thread.nans import check_for_nan
from tileexplore.sim.thread.state import Steps, WarpBatch

Step = Callable[[WarpBatch], Any]  # gives None, or Steps if it may have to wait


class Program:
    """Each value has a slot in `WarpBatch.values`. Those that are the same in every block and in every
    iteration of a loop are computed by the prologue, once for each batch of a launch.
    """

    def __init__(self, function: Op, find_nan: bool) -> None:
        self.find_nan = find_nan
        self.has_wgmma = any(op.name.startswith("wgmma.") for op in function.walk())
        self.slots: dict[Value, int] = {}
        self.template: list[Any] = []
        self.invariant = set(function.region.params)
        self.prologue: list[Step] = []
        self.body = self._body(function.region)

    def initial_values(self, batch: WarpBatch, arguments: Sequence[Any]) -> list[Any]:
        batch.values = list(self.template)
        for slot, argument in zip(self.body.params, arguments, strict=True):
            batch.values[slot] = argument
        for step in self.prologue:
            step(batch)
        return batch.values

    def _slots(self, values: Sequence[Value]) -> list[int]:
        for value in values:
            if value not in self.slots:
                self.slots[value] = len(self.template)
                is_constant = isinstance(value, Constant)
                self.template.append(_number(value) if is_constant else None)
        return [self.slots[value] for value in values]

    def _body(self, region: Region) -> Body:
        params, steps = self._slots(region.params), []
        for op in region.body:
            if self._is_invariant(op):
                self.invariant.update(op.results)
                self.prologue.append(self._step(op))
            else:
                steps.append(self._step(op))
        return Body(params, steps, self._slots(region.yielded))

    def _is_invariant(self, op: Op) -> bool:
        if op.regions or op.name in ("thread.block_id", "counter.new") or not OPS[op.name].is_pure:
            return False
        if self.find_nan and _gives_float(op):  # a NaN counts only in lanes that really run the op
            return False
        return all(isinstance(arg, Constant) or arg in self.invariant for arg in op.args)

    def _step(self, op: Op) -> Step:
        args, results = self._slots(op.args), self._slots(op.results)
        if op.name in CONTROL:
            control = spin_loop(op) if polls_flags(op) else CONTROL[op.name]
            bodies = [self._body(region) for region in op.regions]
            return _waiting(lambda batch, op, *values: control(batch, op, bodies, values), op, args, results)
        watch_nan = self.find_nan and _gives_float(op)
        watch_wgmma = (
            self.has_wgmma
            and not op.name.startswith("wgmma.")
            and any(isinstance(arg.type, ArrayType) for arg in op.args)
        )
        if op.name in ELEMENTWISE:
            function = elementwise(op)
            if len(args) == 2 and not watch_nan and not watch_wgmma:
                return _binary(function, *args, *results)
            meaning: Callable[..., Any] = lambda batch, op, *values: function(*values)  # noqa: E731
        elif inspect.isgeneratorfunction(meaning := MEANINGS[op.name]):
            return _waiting(meaning, op, args, results)
        meaning = _watching_nan(meaning) if watch_nan else meaning
        return _plain(_watching_wgmma(meaning) if watch_wgmma else meaning, op, args, results)


def _number(constant: Any) -> Any:
    return np.asarray(constant.value, constant.dtype.dtype)[()]


def _gives_float(op: Op) -> bool:
    return any(not isinstance(value.type, HandleType) and value.dtype.is_float for value in op.results)


def _binary(function: Callable[..., Any], left: int, right: int, result: int) -> Step:
    def step(batch: WarpBatch) -> None:
        values = batch.values
        values[result] = function(values[left], values[right])

    return step


def _plain(meaning: Callable[..., Any], op: Op, args: list[int], results: list[int]) -> Step:
    def step(batch: WarpBatch) -> None:
        values = batch.values
        result = meaning(batch, op, *[values[slot] for slot in args])
        for slot in results:
            values[slot] = result

    return step


def _waiting(meaning: Callable[..., Any], op: Op, args: list[int], results: list[int]) -> Step:
    def step(batch: WarpBatch) -> Steps:
        values = batch.values
        given = yield from meaning(batch, op, *[values[slot] for slot in args])
        for slot, result in zip(results, given or (), strict=True):
            values[slot] = result

    return step


def _watching_nan(meaning: Callable[..., Any]) -> Callable[..., Any]:
    def watched(batch: WarpBatch, op: Op, *values: Any) -> Any:
        result = meaning(batch, op, *values)
        check_for_nan(batch, op, values, result)
        return result

    return watched


def _watching_wgmma(meaning: Callable[..., Any]) -> Callable[..., Any]:
    def watched(batch: WarpBatch, op: Op, *values: Any) -> Any:
        plain = [touch(batch, op, arg, value) for arg, value in zip(op.args, values, strict=True)]
        result = meaning(batch, op, *plain)
        # These only rename registers, so a wgmma.fence still holds.
        renames = op.name in ("thread.view", "thread.concat") and not op.result.is_scalar
        return Fenced(result) if renames and all(type(value) is Fenced for value in values) else result

    return watched
