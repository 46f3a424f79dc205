"""Runs Graph IR one block at a time, to keep what a block computes and to see what it writes.

A block here is one iteration of a grid. The function must have only scalar code outside its grids.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tileexplore.errors import SimulationError
from tileexplore.ir.core import Constant, Op, Region, Value, free_values
from tileexplore.ir.query.prune import prune
from tileexplore.ir.rewriter import Rewriter
from tileexplore.sim.reference import TileInterpreter, written_elements

MOST_LAUNCHES = 10_000
MOST_STEPS = 2_000_000  # ops that one block may run, so that a loop that never ends is refused
LOOPS = ("scf.for", "scf.while", "tile.grid")
_WRITES = ("tile.store", "tile.atomic", "tile.scatter", "tile.fetch", "sync.atomic")
# Work is counted and never timed, so that a budget always buys the same blocks. A unit is about a nanosecond.
_WORK_OF_AN_OP, _WORK_OF_AN_ELEMENT, _MULTIPLY_ADDS_IN_A_UNIT = 5000, 2, 16

Iteration = tuple[int, ...]  # of each loop around an op, outermost first


class GridRun(NamedTuple):
    """One launch: a grid, with its extents and the scalars that the host had worked out for it."""

    op: Op
    extents: tuple[int, ...]
    scalars: dict[Value, Any]

    @property
    def count(self) -> int:  # type: ignore[override]
        return prod(self.extents)


def plan(function: Op, arguments: Sequence[Any]) -> list[GridRun]:
    """The launches that have any blocks."""
    found: list[GridRun] = []

    class Host(TileInterpreter):
        def execute(self, op: Op, args: list[Any]) -> Sequence[Any]:
            if op.name != "tile.grid":
                return super().execute(op, args)
            if len(found) == MOST_LAUNCHES:
                raise SimulationError(f"a replay follows up to {MOST_LAUNCHES:,} launches", op.loc)
            if all(extent > 0 for extent in args):
                scalars = {value: self.values[value] for value in free_values([op]) if value.is_scalar}
                found.append(GridRun(op, tuple(map(int, args)), scalars))
            return []

    with np.errstate(all="ignore"):
        Host().call(function, arguments)
    return found


def is_write(op: Op) -> bool:
    return op.name in _WRITES and written_tensor(op).is_global


def written_tensor(op: Op) -> Value:
    return op.operand("flags" if op.name == "sync.atomic" else "tensor")


def is_plain_write(op: Op) -> bool:
    return op.name in ("tile.store", "tile.scatter") and "combine" not in op.attrs


class Write(NamedTuple):
    """It is about to set `view[index]` from `part` of its tile."""

    op: Op
    iteration: Iteration
    view: Any
    index: Any
    part: Any

    @property
    def addresses(self) -> Any:
        view = self.view
        index = np.indices(view.shape, sparse=True) if self.index is Ellipsis else self.index
        steps = (np.asarray(i, np.int64) * stride for i, stride in zip(index, view.strides, strict=True))
        return np.asarray(sum(steps, np.int64(view.ctypes.data)))


class BlockRunner(TileInterpreter):
    """`on_write` sees each write to an argument. `on_op` sees each op's operands and results."""

    def __init__(
        self,
        tensors: dict[Value, Any],
        on_write: Callable[[Write], object] | None = None,
        on_op: Callable[[Op, Iteration, Sequence[Any], Sequence[Any]], object] | None = None,
    ) -> None:
        super().__init__()
        self.tensors, self.on_write, self.on_op = tensors, on_write, on_op
        self.work = self._steps = 0
        self.trips: dict[tuple[Op, Iteration], list[Any]] = {}  # each loop's index, in each of its iterations
        self._loops: list[tuple[Op, list[Any]]] = []
        self._iteration: Iteration = ()

    def run_block(self, launch: GridRun, block: Sequence[int]) -> None:
        self.values, self.trips = {**self.tensors, **launch.scalars}, {}
        self.idle_claims = self._steps = 0
        region = launch.op.region
        with np.errstate(all="ignore"):
            self.run(
                region, [np.asarray(i, p.dtype.dtype) for i, p in zip(block, region.params, strict=True)]
            )

    def run(self, region: Region, arguments: Sequence[Any]) -> list[Any]:
        loop, trips = self._loops[-1] if self._loops else (None, [])
        if loop is None or region not in loop.regions:
            return super().run(region, arguments)
        outer, self._iteration = self._iteration, (*self._iteration, len(trips))
        if region is loop.regions[-1]:  # a while loop's test belongs to the iteration that it starts
            trips.append(int(arguments[0]) if loop.name == "scf.for" else len(trips))
        self._count_step(loop)
        results = super().run(region, arguments)
        self._iteration = outer
        return results

    def _count_step(self, op: Op) -> None:
        self._steps += 1
        if self._steps > MOST_STEPS:
            raise SimulationError(f"a replay follows one block for up to {MOST_STEPS:,} ops", op.loc)

    def _step(self, op: Op, args: list[Any]) -> Sequence[Any]:
        self._count_step(op)
        if op.name in LOOPS:
            self._loops.append((op, self.trips.setdefault((op, self._iteration), [])))
            results = super()._step(op, args)
            self._loops.pop()
            return results
        if self.on_write and is_write(op) and (where := written_elements(op, args)):
            self.on_write(Write(op, self._iteration, *where))
        results = () if op.name == "tile.print" else super()._step(op, args)
        elements = prod(op.results[0].shape) if op.results and op.results[0].is_tile else 0
        self.work += _WORK_OF_AN_OP + _WORK_OF_AN_ELEMENT * elements
        if op.name == "tile.dot":
            self.work += elements * args[0].shape[1] // _MULTIPLY_ADDS_IN_A_UNIT
        if self.on_op:
            self.on_op(op, self._iteration, args, results)
        return results


def addresses_only(launch: GridRun) -> GridRun:
    """The launch, less all that serves only to compute the values that it writes. Those become zeros."""

    class Zeroed(Rewriter):
        def visit(self, op: Op) -> None:
            if is_write(op) and not op.results and op.name != "sync.atomic":
                tile = op.operand("tile")
                zero: Value = Constant(0, tile.dtype)
                op = op.with_operand(
                    "tile", zero if tile.is_scalar else self.value("tile.splat", tile.type, zero)
                )
            self.keep(op)

    region = Zeroed().visit_region(launch.op.region)
    return launch._replace(op=replace(launch.op, regions=(Region(region.params, tuple(prune(region.ops))),)))
