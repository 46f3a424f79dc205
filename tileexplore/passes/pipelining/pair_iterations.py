"""Unrolls a loop by two where its only dot starts afresh, so that `schedule_dots` has two to overlap.

    for k in range(n):                 for k in range(0, n // 2 * 2, 2):
      acc += dot(a, b) * scale   ->      acc += dot(a, b) * scale; acc += dot(a2, b2) * scale2
                                       for k in range(n // 2 * 2, n): as it was

Otherwise a warpgroup has nothing in flight while it works on a product. A ring counts its own stages, so its
waits and releases can be repeated just as they are.
"""

from __future__ import annotations

from dataclasses import replace

from tileexplore.hardware.nvidia.instructions import WARPGROUP
from tileexplore.ir.core import Op, Value, definitions, free_values
from tileexplore.ir.ops import is_removable
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.ir.query.loops import constant_step, is_modest
from tileexplore.ir.query.memory import ring_of
from tileexplore.ir.rewriter import Rewriter, clone
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.groups import find_cheap
from tileexplore.passes.outline import is_tile_loop
from tileexplore.passes.pipelining.dot_order import (
    WORKING_REGISTERS,
    is_start,
    peak_registers,
    tile_registers,
)
from tileexplore.passes.pipelining.warp_specialize import compute_registers

LEAST_STAGES = 4  # two are being read, and two filled


def pair_iterations(function: Op, context: Context) -> Op:
    has_fresh = any(is_start(op) and op.attrs.get("fresh") for op in function.walk())
    if context.options.overlap is False or not has_fresh or synchronises(function):
        return function
    return _Pairer(function, context).run(function)


class _Pairer(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.defined_by, self.cheap = definitions([function]), find_cheap([function])
        self.warps, self.reasons = function.attrs["warps"], context.reasons
        self.budget = compute_registers(function, context.target) - WORKING_REGISTERS

    def visit(self, op: Op) -> None:
        self.keep(op)
        if is_modest(op) and constant_step(op) > 0 and not is_tile_loop(op) and self.pays(op):
            self.pair(self.ops.pop())

    def pays(self, loop: Op) -> bool:
        body = loop.region.body
        starts = [op for op in loop.walk() if is_start(op)]
        if len(starts) != 1 or (dot := starts[0]) not in body or not dot.attrs.get("fresh"):
            return False
        own = ("ring.wait", "ring.release", "tile.mma", "tile.mma_wait")
        rings = [self.defined_by[op.operand("ring")] for op in body if op.name == "ring.wait"]
        if not rings or any(
            not ring.attrs["producer"] or ring.attrs["stages"] < LEAST_STAGES for ring in rings
        ):
            return False
        work = [
            op
            for op in body
            if op.name not in (*own, "tile.splat") and any(each.is_tile for each in op.results)
        ]
        if self.warps > WARPGROUP and len(work) < 2:  # one sum hides under another warpgroup's dot
            return False
        live = {*free_values([loop]), *loop.region.yielded} - set(loop.operands("initial"))
        return (
            all(op.name in own or is_removable(op) for op in body)
            and all(ring_of(operand, self.defined_by) for operand in dot.operands("a", "b"))
            and peak_registers(body, live, self.cheap) + tile_registers(dot.result) <= self.budget
        )

    def pair(self, loop: Op) -> None:
        start, stop, step = loop.operands("start", "stop", "step")
        span, stride = self.arith("sub", self.arith("max", stop, start), start), self.arith("mul", step, 2)
        paired = self.arith("add", start, self.arith("mul", self.arith("floordiv", span, stride), stride))

        def twice(index: Value, *carried: Value) -> list[Value]:
            return self.once(loop, self.arith("add", index, step), *self.once(loop, index, *carried))

        sums = self.loop((start, paired, stride), loop.operands("initial"), twice, loop.region.params[0].name)
        self.inherit(dict(zip(loop.results, sums, strict=True)))
        self.inherit(dict(zip(loop.region.params, self.ops[-1].region.params, strict=True)))
        self.append(replace(loop, args=(paired, stop, step, *sums)).with_attrs(remainder=True))

    def once(self, loop: Op, *params: Value) -> list[Value]:
        ops, copies = clone(loop.region.body, dict(zip(loop.region.params, params, strict=True)))
        self.ops += ops
        self.inherit(copies)
        return [copies.get(value, value) for value in loop.region.yielded]

    def inherit(self, copies: dict[Value, Value]) -> None:
        self.reasons.update({new: self.reasons[old] for old, new in copies.items() if old in self.reasons})
