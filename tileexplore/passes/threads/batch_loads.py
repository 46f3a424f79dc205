"""Starts a thread's next loads before it waits to realign an unaligned one.

    %1 = ld.unaligned %X ...          %1 = ld.unaligned %X ...
    %x = ld.realign %1         ->     %2 = ld.unaligned %Y ...
    %2 = ld.unaligned %Y ...          %x = ld.realign %1

ptxas does as much for ordinary loads, but it moves none over the branches of a realignment.
"""

from __future__ import annotations

from tileexplore.ir.core import Op, Region, Value
from tileexplore.ir.ops import OPS
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context

BYTES_IN_FLIGHT = 256  # of registers, in one thread
_LOADS = ("ld.global", "ld.unaligned")


def batch_loads(function: Op, context: Context) -> Op:
    has_any = any(op.name == "ld.realign" for op in function.walk())
    return _Batcher().run(function) if has_any else function


def _bytes(load: Op) -> int:
    return load.result.length * load.result.dtype.itemsize * (2 if load.name == "ld.unaligned" else 1)


class _Batcher(Rewriter):
    def visit_region(self, region: Region) -> Region:
        region = super().visit_region(region)
        ops: list[Op] = []
        held: list[Op] = []  # a realignment, and what has followed it
        in_flight = 0
        for op in region.ops:
            if op.name in _LOADS:
                first = _needed_by(op, held)
                in_flight += _bytes(op)
                if held and in_flight <= BYTES_IN_FLIGHT and all(each.name != "ld.realign" for each in first):
                    ops, held = [*ops, *first, op], [each for each in held if each not in first]
                else:
                    ops, held, in_flight = [*ops, *held, op], [], _bytes(op)
            elif op.name == "ld.realign" or (held and not op.regions and op.results and OPS[op.name].is_pure):
                held.append(op)
            else:
                ops, held = [*ops, *held, op], []
        return Region(region.params, (*ops, *held))


def _needed_by(load: Op, ops: list[Op]) -> list[Op]:
    wanted: set[Value] = set(load.args)
    needed = []
    for op in reversed(ops):
        if not wanted.isdisjoint(op.results):
            needed.append(op)
            wanted.update(op.args)
    return needed[::-1]
