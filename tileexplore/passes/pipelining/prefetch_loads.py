"""Starts a pipelined loop's small loads an iteration early, so that nothing waits for them.

    for k in range(n):                  next = load(Scales, 0)
      scale = load(Scales, k)     ->    for k in range(n):
      acc += dot(...) * scale             scale, next = next, load(Scales, k + 1)
                                          acc += dot(...) * scale

They are scales, biases, and the tables from which copies take their addresses. The last iteration reads its
own again. A chip with no asynchronous copy gets its dots' operands in the same way: they wait in registers
while the tensor cores work, and go to shared memory at the top of the next iteration.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tileexplore.ir.core import Op, Region, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.query.loops import constant_step
from tileexplore.ir.query.memory import changing_storage, storage
from tileexplore.ir.query.prune import prune
from tileexplore.ir.query.uses import SHAPE_OPS, index_slice, is_global_read
from tileexplore.ir.rewriter import Rewriter, clone
from tileexplore.linear.digits import REG
from tileexplore.passes.context import Context
from tileexplore.passes.outline import is_tile_loop
from tileexplore.passes.pipelining.dot_order import is_start

MOST_REGISTERS = 16  # that a thread gives to one loop's loads
MOST_OPERAND_REGISTERS = 96  # the same, where they are its only pipeline


def prefetch_loads(function: Op, context: Context) -> Op:
    has_ring = any(op.name == "ring.new" and op.attrs["stages"] > 1 for op in function.walk())
    if not has_ring and (context.target.has("cp.async") or context.options.stages == 1):
        return function
    return prune([_Prefetcher(function, context).run(function)])[0]


class _Prefetcher(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.context = context
        self.has_copies = context.target.has("cp.async")
        self.most = MOST_REGISTERS if self.has_copies else MOST_OPERAND_REGISTERS
        self.changing, self.reasons = changing_storage(function), context.reasons

    def visit(self, op: Op) -> None:
        self.keep(op)
        sign = "ring." if self.has_copies else "tile.mma"
        is_pipelined = constant_step(op) and any(inner.name.startswith(sign) for inner in op.walk())
        if is_pipelined and not is_tile_loop(op) and (loads := self.choose(self.ops[-1])):
            self.rotate(self.ops.pop(), loads)

    def registers(self, value: Value) -> int:
        """Narrow elements are soon widened, unless they are operands."""
        size = max(value.dtype.itemsize, 4 * self.has_copies)
        return -(-(value.layout.size(REG) if value.is_tile else 1) * size // 4)

    def choose(self, loop: Op) -> list[Value]:
        chosen: list[Value] = []
        for op in sorted(filter(is_global_read, loop.region.body), key=lambda op: self.registers(op.result)):
            if storage(tensor := op.operand("tensor")) in self.changing:
                why = f"the grid also writes {tensor.name}, or an argument that overlaps it"
            elif index_slice(loop, [op.result], self.changing) is None:
                why = "where it reads depends on what the loop computes or writes"
            elif sum(map(self.registers, [*chosen, op.result])) > self.most:
                why = f"no stage holds it, and early loads get only {self.most} registers a thread"
            else:
                chosen.append(op.result)
                continue
            self.context.fall_back("prefetch", op, why)
        return chosen

    def load_for(self, loop: Op, loads: Sequence[Value], index: Value) -> list[Value]:
        ops, copies = clone(index_slice(loop, loads, self.changing) or (), {loop.region.params[0]: index})
        self.ops.extend(ops)
        self.reasons.update({new: self.reasons[old] for old, new in copies.items() if old in self.reasons})
        return [copies[load] for load in loads]

    def first_uses(self, ops: Sequence[Op], loads: Sequence[Value]) -> list[Op]:
        """Small arithmetic on these loads. Once it is done, the next ones can land in their registers."""
        loaded, later = set(loads), {result for op in ops for result in op.results}
        found, room = [], max(map(self.registers, loads))
        for op in (op for op in ops if op.name in (*ELEMENTWISE, *SHAPE_OPS, "tile.splat")):
            if (
                later.isdisjoint(op.args)
                and not loaded.isdisjoint(op.args)
                and self.registers(op.result) <= room
            ):
                later.remove(op.result)
                loaded.add(op.result)
                found.append(op)
        return found

    def rotate(self, loop: Op, loads: Sequence[Value]) -> None:
        (index, *_), (start, stop, step) = loop.region.params, loop.operands("start", "stop", "step")
        first = self.load_for(loop, loads, start)
        rest = [op for op in loop.region.body if set(loads).isdisjoint(op.results)]
        # If they came before the dots, ptxas would copy them into place at once, and so wait for them.
        count = max(
            (k + 1 for k, op in enumerate(rest) if is_start(op) or op.name == "tile.pass_turn"), default=0
        )
        if not self.has_copies:  # once the registers are free again
            count = max(
                (
                    k + 1
                    for k, op in enumerate(rest)
                    if op.name == "tile.store" and op.operand("tile") in loads
                ),
                default=0,
            )
        early = self.first_uses(rest[count:], loads)
        with self.nested() as body:
            self.ops += [*rest[:count], *early]
            following = self.arith("add", index, step, called="following")
            exists = self.arith("lt" if constant_step(loop) > 0 else "gt", following, stop)
            ahead = self.load_for(loop, loads, self.arith("select", exists, following, index))
            self.ops += [op for op in rest[count:] if op not in early]
            self.effect("scf.yield", *loop.region.yielded, *ahead)
        region = Region((*loop.region.params, *loads), tuple(body))
        results = (*loop.results, *(Value(load.type, load.name) for load in loads))
        self.append(replace(loop, args=(*loop.args, *first), results=results, regions=(region,)))
