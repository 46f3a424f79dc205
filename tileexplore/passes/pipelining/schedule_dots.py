"""Overlaps any number of dots with each other, and with the work between them, within one iteration.

    s = dot(k, q); p = f(s)                 start s; start dp
    dv = dot(p, do, dv)                     wait for s; p = f(s); start dv
    dp = dot(v, do); ds = g(p, dp)    ->    wait for dp; ds = g(p, dp); start dk
    dk = dot(ds, q, dk)                     wait for dv; wait for dk

It takes the code that `async_mma` and `overlap_dots` have left as it was. `dot_order` finds the order.
"""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore.ir.core import Op, Region, Value, definitions, free_values, users
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.ir.query.uses import is_global_read
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.groups import find_cheap
from tileexplore.passes.pipelining.dot_order import (
    WORKING_REGISTERS,
    chained,
    is_start,
    overlapped,
    peak_registers,
)
from tileexplore.passes.pipelining.warp_specialize import compute_registers

MOST_OPS = 1000  # in one stretch of code. The search is quadratic


def schedule_dots(function: Op, context: Context) -> Op:
    if context.options.overlap is False or not any(map(is_start, function.walk())) or synchronises(function):
        return function
    return _Scheduler(function, context).run(function)


def _is_untouched(ops: Sequence[Op]) -> bool:
    """Whether each dot is waited for at once, though there is another, or a load, to run beside it."""
    starts = [position for position, op in enumerate(ops) if is_start(op)]
    waits = [op for op in ops if op.name == "tile.mma_wait"]
    return (
        len(waits) == len(starts) > 0
        and (len(starts) > 1 or any(map(is_global_read, ops[starts[0] :])))
        and all(
            ops[k + 1] is wait and not wait.attrs["pending"] for k, wait in zip(starts, waits, strict=True)
        )
        and len(ops) <= MOST_OPS
    )


class _Scheduler(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.context = context
        self.defined_by, self.used_by = definitions([function]), users([function])
        self.cheap = find_cheap([function])
        self.budget = compute_registers(function, context.target) - WORKING_REGISTERS

    def visit_region(self, region: Region) -> Region:
        if _is_untouched(region.body):
            region = Region(region.params, (*self.reordered(region), *region.ops[len(region.body) :]))
        return super().visit_region(region)

    def reordered(self, region: Region) -> Sequence[Op]:
        invariant = set(free_values(region.ops)) - set(region.params) if region.params else set[Value]()

        def peak(ops: Sequence[Op]) -> int:
            return peak_registers(ops, [*region.yielded, *invariant], self.cheap)

        limit = max(self.budget, peak(region.body))
        if ops := overlapped(
            chained(region.body, self.used_by), self.defined_by, lambda ops: peak(ops) <= limit
        ):
            return self.with_sums_settled(ops)
        why = "a thread has too few registers for two to be in flight"
        self.context.fall_back("overlap", next(filter(is_start, region.body)), why)
        return region.body

    def with_sums_settled(self, ops: list[Op]) -> list[Op]:
        """NVVM would sink the scaling of a later dot's sum under the first dot, and ptxas then waits there.

        A wait holds it in place, and costs nothing while no dot is in flight.
        """
        first, *later = (position for position, op in enumerate(ops) if is_start(op))
        ready = {result for op in ops[:first] if op.name.startswith("arith.") for result in op.results}
        waits = []
        for position in later:
            if (acc := ops[position].operand("acc")) in ready and acc not in self.cheap:
                settled = Value(acc.type, acc.name)
                waits.append(Op("tile.mma_wait", (acc,), (settled,), {"pending": 0}, (), ops[position].loc))
                ops[position] = ops[position].with_operand("acc", settled)
        return [*ops[:first], *waits, *ops[first:]]
