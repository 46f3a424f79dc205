"""Makes one thread's signal or wait count for its whole block, and builds barriers from them.

                                        tile.barrier
    sync.signal %flags, ...             sync.signal %flags, ...         (from here on, by thread 0)
    %seen = sync.wait %flags, ...  ->   %own = sync.wait %flags, ...
                                        tile.store %element, 0, %own
                                        tile.barrier
                                        %seen = tile.load %element, 0

PTX's memory model carries an order through a block barrier, so thread 0 can release and acquire for all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from tileexplore import dtypes
from tileexplore.ir.builder import Operand, index
from tileexplore.ir.core import Constant, Op, Region, Value, users
from tileexplore.ir.ops import OPS
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.ir.query.memory import changing_storage, storage
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import ScalarType, TensorType
from tileexplore.passes.context import Context
from tileexplore.passes.multiblock.plan_transfers import is_one_tile

_GRID_COUNTER, _BARRIER_COUNT, _FIRST_ARRIVAL = range(3)  # elements of the mesh's barrier state
_GENERATION = 2**32  # what one grid barrier adds to its counter, however many tiles there are
_U64 = ScalarType(dtypes.uint64)


def expand_sync(function: Op, context: Context) -> Op:
    return _Expander(function).run(function) if synchronises(function) else function


class _Expander(Rewriter):
    def __init__(self, function: Op) -> None:
        super().__init__()
        self.used_by = users([function])
        self.grid = function
        self.feeds_tma = False  # the grid loads by TMA what its signals and copies hand over
        self.has_met = False  # no thread has touched memory since the last barrier

    def visit_region(self, region: Region) -> Region:
        self.has_met = False
        visited = super().visit_region(region)
        self.has_met = False
        return visited

    def meet(self) -> None:
        if not self.has_met:
            self.effect("tile.barrier", inserted=True)
            if self.feeds_tma:
                self.effect("tile.proxy_fence", space="global")
        self.has_met = True

    def visit(self, op: Op) -> None:
        if op.name == "sched.tile":
            changing = changing_storage(op)
            by_tma = (load for load in op.walk() if load.attrs.get("copy") == "tma")
            self.grid, self.feeds_tma = (
                op,
                any(storage(load.operand("tensor")) in changing for load in by_tma),
            )
        if op.name in ("sync.signal", "sync.atomic", "sync.fence", "sync.barrier") and "warp" not in op.attrs:
            self.meet()
        if op.name == "sync.barrier":
            self.barrier(op)
        elif op.name.startswith("sync.") and op.results and op.result in self.used_by:
            self.tell_everyone(op)
            return
        else:
            self.keep(op)
        if op.name == "sync.signal" or OPS[op.name].is_pure:
            return
        self.has_met = False
        if op.name.startswith("sync.") or op.attrs.get("blocking"):
            self.meet()

    def tell_everyone(self, op: Op) -> None:
        own, type = Value(op.result.type), TensorType((1,), op.result.dtype, "shared")
        self.append(replace(op, results=(own,)))
        called = f"{op.result.name or 'flag'}_shared"
        element = self.value(
            "tile.shared.alloc", type, called=called, swizzle="none", role="flag", contiguous=0
        )
        self.effect("tile.store", element, 0, own, axes=())
        self.has_met = False
        self.meet()
        operands = (element, index(0), Constant(0, own.dtype))
        self.append(Op("tile.load", operands, op.results, {"axes": ()}, (), op.loc))

    def barrier(self, op: Op) -> None:
        state, rank = op.args
        is_first = self.product([self.arith("eq", at, 0) for at in self.grid.region.params], "and")
        self.grid_barrier(state, is_first)
        if (ranks := op.attrs.get("ranks", 1)) > 1:
            with self.when(is_first):
                self.rank_barrier(state, rank, ranks)
            self.grid_barrier(state, is_first)

    def product(self, values: Sequence[Value], name: str) -> Value:
        return reduce(lambda left, right: self.arith(name, left, right), values)

    def add(self, state: Value, element: int, amount: Operand, **ordering: str) -> Value:
        operands = (state, element, self.cast(amount, dtypes.uint64), Constant(0, dtypes.uint64))
        return self.value("sync.atomic", _U64, *operands, called="before", combine="add", **ordering)

    def grid_barrier(self, state: Value, is_first: Value) -> None:
        """Each tile adds 1, but the first adds the rest of a generation, so the counter is never reset."""
        if is_one_tile(self.grid):
            return
        rest = self.arith("sub", _GENERATION + 1, self.product(self.grid.args, "mul"))
        how = {"scope": "gpu", "purpose": "grid barrier"}
        before = self.add(
            state, _GRID_COUNTER, self.arith("select", is_first, rest, 1), order="acq_rel", **how
        )
        goal = self.arith("add", self.arith("or", before, _GENERATION - 1), 1, called="goal")
        self.value("sync.wait", _U64, state, _GRID_COUNTER, goal, compare="ge", order="acquire", **how)

    def rank_barrier(self, state: Value, rank: Value, ranks: int) -> None:
        """Each rank counts its barriers, tells every other, and waits until each has come as far."""
        how = {"scope": "system", "purpose": "barrier"}
        before = self.add(state, _BARRIER_COUNT, 1, order="relaxed", **how)
        count = self.arith("add", before, 1, called="count")

        def tell(other: Value) -> None:
            theirs = self.value("mesh.peer", state.type, state, other, called=state.name, ranks=ranks)
            element = self.arith("add", rank, _FIRST_ARRIVAL)
            self.effect("sync.signal", theirs, element, count, combine="set", order="release", **how)

        def hear(other: Value) -> None:
            element = self.arith("add", other, _FIRST_ARRIVAL)
            self.value("sync.wait", _U64, state, element, count, compare="ge", order="acquire", **how)

        for step in (tell, hear):
            self.loop((0, ranks, 1), (), step, called="other")
